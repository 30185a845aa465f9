"""The stage that turns a strip of rows for a sum of floats, as `columns` does for pairs of integers.

A *column* here is one element of every row, already converted, so a tap is one load and one product.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.resize.across import narrowed
from stridewise._cpu.resize.columns import BLOCK
from stridewise._cpu.resize.sums import Sum, decode
from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._geometry.tables import Table
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    clamp,
    concat,
    cover,
    loop,
    maximum,
    minimum,
    opaque,
    split,
    unrolled,
    unsigned,
    when,
)
from stridewise._jit.lanes import transpose_blocks

_RUN_TAPS = 1024  # of the outputs that are made from one turning, so that its columns stay in the first cache
_SHORTEST_RUN, _LONGEST_RUN = 8, 64
_TOTALS = 4  # at a time, which hide each other's latency


class FloatColumns(NamedTuple):
    """A row is the pass's axis and its `channels`. A strip is `rows` of them, from axis `together`."""

    axis: int
    sum: Sum
    channels: int
    together: int
    rows: int
    short_result: bool  # a row of it has fewer sums than fill a block
    width: int  # 0: known only when the kernel runs

    @property
    def result(self) -> DType:
        return self.sum.result

    @property
    def _column_bytes(self) -> int:
        return self.rows * self.sum.lane.itemsize

    @property
    def _sums_bytes(self) -> int:
        """Of a run. A finished sum may be wider than a lane."""
        return _LONGEST_RUN * self.channels * self.rows * 8

    def _run(self, width: Any) -> Any:
        return clamp(_RUN_TAPS // (width * self.channels) & -_TOTALS, _SHORTEST_RUN, _LONGEST_RUN)

    def table_bytes(self, shape: Sequence[int], table: Table) -> int:
        inputs = table.advance(self._run(table.width) - 1) + table.width
        return self._sums_bytes + (inputs * self.channels + BLOCK) * self._column_bytes

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        outputs, run, columns = result.shape[self.axis], self._run(taps.axis.width), table + self._sums_bytes
        block, channels = BLOCK // self.sum.source.itemsize, self.channels
        for rows, outs in walk(source, result, range(self.axis), self.together, self.rows):
            for wanted in loop(0, outputs, run):
                count = clamp(outputs - wanted, minimum(_TOTALS, outputs), run)
                first = minimum(wanted, outputs - count)
                low = minimum(taps.start(first) * channels, source.run(self.axis) - block)
                high = maximum((taps.start(first + count - 1) + taps.axis.width) * channels, low + block)
                origin = columns - low * self._column_bytes
                for at in cover(high, block, low):
                    self._turn(source, rows, at, origin)
                dtype = self._blend(origin, taps, first, count, table)
                self._turn_back(table, dtype, count * channels, result, outs, first * channels)

    def _turn(self, source: View, rows: Sequence[Pointer], at: Value, columns: Pointer) -> None:
        """A block of each row. It is turned in units of a lane, each of which may hold several elements."""
        sum, size = self.sum, self.sum.source.itemsize
        unit, side = unsigned(sum.lane.itemsize), BLOCK // sum.lane.itemsize
        with when(source.lead is not None and at * size & CACHE_LINE - BLOCK == 0):
            for row in rows:
                source.prefetch(row + at * size)
        loaded = [(row + at * size).load(unit, side) for row in rows]
        turned = transpose_blocks([opaque(concat(loaded[first::side])) for first in range(side)])
        elements = [units >> 8 * byte for units in turned for byte in range(0, unit.itemsize, size)]
        for place, raw in enumerate(elements):
            values = decode(raw.wrap(unsigned(size)), sum.source)
            (columns + (at + place) * self._column_bytes).store(values.to(sum.lane))

    def _blend(self, columns: Pointer, taps: Taps, first: Value, count: Value, sums: Pointer) -> DType:
        """Returns the dtype of the finished sums."""
        sum, scale, size = self.sum, taps.axis.scale, self._column_bytes
        together = max(_TOTALS // self.channels, 1)
        for at in loop(0, count, together):
            places = [at, *(minimum(at + more, count - 1) for more in range(1, together))]
            starts = [columns + taps.start(first + place) * self.channels * size for place in places]
            weights = [taps.weights(sum.weight, first + place) for place in places]
            totals = [[sum.start(self.rows, scale) for _ in range(self.channels)] for _ in places]
            for tap in unrolled(self.width or taps.axis.width):
                for start, own, pixel in zip(starts, weights, totals):
                    words = [own.item(sum.weight, tap)]
                    for channel, total in enumerate(pixel):
                        column = start + (tap * self.channels + channel) * size
                        sum.add_any(total, column.load(sum.lane, self.rows), words)
            finished = concat([sum.finish(total, scale) for pixel in totals for total in pixel])
            (sums + at * self.channels * self.rows * finished.dtype.itemsize).store(finished)
        return finished.dtype

    def _turn_back(
        self, sums: Pointer, dtype: DType, count: Value, result: View, outs: Sequence[Pointer], first: Int
    ) -> None:
        side, size = 1 if self.short_result else BLOCK // dtype.itemsize, self.result.itemsize
        for at in cover(count, side):
            own = split((sums + at * self.rows * dtype.itemsize).load(dtype, side * self.rows), self.rows)
            turned = concat([opaque(each) for each in transpose_blocks(own)])
            blocks = split(narrowed(turned, self.result).to(self.result), side)
            with when(result.lead is not None and (first + at) * size % CACHE_LINE < side * size):
                for out in outs:
                    result.prefetch(out + (first + at) * size, write=True)
            for row, out in enumerate(outs):
                block = blocks[row % side * (self.rows // side) + row // side]
                (out + (first + at) * size).store(block, self.result)
