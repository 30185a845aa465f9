"""One launch that replays a tape for each row of numbers, on all threads and with no Python.

The tape's builders run there too, so each thread makes the tables that it is about to use. A row for which
the tape has no branch is planned in Python afterwards, and that is where its error is raised.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._jit import (
    CACHE_LINE,
    Pointer,
    Scratch,
    Tasks,
    Value,
    Var,
    Work,
    branch,
    constant,
    f64,
    i64,
    kernel,
    local,
    loop,
    repeat,
    select,
    u8,
    when,
)
from stridewise._jit.control import finish, halt_address
from stridewise._jit.steps import address_of
from stridewise._jit.system import call
from stridewise._jit.trace import current
from stridewise._runtime import pool
from stridewise._runtime.builtin import BYTES_FIELD
from stridewise._runtime.launcher import DONE, NO_MEMORY, TEMPORARY_BYTES, each_step
from stridewise._runtime.pool import TaskRun, word
from stridewise._runtime.program import Program
from stridewise._runtime.tape import Tape, interpret

# int64, with its columns side by side: a row for each replay, or one row that all of them share.
Rows: TypeAlias = "np.ndarray[Any, Any]"

_ARENA_BYTES = 512 << 10
_REPLAY_COST = 8 << 10


class _Memory:
    """What one replay allocates: from an arena, and past that in a chain of blocks."""

    def __init__(self, arena: Pointer) -> None:
        self._arena, self._used, self._chain, self.last = arena.address, Var(0), Var(0), Var(0)

    def allocate(self, size: Value) -> Value:
        for fits in branch(self._used.value + size <= _ARENA_BYTES):
            if fits:
                self.last.value = self._arena + self._used.value
                self._used.value += size + (-size & (CACHE_LINE - 1))
            else:
                block = call("PyMem_RawMalloc", size + 8 + CACHE_LINE)
                self.last.value = select(block == 0, 0, block + 8 + (-(block + 8) & (CACHE_LINE - 1)))
                with when(block != 0):
                    Pointer.at(block).store(self._chain.value)
                    self._chain.value = block
        return self.last.value

    def free(self) -> None:
        for leave_if in repeat():
            block = self._chain.value
            leave_if(block == 0)
            self._chain.value = word(Pointer.at(block))
            call("PyMem_RawFree", block)


def _gather(row: Value, tables: Pointer, numbers: Pointer) -> None:
    """`tables` is their count, and then each one's address, pitch and width."""
    count = Var(1)
    numbers.store(row.to(f64))
    for table in loop(word(tables)):
        address, pitch, width = (tables + 8 + 24 * table).load(i64, 3)
        for column in loop(width):
            (numbers + 8 * count.value).store(Pointer.at(address + row * pitch).item(i64, column).to(f64))
            count.value += 1


def _run_program(program: Pointer, memory: _Memory) -> Value:
    addresses = local(16)
    addresses.store(constant(0, i64))
    (addresses + 8).store(temporary := memory.allocate(word(program, TEMPORARY_BYTES)))
    status = Var(select(temporary == 0, constant(NO_MEMORY, i64), DONE))
    for step in each_step(program):
        with when(status.value == DONE):
            status.value, scratch = NO_MEMORY, memory.allocate(word(step, pool.SCRATCH_BYTES))
            with when(scratch != 0):
                tasks = word(step, pool.TASKS)
                status.value = TaskRun(step, addresses, scratch, 0, tasks, halt_address()).run()
    return status.value


@kernel
def _each(
    tasks: Tasks,
    tape: Value,
    tables: Pointer,
    missed: Pointer,
    results: Value,
    result_words: Value,
    numbers: Pointer,
    registers: Pointer,
    arena: Pointer,
) -> None:
    current().polls = False  # a row must free its memory, and its steps are stopped on their own
    for row in tasks:
        memory, status = _Memory(arena), Var(DONE)
        _gather(row, tables, numbers)
        is_missed = interpret(Pointer.at(tape), numbers, Pointer.at(registers.address), memory.allocate) < 0
        (missed + row).store(is_missed.wrap(u8))
        with when(~is_missed):
            words = Pointer.at(memory.last.value)
            for at in loop(result_words):
                Pointer.at(results + 8 * (row * result_words + at)).store(words.item(i64, at))
            with when(result_words == 0):
                status.value = _run_program(words, memory)
        memory.free()
        with when(status.value != DONE):
            finish(status.value)


def _launch(
    tape: Tape[Any], tables: Sequence[Rows], work: Work, results: Rows | None, team: int
) -> list[int]:
    """Returns the rows that it has left undone."""
    code, missed, places = tape.code, np.empty(work.tasks, np.uint8), [len(tables)]
    if not code:
        return list(range(work.tasks))
    for table in tables:
        places += address_of(table), table.strides[0] * (len(table) > 1), table.shape[1]
    kept = (0, 0) if results is None else (address_of(results), results.shape[1])
    scratch = Scratch(8 + 8 * sum(places[3::3])), Scratch(len(code) // 2), Scratch(_ARENA_BYTES)
    Program([_each(work, id(code) + BYTES_FIELD, np.array(places, i64), missed, *kept, *scratch)]).run(
        team=team
    )
    return missed.nonzero()[0].tolist()


def numbers_of(row: int, tables: Sequence[Rows]) -> list[int]:
    """What a tape is given: the row's number, and then that row of each table."""
    numbers = [row]
    for table in tables:
        numbers += table[row if len(table) > 1 else 0].tolist()
    return numbers


def words_of_each(tape: Tape[Any], tables: Sequence[Rows], count: int, width: int) -> Rows:
    """The `width` ints that the tape gives for each of `count` rows."""
    results = np.empty((count, width), i64)
    for row in _launch(tape, tables, Work(count, 0), results, 0) if count > 1 else range(count):
        results[row] = np.frombuffer(tape(*numbers_of(row, tables))[1][-1], i64)
    return results


def run_each(tape: Tape[Any], tables: Sequence[Rows], work: Work, in_turn: bool, team: int = 0) -> None:
    """Run the program that the tape gives for each row: side by side, or `in_turn` on all threads each.

    A program's slot 0 has the address 0, so its offsets are addresses. Slot 1 is its temporary memory.
    """
    work = Work(work.tasks, work.cost + work.tasks * _REPLAY_COST)
    for row in range(work.tasks) if in_turn else _launch(tape, tables, work, None, team):
        held, memory, _ = tape(*numbers_of(row, tables))
        Program.packed(memory[-1], held + memory).run(0, team=team)
