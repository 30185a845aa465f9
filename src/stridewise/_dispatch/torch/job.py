"""Runs a job on tensors, on the CPU or the GPU, outside autograd."""

from __future__ import annotations

import os
from collections.abc import Sequence

import torch
from torch import Tensor

from stridewise import _gpu
from stridewise._dispatch.call import Call
from stridewise._dispatch.job import Job
from stridewise._dispatch.torch.gpu import planners_of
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
from stridewise._geometry.spec import Shape

_address, _stride, _team = Tensor.data_ptr, Tensor.stride, torch.get_num_threads
_ALWAYS_TRITON = os.environ.get("STRIDEWISE_BACKEND") == "triton"


def on_gpu(tensor: Tensor) -> bool:
    return tensor.is_cuda or _ALWAYS_TRITON


class TensorJob:
    """A Job in torch's terms."""

    __slots__ = ("_is_planned", "_last_strides", "_shapes", "dtypes", "job", "outline")

    def __init__(self, job: Job, derives_from_plan: bool = False) -> None:
        self.job, self.outline, self._is_planned = job, job.outline, job.is_planned or derives_from_plan
        self._shapes = [job.lengths[place] for place, _ in job.outline.results]
        self.dtypes = [torch_dtype(dtype) for _, dtype in job.outline.results]
        self._last_strides: list[Shape | None] = []  # of results with their channels last

    @property
    def call(self) -> Call:
        return self.job.call

    def derived(self, step: int) -> TensorJob | None:
        job = self.job.derived(step)
        return None if job is None else TensorJob(job, True) if self._is_planned else tensor_job(job)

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
        first, shapes, outputs = inputs[0], self._shapes, []
        if (first.is_cuda or _ALWAYS_TRITON) and (planners := planners_of(self.job, first.device)):
            planner = planners.last if channels_last else planners.dense
            return planner.run(self.job.numbers, [*map(readable, inputs)], self._is_planned)
        if channels_last and not self._last_strides:
            self._last_strides = [result_strides(own, True) if own == shapes[0] else None for own in shapes]
        try:
            for place, dtype in enumerate(self.dtypes):
                if channels_last and (strides := self._last_strides[place]):
                    outputs.append(first.new_empty_strided(shapes[place], strides, dtype=dtype))
                else:
                    outputs.append(first.new_empty(shapes[place], dtype=dtype))
        except RuntimeError as error:
            if first.is_cpu or isinstance(error, torch.OutOfMemoryError):
                raise no_memory(self.job.results, first.device) from None
            raise
        if first.is_cpu and outputs[0].nbytes >= HUGE_PAGE_BYTES:
            ask_for_huge_pages(outputs)
        self.run_into(inputs, outputs)
        return outputs

    def run_into(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        """The outputs overlap nothing."""
        tensors = [*map(readable, inputs), *outputs]
        if outputs[0].is_cuda or _ALWAYS_TRITON:
            if planners := planners_of(self.job, outputs[0].device):
                planners.into.run(self.job.numbers, tensors, self._is_planned)
            else:
                _gpu.run(self.call.problem, tensors[:-1], outputs)
            return None
        key = (torch, *map(_stride, tensors))  # not the key of an ndarray, whose strides count bytes
        program = self.job.programs.get(key)
        if program is None:
            join_torchs_openmp()
            program = self.job.add_program(key, list(map(byte_strides, tensors)))
        return program.run(*map(_address, tensors), team=_team())


def tensor_job(job: Job) -> TensorJob:
    if job.adapter is None:
        if not job.recurs:  # the two would refer to each other, and wait for the collector
            return TensorJob(job)
        job.adapter = TensorJob(job)
    return job.adapter
