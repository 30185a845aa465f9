"""Runs steps on the OpenMP threads of another library, in place of our pool.

Idle OpenMP threads spin for milliseconds. Workers of our own would have to fight them for the cores.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from stridewise._jit import Pointer, Scratch, Step, Tasks, Value, Work, i32, i64, kernel, loop, when
from stridewise._jit.compiler import compile_function
from stridewise._jit.control import finish
from stridewise._jit.system import call
from stridewise._runtime import pool
from stridewise._runtime.launcher import pack_words
from stridewise._runtime.program import step_words

_THREAD_NUMBER = pool.WORKERS  # a team's job is laid out as a pool, and has no use for that word


class OpenMp(NamedTuple):
    """The addresses of `GOMP_parallel` and `omp_get_thread_num`."""

    parallel: Any
    thread_number: Any


def _member(address: Value) -> None:
    job = Pointer.at(address)
    thread = call(pool.word(job, _THREAD_NUMBER)).wrap(i32).wrap(i64)
    with when(thread < pool.word(job, pool.THREADS)):
        pool.take_chunks(job, thread)


@functools.cache
def _member_address() -> int:
    return compile_function("member", _member).address


@kernel
def _on_team(
    tasks: Tasks,
    step: Pointer,
    job: Pointer,
    scratch: Pointer,
    api: OpenMp,
    member: Value,
    team: Value,
    threads: Value,
) -> None:
    for field, value in (
        (pool.STEP, step.address),
        (pool.ARRAYS, tasks.arrays.address),
        (pool.SCRATCH, scratch.address),
        (pool.THREADS, threads),
        (pool.FAILURE, threads * 0),
        (_THREAD_NUMBER, api.thread_number),
    ):
        (job + field).store(value)
    for thread in loop(threads):
        (job + pool.seat_offset(thread) + pool.NEXT_CHUNK).store(threads * 0)
    call(api.parallel, member, job, team, 0)
    finish(pool.word(job, pool.FAILURE))


def on_team(step: Step, api: OpenMp, team: int, allowed: int) -> Step:
    """A step of one task, which shares `step` among at most `allowed` threads.

    The whole `team` is always called up, because OpenMP ends the threads that a smaller team leaves out.
    """
    threads = min(allowed, team, step.work.tasks, int(step.work.cost) // pool.COST_PER_THREAD)
    if threads < 2:  # at this cost, our pool leaves it to the caller too
        return step._replace(work=Work(step.work.tasks, min(step.work.cost, pool.COST_PER_THREAD)))
    words = np.frombuffer(pack_words(step_words(step)), np.int64)
    job, scratch = Scratch(pool.SEAT_BYTES * (1 + threads)), Scratch(threads * step.scratch)
    shared = _on_team(Work(1, step.work.cost), words, job, scratch, api, _member_address(), team, threads)
    shared.tables.append(step)
    return shared
