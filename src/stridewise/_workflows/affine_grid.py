"""The points of `affine_grid`. They are linear in an output's index, so they are a resize of the corners'."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from stridewise._dispatch.call import Array
from stridewise._ops.resize import resize


def affine_grid(
    theta: Array, size: Sequence[Any], align_corners: bool, corners_of: Callable[[Any, list[Any]], Array]
) -> Array:
    """`size` is `(N, C, *spatial)`.

    `corners_of(theta, reaches)` gives the points `(N, 2, ..., 2, d)` of the coordinates that are `-reach` or
    `reach` along each axis. The last axis has the first coordinate.
    """
    spatial, rank = size[2:], len(size) - 2
    if rank < 1 or theta.ndim != 3 or tuple(theta.shape) != (size[0], rank, rank + 1):
        raise ValueError(
            f"theta has shape {tuple(theta.shape)} and size is {tuple(size)}; "
            "for a size (N, C, ...) with d more axes, theta must be (N, d, d + 1)"
        )
    if not all([length > 0 for length in spatial]):
        raise ValueError(f"size is {tuple(size)}; each spatial length must be at least 1")
    # A lone sample lies at 0.
    reaches = [(1.0 if length > 1 else 0.0) if align_corners else 1 - 1 / length for length in spatial]
    corners, axes = corners_of(theta, reaches), list(range(1, rank + 1))
    return resize(corners, list(spatial), coords="align_corners", antialias=False, axes=axes)
