"""The memory of the pool, and starting its threads."""

from __future__ import annotations

import ctypes
import os

from stridewise._jit import CACHE_LINE
from stridewise._jit.compiler import compile_function
from stridewise._jit.targets import compile_lock
from stridewise._runtime import pool
from stridewise._runtime.builtin import python_api

# Never freed: workers may still read it as Python exits.
_memory = python_api("PyMem_RawCalloc", ctypes.c_int64, ctypes.c_size_t, ctypes.c_size_t)(
    1, pool.POOL_BYTES + CACHE_LINE
)
pool_address: int = _memory + -_memory % CACHE_LINE
is_forked = False


def _forget_threads() -> None:
    """A child has none of the workers, and none of OpenMP's threads."""
    global is_forked
    is_forked = True
    ctypes.memset(pool_address, 0, pool.POOL_BYTES)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def start_workers(count: int) -> int:
    """Grow the pool to `count` workers, and return how many the system allows."""
    word = ctypes.c_int64
    with compile_lock:
        started = word.from_address(pool_address + pool.WORKERS)
        code = compile_function("worker", pool.worker)
        while started.value < count:
            number = started.value + 1
            seat = pool_address + pool.SEAT_BYTES * (1 + number)
            if word.from_address(seat + pool.NUMBER).value != number:
                lock = python_api("PyThread_allocate_lock", word)()
                python_api("PyThread_acquire_lock", ctypes.c_int, word, ctypes.c_int)(lock, 1)
                for field, value in ((pool.LOCK, lock), (pool.POOL, pool_address), (pool.NUMBER, number)):
                    word.from_address(seat + field).value = value
                if (
                    python_api("PyThread_start_new_thread", ctypes.c_long, word, word)(code.address, seat)
                    == -1
                ):
                    word.from_address(seat + pool.NUMBER).value = 0
                    break
            started.value = number
        return min(started.value, count)
