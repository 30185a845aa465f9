"""torch's functions for sampling at a grid of points."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from stridewise._ops import warp
from stridewise._workflows import affine_grid as grids
from stridewise.torch._arguments import rank_of, widened
from stridewise.torch._drop_in import drop_in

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
    return warp.remap(input, grid, method=mode, edge=padding_mode, coords=coords, like="torch").contiguous()


@drop_in
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """As `torch.nn.functional.affine_grid`."""
    if not isinstance(theta, Tensor) or not theta.is_floating_point():
        given = f"has dtype {theta.dtype}" if isinstance(theta, Tensor) else f"is a {type(theta).__name__}"
        raise TypeError(f"theta {given}; it must be a tensor of floats")
    wide = theta.to(torch.promote_types(theta.dtype, torch.float32))
    return grids.affine_grid(wide, size, bool(align_corners), torch.stack).to(theta.dtype)
