"""The last stage of a result that does not stay in the caches: it copies slabs from scratch past them."""

from __future__ import annotations

from typing import NamedTuple

from stridewise._cpu import streams
from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._jit import DType, Pointer

STREAM_TABLE_BYTES = streams.TABLE_BYTES


class Stream(NamedTuple):
    """A run is the axes from `run` on, which are contiguous and fill a line at least."""

    result: DType
    run: int

    def begin(self, table: Pointer) -> None:
        streams.begin(table)

    def apply(self, source: View, result: View, taps: Taps | None, table: Pointer) -> None:
        size = result.run(self.run) * self.result.itemsize
        for (row,), (out,) in walk(source, result, range(self.run)):
            streams.write(table, row, out, size)

    def finish(self, table: Pointer) -> None:
        streams.finish(table)
