"""The thread pool, in the vector language: workers never touch Python or its lock.

The caller offers a run of tasks to workers through their seats, and works too. Each thread starts on its own
share of the chunks, so repeated calls find their data in the same core's cache, and then helps the others.
The caller takes back offers that nobody took, so it never waits for a worker to wake.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

from stridewise._jit import Int, Pointer, Value, Var, as_value, branch, i64, loop, repeat, select, when
from stridewise._jit.control import HALTED, is_set
from stridewise._jit.system import (
    atomic_add,
    atomic_load,
    atomic_replace,
    atomic_store,
    call,
    pause,
    standard_floats,
)

MAX_THREADS = 256
CHUNKS_PER_THREAD = 4
COST_PER_THREAD = 128 << 10  # a smaller share is done sooner than it is handed over
WAKING_COST = 4 << 20  # sleepers are woken once this much work has gone by without them
SPIN_ROUNDS = 48  # about 0.1 ms, after which an idle worker sleeps

# Byte offsets. The pool is a header with the current run, then a seat for each thread, the caller's first.
BUSY, WORKERS, MISSED, FAILURE, STEP, ADDRESSES, SCRATCH, THREADS, START, STOP, HALT = range(0, 88, 8)
OPENMP_PARALLEL, OPENMP_THREAD_NUMBER, OPENMP_MEMBER = range(88, 112, 8)  # addresses of code, or 0
STATE, LOCK, POOL, NUMBER, NEXT_CHUNK = 0, 8, 16, 24, 64
SEAT_BYTES = 128
POOL_BYTES = SEAT_BYTES * (1 + MAX_THREADS)
IDLE, ASLEEP, OFFERED, WORKING = range(4)

# A step in a program. The kernel's own words follow these.
CODE, TASKS, COST, SCRATCH_BYTES, STEP_BYTES, POLLS, KERNEL_WORDS = range(0, 56, 8)


def word(place: Pointer, offset: Int = 0) -> Value:
    return (place + offset).load(i64)


def seat_offset(thread: Int) -> Int:
    return SEAT_BYTES * (1 + thread)


class TaskRun(NamedTuple):
    """The tasks `start` to `stop` of a step, with the addresses of the call's arrays."""

    step: Pointer
    addresses: Pointer
    scratch: Value  # the address of the first thread's
    start: Int
    stop: Int
    halt: Value  # the address of a word that another thread sets to stop the call

    def run(self) -> Value:
        """On this thread. Returns a kernel's failure, or 0."""
        status = Var(HALTED)
        with when(~is_set(self.halt)):
            status.value = call(word(self.step, CODE), self.step + KERNEL_WORDS, *self[1:])
        return status.value

    def post(self, pool: Pointer, threads: Value) -> None:
        """Put it where `take_chunks` finds it."""
        fields = {STEP: self.step.address, ADDRESSES: self.addresses.address, SCRATCH: self.scratch}
        run = {THREADS: threads, START: self.start, STOP: self.stop, HALT: self.halt}
        for field, value in (fields | run).items():
            (pool + field).store(as_value(value))
        atomic_store(pool + FAILURE, 0)
        for thread in loop(threads):
            atomic_store(pool + seat_offset(thread) + NEXT_CHUNK, 0)


def take_chunks(pool: Pointer, thread: Int) -> None:
    step, threads, first = Pointer.at(word(pool, STEP)), word(pool, THREADS), word(pool, START)
    scratch = word(pool, SCRATCH) + thread * word(step, SCRATCH_BYTES)
    size, longer = divmod(word(pool, STOP) - first, threads * CHUNKS_PER_THREAD)
    for turn in loop(threads):
        owner = (thread + turn) % threads
        for leave_if in repeat():
            taken = atomic_add(pool + seat_offset(owner) + NEXT_CHUNK, 1)
            leave_if(taken >= CHUNKS_PER_THREAD)
            chunk = owner * CHUNKS_PER_THREAD + taken
            start, stop = (first + c * size + _longer_before(c, longer, threads) for c in (chunk, chunk + 1))
            with when(start < stop):
                addresses = Pointer.at(word(pool, ADDRESSES))
                failure = TaskRun(step, addresses, scratch, start, stop, word(pool, HALT)).run()
                with when(failure != 0):
                    atomic_store(pool + FAILURE, failure)


def _longer_before(chunk: Value, longer: Value, threads: Value) -> Value:
    """The tasks left over from an even split are spread evenly, so that shares stay equal."""
    return chunk * longer // (threads * CHUNKS_PER_THREAD)


def _relax(spins: Var) -> None:
    """Wait a moment, and now and then let another thread have the core."""
    pause()
    spins.value += 1
    with when(spins.value % 64 == 0):
        call("SwitchToThread" if sys.platform == "win32" else "sched_yield")


def share(pool: Pointer, tasks: TaskRun, threads: Value) -> Value:
    """Run on `threads` threads. The caller has set BUSY. Returns a kernel's failure, or 0."""
    tasks.post(pool, threads)
    missed = word(pool, MISSED) + word(tasks.step, COST)
    wakes = missed >= WAKING_COST
    (pool + MISSED).store(select(wakes, 0, missed))
    for thread in loop(1, threads):
        seat = pool + seat_offset(thread)
        with when(~atomic_replace(seat + STATE, IDLE, OFFERED) & wakes):
            atomic_store(seat + STATE, OFFERED)
            call("PyThread_release_lock", word(seat, LOCK))
    take_chunks(pool, 0)
    spins = Var(0)
    for thread in loop(1, threads):
        state = pool + seat_offset(thread) + STATE
        atomic_replace(state, OFFERED, IDLE)
        for leave_if in repeat():
            leave_if(atomic_load(state) != WORKING)
            _relax(spins)
    return atomic_load(pool + FAILURE)


def worker(seat_address: Value) -> None:
    """A worker's whole life: take what is offered, spin a while, sleep."""
    seat = Pointer.at(seat_address)
    pool, thread = Pointer.at(word(seat, POOL)), word(seat, NUMBER)
    spins = Var(0)
    for _ in repeat():
        for offered in branch(atomic_load(seat + STATE) == OFFERED):
            if offered:
                with when(atomic_replace(seat + STATE, OFFERED, WORKING)):
                    with standard_floats():
                        take_chunks(pool, thread)
                    atomic_store(seat + STATE, IDLE)
                spins.value = 0
            else:
                _relax(spins)
        with when(spins.value >= 64 * SPIN_ROUNDS):
            with when(atomic_replace(seat + STATE, IDLE, ASLEEP)):
                call("PyThread_acquire_lock", word(seat, LOCK), 1)
            spins.value = 0
