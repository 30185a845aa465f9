"""torch tensors, on their own device and with their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import handle_torch_function, has_torch_function

from stridewise import _gpu
from stridewise._dispatch.call import pack
from stridewise._dispatch.registry import SHORTCUTS
from stridewise._dispatch.request import Planner
from stridewise._dispatch.torch import autograd
from stridewise._dispatch.torch.job import TensorJob, on_gpu, tensor_job
from stridewise._dispatch.torch.out import run_into
from stridewise._dispatch.torch.tensors import (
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


def is_recording() -> bool:
    """Whatever records torch's operations would miss a kernel that writes through a pointer."""
    return bool(_dispatch_modes() or _is_jit_tracing())


def spec_of(name: str, array: Tensor) -> Spec:
    require_dense(name, array, array)
    return Spec(tuple(array.shape), numpy_dtype(name, array.dtype), byte_strides(array))


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return not any(isinstance(array, Tensor) and on_gpu(array) for array in arrays)


def explain(problem: Problem) -> str:
    return _gpu.explain(problem)


def _run(job: TensorJob, tensors: tuple[Tensor, ...]) -> Any:
    channels_last = job.outline.keeps_channels_last and is_channels_last(tensors[0])
    return pack(job.outline.pair, autograd.run(job, tensors, channels_last))


def _shortcut(find: Any, frozen: bytes, x: Tensor) -> Any:
    """The result of a plain call like one before, at half the cost of `apply`; else None."""
    if x.is_nested or x.layout is not torch.strided or _dispatch_modes() or _is_jit_tracing():
        return None
    job = find((frozen, x.shape, x.dtype))
    return _run(job, (x,)) if job is not None and (x.is_cpu or x.is_cuda) else None


SHORTCUTS[Tensor] = _shortcut


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    first, dtypes = arrays[0], []
    if (
        not isinstance(arrays[-1], Tensor)
        and isinstance(first, Tensor)
        and planner._names[-1] in _COORDINATES
    ):
        arrays = (*arrays[:-1], torch.tensor(np.ascontiguousarray(arrays[-1]), device=first.device))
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
