"""Patches and fold, written plainly. Patches have the image's axes, grid for spatial, then the window's."""

import itertools

import numpy as np


class Table(np.ndarray):
    """For each patch along one axis and each place in it, the element read, or -1."""

    echoes = 0  # of the same shape: for a tap in the padding, 1 + its index in the padded axis; else 0


def taps(length, size, stride=1, dilation=1, padding=(0, 0), edge="constant", inflate=1):
    line = np.full(max((length - 1) * inflate + 1, 0), -1)
    line[::inflate] = range(length)
    padded = np.pad(line, padding, edge, **({"constant_values": -1} if edge == "constant" else {}))
    starts = np.arange(0, len(padded) - (size - 1) * dilation, stride)
    positions = starts[:, None] + np.arange(size) * dilation
    table = padded[positions].view(Table)
    table.echoes = np.where(
        (positions < padding[0]) | (positions >= padding[0] + len(line)), 1 + positions, 0
    )
    return table


def _pairs(tables, rank):
    """The index of each tap that reads an element, of that element, and its place; in the order of sums."""
    along = [
        [
            (patch, place, table[patch, place])
            for echo in np.unique(table.echoes)
            for place, patch in np.argwhere(((table >= 0) & (table.echoes == echo)).T)
        ]
        for table in tables.values()
    ]
    for tap in itertools.product(*along):
        grid, element = [slice(None)] * rank, [slice(None)] * rank
        for axis, (patch, _, read) in zip(tables, tap):
            grid[axis], element[axis] = patch, read
        place = tuple(place for _, place, _ in tap)
        yield (*grid, *place), tuple(element), place


def patches_shape(shape, tables):
    grid = [len(tables[axis]) if axis in tables else length for axis, length in enumerate(shape)]
    return (*grid, *(table.shape[1] for table in tables.values()))


def patches(x, tables, fill):
    """`tables` maps each spatial axis, in rising order, to its `taps`."""
    result = np.empty(patches_shape(x.shape, tables), x.dtype)
    result[...] = fill
    for tap, element, _ in _pairs(tables, x.ndim):
        result[tap] = x[element]
    return result


def _accumulator(dtype):
    return np.float64 if dtype.itemsize > (2 if dtype.kind in "iu" else 4) else np.float32


def _weights(weights, tables, dtype, sums):
    shape = [table.shape[1] for table in tables.values()]
    return np.asarray(np.ones(shape) if weights is None else weights).astype(sums or _accumulator(dtype))


def _totals(shape, tables, weights):
    totals = np.zeros(shape, weights.dtype)
    for _, element, place in _pairs(tables, len(shape)):
        totals[element] += weights[place]
    return totals


def _rounded(values, dtype):
    if dtype.kind not in "iu":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    whole = [min(max(round(float(value)), limits.min), limits.max) for value in values.flat]
    return np.array(whole, dtype).reshape(values.shape)


@np.errstate(all="ignore")
def fold(columns, shape, tables, weights=None, mean=False, fill=0, sums=None):
    weights = _weights(weights, tables, columns.dtype, sums)
    sums, values = np.zeros(shape, weights.dtype), columns.astype(weights.dtype)
    for tap, element, place in _pairs(tables, len(shape)):
        if weights[place]:
            sums[element] += weights[place] * values[tap]
    if not mean:
        return _rounded(sums, columns.dtype)
    totals = _totals(shape, tables, weights)
    result = _rounded(sums / np.where(totals == 0, 1, totals), columns.dtype)
    result[totals == 0] = fill
    return result


@np.errstate(all="ignore")
def fold_gradient(dy, tables, weights=None, mean=False, sums=None):
    weights = _weights(weights, tables, dy.dtype, sums)
    shares = dy.astype(weights.dtype)
    totals = _totals(dy.shape, tables, weights)
    result = np.zeros(patches_shape(dy.shape, tables), weights.dtype)
    for tap, element, place in _pairs(tables, dy.ndim):
        if weights[place] and mean:
            result[tap] = np.where(
                totals[element] == 0, 0, shares[element] / totals[element] * weights[place]
            )
        elif weights[place]:
            result[tap] = shares[element] * weights[place]
    return result.astype(dy.dtype)
