"""How many threads a call may use, and starting them."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from stridewise._jit import CACHE_LINE
from stridewise._jit.compiler import compile_function
from stridewise._jit.targets import compile_lock
from stridewise._runtime import pool


def python_api(name: str, returns: Any, *parameters: Any) -> Any:
    """A function of Python's C interface, with types that no other user of ctypes sees or changes."""
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


def _checked(count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, int | np.integer):
        raise TypeError(f"n is {count!r}; it must be a whole number of threads")
    if count < 1:
        raise ValueError(f"n is {count}; it must be at least 1")
    return min(int(count), pool.MAX_THREADS)


class _BadSetting:
    """Stands for the count. It fails on use, where a program can report it, and not on import."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __get__(self, *_: object) -> NoReturn:
        raise ValueError(f"STRIDEWISE_NUM_THREADS is {self.text!r}; it must be a whole number, at least 1")


def _default() -> Any:
    if own := os.environ.get("STRIDEWISE_NUM_THREADS", "").strip():
        return min(int(own), pool.MAX_THREADS) if own.isdecimal() and int(own) else _BadSetting(own)
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()  # it may list nested levels
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min((outermost.isdecimal() and int(outermost)) or usable, pool.MAX_THREADS)


class _Limit(threading.local):
    count: int = _default()  # the process's; `threads` hides it behind a value of one thread's own


limit = _Limit()


def get_num_threads() -> int:
    """The most threads that a call from this thread may use."""
    return limit.count


def set_num_threads(n: int) -> None:
    """Let each call use at most `n` threads, the caller's included. Results do not depend on it."""
    _Limit.count = _checked(n)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """`set_num_threads` for this thread and this `with` block only.

    >>> with sw.threads(1):
    ...     sw.get_num_threads()
    1
    """
    outer = vars(limit).get("count")
    limit.count = _checked(n)
    try:
        yield
    finally:
        if outer is None:
            del limit.count
        else:
            limit.count = outer


# Never freed: workers may still read it as Python exits.
_memory = python_api("PyMem_RawCalloc", ctypes.c_int64, ctypes.c_size_t, ctypes.c_size_t)(
    1, pool.POOL_BYTES + CACHE_LINE
)
pool_address: int = _memory + -_memory % CACHE_LINE

if hasattr(os, "register_at_fork"):  # a child has none of the workers
    os.register_at_fork(after_in_child=lambda: ctypes.memset(pool_address, 0, pool.POOL_BYTES))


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
