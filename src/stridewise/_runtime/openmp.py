"""Runs tasks on the OpenMP threads of another library, in place of our pool.

Idle OpenMP threads spin for milliseconds. Workers of our own would have to fight them for the cores.
"""

from __future__ import annotations

import ctypes

from stridewise._jit import Pointer, Value, i32, i64, when
from stridewise._jit.compiler import compile_function
from stridewise._jit.system import call, standard_floats
from stridewise._runtime import pool
from stridewise._runtime.pool import TaskRun, word
from stridewise._runtime.workers import pool_address


def _member(address: Value) -> None:
    board = Pointer.at(address)
    thread = call(word(board, pool.OPENMP_THREAD_NUMBER)).wrap(i32).wrap(i64)
    with when(thread < word(board, pool.THREADS)), standard_floats():
        pool.take_chunks(board, thread)


def join(parallel: int, thread_number: int) -> None:
    """Let calls that name a team use these `GOMP_parallel` and `omp_get_thread_num`. A fork undoes it."""
    member = compile_function("member", _member).address
    for field, address in (
        (pool.OPENMP_MEMBER, member),
        (pool.OPENMP_THREAD_NUMBER, thread_number),
        (pool.OPENMP_PARALLEL, parallel),
    ):
        ctypes.c_int64.from_address(pool_address + field).value = address


def share(workers: Pointer, board: Pointer, tasks: TaskRun, threads: Value, team: Value) -> Value:
    """`pool.share`, with `board` as a pool of this call's own.

    The whole `team` is always called up, because OpenMP ends the threads that a smaller team leaves out.
    """
    tasks.post(board, threads)
    (board + pool.OPENMP_THREAD_NUMBER).store(word(workers, pool.OPENMP_THREAD_NUMBER))
    call(word(workers, pool.OPENMP_PARALLEL), word(workers, pool.OPENMP_MEMBER), board, team, 0)
    return word(board, pool.FAILURE)
