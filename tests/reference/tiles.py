"""Tiled inference as a plain loop, for an array whose first axis is its channels."""

import itertools

import numpy as np


def profile(name, size):
    t = np.arange(size) + 0.5
    if name == "gaussian":
        return np.exp(-0.5 * ((t - size / 2) / (size / 8)) ** 2)
    return np.sin(np.pi * t / size) ** 2 if name == "hann" else np.ones(size)


def map_tiles(fn, x, sizes, overlaps, weights, factor=1):
    lengths = x.shape[1:]
    x = np.pad(x, [(0, 0), *[(0, max(size - n, 0)) for size, n in zip(sizes, lengths)]])
    if isinstance(weights, np.ndarray):
        weight = np.kron(weights, np.ones([factor] * len(sizes)))
    else:
        weight = np.ones(())
        for size in sizes:
            weight = np.multiply.outer(weight, profile(weights, size * factor))
    rows = [
        sorted({min(start, n - size) for start in range(0, n, size - overlap)})
        for n, size, overlap in zip(x.shape[1:], sizes, overlaps)
    ]
    shape = [n * factor for n in x.shape[1:]]
    sums, totals, heaviest, labels = None, np.zeros(shape), np.full(shape, -1.0), None
    for starts in itertools.product(*rows):
        answer = fn(x[None, :, *[slice(at, at + size) for at, size in zip(starts, sizes)]])[0]
        box = tuple(slice(at * factor, (at + size) * factor) for at, size in zip(starts, sizes))
        if sums is None:
            sums, labels = np.zeros((len(answer), *shape)), np.zeros((len(answer), *shape), answer.dtype)
        sums[:, *box] += weight * answer
        totals[box] += weight
        wins = weight > heaviest[box] * (1 + 1e-9)
        labels[:, *box] = np.where(wins, answer, labels[:, *box])
        heaviest[box] = np.where(wins, weight, heaviest[box])
    result = (sums / totals).astype(labels.dtype) if labels.dtype.kind == "f" else labels
    return result[:, *[slice(n * factor) for n in lengths]]
