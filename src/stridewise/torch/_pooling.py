"""torch's pooling functions: first for any `count` of spatial axes, then under torch's names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from stridewise._ops import adaptive_pool, pool
from stridewise.torch._arguments import SEQUENCE, PerAxis, each, layout_of, stride_of, unwrap, widened
from stridewise.torch._drop_in import drop_in
from stridewise.torch._repeats import noted


def max_pool(
    count: int,
    input: Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: Any,
    indexed: bool,
) -> Any:
    layout = layout_of(input, count)
    if count == 3 and not indexed:
        input = widened(input, "cpu")
    result = noted(
        pool.argmax_pool if indexed else pool.max_pool,
        input,
        unwrap(size),
        stride=stride_of(stride),
        padding=unwrap(padding),
        dilation=unwrap(dilation),
        ceil_mode=ceil_mode,
        layout=layout,
        like="torch",
    )
    return tuple(result) if indexed else result


def avg_pool(
    count: int,
    input: Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: Any,
    counted: Any,
    divisor: Any,
) -> Tensor:
    layout = layout_of(input, count)
    if input.dtype == torch.int64:  # torch cuts toward zero, where `stridewise.avg_pool` rounds
        return avg_pool(count, input.double(), size, stride, padding, ceil_mode, counted, divisor).long()
    return noted(
        pool.avg_pool,
        widened(input, "cpu") if count == 3 else input,
        unwrap(size),
        stride=stride_of(stride),
        padding=unwrap(padding),
        ceil_mode=ceil_mode,
        count_padding=counted,
        divisor=divisor,
        layout=layout,
    )


def max_unpool(
    count: int, input: Tensor, indices: Tensor, size: Any, stride: Any, padding: Any, output_size: Any
) -> Tensor:
    layout, sizes = layout_of(input, count), each("kernel_size", size, count)
    strides = sizes if stride is None else each("stride", stride, count)
    axes = zip(input.shape[-count:], sizes, strides, each("padding", padding, count))
    lengths = usual = [(length - 1) * step + taps - 2 * pad for length, taps, step, pad in axes]
    if output_size is not None:
        if not isinstance(output_size, SEQUENCE) or not count <= len(output_size) <= count + 2:
            raise ValueError(
                f"output_size is {output_size}; give the {count} spatial lengths, or a whole shape"
            )
        lengths = list(output_size[-count:])
        for given, length, step in zip(lengths, usual, strides):
            if not length - step < given < length + step:
                raise ValueError(f"output_size is {output_size}; it must be less than a stride from {usual}")
    shape = (*input.shape[:-count], *lengths)
    return pool.unpool(widened(input, "cpu"), indices, shape, None, index="plane", layout=layout)


def _adaptive(operator: Any, count: int, input: Tensor, output_size: Any) -> Any:
    layout, size = layout_of(input, count), output_size
    if isinstance(size, SEQUENCE):
        lengths = input.shape[-count:]
        size = [
            n if bins is None else bins
            for bins, n in zip(each("output_size", size, count, takes_none=True), lengths)
        ]
    return noted(operator, widened(input, "cpu") if count == 3 else input, size, layout=layout)


def adaptive_avg_pool(count: int, input: Tensor, output_size: Any) -> Tensor:
    return _adaptive(adaptive_pool.adaptive_avg_pool, count, input, output_size)


def adaptive_max_pool(count: int, input: Tensor, output_size: Any, indexed: bool) -> Any:
    if indexed:
        return tuple(_adaptive(adaptive_pool.adaptive_argmax_pool, count, input, output_size))
    return _adaptive(adaptive_pool.adaptive_max_pool, count, input, output_size)


@drop_in
def max_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool1d`."""
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@drop_in
def max_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool2d`."""
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@drop_in
def max_pool3d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As `torch.nn.functional.max_pool3d`."""
    return max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


@drop_in
def avg_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `torch.nn.functional.avg_pool1d`."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


@drop_in
def avg_pool2d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool2d`."""
    return avg_pool(2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@drop_in
def avg_pool3d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As `torch.nn.functional.avg_pool3d`."""
    return avg_pool(3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)


@drop_in
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """As `torch.nn.functional.max_unpool1d`."""
    return max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


@drop_in
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """As `torch.nn.functional.max_unpool2d`."""
    return max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


@drop_in
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """As `torch.nn.functional.max_unpool3d`."""
    return max_unpool(3, input, indices, kernel_size, stride, padding, output_size)


@drop_in
def adaptive_avg_pool1d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool1d`."""
    return adaptive_avg_pool(1, input, output_size)


@drop_in
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool2d`."""
    return adaptive_avg_pool(2, input, output_size)


@drop_in
def adaptive_avg_pool3d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """As `torch.nn.functional.adaptive_avg_pool3d`."""
    return adaptive_avg_pool(3, input, output_size)


@drop_in
def adaptive_max_pool1d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool1d`."""
    return adaptive_max_pool(1, input, output_size, return_indices)


@drop_in
def adaptive_max_pool2d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool2d`."""
    return adaptive_max_pool(2, input, output_size, return_indices)


@drop_in
def adaptive_max_pool3d(
    input: Tensor, output_size: int | Sequence[int | None], return_indices: bool = False
) -> Any:
    """As `torch.nn.functional.adaptive_max_pool3d`."""
    return adaptive_max_pool(3, input, output_size, return_indices)
