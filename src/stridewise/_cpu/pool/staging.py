"""Results that do not stay in the caches, from kernels whose own stores fill no whole cache lines."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from stridewise._cpu import streams
from stridewise._cpu.pool.arrays import Array
from stridewise._jit import CACHE_LINE, Int, Pointer, Scratch, select
from stridewise._runtime.machine import PAGE


class Stage(NamedTuple):
    """Scratch for a run of results, which is then streamed. Without any, stores go straight to the array."""

    scratch: Any = None
    size: Any = None  # of the table and the longest run

    @staticmethod
    def of(run: int) -> Stage:
        size = streams.TABLE_BYTES + run
        return Stage(Scratch(2 * size), size) if run >= CACHE_LINE and size <= PAGE else Stage()

    @property
    def _table(self) -> Pointer:
        """It lies in one page with the run. A vector across two pages would wait for all streamed stores."""
        gap = self.scratch.gap_to(PAGE)
        return self.scratch + select(gap < self.size, gap, 0)

    def begin(self) -> None:
        if self.scratch:
            streams.begin(self._table)

    @contextmanager
    def holding(self, array: Array, offset: Int, size: Int) -> Iterator[Array]:
        """What to store these bytes of the array to. They are at least a cache line."""
        if not self.scratch:
            yield array
            return
        run = self._table + streams.TABLE_BYTES
        yield Array(run - offset, array.dtype)
        streams.write(self._table, run, array.start + offset, size)

    def finish(self) -> None:
        if self.scratch:
            streams.finish(self._table)
