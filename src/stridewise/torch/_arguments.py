"""torch's ways of giving arguments, in our terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

PerAxis: TypeAlias = int | Sequence[int]

SEQUENCE = (tuple, list)
_LAYOUTS = {(1, 2): "CW", (1, 3): "NCW", (2, 3): "CHW", (2, 4): "NCHW", (3, 4): "CDHW", (3, 5): "NCDHW"}


def rank_of(input: Any) -> int:
    if not isinstance(input, Tensor):
        raise TypeError(f"input is a {type(input).__name__}; it must be a tensor")
    return input.dim()


def layout_of(input: Tensor, count: int) -> str:
    """For `count` spatial axes, after the channels and perhaps a batch."""
    layout = _LAYOUTS.get((count, rank_of(input)))
    if layout is None:
        raise ValueError(
            f"input has shape {tuple(input.shape)}; it needs {count + 2} axes, or {count + 1} with no batch"
        )
    return layout


def unwrap(value: Any) -> Any:
    """torch takes a sequence of one number for that number on every axis."""
    return value[0] if isinstance(value, SEQUENCE) and len(value) == 1 else value


def stride_of(stride: Any) -> Any:
    """torch takes an empty sequence for the default."""
    return None if stride is None or (isinstance(stride, SEQUENCE) and not stride) else unwrap(stride)


def each(name: str, value: Any, count: int, takes_none: bool = False) -> tuple[Any, ...]:
    value = unwrap(value)
    values = tuple(value) if isinstance(value, SEQUENCE) else (value,) * count
    if len(values) != count:
        raise ValueError(f"{name} is {value}; give one value, or one for each of the {count} spatial axes")
    if any(
        [(number is None and not takes_none) or isinstance(number, (str, *SEQUENCE)) for number in values]
    ):
        raise TypeError(f"{name} is {value!r}; it must be a number, or one for each spatial axis")
    return values


def widened(input: Tensor, *devices: str) -> Tensor:
    """In float32 under autocast on these devices, where torch's own function would be."""
    if input.dtype in (torch.bfloat16, torch.float16):
        device = input.device.type
        if device in devices and torch.is_autocast_enabled(device):
            return input.float()
    return input
