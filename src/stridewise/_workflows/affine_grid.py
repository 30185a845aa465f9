"""The points of `affine_grid`. They are linear in an output's index, so they are a resize of the corners'."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from stridewise._dispatch.call import Array
from stridewise._ops.resize import resize


def affine_grid(theta: Array, size: Sequence[Any], align_corners: bool, stack: Any) -> Array:
    """`size` is `(N, C, *spatial)`. `stack` joins arrays of the kind of `theta` along a new axis."""
    spatial, rank = size[2:], len(size) - 2
    if rank < 1 or theta.ndim != 3 or tuple(theta.shape) != (size[0], rank, rank + 1):
        raise ValueError(
            f"theta has shape {tuple(theta.shape)} and size is {tuple(size)}; "
            "for a size (N, C, ...) with d more axes, theta must be (N, d, d + 1)"
        )
    if not all([length > 0 for length in spatial]):
        raise ValueError(f"size is {tuple(size)}; each spatial length must be at least 1")
    # The last axis has the first coordinate. A lone sample lies at 0.
    reaches = [(1.0 if length > 1 else 0.0) if align_corners else 1 - 1 / length for length in spatial]
    columns = [theta[:, :, rank - 1 - axis] * reach for axis, reach in enumerate(reaches)]
    corners = [
        sum([column * side for column, side in zip(columns, sides)]) + theta[:, :, rank]
        for sides in itertools.product((-1, 1), repeat=rank)
    ]
    box = stack(corners, 1).reshape(size[0], *[2] * rank, rank)
    return resize(box, list(spatial), coords="align_corners", antialias=False, axes=list(range(1, rank + 1)))
