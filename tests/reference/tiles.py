"""Tiled inference as a plain loop, for an array whose first axis is its channels."""

import itertools

import numpy as np


def profile(name, size):
    t = np.arange(size) + 0.5
    if name == "gaussian":
        return np.exp(-0.5 * ((t - size / 2) / (size / 8)) ** 2)
    return np.sin(np.pi * t / size) ** 2 if name == "hann" else np.ones(size)


def meets(mask, starts, sizes, lengths):
    """Element j of the mask's m spans j * n / m to (j + 1) * n / m of the array's n."""
    rows = [
        [j for j in range(m) if j * n < (at + size) * m and (j + 1) * n > at * m]
        for at, size, n, m in zip(starts, sizes, lengths, mask.shape)
    ]
    return mask[np.ix_(*rows)].any()


def map_tiles(fn, x, sizes, overlaps, weights, factor=1, margins=None, mask=None, fill=0):
    """`sizes` leave out the margins."""
    lengths, margins = x.shape[1:], margins or [0] * len(sizes)
    x = np.pad(x, [(0, 0), *[(margin, margin) for margin in margins]], "reflect")
    x = np.pad(x, [(0, 0), *[(0, max(size - n, 0)) for size, n in zip(sizes, lengths)]])
    if isinstance(weights, np.ndarray):
        weight = np.kron(weights, np.ones([factor] * len(sizes)))
    else:
        weight = np.ones(())
        for size in sizes:
            weight = np.multiply.outer(weight, profile(weights, size * factor))
    padded = list(map(max, lengths, sizes))
    rows = [
        sorted({min(start, n - size) for start in range(0, n, size - overlap)})
        for n, size, overlap in zip(padded, sizes, overlaps)
    ]
    shape = [n * factor for n in padded]
    sums, totals, heaviest, labels = None, np.zeros(shape), np.full(shape, -1.0), None
    for starts in itertools.product(*rows):
        answer = fn(x[None, :, *[slice(at, at + n + 2 * m) for at, n, m in zip(starts, sizes, margins)]])[0]
        box = tuple(slice(at * factor, (at + size) * factor) for at, size in zip(starts, sizes))
        if sums is None:
            sums, labels = np.zeros((len(answer), *shape)), np.zeros((len(answer), *shape), answer.dtype)
        if mask is not None and not meets(mask, starts, sizes, lengths):
            continue
        sums[:, *box] += weight * answer
        totals[box] += weight
        wins = weight > heaviest[box] * (1 + 1e-9)
        labels[:, *box] = np.where(wins, answer, labels[:, *box])
        heaviest[box] = np.where(wins, weight, heaviest[box])
    result = (sums / np.where(totals, totals, 1)).astype(labels.dtype) if labels.dtype.kind == "f" else labels
    result[:, totals == 0] = fill
    return result[:, *[slice(n * factor) for n in lengths]]
