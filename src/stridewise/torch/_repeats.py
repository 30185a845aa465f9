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

from stridewise._dispatch.options import is_exact
from stridewise._dispatch.torch.autograd import is_transformed
from stridewise._dispatch.torch.kind import watched_calls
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
    spans: list[int]  # the elements from each input's first to its last


_repeats: dict[Any, _Repeat] = {}


def noted(operator: Any, x: Tensor, *args: Any, **options: Any) -> Any:
    """`operator(x, ...)`, in a way that `run` can learn to repeat."""
    if is_compiling() or (calls := _calls.get()) is None:
        return operator(x, *args, **options)
    token = watched_calls.set(calls)
    try:
        return operator(x, *args, **options)
    finally:
        watched_calls.reset(token)


def run(function: Callable[..., Any], x: Tensor, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """`function(x, *args, **options)`, for a plain tensor that nothing is compiling or tracing.

    The next argument may be a tensor too, as a grid is.
    """
    second = args[0] if args and type(args[0]) is Tensor else None
    if not _is_plain(x) or not (second is None or _is_plain(second)) or _dispatch_modes() or is_transformed():
        return function(x, *args, **options)
    rest = args if second is None else args[1:]
    values = [tuple(value) if type(value) is Size else value for value in (*rest, *options.values())]
    try:
        frozen = marshal.dumps((values, *options), 2)
    except ValueError:
        return function(x, *args, **options)
    beside = None if second is None else (second.shape, second.stride(), second.dtype)
    key = function, frozen, x.shape, x.stride(), x.dtype, beside, _is_autocasting("cpu")
    if (repeat := _repeats.get(key)) is not None:
        program, shape, strides, spans = repeat
        addresses = [_address(x, spans[0])] if second is None else [*map(_address, (x, second), spans)]
        if all(addresses):
            y = x.new_empty_strided(shape, strides)
            program.run(*addresses, y.data_ptr(), team=_team())
            return y
    calls: list[Any] = []
    token = _calls.set(calls)
    try:
        y = function(x, *args, **options)
    finally:
        _calls.reset(token)
    inputs = (x,) if second is None else (x, second)
    if len(calls) == 1 and (repeat := _learned(inputs, y, *calls[0])) and is_exact(frozen):
        SIZES.keep(_repeats, key, repeat, held_bytes(repeat.program.tables) + len(frozen))
    return y


def _is_plain(x: Tensor) -> bool:
    return (
        x.is_cpu
        and not (x.requires_grad and _is_grad_enabled())
        and not x.is_nested
        and x.layout is torch.strided
        and not x.is_neg()
    )


def _address(x: Tensor, span: int) -> int:
    """It is 0 if the tensor's storage is gone or too short."""
    address = x.data_ptr()
    return (
        address if address and (x.storage_offset() + span) * x.itemsize <= x.untyped_storage().nbytes() else 0
    )


def _learned(
    inputs: tuple[Tensor, ...], y: Any, job: Any, inner_inputs: tuple[Tensor, ...], inner_y: Any
) -> _Repeat | None:
    """If the function was one operator on views of the inputs and of `y`, and its job has recurred."""
    if not job.job.recurs or type(y) is not Tensor or type(inner_y) is not Tensor or y.is_complex():
        return None
    outer, inner = (*inputs, y), (*inner_inputs, inner_y)
    program = job.job.programs.get((torch, *map(Tensor.stride, inner)))
    is_whole = y.nbytes == inner_y.nbytes and [*map(Tensor.data_ptr, outer)] == [*map(Tensor.data_ptr, inner)]
    if program is None or not is_whole or y.dtype != inputs[0].dtype or not 0 < y.nbytes < HUGE_PAGE_BYTES:
        return None
    spans = [1 + sum((length - 1) * stride for length, stride in zip(x.shape, x.stride())) for x in inputs]
    return _Repeat(program, tuple(y.shape), y.stride(), spans)
