"""How many threads a call may use."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from stridewise._runtime import pool
from stridewise._runtime.quota import cpu_quota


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
    if outermost.isdecimal() and int(outermost):
        return min(int(outermost), pool.MAX_THREADS)
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(usable, cpu_quota(), pool.MAX_THREADS))


def _in_loader_worker() -> bool:
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return worker_info is not None and worker_info() is not None


class _Limit:
    count: int = _default()
    follows_loader = True  # it was set outside a DataLoader's worker, so within one torch's count holds too

    def set(self, count: Any) -> _Limit:
        self.count, self.follows_loader = _checked(count), not _in_loader_worker()
        return self


_process = _Limit()
# The limit in force. Its `count` may be too high until the pool is asked to grow: see `get_num_threads`.
limit = ContextVar("limit", default=_process)


def get_num_threads() -> int:
    """Return the greatest number of threads that a call may use here."""
    current = limit.get()
    if current.follows_loader and _in_loader_worker():  # the workers already share out the cores
        current.set(min(current.count, sys.modules["torch"].get_num_threads()))
    return current.count


def set_num_threads(n: int) -> None:
    """Let each call use at most `n` threads, including the caller's. Results do not depend on `n`."""
    _process.set(n)


@contextmanager
def threads(n: int) -> Iterator[None]:
    """Set the number of threads for a `with` block, in this thread or asyncio task only.

    Examples:
        >>> with sw.threads(1):
        ...     sw.get_num_threads()
        1
    """
    outer = limit.get()
    limit.set(_Limit().set(n))
    try:
        yield
    finally:
        limit.set(outer)
