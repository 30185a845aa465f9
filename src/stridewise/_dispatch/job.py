"""A recipe with its lengths: the shapes of its results, and a program for each set of strides."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

from stridewise._dispatch.call import Call
from stridewise._dispatch.recipe import Recipe
from stridewise._geometry.spec import Shape, Spec, spec
from stridewise._runtime.cache import SIZES
from stridewise._runtime.program import Program, held_bytes

_PROGRAMS_OF_A_PLAN = 16


class Job:
    __slots__ = (
        "_call",
        "adapter",
        "is_planned",
        "lengths",
        "numbers",
        "outline",
        "programs",
        "recipe",
        "recurs",
    )

    def __init__(self, recipe: Recipe, numbers: tuple[Any, ...], is_planned: bool = False) -> None:
        """A job that `is_planned` belongs to a Plan, which keeps its programs for as long as it lives."""
        self.recipe, self.numbers, self.is_planned, self.recurs = recipe, numbers, is_planned, is_planned
        outline, memory, _ = recipe.outline(*numbers)
        self.outline: Any = outline  # False for a gradient that does not exist
        self.lengths: Shape = outline and outline.unpack(memory[-1])  # type: ignore[union-attr,assignment]
        self.programs: dict[Hashable, Program] = {}
        self.adapter: Any = None  # what a kind of array has worked out for it
        self._call: Call | None = None

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return tuple([spec(self.lengths[place], dtype) for place, dtype in self.outline.inputs])

    @property
    def results(self) -> tuple[Spec, ...]:
        return tuple([spec(self.lengths[place], dtype) for place, dtype in self.outline.results])

    @property
    def call(self) -> Call:
        """With the problem, which the CPU's kernels never need."""
        if self._call is None:
            self._call = self.recipe.call(self.numbers)
        return self._call

    def derived(self, step: int) -> Job | None:
        job = job_of(self.recipe.derived(step), self.numbers)
        return job if job.outline else None

    def add_program(self, key: Hashable, strides: Sequence[Shape]) -> Program:
        """For inputs, followed by results, with these strides in bytes. It may be kept under `key`."""
        numbers = (*self.numbers, *itertools.chain(*strides))
        (picks, tables), memory, is_replayed = self.recipe.program(*numbers)
        program = Program.packed(memory[-1], tables + memory)
        if is_replayed and not self.recurs:  # unkept, its memory serves the next size while still in cache
            return program
        if picks:
            program = self.recipe.tuned(program, numbers, picks, self.is_planned)
        if self.is_planned:
            if len(self.programs) >= _PROGRAMS_OF_A_PLAN:
                self.programs.clear()
            self.programs[key] = program
        else:
            SIZES.keep(self.programs, key, program, held_bytes(program.tables))
        return program


def job_of(recipe: Recipe, numbers: tuple[Any, ...]) -> Job:
    job = recipe.jobs.get(numbers)
    if job is None:
        job = SIZES.keep(recipe.jobs, numbers, Job(recipe, numbers), 64 * len(numbers))
        job.recurs = numbers in recipe.noted
    else:
        job.recurs = True
    return job
