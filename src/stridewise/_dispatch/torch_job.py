"""Runs one call on tensors, on the CPU or the GPU, outside autograd."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from stridewise._dispatch.call import Call
from stridewise._dispatch.plan import Plan
from stridewise._dispatch.runner import Runner
from stridewise._dispatch.torch_formulas import unwrapped
from stridewise._dispatch.torch_tensors import (
    HUGE_PAGE_BYTES,
    ask_for_huge_pages,
    byte_strides,
    no_memory,
    readable,
    result_strides,
    torch_dtype,
)
from stridewise._geometry.spec import Spec, nbytes
from stridewise._geometry.taps import whole_taps
from stridewise._problems.lrn import Lrn, LrnBackward
from stridewise._problems.preprocess import Preprocess
from stridewise._problems.resize import Pass, Resize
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

    def __init__(self, call: Call, specs: tuple[Spec, ...], checks_indices: bool = True) -> None:
        self.call, self.problem, self.specs, self.results = call, call.problem, specs, call.results
        self.dtypes = [torch_dtype(result.dtype) for result in self.results]
        self._shape = self.results[0].shape
        self._strides = result_strides(self._shape, False), result_strides(self._shape, True)
        self._is_large = nbytes(self.results[0]) >= HUGE_PAGE_BYTES
        self._checks_indices = checks_indices
        self._runner = Runner(call, specs)
        self._programs: dict[tuple[Any, ...], Program] = {}
        self._gradients: dict[int, Job] = {}

    @functools.cached_property
    def differentiable(self) -> Job:
        """With any further results that the gradient needs."""
        problem = self.problem.differentiable()
        if problem is self.problem:
            return self
        return Job(self.call._replace(problem=problem), self.specs, self._checks_indices)

    @functools.cached_property
    def saved(self) -> tuple[int, ...]:
        """The places, among the inputs and then the results, of what the derivatives need."""
        if isinstance(unwrapped(self.problem), Lrn | LrnBackward):
            return tuple(range(len(self.specs)))
        return () if isinstance(self.problem, Preprocess) else self.problem.gradient().saved

    def gradient(self, place: int = 0) -> Job:
        """From the gradient of the first result, and the saved arrays, to that of the first input.

        For a Preprocess: from the gradient of the resized stack at `place` to that of its input.
        """
        if place not in self._gradients:
            if isinstance(self.problem, Preprocess):
                job: Job = _CropGradient(self.problem.stacks[place], self.specs[place])
            else:
                arrays = (*self.specs, *self.results)
                specs = (self.results[0], *[arrays[saved] for saved in self.saved])
                job = Job(Call(self.problem.gradient().problem, self.specs[0].shape), specs, False)
            self._gradients[place] = job
        return self._gradients[place]

    def allocate(self, device: torch.device, channels_last: bool) -> list[Tensor]:
        shape, strides = self._shape, self._strides[channels_last]
        try:
            outputs = [
                torch.empty_strided(shape, strides, dtype=dtype, device=device) for dtype in self.dtypes
            ]
        except RuntimeError as error:
            if device.type == "cpu" or isinstance(error, torch.OutOfMemoryError):
                raise no_memory(self.results, device) from None
            raise
        if self._is_large and device.type == "cpu":
            ask_for_huge_pages(outputs)
        return outputs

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
        if 0 in self._shape:
            return
        problem, count = self.problem, len(self.specs)
        views = [
            tensor if tensor.shape == shape else tensor.view(shape)
            for tensor, shape in zip(tensors, self._problem_shapes)
        ]
        try:
            gpu().run(problem, views[:count], views[count:], self._checks_indices)
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"no memory on {tensors[0].device} for a kernel's scratch: {error}") from None

    @functools.cached_property
    def _problem_shapes(self) -> list[tuple[int, ...]]:
        return [array.shape for array in (*self.problem.inputs, *self.problem.outputs)]


class _CropGradient(Job):
    """The gradient of a cropped resize: that of the whole one, with zeros around the crop."""

    def __init__(self, resize: Resize, x: Spec) -> None:
        passes = tuple(Pass(axis, whole_taps(taps.sampling)) for axis, taps in resize.passes)
        whole = replace(resize, passes=passes)
        super().__init__(Call(whole.gradient().problem, x.shape), whole.outputs)
        self.specs = resize.outputs
        margins = [(0, 0)] * len(resize.x.shape)
        for axis, taps in resize.passes:
            margins[axis] = taps.first, taps.sampling.size - taps.first - taps.outputs
        self._margins = [side for margin in reversed(margins) for side in margin]
        self._gradients[0] = forward = Job(Call(resize), (x,))
        forward.saved, forward._gradients[0] = (), self

    def run_into(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        super().run_into([torch.nn.functional.pad(inputs[0], self._margins)], outputs)


def job_of(plan: Plan) -> Job:
    if plan._job is None:
        plan._job = Job(plan._call, plan._specs)
    return plan._job
