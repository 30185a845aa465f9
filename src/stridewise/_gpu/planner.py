"""Finds the program for a size: a general one from a tape, until the size has paid for one of its own."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from stridewise._gpu.compiler import interpreting
from stridewise._gpu.device import device_of
from stridewise._gpu.job import Branch, Job, make_job
from stridewise._gpu.language.views import VECTOR_BYTES
from stridewise._gpu.program import BadVerdictError, Layout, Program, Result, Schedule, schedule_of
from stridewise._jit import Operand
from stridewise._problems.base import Problem
from stridewise._runtime.cache import GPU_PROGRAMS, SIZES
from stridewise._runtime.tape import Tape

# A compile stalls the host for about half a second. A size gets one when its general kernels may have lost as
# much, which is when they have moved this many bytes at a fifth of a fast GPU's bandwidth.
PAYBACK_BYTES = 2**38
LEAST_TAILORED_BYTES = 2**21  # a smaller job is over before the next launch arrives, whatever its kernel
_SIZES_NOTED = 2048
_RECURRING_RUNS = 16  # after which new sizes no longer push a program out, and its count with it

Key = tuple[Any, ...]  # a call's numbers, and then the strides of each tensor that is given
# It gives a problem, the layouts of the tensors that are given, and those of the results to allocate.
Describer = Callable[[Key], tuple[Problem, Sequence[Layout], Sequence[Layout]]]


class Planner:
    """For one device, and the problems that differ only in their numbers."""

    def __init__(self, describe: Describer, where: torch.device, on_growth: Callable[[int], None]) -> None:
        self._describe, self._device = describe, device_of(where)
        self._tape: Tape[Schedule] = Tape(self._general, lambda size, own: on_growth(size + own.nbytes))
        self._noted: set[int] = set()  # the hashes of keys that came once, and were not kept
        self._programs: dict[Key, Program] = {}
        self._recurring: dict[Key, Program] = {}
        self._tailored: dict[tuple[Key, tuple[bool, ...]], Program] = {}

    def run(
        self, numbers: Sequence[Any], tensors: Sequence[Tensor], is_planned: bool = False
    ) -> list[Tensor]:
        """Queue the kernels on the current stream. `tensors` are the first operands; it returns the rest."""
        device, key, addresses, program = self._device, tuple(numbers), [], None
        if not device.is_current():
            with torch.cuda.device(device.where):
                return self.run(numbers, tensors, is_planned)
        for x in tensors:
            key += x.stride()
            addresses.append(x.data_ptr())
        if self._tailored:
            program = self._tailored.get((key, _alignments(addresses)))
        if program is None:
            program = self._programs.get(key) or self._recurring.get(key) or self._new(key)
            program.runs += 1
            if is_planned or program.runs >= _RECURRING_RUNS:
                program = self._promoted(program, key, addresses, is_planned)
        try:
            return program.run(device, addresses, tensors[0])
        except BadVerdictError as error:
            (branch,) = [step for step in self._job(key)[0].stage.steps if isinstance(step, Branch)]
            raise branch.outcomes[error.args[0]]() from None

    def _job(self, key: Key, aligned: Sequence[bool] = ()) -> tuple[Job, list[Result]]:
        """It is tailored if it is told which of the given tensors are `aligned`. A new one always is."""
        problem, given, made = self._describe(key)
        specs = *problem.inputs, *problem.outputs
        strides = [
            Operand(0, 0, *layout, spec.dtype, (0, 0)).split(spec.shape).strides
            for layout, spec in zip((*given, *made), specs, strict=True)
        ]
        aligned = aligned and [*aligned, *[True] * len(made)]
        results = [(layout, spec.dtype) for layout, spec in zip(made, specs[len(given) :])]
        job = make_job(problem, strides, aligned, tailored=bool(aligned), interpreted=self._device.interprets)
        return job, results

    def _general(self, *key: Any) -> tuple[Schedule, list[int]]:
        return schedule_of(*self._job(key))

    def _new(self, key: Key) -> Program:
        program = Program(self._tape, key)
        if program.is_cheap and (mark := hash(key)) not in self._noted:  # most sizes never come again
            if len(self._noted) >= _SIZES_NOTED:
                self._noted.clear()
            self._noted.add(mark)
            return program
        return SIZES.keep(self._programs, key, program, program.nbytes)

    def _promoted(self, general: Program, key: Key, addresses: list[int], is_planned: bool) -> Program:
        if general.runs == _RECURRING_RUNS:
            _keep(self._recurring, key, general)
        has_paid = general.runs * general.moved >= PAYBACK_BYTES and general.moved >= LEAST_TAILORED_BYTES
        if not (is_planned or has_paid) or self._device.is_capturing():  # new tables could not be uploaded
            return general
        general.runs, aligned = 0, _alignments(addresses)
        return _keep(self._tailored, (key, aligned), Program.of(*self._job(key, aligned)))


def _alignments(addresses: list[int]) -> tuple[bool, ...]:
    return tuple([not address % VECTOR_BYTES for address in addresses])


def _keep(programs: dict[Any, Program], key: Any, program: Program) -> Program:
    budget = GPU_PROGRAMS if program.nbytes < GPU_PROGRAMS.limit // 4 else SIZES
    return budget.keep(programs, key, program, program.nbytes)


_planners: dict[Any, Planner] = {}


def run_problem(problem: Problem, tensors: Sequence[Tensor]) -> None:
    """For one that belongs to no recipe."""
    key = problem, tensors[-1].device
    if (planner := _planners.get(key)) is None:
        describe = functools.partial(_describe, problem)
        planner = SIZES.keep(_planners, key, Planner(describe, key[1], SIZES.counter(_planners, key)))
    planner.run((), tensors)


def _describe(problem: Problem, key: Key) -> tuple[Problem, list[Layout], list[Layout]]:
    shapes, strides = [spec.shape for spec in (*problem.inputs, *problem.outputs)], iter(key)
    return problem, [(shape, tuple(itertools.islice(strides, len(shape)))) for shape in shapes], []


def explain(problem: Problem) -> str:
    job = make_job(problem, tailored=True, interpreted=interpreting())
    lines = [f"Triton kernels, {'in the interpreter' if job.interpreted else 'on the GPU'}:"]
    for kernel in job.kernels():
        tile = " x ".join(map(str, kernel.tile))
        lines.append(
            f"  {kernel.name}: {kernel.programs} programs of {kernel.threads} threads, tiles of {tile}"
        )
    return "\n".join([*lines, f"scratch memory: {sum(stage.scratch.size for stage in job.stages)} bytes"])
