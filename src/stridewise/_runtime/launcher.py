"""Runs a program's steps on plain addresses, in compiled code that needs no Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stridewise._jit import (
    CACHE_LINE,
    Pointer,
    Value,
    Var,
    as_value,
    branch,
    clamp,
    local,
    loop,
    maximum,
    minimum,
    select,
    when,
)
from stridewise._jit.compiler import compile_function
from stridewise._jit.control import finish
from stridewise._jit.steps import SLICE_COST
from stridewise._jit.system import atomic_load, atomic_replace, atomic_store, call, standard_floats
from stridewise._runtime import openmp, pool
from stridewise._runtime.pool import TaskRun, word

DONE, MISMATCH, NO_MEMORY, INTERRUPTED, LONG = range(5)  # a higher status is a kernel's
# A program is the number of its steps, the slot and the size of its temporary memory, and then each step.
_TEMPORARY_SLOT, TEMPORARY_BYTES, _FIRST_STEP = 8, 16, 24


def each_step(program: Pointer) -> Iterator[Pointer]:
    place = Var(_FIRST_STEP)
    for _ in loop(word(program)):
        step = program + place.value
        yield step
        place.value += word(step, pool.STEP_BYTES)


def useful_threads(step: Pointer) -> Value:
    return maximum(minimum(word(step, pool.TASKS), word(step, pool.COST) // pool.COST_PER_THREAD), 1)


class Launch(NamedTuple):
    workers: Pointer  # the pool
    addresses: Pointer  # of the call's arrays
    threads: Value  # at most; without a team, the pool has the workers for them
    team: Value  # the size of the OpenMP team to run on, or 0
    between_slices: Callable[[], Value]  # gives the status to go on with
    halt: Value  # as for a TaskRun

    def run(self, program: Pointer) -> Value:
        """Returns the status. No step runs after one that fails."""
        slot, size = word(program, _TEMPORARY_SLOT), word(program, TEMPORARY_BYTES)
        status, memory, addresses = Var(DONE), Var(0), Var(self.addresses.address)
        with when(size > 0):  # a longer table of addresses comes first
            memory.value = addresses.value = call("PyMem_RawMalloc", 8 * slot + 8 + size + CACHE_LINE)
            status.value = select(memory.value == 0, as_value(NO_MEMORY), DONE)
        with when(memory.value != 0):
            table, end = Pointer.at(memory.value), memory.value + 8 * slot + 8
            for place in loop(slot):
                (table + 8 * place).store(word(self.addresses, 8 * place))
            (table + 8 * slot).store(end + (-end & (CACHE_LINE - 1)))
        self._replace(addresses=Pointer.at(addresses.value))._run_steps(program, status)
        with when(memory.value != 0):
            call("PyMem_RawFree", memory.value)
        return status.value

    def _run_steps(self, program: Pointer, status: Var) -> None:
        for step in each_step(program):
            threads, tasks = minimum(self.threads, useful_threads(step)), word(step, pool.TASKS)
            slices = clamp(tasks // threads, 1, word(step, pool.COST) // (SLICE_COST * threads) + 1)
            size = (tasks + slices - 1) // slices
            for start in loop(0, tasks, size):
                with when((status.value == DONE) & (slices > 1)):
                    status.value = self.between_slices()
                with when(status.value == DONE), standard_floats():
                    status.value = self._run_slice(step, start, minimum(start + size, tasks), threads)

    def _run_slice(self, step: Pointer, start: Value, stop: Value, wanted: Value) -> Value:
        threads, status, memory = Var(wanted), Var(NO_MEMORY), Var(0)
        with when((wanted > 1) & (self.team == 0)), when(~atomic_replace(self.workers + pool.BUSY, 0, 1)):
            threads.value = 1  # another call has the pool
        on_team = (threads.value > 1) & (self.team != 0)
        board_bytes = select(on_team, pool.seat_offset(threads.value), 0)
        size = board_bytes + threads.value * word(step, pool.SCRATCH_BYTES)
        with when(size > 0):
            memory.value = call("PyMem_RawMalloc", size + CACHE_LINE)  # it does not need Python's lock
        board = memory.value + (-memory.value & (CACHE_LINE - 1))
        tasks = TaskRun(step, self.addresses, board + board_bytes, start, stop, self.halt)
        with when((size == 0) | (memory.value != 0)):
            with when(threads.value == 1):
                status.value = tasks.run()
            with when(threads.value > 1):
                for uses_team in branch(on_team):
                    status.value = (
                        openmp.share(self.workers, Pointer.at(board), tasks, threads.value, self.team)
                        if uses_team
                        else pool.share(self.workers, tasks, threads.value)
                    )
        with when((threads.value > 1) & ~on_team):
            atomic_store(self.workers + pool.BUSY, 0)
        with when(size > 0):
            call("PyMem_RawFree", memory.value)
        return status.value


def _run_program(pool_address: Value, program: Value, addresses: Value, threads: Value) -> None:
    workers = Pointer.at(pool_address)
    threads = minimum(threads, 1 + atomic_load(workers + pool.WORKERS))
    (halt := local(8)).store(as_value(0))
    launch = Launch(
        workers, Pointer.at(addresses), threads, as_value(0), lambda: as_value(DONE), halt.address
    )
    finish(launch.run(Pointer.at(program)))


@functools.cache
def native_entry() -> int:
    """The address of `status = run(pool, program, addresses, threads)`, for any thread of the process.

    It uses the workers that have been started.
    """
    return compile_function("run_program", _run_program).address
