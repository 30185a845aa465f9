"""torch's functions for sampling at a grid of points."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from stridewise._ops import warp
from stridewise._workflows import affine_grid as grids
from stridewise.torch._arguments import rank_of, widened
from stridewise.torch._drop_in import drop_in
from stridewise.torch._repeats import noted

_MODES, _PADDINGS = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


@drop_in
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """As `torch.nn.functional.grid_sample`."""
    if mode not in _MODES or padding_mode not in _PADDINGS:
        raise ValueError(
            f"mode is {mode!r} and padding_mode is {padding_mode!r}; choose from {_MODES} and {_PADDINGS}"
        )
    if not isinstance(grid, Tensor):
        raise TypeError(f"grid is a {type(grid).__name__}; it must be a tensor")
    if rank_of(input) not in (4, 5) or grid.dim() != input.dim() or grid.shape[0] != input.shape[0]:
        raise ValueError(
            f"input has shape {tuple(input.shape)} and grid {tuple(grid.shape)}; they must be "
            "(N, C, H, W) and (N, H, W, 2), or (N, C, D, H, W) and (N, D, H, W, 3)"
        )
    if torch.is_autocast_enabled(input.device.type) and (input.is_cpu or input.dtype != grid.dtype):
        input = widened(input, "cpu", "cuda")
    coords = "align_corners" if align_corners else "half_pixel"
    return noted(
        warp.remap, input, grid, method=mode, edge=padding_mode, coords=coords, like="torch"
    ).contiguous()


@drop_in
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """As `torch.nn.functional.affine_grid`."""
    if not isinstance(theta, Tensor) or not theta.is_floating_point():
        given = f"has dtype {theta.dtype}" if isinstance(theta, Tensor) else f"is a {type(theta).__name__}"
        raise TypeError(f"theta {given}; it must be a tensor of floats")
    if theta.dtype in (torch.float32, torch.float64):
        return grids.affine_grid(theta, size, bool(align_corners), _corners)
    return grids.affine_grid(theta.float(), size, bool(align_corners), _corners).to(theta.dtype)


def _corners(theta: Tensor, reaches: list[float]) -> Tensor:
    """In few of torch's operations, which take most of a small grid's time."""
    rank = len(reaches)
    *columns, corners = theta.reshape(theta.shape[0], *[1] * rank, rank, rank + 1).unbind(-1)
    for axis, column in zip(range(rank, 0, -1), columns):
        reach = reaches[axis - 1]
        corners = torch.cat([corners.add(column, alpha=-reach), corners.add(column, alpha=reach)], axis)
    return corners
