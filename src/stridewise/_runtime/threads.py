"""How many threads a call may use."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from stridewise._runtime import pool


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

    Examples:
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
