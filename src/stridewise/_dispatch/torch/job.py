"""Runs one call on tensors, on the CPU or the GPU, outside autograd."""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from stridewise import _gpu
from stridewise._dispatch.call import Call
from stridewise._dispatch.plan import Plan
from stridewise._dispatch.runner import Runner
from stridewise._dispatch.torch.tensors import (
    HUGE_PAGE_BYTES,
    ask_for_huge_pages,
    byte_strides,
    no_memory,
    readable,
    result_strides,
    torch_dtype,
)
from stridewise._dispatch.torch.threads import shared
from stridewise._geometry.spec import Spec, nbytes
from stridewise._geometry.taps import whole_taps
from stridewise._problems.preprocess import Preprocess
from stridewise._problems.resize import Pass, Resize

_PROGRAMS_KEPT = 16

# A kernel needs only an object with an address where an ndarray has its own, and a ctypes value is one.
# `Tensor.numpy()` would forbid the caller ever to resize that tensor.
_handle = ctypes.c_char.from_address
_address, _stride = Tensor.data_ptr, Tensor.stride
_ALWAYS_TRITON = os.environ.get("STRIDEWISE_BACKEND") == "triton"


def on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda or _ALWAYS_TRITON


class Job:
    """A call for tensors of fixed shapes and dtypes, and the calls that its gradient needs."""

    def __init__(self, call: Call, specs: tuple[Spec, ...], is_gradient: bool = False) -> None:
        self.call, self.problem, self.specs, self.results = call, call.problem, specs, call.results
        self.core = self.problem.core
        self.dtypes = [torch_dtype(result.dtype) for result in self.results]
        self._shape = self.results[0].shape
        self._strides = result_strides(self._shape, False), result_strides(self._shape, True)
        self._is_empty = 0 in self._shape
        self._is_large = nbytes(self.results[0]) >= HUGE_PAGE_BYTES
        self._is_gradient = is_gradient
        self._runner = Runner(call, specs)
        self._programs: dict[tuple[Any, ...], Callable[..., None]] = {}
        self._gradients: dict[int, Job] = {}

    @functools.cached_property
    def differentiable(self) -> Job:
        """With any further results that the gradient needs."""
        problem = self.problem.differentiable()
        if problem is self.problem:
            return self
        return Job(self.call._replace(problem=problem), self.specs, self._is_gradient)

    @functools.cached_property
    def saved(self) -> tuple[int, ...]:
        """The places, among the inputs and then the results, of what the derivatives need."""
        if self.core.family == "lrn":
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
                job = Job(Call(self.problem.gradient().problem, self.specs[0].shape), specs, True)
            self._gradients[place] = job
        return self._gradients[place]

    def require_fit(self, inputs: Sequence[Tensor]) -> None:
        """Kernels check nothing, but a hook can swap a saved tensor, and a graph can be given any."""
        device = inputs[0].device
        if [(x.shape, x.dtype, x.device) for x in inputs] != [(*given, device) for given in self._inputs]:
            found = ", ".join(f"{x.dtype} {tuple(x.shape)} on {x.device}" for x in inputs)
            wanted = ", ".join(f"{dtype} {shape}" for shape, dtype, _ in self.specs)
            raise ValueError(
                f"the tensors are {found}, but the call was recorded for {wanted}; record it again"
            )

    def run(self, inputs: Sequence[Tensor], channels_last: bool) -> list[Tensor]:
        if self._is_gradient:
            self.require_fit(inputs)
        shape, strides, outputs = self._shape, self._strides[channels_last], []
        try:
            for dtype in self.dtypes:
                outputs.append(inputs[0].new_empty_strided(shape, strides, dtype=dtype))
        except RuntimeError as error:
            if inputs[0].is_cpu or isinstance(error, torch.OutOfMemoryError):
                raise no_memory(self.results, inputs[0].device) from None
            raise
        if self._is_large and inputs[0].is_cpu:
            ask_for_huge_pages(outputs)
        self.run_into(inputs, outputs)
        return outputs

    def repeat(self, x: Tensor, channels_last: bool) -> Tensor | None:
        """`run` for one small result on the CPU, if it has met such an input; else None."""
        strides = self._strides[channels_last]
        run, address = self._programs.get((x.stride(), strides)), x.data_ptr()
        if run is None or self._is_large or not address or x.is_neg() or x.is_conj():
            return None
        result = x.new_empty_strided(self._shape, strides, dtype=self.dtypes[0])
        run(_handle(address), _handle(result.data_ptr()))
        return result

    def run_into(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """The outputs overlap nothing."""
        if self._is_empty:
            return
        for tensor in inputs:
            if not tensor.data_ptr() or tensor.is_neg() or tensor.is_conj():
                inputs = list(map(readable, inputs))
                break
        tensors = [*inputs, *outputs]
        if on_gpu(tensors[0]):
            return self._run_on_gpu(tensors)
        key = tuple(map(_stride, tensors))
        run = self._programs.get(key)
        if run is None:
            if len(self._programs) >= _PROGRAMS_KEPT:
                self._programs.clear()
            run = self._programs[key] = shared(self._runner._program(tuple(map(byte_strides, tensors))))
        return run(*map(_handle, map(_address, tensors)))

    def _run_on_gpu(self, tensors: list[Tensor]) -> None:
        problem, count = self.problem, len(self.specs)
        views = [
            tensor if tensor.shape == shape else tensor.view(shape)
            for tensor, shape in zip(tensors, self._problem_shapes)
        ]
        try:
            _gpu.run(problem, views[:count], views[count:], checks_indices=not self._is_gradient)
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"no memory on {tensors[0].device} for a kernel's scratch: {error}") from None

    @functools.cached_property
    def _inputs(self) -> list[tuple[tuple[int, ...], torch.dtype]]:
        return [(shape, torch_dtype(dtype)) for shape, dtype, _ in self.specs]

    @functools.cached_property
    def _problem_shapes(self) -> list[tuple[int, ...]]:
        return [array.shape for array in (*self.problem.inputs, *self.problem.outputs)]


class _CropGradient(Job):
    """The gradient of a cropped resize: that of the whole one, with zeros around the crop."""

    def __init__(self, resize: Resize, x: Spec) -> None:
        passes = tuple(Pass(axis, whole_taps(taps.sampling)) for axis, taps in resize.passes)
        whole = replace(resize, passes=passes)
        super().__init__(Call(whole.gradient().problem, x.shape), whole.outputs, True)
        self.specs = resize.outputs
        margins = [(0, 0)] * len(resize.x.shape)
        for axis, taps in resize.passes:
            margins[axis] = taps.first, taps.sampling.size - taps.first - taps.outputs
        self._margins = [side for margin in reversed(margins) for side in margin]
        self._gradients[0] = forward = Job(Call(resize), (x,), True)
        forward.saved, forward._gradients[0] = (), self

    def run_into(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        super().run_into([torch.nn.functional.pad(inputs[0], self._margins)], outputs)


def job_of(plan: Plan) -> Job:
    if plan._job is None:
        plan._job = Job(plan._call, plan._specs)
    return plan._job
