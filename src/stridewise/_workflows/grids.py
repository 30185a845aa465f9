"""Resampling a volume onto the grid of another."""

from __future__ import annotations

import math
from collections.abc import Callable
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


def between(old: NDArray[np.float64], new: NDArray[np.float64]) -> NDArray[Any]:
    """From the indices of the grid with the `new` affine to those of the old."""
    if np.linalg.matrix_rank(old[:3, :3]) < 3:
        raise ValueError(f"affine is {old.tolist()}; its axes lie in one plane, so it has no inverse")
    return np.linalg.solve(old[:3, :3], new[:3] - old[:3] * [0, 0, 0, 1])


def steps_onto(
    lengths: list[int], matrix: NDArray[Any], shape: Shape, fill: Any, options: dict[str, Any]
) -> list[Callable[[Array], Array]]:
    """The calls that take a volume to a new grid, whose indices `matrix` takes to the old ones."""
    whole = np.round(matrix) + 0.0
    matrix = np.where(np.abs(matrix - whole) * [*shape, 1] < _NEGLIGIBLE, whole, matrix)
    moves = matrix[:, :-1] != 0
    if (moves.sum(0) == 1).all() and (moves.sum(1) == 1).all():
        return _parallel_steps(lengths, matrix, shape, fill, options)
    if options["antialias"]:
        raise ValueError("antialias is True, but the new grid is oblique, and a warp does not antialias")
    own = {name: value for name, value in options.items() if name != "antialias"}
    return [lambda x: warp(x, matrix, shape, edge="extent", fill=fill, **own)]


def _parallel_steps(
    lengths: list[int], matrix: NDArray[Any], shape: Shape, fill: Any, options: dict[str, Any]
) -> list[Callable[[Array], Array]]:
    """Resize the part that the grids share, then move it into place."""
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
    steps: list[Callable[[Array], Array]] = [
        lambda x: resize(x, sizes, box=overhanging(boxes), **options),
        lambda x: warp(x, moves, shape, method="nearest", fill=fill, layout=options["layout"]),
    ]
    is_in_place = tuple(sizes) == shape and (moves == np.eye(*moves.shape)).all()
    return steps[:1] if is_in_place else steps
