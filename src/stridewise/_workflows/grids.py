"""Resampling a volume onto the grid of another."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stridewise._dispatch.call import Array
from stridewise._geometry.spec import Shape
from stridewise._ops.resize import resize
from stridewise._ops.resize_options import overhanging
from stridewise._ops.warp import warp

# In voxels, anywhere on the grid. Files hold affines in float32, so equal grids differ by about 1e-5.
_NEGLIGIBLE = 1e-3


def snapped(matrix: NDArray[Any], shape: Shape) -> NDArray[np.float64]:
    """A map from new voxels to old ones, with each entry whole that is so but for rounding."""
    whole = np.round(matrix) + 0.0
    return np.where(np.abs(matrix - whole) * [*shape, 1] < _NEGLIGIBLE, whole, matrix)


def is_parallel(matrix: NDArray[np.float64]) -> bool:
    moves = matrix[:, :-1] != 0
    return bool((moves.sum(0) == 1).all() and (moves.sum(1) == 1).all())


def resize_onto(
    x: Array,
    lengths: list[int],
    matrix: NDArray[np.float64],
    shape: Shape,
    fill: Any,
    options: dict[str, Any],
) -> Array:
    """For parallel axes: resize the part that the grids share, then move it into place."""
    sizes, boxes, moves = [], [], np.zeros_like(matrix)
    for axis, (row, length) in enumerate(zip(matrix, lengths)):
        (along,) = np.flatnonzero(row[:-1])
        count, step, is_flipped = shape[along], abs(float(row[along])), row[along] < 0
        lowest = float(row[-1]) - is_flipped * (count - 1) * step
        first, stop = (min(max(math.ceil((end - 0.5 - lowest) / step), 0), count) for end in (0, length))
        moves[axis, along], moves[axis, -1] = (-1, count - 1 - first) if is_flipped else (1, -first)
        start = lowest + (first - 0.5) * step + 0.5
        if first == stop:  # the grids do not meet, and every new voxel is `fill`
            start, step, stop, moves[axis, -1] = 0.0, 1.0, first + 1, np.nan
        sizes.append(stop - first)
        boxes.append((start, start + (stop - first) * step))
    shared = resize(x, sizes, box=overhanging(boxes), **options)
    if tuple(sizes) == shape and (moves == np.eye(3, 4)).all():
        return shared
    return warp(shared, moves, shape, method="nearest", fill=fill, layout=options["layout"])
