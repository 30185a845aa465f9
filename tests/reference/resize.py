"""Resizing as one dense matrix for each axis, in exact fractions where the filter allows."""

import functools
import math
from fractions import Fraction

import numpy as np

HALF = Fraction(1, 2)
FLAT, WAVE = np.float32([0.54, 0.46]).tolist()  # Pillow's Hamming window has these in single precision


def sinc(v):
    if v == int(v):
        return int(v == 0)
    return math.sin(math.pi * v) / (math.pi * v)


def cubic(v, a):
    v = abs(v)
    return (a + 2) * v**3 - (a + 3) * v**2 + 1 if v < 1 else a * (v**3 - 5 * v**2 + 8 * v - 4) if v < 2 else 0


def b_spline(v):
    v = abs(v)
    return Fraction(2, 3) - v**2 + v**3 / 2 if v < 1 else (2 - v) ** 3 / 6 if v < 2 else 0


# The coefficients of the spline through a lone 1, which lies at FAR.
FAR = 40
IMPULSE = np.linalg.inv((4 * np.eye(2 * FAR + 1) + np.eye(2 * FAR + 1, k=1) + np.eye(2 * FAR + 1, k=-1)) / 6)[
    FAR
]


def spline(v):
    if v == int(v):
        return int(v == 0)
    v = float(v)
    return sum(IMPULSE[FAR + k] * b_spline(v - k) for k in range(math.floor(v) - 1, math.floor(v) + 3))


FILTERS = {
    "spline": (30, lambda v, a: spline(v)),
    "linear": (1, lambda v, a: max(1 - abs(v), 0)),
    "cubic": (2, cubic),
    "lanczos": (3, lambda v, a: sinc(v) * sinc(v / 3) if abs(v) < 3 else 0),
    "hamming": (1, lambda v, a: sinc(v) * (FLAT + WAVE * math.cos(math.pi * v) if v else 1) * (abs(v) < 1)),
    "box": (1, lambda v, a: int(-HALF < v <= HALF)),
}
ROUNDINGS = {
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def place(o, size, start, stop, coords):
    """Output o's coordinate, with inputs at whole numbers, and the step between outputs."""
    step = (stop - start) / size
    if coords == "align_corners":
        if size == 1:
            return start, step
        step = max(stop - start - 1, Fraction(0)) / (size - 1)
        return start + o * step, step or 1
    return start + {"half_pixel": (o + HALF) * step - HALF, "asymmetric": o * step}[coords], step


def continued(j, length, edge):
    """The input that stands at place j."""
    if edge == "wrap":
        return j % length
    while not 0 <= j < length and length > 1 and edge in ("reflect", "symmetric"):
        j = (-j if j < 0 else 2 * length - 2 - j) + (edge == "symmetric") * (-1 if j < 0 else 1)
    return min(max(j, 0), length - 1)


def row(x, step, length, method, antialias, cubic_a, edge, nearest_rounding):
    if method == "nearest":
        return {min(max(ROUNDINGS[nearest_rounding](x), 0), length - 1): 1}
    stretch = step if method == "area" or (antialias and step > 1) else 1
    radius = 1 if method == "area" else FILTERS[method][0]
    weights = {}
    for j in range(math.floor(x - radius * stretch) - 1, math.ceil(x + radius * stretch) + 2):
        if method == "area":
            weight = max(min(j + HALF, x + step / 2) - max(j - HALF, x - step / 2), 0)
        else:
            weight = FILTERS[method][1]((j - x) / stretch, Fraction(cubic_a))
        read = continued(j, length, edge)
        if weight and (edge != "drop" or read == j):
            weights[read] = weights.get(read, 0) + weight
    total = sum(weights.values())
    return {j: weight / total for j, weight in weights.items()} if weights else {length - 1: 1}


@functools.lru_cache(16)
def matrix(
    length,
    size,
    method="linear",
    antialias=True,
    coords="half_pixel",
    box=None,
    cubic_a=-0.5,
    edge=None,
    nearest_rounding="round_prefer_ceil",
):
    """(size, length) weights."""
    start, stop = map(Fraction, box or (0, length))
    edge = edge or ("edge" if method == "spline" else "drop")
    weights = np.zeros((size, length))
    for o in range(size):
        x, step = place(o, size, start, stop, coords)
        for j, weight in row(x, step, length, method, antialias, cubic_a, edge, nearest_rounding).items():
            weights[o, j] = weight
    return weights


def apply(x, axis, weights):
    """Each output reads only the inputs to which it gives weight."""
    moved = np.moveaxis(x, axis, -1)
    with np.errstate(invalid="ignore"):
        outputs = [(moved[..., each != 0] * each[each != 0]).sum(-1) for each in weights]
    return np.moveaxis(np.stack(outputs, -1), -1, axis)


def matrices(shape, sizes, axes, method="linear", box=None, **options):
    methods = [method] * len(axes) if isinstance(method, str) else method
    for axis, size, each, span in zip(axes, sizes, methods, box or [None] * len(axes)):
        yield axis, matrix(shape[axis], size, each, box=span, **options)


def resize(x, sizes, axes, **options):
    """In float64."""
    y = x.astype(np.float64)
    for axis, weights in matrices(x.shape, sizes, axes, **options):
        y = apply(y, axis, weights)
    return y


def resize_backward(dy, shape, axes, **options):
    dx = dy.astype(np.float64)
    for axis, weights in matrices(shape, [dy.shape[axis] for axis in axes], axes, **options):
        dx = apply(dx, axis, weights.T)
    return dx


def resize_labels(x, sizes, axes, ties="lowest", **options):
    """Resizes each label's mask, and takes a label of those with the most weight."""
    labels, numbers = np.unique(x, return_inverse=True)
    totals = np.stack([resize(numbers == number, sizes, axes, **options) for number in range(len(labels))])
    tied = totals >= totals.max(0) - 1e-10
    if ties == "highest":
        return labels[::-1][tied[::-1].argmax(0)]
    if ties == "nearest":
        nearest = resize(numbers, sizes, axes, method="nearest").astype(int)
        return labels[np.where(np.take_along_axis(tied, nearest[None], 0)[0], nearest, tied.argmax(0))]
    return labels[tied.argmax(0)]


def padded_matrix(rows, length, edge):
    """From rows of weights by place. Under "constant", those outside the axis are left out."""
    weights = np.zeros((len(rows), length))
    for o, each in enumerate(rows):
        for j, weight in each.items():
            if edge != "constant" or 0 <= j < length:
                weights[o, continued(j, length, edge)] += weight
    return weights


def resize_like_skimage(x, shape, method, edge, antialias, fill):
    """Every axis is blurred, then interpolated at coordinates in float64; then all is clipped."""
    y, (radius, curve) = x.astype(np.float64) - fill, FILTERS[method]
    for axis, (length, size) in enumerate(zip(x.shape, shape)):
        sigma = max(length / size - 1, 0) / 2 * antialias
        if reach := int(4 * sigma + 0.5):
            bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
            rows = [dict(enumerate(bell / bell.sum(), j - reach)) for j in range(length)]
            y = apply(y, axis, padded_matrix(rows, length, edge))
        places = [(o + 0.5) * (length / size) - 0.5 for o in range(size)]
        rows = [{j: curve(j - at, 0) for j in range(int(at) - radius, int(at) + radius + 1)} for at in places]
        y = apply(y, axis, padded_matrix(rows, length, edge))
    y += fill
    limits = [float(x.min()), float(x.max())] + [fill] * bool(
        edge == "constant" and y.min() <= fill <= y.max()
    )
    return y.clip(min(limits), max(limits))
