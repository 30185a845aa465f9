"""Random calls of the warps, with wild points among the tame, and what the reference expects of them."""

import numpy as np
from reference import warp as reference

EDGES = ("constant", "edge", "reflect", "symmetric", "wrap", "extent")
WILD = (np.nan, np.inf, -np.inf, 2.0**31, -(2.0**31) - 0.5, 2.0**40 + 0.25, -3e9)
HUGE = (1e19, -1e30, 3e38)  # past 2**53, a periodic edge may read any sample


def _matrix(dice, lengths, size, is_square, wild):
    rank = len(lengths)
    matrix = np.eye(rank + 1)
    kind = dice.pick(["near"] * 5 + ["whole", "whole", "singular", "wild"])
    matrix[:-1, :-1] *= np.divide(lengths, size) * dice.pick([1, 0.7, -1])
    matrix[:-1, :-1] += dice.rng.normal(0, 0.3, (rank, rank)) * np.outer(lengths, np.divide(1, size))
    matrix[:-1, -1] = np.divide(lengths, 2) - matrix[:-1, :-1] @ size / 2 + dice.rng.normal(0, 1, rank)
    if kind == "whole":
        matrix = np.round(2 * matrix) / 2
    elif kind == "singular":
        matrix[dice.upto(rank, 0)] = 0
    elif kind == "wild":
        matrix[dice.upto(rank - 1, 0), dice.upto(rank, 0)] = dice.pick(wild)
    else:
        matrix[-1, :-1] = dice.rng.normal(0, 0.2, rank) / size
    return matrix[: rank + is_square]


def _points(dice, lengths, size, wild):
    points = reference.points_of(_matrix(dice, lengths, size, False, [0]), size)
    if dice.pick([False, True]):
        points = dice.rng.uniform(-1.5, 2.5, points.shape) * lengths
    points = np.round(2 * points) / 2 if dice.rng.random() < 0.2 else points
    for _ in range(dice.pick([0, 1, 5])):
        points.flat[dice.rng.integers(points.size)] = dice.pick(wild)
    return points


def random_warp(dice, name, numbers, floats):
    """For `trials`."""
    shape, layout, axes = dice.image()
    lengths, channel = [shape[axis] for axis in axes], layout.index("C")
    is_backward, is_remap = "backward" in name, "remap" in name
    size = [
        dice.pick([n, dice.upto(n + 3), dice.upto(20 if axis == axes[-1] else 4)])
        for axis, n in zip(axes, lengths)
    ]
    methods = ["linear", "linear", "cubic", "spline", "nearest", *["label"] * (not is_backward)]
    options = dict(method=dice.pick(methods), edge=dice.pick(EDGES))
    options["fill"] = dice.pick([0, 3, dice.rng.integers(0, 5, shape[channel]).tolist()])
    # The reference's spline has a longer reach, and a slope's NaN depends on the order of its sums.
    is_plain = options["method"] in ("spline", "label") or is_backward
    x = dice.values(shape, dice.pick(floats if is_backward else numbers), special=not is_plain)
    x = (x % 4 // 1).astype(x.dtype) if options["method"] == "label" else x

    wild, is_square = (
        WILD + HUGE * (options["edge"] in ("constant", "edge", "extent")),
        dice.pick([False, True]),
    )
    mappings = np.array(
        [
            _points(dice, lengths, size, wild) if is_remap else _matrix(dice, lengths, size, is_square, wild)
            for _ in range(shape[0])
        ],
        "f4" if is_backward and x.itemsize < 8 else dice.pick(["f4", "f8"][is_backward:]),
    )
    if is_backward and options["method"] == "linear" and options["edge"] in ("reflect", "symmetric"):
        # At a sample's centre the slope is that of one side, and a mirror swaps the sides.
        shifted = mappings if is_remap else mappings[:, : len(axes), -1]
        mappings[np.isfinite(mappings) & (np.abs(mappings) > 1e6)] = 1000
        shifted += 0.123

    def each_sample(function, *arrays):
        planes = [np.moveaxis(array, channel, 1) for array in arrays]
        return [function(*sample, **options) for sample in zip(*planes, mappings)]

    def forward(x, mapping, **options):
        return reference.remap(x, mapping if is_remap else reference.points_of(mapping, size), **options)

    args, given = () if is_remap or is_backward else (tuple(size),), dict(options, layout=layout)
    if not is_backward:
        return (x, mappings), args, given, lambda: np.moveaxis(np.array(each_sample(forward, x)), 1, channel)
    dy = dice.values(
        [dict(zip(axes, size)).get(axis, n) for axis, n in enumerate(shape)], x.dtype, special=False
    )

    if not is_remap:  # a matrix's terms are multiplied by an index, and the tolerance is for terms near 1
        dy = (dy / max(size)).astype(dy.dtype)

    def backward():
        dx, dmappings = map(np.array, zip(*each_sample(getattr(reference, name), dy, x)))
        return np.moveaxis(dx, 1, channel), dmappings

    return (dy, x, mappings), args, given, backward
