"""Runs a job on tensors, on the CPU or the GPU, outside autograd."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

import torch
from torch import Tensor

from stridewise import _gpu
from stridewise._dispatch.call import Call
from stridewise._dispatch.job import Job
from stridewise._dispatch.torch.tensors import (
    HUGE_PAGE_BYTES,
    ask_for_huge_pages,
    byte_strides,
    no_memory,
    readable,
    result_strides,
    torch_dtype,
)
from stridewise._dispatch.torch.threads import join_torchs_openmp

_address, _stride, _team = Tensor.data_ptr, Tensor.stride, torch.get_num_threads
_ALWAYS_TRITON = os.environ.get("STRIDEWISE_BACKEND") == "triton"


def on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda or _ALWAYS_TRITON


class TensorJob:
    """A Job in torch's terms."""

    __slots__ = ("_is_large", "_layouts", "_shapes", "dtypes", "job", "outline")

    def __init__(self, job: Job) -> None:
        self.job, self.outline = job, job.outline
        self._shapes = [job.lengths[place] for place, _ in job.outline.results]
        self.dtypes = [torch_dtype(dtype) for _, dtype in job.outline.results]
        self._is_large = math.prod(self._shapes[0]) * self.dtypes[0].itemsize >= HUGE_PAGE_BYTES
        self._layouts: dict[bool, list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]] = {}

    @property
    def call(self) -> Call:
        return self.job.call

    def derived(self, step: int) -> TensorJob | None:
        job = self.job.derived(step)
        return None if job is None else tensor_job(job)

    def require_fit(self, inputs: Sequence[Tensor]) -> None:
        """Kernels check nothing, but a hook can swap a saved tensor, and a graph can be given any."""
        device, lengths = inputs[0].device, self.job.lengths
        wanted = [(lengths[place], torch_dtype(dtype), device) for place, dtype in self.outline.inputs]
        if [(x.shape, x.dtype, x.device) for x in inputs] != wanted:
            found = ", ".join(f"{x.dtype} {tuple(x.shape)} on {x.device}" for x in inputs)
            recorded = ", ".join(f"{dtype} {shape}" for shape, dtype, _ in self.job.inputs)
            raise ValueError(
                f"the tensors are {found}, but the call was recorded for {recorded}; record it again"
            )

    def run(self, inputs: Sequence[Tensor], channels_last: bool) -> list[Tensor]:
        if self.job.recipe.is_gradient:
            self.require_fit(inputs)
        if (layouts := self._layouts.get(channels_last)) is None:
            layouts = self._layouts[channels_last] = [
                (shape, result_strides(shape, channels_last and shape == self._shapes[0]), dtype)
                for shape, dtype in zip(self._shapes, self.dtypes)
            ]
        first, outputs = inputs[0], []
        try:
            for shape, strides, dtype in layouts:
                outputs.append(first.new_empty_strided(shape, strides, dtype=dtype))
        except RuntimeError as error:
            if first.is_cpu or isinstance(error, torch.OutOfMemoryError):
                raise no_memory(self.job.results, first.device) from None
            raise
        if self._is_large and first.is_cpu:
            ask_for_huge_pages(outputs)
        self.run_into(inputs, outputs)
        return outputs

    def run_into(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """The outputs overlap nothing."""
        tensors = [*map(readable, inputs), *outputs]
        if outputs[0].is_cuda or _ALWAYS_TRITON:
            return self._run_on_gpu(tensors)
        key = (torch, *map(_stride, tensors))  # not the key of an ndarray, whose strides count bytes
        program = self.job.programs.get(key)
        if program is None:
            join_torchs_openmp()
            program = self.job.add_program(key, list(map(byte_strides, tensors)))
        return program.run(*map(_address, tensors), team=_team())

    def _run_on_gpu(self, tensors: list[Tensor]) -> None:
        problem, count = self.job.call.problem, len(self.outline.inputs)
        if not any(tensor.numel() for tensor in tensors[count:]):
            return
        views = [
            tensor if tensor.shape == array.shape else tensor.view(array.shape)
            for tensor, array in zip(tensors, (*problem.inputs, *problem.outputs))
        ]
        try:
            _gpu.run(problem, views[:count], views[count:], checks_indices=not self.job.recipe.is_gradient)
        except torch.OutOfMemoryError as error:
            raise MemoryError(f"no memory on {tensors[0].device} for a kernel's scratch: {error}") from None


def tensor_job(job: Job) -> TensorJob:
    if job.adapter is None:
        if not job.recurs:  # the two would refer to each other, and wait for the collector
            return TensorJob(job)
        job.adapter = TensorJob(job)
    return job.adapter
