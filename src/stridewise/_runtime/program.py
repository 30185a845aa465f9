"""Steps, packed for the launcher."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stridewise._jit import Operand, Pointer, Scratch, Step, Tasks, Work, i64, kernel, when
from stridewise._jit.control import failures, finish
from stridewise._runtime import pool
from stridewise._runtime.launcher import NEEDS_WORKERS, NO_GUARD, NO_MEMORY, launcher, pack_words
from stridewise._runtime.threads import limit
from stridewise._runtime.workers import start_workers

_MAX_COST = 2**50  # so that sums of costs fit a word


def step_words(step: Step) -> list[int]:
    size = pool.KERNEL_WORDS + 8 * len(step.words)
    return [
        step.code.address,
        step.work.tasks,
        min(int(step.work.cost), _MAX_COST),
        step.scratch,
        size,
        *step.words,
    ]


class Program:
    """Steps that run one after another, each shared among the threads."""

    __slots__ = ("most_threads", "steps", "words")

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = [step for step in steps if step.work.tasks]
        words: list[int] = []
        cost, most = 0, 1
        for step in self.steps:
            words += step_words(step)
            cost += int(step.work.cost)
            most = max(most, min(step.work.tasks, int(step.work.cost) // pool.COST_PER_THREAD))
        self.most_threads = most
        self.words = pack_words([len(self.steps), min(cost, _MAX_COST), most, *words])

    def run(self, *arrays: np.ndarray[Any, Any]) -> None:
        """Run on NumPy arrays with the very strides that the steps were made for. Nothing is checked."""
        status = launcher()(self.words, NO_GUARD, limit.count, *arrays)
        if status == NEEDS_WORKERS:
            threads = 1 + start_workers(min(limit.count, self.most_threads) - 1)
            status = launcher()(self.words, NO_GUARD, threads, *arrays)
        if status == NO_MEMORY:
            raise MemoryError(
                f"no memory for {max(step.scratch for step in self.steps)} bytes of scratch a thread"
            )
        if status:
            error, message = failures[status]
            raise error(message)


class Programs:
    """Runs what `lower` gives for some arrays, and keeps that for others of their shapes and strides."""

    def __init__(self, lower: Callable[..., list[Step]]) -> None:
        self._lower, self._programs = lower, dict[Any, Program]()

    def __call__(self, *arrays: np.ndarray[Any, Any]) -> None:
        key = tuple([(array.shape, array.strides, array.dtype) for array in arrays])
        if key not in self._programs:
            self._programs[key] = Program(self._lower(*itertools.starmap(Operand.of, enumerate(arrays))))
        self._programs[key].run(*arrays)


@kernel
def _each_step(tasks: Tasks, table: Pointer, scratch: Pointer) -> None:
    for task in tasks:
        step = table + table.item(i64, task)
        status = pool.run_tasks(step, tasks.arrays, scratch, 0, pool.word(step, pool.TASKS))
        with when(status != 0):
            finish(status)


def side_by_side(steps: Sequence[Step]) -> Step:
    """One step whose tasks are these independent steps, each run whole by one thread."""
    places: list[int] = []
    words: list[int] = []
    for step in steps:
        places.append(8 * (len(steps) + len(words)))
        words += step_words(step)
    work = Work(len(steps), sum(step.work.cost for step in steps))
    scratch = Scratch(max((step.scratch for step in steps), default=0))
    joined = _each_step(work, np.frombuffer(pack_words(places + words), np.int64), scratch)
    joined.tables.append(steps)
    return joined
