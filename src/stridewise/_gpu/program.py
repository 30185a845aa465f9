"""Jobs made ready for a device, and kept for the next call like them."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import triton

from stridewise._geometry.spec import Shape, dense_strides, nbytes
from stridewise._gpu.compiler import interpreting, launcher
from stridewise._gpu.job import Branch, Job, Table
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.views import VECTOR_BYTES, View
from stridewise._problems.base import Problem

TAILORED_BYTES = 2**21  # a smaller job is over before the next launch arrives, whatever its kernel
MOST_PROGRAMS = 2**31 - 1  # in one launch

Placement = tuple[Shape, bool]  # an operand's strides, and whether its address is aligned for vectors
_captured: set[Any] = set()  # programs whose tables a CUDA graph may read at any time


def make_job(problem: Problem, placements: Sequence[Placement] | None = None, **options: bool) -> Job:
    """By default, for C-contiguous operands."""
    specs = (*problem.inputs, *problem.outputs)
    placements = placements or [(dense_strides(spec.shape, 1), True) for spec in specs]
    views = [
        View(slot, spec.dtype, spec.shape, strides, 0, aligned)
        for slot, (spec, (strides, aligned)) in enumerate(zip(specs, placements, strict=True))
    ]
    job = Job(len(views), **options)
    job.lower(problem, *views)
    if any(kernel.programs > MOST_PROGRAMS for kernel in job.kernels()):
        raise MemoryError(f"a result of shape {problem.outputs[0].shape} is too large for one GPU launch")
    return job


@dataclass(unsafe_hash=True)
class _Upload:
    """A table on a device, with what another stream needs to use it."""

    key: Hashable
    device: torch.device
    values: Any = field(compare=False)

    def start(self) -> None:
        self.tensor = torch.from_numpy(np.array(self.values, order="C"))
        if self.device.type == "cuda":
            if torch.cuda.is_current_stream_capturing():
                raise RuntimeError("this call needs a table on the device; run it once before capturing it")
            self.tensor = self.tensor.to(self.device, non_blocking=True)
            self.streams = {torch.cuda.current_stream().cuda_stream}
            self.done = torch.cuda.current_stream().record_event()

    def lend(self, stream: int) -> None:
        if stream not in self.streams:
            torch.cuda.current_stream().wait_event(self.done)
            self.tensor.record_stream(torch.cuda.current_stream())
            self.streams.add(stream)


@functools.lru_cache(512)
def _on_device(upload: _Upload) -> _Upload:
    upload.start()
    return upload


class Program:
    """A job's launches on the current device."""

    def __init__(self, job: Job, device: torch.device) -> None:
        self._job, self._device = job, device
        self._tables = {
            slot: _on_device(_Upload(extra.key, device, extra.values))
            for slot, extra in job.extras.items()
            if isinstance(extra, Table)
        }
        self._addresses = {slot: table.tensor.data_ptr() for slot, table in self._tables.items()}
        self._launchers: dict[Kernel, Any] = {}
        self._stream = triton.runtime.driver.active.get_current_stream if device.type == "cuda" else None

    def __call__(self, operands: list[int]) -> None:
        stream: Any = self._stream and self._stream(self._device.index)
        if self._tables and self._stream:
            if torch.cuda.is_current_stream_capturing():
                _captured.add(self)
            else:
                for table in self._tables.values():
                    table.lend(stream)
        self._run(self._job.steps, dict(enumerate(operands)) | self._addresses, {}, stream)

    def _run(
        self, steps: Sequence[Any], addresses: dict[int, int], scratch: dict[int, Any], stream: Any
    ) -> None:
        for step in steps:
            if isinstance(step, Branch):
                outcome = step.outcomes[scratch[step.verdict.slot].view(torch.int32).item()]
                if not isinstance(outcome, list):
                    raise outcome()
                self._run(outcome, addresses, scratch, stream)
                continue
            if step not in self._launchers:
                self._launchers[step] = launcher(step, self._device.index)
            pointers = []
            for view in step.views:
                if view.slot not in addresses:
                    size: Any = self._job.extras[view.slot]
                    scratch[view.slot] = torch.empty(size, dtype=torch.uint8, device=self._device)
                    addresses[view.slot] = scratch[view.slot].data_ptr()
                pointers.append(addresses[view.slot] + view.offset * view.dtype.itemsize)
            self._launchers[step](*pointers, *step.numbers, stream=stream)


def is_large(problem: Problem) -> bool:
    return sum(map(nbytes, (*problem.inputs, *problem.outputs))) >= TAILORED_BYTES


class _Entry:
    """A call's program. A size met once may never come again, so only a recurring one earns a compile."""

    def __init__(self, problem: Problem, placements: Any, device: torch.device, checks_indices: bool) -> None:
        if (device.type == "cuda") == interpreting():
            raise ValueError(
                f"the tensors are on {device}; the GPU kernels take CUDA or ROCm tensors, or with "
                "TRITON_INTERPRET=1 CPU tensors only"
            )
        options = {"interpreted": interpreting(), "checks_indices": checks_indices}
        self._make = lambda tailored: Program(
            make_job(problem, placements, tailored=tailored, **options), device
        )
        self._waiting = [False, True] if is_large(problem) else [False]
        self._program: Any = None
        self._on_gpu = device.type == "cuda"

    def program(self) -> Program:
        waiting = self._waiting
        # A tailored kernel may need tables of its own, which cannot be uploaded during a capture.
        if waiting and not (self._program and self._on_gpu and torch.cuda.is_current_stream_capturing()):
            self._program = self._make(waiting[0])
            self._waiting = waiting[1:]
        return self._program


_entry = functools.lru_cache(512)(_Entry)


def run(problem: Problem, tensors: Sequence[torch.Tensor], checks_indices: bool) -> None:
    device = tensors[-1].device
    if device.type == "cuda" and device.index != torch.cuda.current_device():
        with torch.cuda.device(device):
            return run(problem, tensors, checks_indices)
    addresses = [tensor.data_ptr() for tensor in tensors]
    placements = tuple([(t.stride(), not at % VECTOR_BYTES) for t, at in zip(tensors, addresses)])
    _entry(problem, placements, device, checks_indices).program()(addresses)


def describe(problem: Problem) -> str:
    job = make_job(problem, tailored=is_large(problem), interpreted=interpreting(), checks_indices=True)
    lines = [f"Triton kernels, {'in the interpreter' if job.interpreted else 'on the GPU'}:"]
    for kernel in job.kernels():
        tile = " x ".join(map(str, kernel.tile))
        lines.append(f"  {kernel.name}: {kernel.programs} programs of {kernel.warps} warps, tiles of {tile}")
    scratch = sum(extra for extra in job.extras.values() if isinstance(extra, int))
    return "\n".join([*lines, f"scratch memory: {scratch} bytes"])
