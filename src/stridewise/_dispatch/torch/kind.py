"""torch tensors, on their own device and on the autograd tape."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from stridewise import _gpu
from stridewise._dispatch.kinds import SHORTCUTS, Planner
from stridewise._dispatch.torch import autograd as torch_autograd
from stridewise._dispatch.torch.autograd import is_transformed
from stridewise._dispatch.torch.job import job_of, on_gpu
from stridewise._dispatch.torch.out import run_into
from stridewise._dispatch.torch.tensors import (
    NUMPY_DTYPES,
    byte_strides,
    is_channels_last,
    is_wrapper,
    numpy_dtype,
    require_dense,
)
from stridewise._geometry.spec import Spec, spec
from stridewise._problems.base import Problem

_PLAIN = (Tensor, torch.nn.Parameter)
_dispatch_modes, _is_jit_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing


def spec_of(name: str, array: Tensor) -> Spec:
    require_dense(name, array, array)
    return Spec(tuple(array.shape), numpy_dtype(name, array.dtype), byte_strides(array))


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return not any(isinstance(array, Tensor) and on_gpu(array) for array in arrays)


def explain(problem: Problem) -> str:
    return _gpu.explain(problem)


def _shortcut(find_plan: Any, frozen: bytes, x: Tensor) -> Any:
    """The result of a plain call like one before, at half the cost of `apply`; else None."""
    if x.is_nested or x.layout is not torch.strided or _dispatch_modes() or _is_jit_tracing():
        return None
    plan = find_plan((frozen, (x.shape, NUMPY_DTYPES.get(x.dtype, False), None)))
    if plan is None or (job := plan._job) is None or not (x.is_cpu or x.is_cuda):
        return None
    channels_last = job.call.keeps_channels_last and is_channels_last(x)
    is_plain = x.is_cpu and not (x.requires_grad and torch.is_grad_enabled()) and not is_transformed()
    if is_plain and (result := job.repeat(x, channels_last)) is not None:
        return result
    return job.call.pack(torch_autograd.run(job, (x,), channels_last))


SHORTCUTS[Tensor] = _shortcut


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    first, specs = arrays[0], []
    # Whatever records torch's operations would miss a kernel that writes through a pointer.
    is_recorded = _dispatch_modes() or _is_jit_tracing()
    for name, tensor in zip(planner._names, arrays):
        require_dense(name, tensor, first)
        if type(tensor) not in _PLAIN:
            if has_torch_function(arrays):
                return handle_torch_function(_apply_to_subclasses, arrays, *arrays, planner=planner, out=out)
            is_recorded = is_recorded or is_wrapper(tensor)
        specs.append(spec(tuple(tensor.shape), numpy_dtype(name, tensor.dtype)))
    if is_recorded:
        from stridewise._dispatch.torch import traced as torch_traced

        return torch_traced.apply(planner, arrays, out)
    job = job_of(planner._plan(tuple(specs)))
    if out is not None:
        return run_into(job, arrays, out)
    call = job.call
    return call.pack(torch_autograd.run(job, arrays, call.keeps_channels_last and is_channels_last(first)))


def _apply_to_subclasses(*arrays: Tensor, planner: Planner, out: Any) -> Any:
    """What a subclass's `__torch_function__` is asked to call, so that it can wrap the result."""
    with torch._C.DisableTorchFunctionSubclass():
        return apply(planner, arrays, out)
