"""The last stage of a result that does not stay in the caches: it copies slabs from scratch past them."""

from __future__ import annotations

from typing import NamedTuple

from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._cpu.transpose.rows import copy_part
from stridewise._jit import CACHE_LINE, DType, Pointer, as_value, branch, i64, loop, when

STREAM_TABLE_BYTES = 3 * CACHE_LINE
_WORDS = CACHE_LINE // 8


class Stream(NamedTuple):
    """A run is the axes from `run` on, which are contiguous and fill a line at least.

    Only whole lines can be streamed, so the end of a run waits for the start of the next, which often follows
    it. The table holds the last bytes of one run, the first of the next, and the address where the one ended.
    """

    result: DType
    run: int

    def begin(self, table: Pointer) -> None:
        (table + 2 * CACHE_LINE).store(as_value(0))

    def apply(self, source: View, result: View, taps: Taps | None, table: Pointer) -> None:
        size, end = result.run(self.run) * self.result.itemsize, table + 2 * CACHE_LINE
        for (row,), (out,) in walk(source, result, range(self.run)):
            head = out.gap_to(CACHE_LINE)
            for follows in branch(end.load(i64) == out.address):
                if follows:
                    with when(head > 0):
                        (table + CACHE_LINE).store(row.load(i64, _WORDS))
                        (out + head - CACHE_LINE).stream((table + head).load(i64, _WORDS))
                else:
                    self.finish(table)
                    copy_part(row, out, 0, head)
            for at in loop(head, size - CACHE_LINE + 1, CACHE_LINE):
                (out + at).stream((row + at).load(i64, _WORDS))
            table.store((row + size - CACHE_LINE).load(i64, _WORDS))
            end.store((out + size).address)

    def finish(self, table: Pointer) -> None:
        """Write the bytes that wait."""
        end = (table + 2 * CACHE_LINE).load(i64)
        count = end & CACHE_LINE - 1
        copy_part(table + CACHE_LINE - count, Pointer.at(end - count), 0, count)
