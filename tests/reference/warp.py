"""Warps, a point at a time, in float64. Arrays are (channels, *spatial), and points (*size, d) in pixels."""

import itertools
import math

import numpy as np

POLE = math.sqrt(3) - 2


def source(index, length, edge):
    """The sample that np.pad puts at an index, or None for its constant."""
    if 0 <= index < length:
        return index
    if edge == "constant":
        return None
    if edge in ("edge", "extent"):
        return min(max(index, 0), length - 1)
    forth = list(range(length))
    cycle = forth + {"wrap": [], "symmetric": forth[::-1], "reflect": forth[-2:0:-1]}[edge]
    return cycle[index % len(cycle)]


def _bspline(u):
    """Its value and its slope."""
    size = abs(u)
    if size < 1:
        return np.array([2 / 3 - size**2 + size**3 / 2, u * (1.5 * size - 2)])
    return np.array([(2 - size) ** 3 / 6, -np.sign(u) * (2 - size) ** 2 / 2]) * (size < 2)


def _keys(u, a=-0.5):
    size = abs(u)
    if size < 1:
        return (a + 2) * size**3 - (a + 3) * size**2 + 1, u * (3 * (a + 2) * size - 2 * (a + 3))
    return a * (size - 1) * (size - 2) ** 2, np.sign(u) * a * (size - 2) * (3 * size - 4)


def taps(at, length, method, edge):
    """The weight, and its slope, of each sample along an axis; the fill's stand last."""
    whole, t = math.floor(at), at - math.floor(at)
    if method == "nearest":
        found = {int(t >= 0.5): (1, 0)}
    elif method == "cubic":
        found = {j: _keys(t - j) for j in range(-1, 3)}
    elif method == "spline":
        near = {k: _bspline(t - k) for k in range(-1, 3)}
        found = {j: sum(3**0.5 * POLE ** abs(j - k) * near[k] for k in near) for j in range(-32, 34)}
    else:
        found = {0: (1 - t, -1), 1: (t, 1)}
    both = np.zeros((length + 1, 2))
    for j, pair in found.items():
        index = source(whole + j, length, edge)
        both[length if index is None else index] += pair
    return both.T


def _weights(point, lengths, method, edge):
    """Over the array with the fill after its end on each axis: the weights, then their slope along each."""
    is_past = edge == "extent" and not all(-0.5 <= at < n - 0.5 for at, n in zip(point, lengths))
    if is_past or not np.isfinite(point).all():
        found = np.zeros([1 + len(point), *[n + 1 for n in lengths]])
        found[0].flat[-1] = 1
        return found
    rows = [taps(at, n, method, edge) for at, n in zip(point, lengths)]
    found = []
    for sloped in (None, *range(len(rows))):
        product = np.ones(())
        for axis, row in enumerate(rows):
            product = np.multiply.outer(product, row[int(axis == sloped)])
        found.append(product)
    return np.array(found)


def _with_fill(x, fill):
    padded = np.empty([len(x), *[n + 1 for n in x.shape[1:]]], np.result_type(x, np.asarray(fill, x.dtype)))
    padded.T[...] = fill
    padded[(slice(None), *map(slice, x.shape[1:]))] = x
    return padded


def _weighted(x, weights):
    return x[:, weights != 0] @ weights[weights != 0]


def _winner(labels, weights):
    totals = {label: weights[labels == label].sum() for label in set(labels[weights != 0].tolist())}
    return min(label for label, total in totals.items() if total >= max(totals.values()) - 2**-30)


def remap(x, points, method="linear", edge="constant", fill=0):
    padded = _with_fill(x if method in ("nearest", "label") else x.astype("f8"), fill)
    y = np.empty((len(x), *points.shape[:-1]), padded.dtype)
    for index in np.ndindex(points.shape[:-1]):
        weights = _weights(points[index].astype("f8"), x.shape[1:], method, edge)[0]
        if method == "nearest":
            y[:, *index] = padded[:, weights != 0][:, 0]
        elif method == "label":
            y[:, *index] = [_winner(plane, weights) for plane in padded]
        else:
            y[:, *index] = _weighted(padded, weights)
    return y


def remap_backward(dy, x, points, method="linear", edge="constant", fill=0):
    padded, dy = _with_fill(x.astype("f8"), fill), dy.astype("f8")
    dx, dpoints = np.zeros(padded.shape), np.zeros(points.shape)
    for index in np.ndindex(points.shape[:-1]):
        weights, *slopes = _weights(points[index].astype("f8"), x.shape[1:], method, edge)
        dx[:, weights != 0] += np.outer(dy[:, *index], weights[weights != 0])
        dpoints[index] = [_weighted(padded, slope) @ dy[:, *index] for slope in slopes]
    return dx[(slice(None), *map(slice, x.shape[1:]))], dpoints


def _homogeneous(matrix, size):
    """For each output: its index with a 1 after it, and the matrix's rows times that, with a divisor."""
    index = np.array([(*each, 1) for each in itertools.product(*map(range, size))], "f8").reshape(*size, -1)
    rows = np.vstack([matrix.astype("f8"), np.eye(len(size) + 1)[-1]])[: len(size) + 1]
    product = rows[:, -1]
    for axis in range(len(size)):
        product = product + index[..., axis, None] * rows[:, axis]
    return index, product


def points_of(matrix, size):
    product = _homogeneous(matrix, size)[1]
    return product[..., :-1] * (1 / product[..., -1:])


def warp_backward(dy, x, matrix, **options):
    points, (index, product) = points_of(matrix, dy.shape[1:]), _homogeneous(matrix, dy.shape[1:])
    dx, dpoints = remap_backward(dy, x, points, **options)
    dmatrix = np.zeros((len(index.shape),) * 2)
    for place in np.ndindex(dy.shape[1:]):
        if dpoints[place].any():
            rows = np.append(dpoints[place], -dpoints[place] @ points[place]) / product[place][-1]
            dmatrix += np.outer(rows, index[place])
    return dx, dmatrix[: len(matrix)]
