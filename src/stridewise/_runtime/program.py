"""Steps, packed for the launcher."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from stridewise._jit import Step, minimum
from stridewise._jit.control import failures
from stridewise._jit.symbols import pack_words
from stridewise._runtime import pool
from stridewise._runtime.from_python import NO_GUARD, launcher, watched
from stridewise._runtime.interrupts import interruptibly
from stridewise._runtime.launcher import LONG, NO_MEMORY
from stridewise._runtime.threads import get_num_threads, limit
from stridewise._runtime.workers import start_workers

_MAX_COST = 2**50  # so that sums of costs fit a word


def program_words(steps: Sequence[Step]) -> list[Any]:
    words: list[Any] = [len(steps), *next((step.temporary for step in steps if step.temporary), (0, 0))]
    for step in steps:
        cost, size = minimum(step.work.cost, _MAX_COST), pool.KERNEL_WORDS + 8 * len(step.words)
        words += (step.code.address, step.work.tasks, cost, step.scratch, size, int(step.polls), *step.words)
    return words


def tables_of(steps: Sequence[Step]) -> list[Any]:
    return [table for step in steps for table in step.tables]


def held_bytes(tables: Sequence[Any]) -> int:
    """A view holds all of its base."""
    return sum(
        [memoryview(table if getattr(table, "base", None) is None else table.base).nbytes for table in tables]
    )


class Program:
    """Steps that run one after another, each shared among the threads."""

    __slots__ = ("tables", "words")

    def __init__(self, steps: Sequence[Step]) -> None:
        self.words, self.tables = pack_words(program_words(steps)), tables_of(steps)

    @staticmethod
    def packed(words: bytes, tables: list[Any]) -> Program:
        program = object.__new__(Program)
        program.words, program.tables = words, tables
        return program

    def run(self, *arrays: Any, team: int = 0) -> None:
        """Run on NumPy arrays or addresses, with the very strides that the steps were made for.

        Nothing is checked. `team` is the size of an OpenMP team to use, or else a limit on our own threads.
        """
        threads = limit.get().count
        status = launcher()(self.words, NO_GUARD, team, threads, *arrays)
        if status < 0:
            threads = 1 + start_workers(min(get_num_threads(), -status) - 1)
            status = launcher()(self.words, NO_GUARD, team, threads, *arrays)
        if status == LONG:
            guard, halt = watched()
            status = interruptibly(
                functools.partial(launcher(), self.words, guard, team, threads, *arrays), halt
            )
        if status == NO_MEMORY:
            raise MemoryError("no memory for the scratch of a kernel")
        if status:
            error, message = failures[status]
            raise error(message)

    def guarded(self, guard: bytes) -> Callable[..., int]:
        """`status = launch(threads, *arrays)`, for arrays that the guard admits. It keeps no table alive."""
        return functools.partial(launcher(), self.words, guard, 0)
