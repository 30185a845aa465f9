"""torch tensors, on their own device and on the autograd tape."""

from __future__ import annotations

from typing import Any

from torch import Tensor

from stridewise._dispatch import torch_autograd
from stridewise._dispatch.kinds import Planner
from stridewise._dispatch.torch_job import Job, gpu, on_gpu
from stridewise._dispatch.torch_out import run_into
from stridewise._dispatch.torch_tensors import byte_strides, is_channels_last, numpy_dtype, require_dense
from stridewise._geometry.spec import Spec, spec
from stridewise._problems.base import Problem


def spec_of(name: str, array: Tensor) -> Spec:
    require_dense(name, array, array)
    return Spec(tuple(array.shape), numpy_dtype(name, array.dtype), byte_strides(array))


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return not any(isinstance(array, Tensor) and on_gpu(array) for array in arrays)


def explain(problem: Problem) -> str:
    return gpu().explain(problem)


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    first, specs = arrays[0], []
    for name, tensor in zip(planner._names, arrays):
        require_dense(name, tensor, first)
        specs.append(spec(tuple(tensor.shape), numpy_dtype(name, tensor.dtype)))
    plan = planner._plan(tuple(specs))
    if (job := plan._job) is None:
        job = plan._job = Job(plan._call, plan._specs)
    if out is not None:
        return run_into(job, arrays, out)
    channels_last = job.call.keeps_channels_last and is_channels_last(first)
    return job.call.pack(torch_autograd.run(job, arrays, channels_last))
