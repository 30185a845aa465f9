"""torch's functions for patches, resizing, normalization and pixel shuffles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from stridewise._geometry.arguments import MAX_OPTION
from stridewise._ops import lrn, patches, resize, transpose
from stridewise.torch._arguments import PerAxis, each, layout_of, rank_of, widened
from stridewise.torch._drop_in import drop_in
from stridewise.torch._pooling import adaptive_avg_pool
from stridewise.torch._repeats import noted

_RANKS = {
    "nearest": (3, 4, 5),
    "nearest-exact": (3, 4, 5),
    "area": (3, 4, 5),
    "linear": (3,),
    "bilinear": (4,),
    "bicubic": (4,),
    "lanczos": (4,),
    "trilinear": (5,),
}


@drop_in
def unfold(
    input: Tensor, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1
) -> Tensor:
    """As `torch.nn.functional.unfold`."""
    layout = layout_of(input, 2)
    if input.is_complex() and input.requires_grad:
        parts = [unfold(part, kernel_size, dilation, padding, stride) for part in (input.real, input.imag)]
        return torch.complex(*parts)
    return noted(
        patches.patches,
        input,
        kernel_size,
        dilation=dilation,
        padding=padding,
        stride=stride,
        layout=layout,
        like="torch",
    )


@drop_in
def fold(
    input: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """As `torch.nn.functional.fold`."""
    layout = layout_of(input, 1).replace("W", "HW")
    if input.is_complex():
        window = kernel_size, dilation, padding, stride
        return torch.complex(fold(input.real, output_size, *window), fold(input.imag, output_size, *window))
    rows, columns = each("kernel_size", kernel_size, 2)
    if rows < 1 or columns < 1 or input.shape[-2] % (rows * columns):
        raise ValueError(
            f"kernel_size is {kernel_size}; its area must divide the {input.shape[-2]} rows of input"
        )
    shape = (*input.shape[:-2], input.shape[-2] // (rows * columns), *each("output_size", output_size, 2))
    return patches.fold(
        input,
        shape,
        kernel_size,
        dilation=dilation,
        padding=padding,
        stride=stride,
        layout=layout,
        like="torch",
    )


@drop_in
def interpolate(
    input: Tensor,
    size: PerAxis | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As `torch.nn.functional.interpolate`."""
    count = rank_of(input) - 2
    _check_mode(mode, count + 2, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise ValueError(f"size is {size} and scale_factor is {scale_factor}; give exactly one of them")
    if recompute_scale_factor and size is not None:
        raise ValueError(
            f"recompute_scale_factor is set, but size is {size}; it needs a scale_factor instead"
        )
    if size is None and (recompute_scale_factor or mode == "area"):
        scales = each("scale_factor", scale_factor, count)
        if not all([0 < scale <= MAX_OPTION for scale in scales]):
            raise ValueError(f"scale_factor is {scale_factor}; it must be above 0 and at most {MAX_OPTION}")
        size, scale_factor = [torch.sym_int(n * z) for n, z in zip(input.shape[2:], scales)], None
    # Both have the same bins. A resize is several times faster on small ones, but takes fewer inputs.
    if mode == "area" and not (
        input.is_cpu
        and input.dtype in (torch.float32, torch.float64)
        and all([length is not None for length in each("size", size, count, takes_none=True)])
    ):
        return adaptive_avg_pool(count, input, size)
    return noted(
        resize.resize,
        widened(input, "cuda"),
        size,
        scale=scale_factor,
        method=mode,
        antialias=antialias,
        coords="align_corners" if align_corners else None,
        layout=layout_of(input, count),
        like="torch",
    )


def _check_mode(mode: Any, rank: int, align_corners: Any, antialias: Any) -> None:
    if not isinstance(mode, str) or rank not in _RANKS.get(mode, ()):
        modes = [name for name, ranks in _RANKS.items() if rank in ranks]
        fits = f"it must be one of {modes}" if modes else "input must have 3, 4 or 5 axes"
        raise ValueError(f"mode is {mode!r} for an input of {rank} axes; {fits}")
    if align_corners is not None and len(_RANKS[mode]) > 1:
        raise ValueError(f"align_corners is {align_corners}; with mode {mode!r} it must be None")
    if antialias and _RANKS[mode] != (4,):
        raise ValueError(f"antialias is set with mode {mode!r}; it needs 'bilinear', 'bicubic' or 'lanczos'")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("mode is 'lanczos', which needs antialias=True and no align_corners")


@drop_in
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """As `torch.nn.functional.local_response_norm`."""
    rank = rank_of(input)
    if rank < 3:
        raise ValueError(
            f"input has shape {tuple(input.shape)}; it needs a batch, channels and a further axis"
        )
    if rank > 5:
        return local_response_norm(input.flatten(4), size, alpha, beta, k).view(input.shape)
    wide = widened(input, "cpu", "cuda") if rank > 3 else widened(input, "cuda")
    return noted(
        lrn.lrn, wide, size, alpha=alpha, beta=beta, k=k, layout=layout_of(input, rank - 2), like="torch"
    )


@drop_in
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """As `torch.nn.functional.pixel_shuffle`."""
    return _shuffle(transpose.depth_to_space, input, upscale_factor)


@drop_in
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """As `torch.nn.functional.pixel_unshuffle`."""
    return _shuffle(transpose.space_to_depth, input, downscale_factor)


def _shuffle(operator: Any, input: Tensor, factor: int) -> Tensor:
    if rank_of(input) == 4 and not input.is_contiguous() and input.permute(0, 2, 3, 1).is_contiguous():
        # The result stays channels-last, as torch's does.
        return noted(operator, input.permute(0, 2, 3, 1), factor, layout="NHWC", like="torch").permute(
            0, 3, 1, 2
        )
    return noted(operator, input, factor, layout="...CHW", like="torch")
