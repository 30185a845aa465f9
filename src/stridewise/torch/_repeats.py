"""Launches the kernels of a call that was made before, and skips all else.

Between a model's convolutions the caches are cold, and each step of checking and dispatch costs ten times
what it does in a loop. Together they took longer than the kernels of most layers.
"""

from __future__ import annotations

import marshal
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import torch
from torch import Size, Tensor
from torch.compiler import is_compiling

from stridewise._dispatch.options import freeze, is_exact
from stridewise._dispatch.torch.autograd import is_transformed
from stridewise._dispatch.torch.tensors import HUGE_PAGE_BYTES
from stridewise._runtime.cache import SIZES
from stridewise._runtime.program import Program, held_bytes

_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_autocasting, _is_grad_enabled, _team = (
    torch.is_autocast_enabled,
    torch.is_grad_enabled,
    torch.get_num_threads,
)

_calls: ContextVar[list[Any] | None] = ContextVar("calls", default=None)


class _Repeat(NamedTuple):
    program: Program
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    span: int  # the elements from the input's first to its last


_repeats: dict[Any, _Repeat] = {}


def noted(operator: Any, x: Tensor, *args: Any, **options: Any) -> Any:
    """`operator(x, ...)`, in a way that `run` can learn to repeat."""
    y = operator(x, *args, **options)
    if not is_compiling() and (calls := _calls.get()) is not None:
        calls.append((operator._definition.shortcuts.get((freeze((args, options)), x.shape, x.dtype)), x, y))
    return y


def run(function: Callable[..., Any], x: Tensor, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`function(x, *args, **options)`, for a plain tensor that nothing is compiling or tracing."""
    if (
        (x.requires_grad and _is_grad_enabled())
        or not x.is_cpu
        or x.is_nested
        or x.layout is not torch.strided
        or x.is_neg()
        or _dispatch_modes()
        or is_transformed()
    ):
        return function(x, *args, **options)
    values = [tuple(value) if type(value) is Size else value for value in (*args, *options.values())]
    try:
        frozen = marshal.dumps((values, *options), 2)
    except ValueError:
        return function(x, *args, **options)
    key = function, frozen, x.shape, x.stride(), x.dtype, _is_autocasting("cpu")
    if (repeat := _repeats.get(key)) is not None:
        program, shape, strides, span = repeat
        if (address := x.data_ptr()) and (
            x.storage_offset() + span
        ) * x.itemsize <= x.untyped_storage().nbytes():
            y = x.new_empty_strided(shape, strides)
            program.run(address, y.data_ptr(), team=_team())
            return y
    calls: list[Any] = []
    token = _calls.set(calls)
    try:
        y = function(x, *args, **options)
    finally:
        _calls.reset(token)
    if len(calls) == 1 and (repeat := _learned(x, y, *calls[0])) and is_exact(frozen):
        SIZES.keep(_repeats, key, repeat, held_bytes(repeat.program.tables) + len(frozen))
    return y


def _learned(x: Tensor, y: Any, job: Any, inner_x: Tensor, inner_y: Any) -> _Repeat | None:
    """If the function was one operator on views of `x` and `y`, which has a `job` once it has recurred."""
    if job is None or type(y) is not Tensor or type(inner_y) is not Tensor or x.is_complex():
        return None
    program = job.job.programs.get((torch, inner_x.stride(), inner_y.stride()))
    is_whole = (x.data_ptr(), y.data_ptr(), y.nbytes) == (
        inner_x.data_ptr(),
        inner_y.data_ptr(),
        inner_y.nbytes,
    )
    if program is None or not is_whole or y.dtype != x.dtype or not 0 < y.nbytes < HUGE_PAGE_BYTES:
        return None
    span = 1 + sum((length - 1) * stride for length, stride in zip(x.shape, x.stride()))
    return _Repeat(program, tuple(y.shape), y.stride(), span)
