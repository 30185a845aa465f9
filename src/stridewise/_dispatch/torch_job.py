"""Runs one call on tensors, on the CPU or the GPU, outside autograd."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from stridewise._dispatch.call import Call
from stridewise._dispatch.runner import Runner
from stridewise._dispatch.torch_tensors import (
    byte_strides,
    no_memory,
    readable,
    result_strides,
    torch_dtype,
)
from stridewise._geometry.spec import Spec
from stridewise._runtime.program import Program
from stridewise._runtime.threads import limit, threads

_PROGRAMS_KEPT = 16

# A kernel needs only an object with an address where an ndarray has its own, and a ctypes value is one.
# `Tensor.numpy()` would forbid the caller ever to resize that tensor.
_handle = ctypes.c_char.from_address


def on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda or os.environ.get("STRIDEWISE_BACKEND") == "triton"


def gpu() -> ModuleType:
    try:
        from stridewise import _gpu
    except ModuleNotFoundError as error:
        error.msg = f"{error.msg}; the GPU kernels need Triton: pip install 'stridewise[gpu]'"
        raise
    return _gpu


class Job:
    """A call for tensors of fixed shapes and dtypes, and the calls that its gradient needs."""

    def __init__(self, call: Call, specs: tuple[Spec, ...]) -> None:
        self.call, self.specs, self.results = call, specs, call.results
        self.dtypes = [torch_dtype(result.dtype) for result in self.results]
        shape = self.results[0].shape
        self._strides = result_strides(shape, False), result_strides(shape, True)
        self._runner = Runner(call, specs)
        self._programs: dict[tuple[Any, ...], Program] = {}

    @functools.cached_property
    def differentiable(self) -> Job:
        """With any further results that the gradient needs."""
        return Job(self.call._replace(problem=self.call.problem.differentiable()), self.specs)

    @functools.cached_property
    def gradient(self) -> tuple[Job, tuple[int, ...]]:
        """The job of `Problem.gradient`, and the places of the arrays that it takes after the first."""
        problem, saved = self.call.problem.gradient()
        arrays = (*self.specs, *self.results)
        call = Call(problem, self.specs[0].shape, keeps_channels_last=self.call.keeps_channels_last)
        return Job(call, (self.results[0], *[arrays[place] for place in saved])), saved

    def allocate(self, device: torch.device, channels_last: bool) -> list[Tensor]:
        shape, strides = self.results[0].shape, self._strides[channels_last]
        try:
            return [torch.empty_strided(shape, strides, dtype=dtype, device=device) for dtype in self.dtypes]
        except RuntimeError as error:
            if device.type == "cpu" or isinstance(error, torch.OutOfMemoryError):
                raise no_memory(self.results, device) from None
            raise

    def run(self, inputs: Sequence[Tensor], channels_last: bool) -> list[Tensor]:
        outputs = self.allocate(inputs[0].device, channels_last)
        self.run_into(inputs, outputs)
        return outputs

    def run_into(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """The outputs overlap nothing."""
        tensors = [*map(readable, inputs), *outputs]
        if on_gpu(tensors[0]):
            return self._run_on_gpu(tensors)
        key = tuple([tensor.stride() for tensor in tensors])
        program = self._programs.get(key)
        if program is None:
            if len(self._programs) >= _PROGRAMS_KEPT:
                self._programs.clear()
            program = self._programs[key] = self._runner._program(tuple(map(byte_strides, tensors)))
        handles: list[Any] = [_handle(tensor.data_ptr()) for tensor in tensors]
        if program.most_threads > 1 and (allowed := torch.get_num_threads()) < limit.count:
            with threads(allowed):
                return program.run(*handles)
        return program.run(*handles)

    def _run_on_gpu(self, tensors: list[Tensor]) -> None:
        if 0 in self.results[0].shape:
            return
        problem, count = self.call.problem, len(self.specs)
        views = [
            tensor if tensor.shape == shape else tensor.view(shape)
            for tensor, shape in zip(tensors, self._problem_shapes)
        ]
        try:
            gpu().run(problem, views[:count], views[count:])
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"no memory on {tensors[0].device} for a kernel's tables: {error}") from None

    @functools.cached_property
    def _problem_shapes(self) -> list[tuple[int, ...]]:
        return [array.shape for array in (*self.call.problem.inputs, *self.call.problem.outputs)]
