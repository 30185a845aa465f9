"""ONNX's operators for sampling at a grid of points."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from stridewise._geometry import arguments
from stridewise._geometry.dtypes import accumulator
from stridewise._ops.warp import remap
from stridewise._workflows.affine_grid import affine_grid


class GridSample(OpRun):
    def _run(self, x: Any, grid: Any, mode: str, padding_mode: str, align_corners: int) -> tuple[Any]:
        if x.ndim < 3 or grid.ndim != x.ndim:
            raise ValueError(
                f"X has shape {x.shape} and grid {grid.shape}; both need N, C or d, and the spatial axes"
            )
        coords = "align_corners" if align_corners else "half_pixel"
        axes = list(range(2, x.ndim))
        return (remap(x, grid, method=mode, edge=padding_mode, coords=coords, axes=axes, like="onnx"),)


def _corners(theta: Any, reaches: list[float]) -> Any:
    ends = np.meshgrid(*[(-reach, reach) for reach in reaches], indexing="ij")[::-1]
    return np.einsum("nkj,j...->n...k", theta, np.array([*ends, np.ones_like(ends[0])], theta.dtype))


class AffineGrid(OpRun):
    def _run(self, theta: Any, size: Any, align_corners: int) -> tuple[Any]:
        wide = theta.astype(accumulator(theta.dtype))
        grid = affine_grid(wide, arguments.shape("size", size), bool(align_corners), _corners)
        return (grid.astype(theta.dtype, copy=False),)
