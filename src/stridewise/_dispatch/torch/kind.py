"""torch tensors, on their own device and with their gradients."""

from __future__ import annotations

from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from stridewise import _gpu
from stridewise._dispatch.call import pack
from stridewise._dispatch.job import job_of
from stridewise._dispatch.new_size import recipe_of
from stridewise._dispatch.registry import SHORTCUTS
from stridewise._dispatch.request import Operator, Planner
from stridewise._dispatch.torch import autograd
from stridewise._dispatch.torch.gpu import run_plain
from stridewise._dispatch.torch.job import TensorJob, on_gpu, tensor_job
from stridewise._dispatch.torch.out import run_into
from stridewise._dispatch.torch.tensors import (
    NUMPY_DTYPES,
    byte_strides,
    is_channels_last,
    is_wrapper,
    numpy_dtype,
    require_dense,
)
from stridewise._geometry.spec import Spec
from stridewise._problems.base import Problem

_COORDINATES = ("matrix", "points")  # geometry is often worked out in NumPy, and so is taken beside tensors
PLAIN = (Tensor, torch.nn.Parameter)
_dispatch_modes, _is_jit_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing

# While it holds a list, each call adds its job, its tensors and its result.
watched_calls: ContextVar[list[Any] | None] = ContextVar("watched_calls", default=None)


def is_recording() -> bool:
    """Whatever records torch's operations would miss a kernel that writes through a pointer."""
    return bool(_dispatch_modes() or _is_jit_tracing())


def to_device(array: np.ndarray[Any, Any], beside: Tensor) -> Tensor:
    """A copy on the device of `beside`. One from pageable memory would wait for all the work before it."""
    if beside.is_cuda and not (is_recording() or torch.cuda.is_current_stream_capturing()):
        return torch.tensor(array, device="cpu").pin_memory().to(beside.device, non_blocking=True)
    return torch.tensor(array, device=beside.device)


def spec_of(name: str, array: Tensor) -> Spec:
    require_dense(name, array, array)
    return Spec(tuple(array.shape), numpy_dtype(name, array.dtype), byte_strides(array))


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return not any(isinstance(array, Tensor) and on_gpu(array) for array in arrays)


def explain(problem: Problem) -> str:
    return _gpu.explain(problem)


def _run(job: TensorJob, tensors: tuple[Tensor, ...]) -> Any:
    channels_last = job.outline.keeps_channels_last and is_channels_last(tensors[0])
    y = pack(job.outline.pair, autograd.run(job, tensors, channels_last))
    if (calls := watched_calls.get()) is not None:
        calls.append((job, tensors, y))
    return y


def _shortcut(
    operator: Operator, arrays: tuple[Any, ...], args: tuple[Any, ...], options: dict[str, Any], frozen: Any
) -> Any:
    """The result of a plain call like one before, of its size or a new one; else None."""
    x = arrays[0]
    if x.is_nested or x.layout is not torch.strided or _dispatch_modes() or _is_jit_tracing():
        return None
    if on_gpu(x):
        is_plain = not (operator.apply or autograd.is_transformed())
        if is_plain and (y := run_plain(operator, arrays, args, options, frozen)) is not None:
            return y
    elif not x.is_cpu:
        return None
    if len(arrays) > 1:
        return None
    shape, dtype = x.shape, x.dtype
    if (job := operator.shortcuts.get((frozen, shape, dtype))) is None:
        recipe, numbers = recipe_of(operator, shape, NUMPY_DTYPES.get(dtype), args, options, frozen)
        if recipe is None or numbers in recipe.jobs or operator.apply:
            return None
        job = tensor_job(job_of(recipe, numbers))
    return _run(job, arrays)


SHORTCUTS[Tensor] = _shortcut


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    first, dtypes = arrays[0], []
    if (
        not isinstance(arrays[-1], Tensor)
        and isinstance(first, Tensor)
        and planner._names[-1] in _COORDINATES
    ):
        arrays = (*arrays[:-1], to_device(np.ascontiguousarray(arrays[-1]), first))
    is_recorded = is_recording()
    for name, tensor in zip(planner._names, arrays):
        require_dense(name, tensor, first)
        if type(tensor) not in PLAIN:
            if has_torch_function(arrays):
                return handle_torch_function(_apply_to_subclasses, arrays, *arrays, planner=planner, out=out)
            is_recorded = is_recorded or is_wrapper(tensor)
        dtypes.append(numpy_dtype(name, tensor.dtype))
    if is_recorded:
        from stridewise._dispatch.torch import traced

        return traced.apply(planner, arrays, out)
    found = planner._job([tensor.shape for tensor in arrays], tuple(dtypes))
    job = tensor_job(found)
    if out is not None:
        return run_into(job, arrays, out)
    if found.recurs:
        planner._keep_shortcut(first, lambda: job)
    return _run(job, arrays)


def _apply_to_subclasses(*arrays: Tensor, planner: Planner, out: Any) -> Any:
    """What a subclass's `__torch_function__` is asked to call, so that it can wrap the result."""
    with torch._C.DisableTorchFunctionSubclass():
        return apply(planner, arrays, out)
