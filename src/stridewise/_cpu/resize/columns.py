"""The stage that turns a strip of rows, so that its lanes lie across the rows and share each weight.

For a run of outputs, it transposes what they read into scratch. A *column* there is one channel of two
neighbouring inputs, in every row, so a step of the sum only loads, multiplies and adds. The sums are then
turned back. The work does not depend on the ratio, and the only table is that of the weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.resize.pairs import PairTotals, pair_words, peeled, spread
from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._geometry.tables import Table
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    Var,
    clamp,
    concat,
    constant,
    cover,
    i16,
    i32,
    i64,
    iota,
    local,
    lookup_blocks,
    loop,
    minimum,
    opaque,
    pack_blocks,
    split,
    target,
    u8,
    when,
    zip_blocks,
)
from stridewise._jit.barrier import anchored
from stridewise._jit.lanes import transpose_blocks

BLOCK = 16  # bytes of each row that are turned together
_RUN = 32  # outputs that are made from one turning
_WORD_LANES = 8  # steps whose words are laid out together
_CHANNELS = 4  # whose totals stay in registers


def strip_rows() -> int:
    """The int16 lanes of a register. With more than 16, the rows come from memory too slowly."""
    return min(target().lanes(i16), 16)


def _steps(width: Any) -> Any:
    """Pairs start at even inputs, so an output that starts at an odd one gets a first weight of zero."""
    return width // 2 + 1


class Columns(NamedTuple):
    """A row is the pass's axis and its `channels`. A strip is `rows` of them, from axis `together`."""

    axis: int
    sum: Sum
    channels: int
    together: int
    rows: int
    short_result: bool  # a row of it is less than a block

    @property
    def result(self) -> DType:
        return self.sum.result

    @property
    def _pair_bytes(self) -> int:
        """Of two neighbouring inputs in one row."""
        return 2 * self.channels * self.sum.source.itemsize

    @property
    def _sum_bytes(self) -> int:
        """Of one channel of an output, in the whole strip."""
        return self.rows * i16.itemsize

    def table_bytes(self, shape: Sequence[int], table: Table) -> int:
        pairs = table.advance(_RUN - 1) // 2 + _steps(table.width) + BLOCK // self._pair_bytes
        return self._sections(shape[self.axis], table.width)[-1] + pairs * self._pair_bytes * self.rows

    def _sections(self, outputs: Any, width: Any) -> tuple[Any, Any, Any]:
        """The bytes of one word of all steps; and where a run's sums start, and its columns."""
        words = (4 * (outputs * _steps(width) + _WORD_LANES) + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
        return words, self.sum.words * words, self.sum.words * words + _RUN * self.channels * self._sum_bytes

    def lay_out(self, outputs: Int, taps: Taps, table: Pointer) -> None:
        width, steps = taps.axis.width, _steps(taps.axis.width)
        word_bytes = self._sections(outputs, width)[0]
        for output in loop(outputs):
            for step in loop(0, steps, _WORD_LANES):
                first = 2 * step - (taps.start(output) & 1)
                own = iota(2 * _WORD_LANES) + first.wrap(i32)
                exists = (own >= 0) & (own < width.wrap(i32))
                weights = (taps.weights(i32, output) + 4 * first).load_masked(i32, exists)
                for place, words in enumerate(pair_words(self.sum, [weights[0::2], weights[1::2]])):
                    (table + place * word_bytes + 4 * (output * steps + step)).store(words)

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        outputs, steps, pair = result.shape[self.axis], _steps(taps.axis.width), self._pair_bytes
        word_bytes, *ends = self._sections(outputs, taps.axis.width)
        sums, columns = (table + end for end in ends)
        row_bytes, pixel = (
            source.run(self.axis) * self.sum.source.itemsize,
            self.channels * self.result.itemsize,
        )
        for rows, outs in walk(source, result, range(self.axis), self.together, self.rows):
            ahead = _Prefetcher(rows) if source.lead is not None else None
            for wanted in loop(0, outputs, _RUN):
                count = clamp(outputs - wanted, minimum(-(-BLOCK // pixel), outputs), _RUN)
                first = minimum(wanted, outputs - count)
                low, high = (
                    (taps.start(first) >> 1) * pair,
                    ((taps.start(first + count - 1) >> 1) + steps) * pair,
                )
                self._turn(rows, row_bytes, low, high, columns)
                starts, origin = (
                    anchored(taps.axis.starts + 4 * (taps.first + first)),
                    anchored(columns - low * self.rows),
                )
                words = Var(4 * first * steps)
                for at in loop(count):
                    if ahead:
                        ahead.ask(at, high, 2 * high - low)
                    own = origin + (starts.item(i32, at).wrap(i64) - taps.low >> 1) * (pair * self.rows)
                    places = [table + place * word_bytes + words.value for place in range(self.sum.words)]
                    self._blend(
                        own, places, steps, taps.axis.scale, sums + at * self.channels * self._sum_bytes
                    )
                    words.value += 4 * steps
                self._turn_back(sums, count * self.channels, outs, first * pixel)

    def _turn(
        self, rows: Sequence[Pointer], row_bytes: Int, low: Value, high: Value, columns: Pointer
    ) -> None:
        """These bytes of each row. The last block moves back to stay in it; what that lacks has no weight."""
        size, pairs = self.sum.source.itemsize, range(BLOCK // self._pair_bytes)
        order = [
            ((2 * pair + tap) * self.channels + channel) * size + byte
            for pair in pairs
            for channel in range(self.channels)
            for tap in range(2)
            for byte in range(size)
        ]
        in_order = constant([*order, *[0] * (BLOCK - len(order))] * (self.rows // 8), u8)
        picks = Var(in_order)
        for offset in loop(low, high, len(order)):
            start = Var(offset)
            with when(offset > row_bytes - BLOCK):
                start.value = row_bytes - BLOCK
                picks.value = opaque(in_order + (offset - start.value).wrap(u8))  # or it is no branch
            loaded = [concat([(row + start.value).load(u8, BLOCK) for row in rows[at::8]]) for at in range(8)]
            blocks = [lookup_blocks(each, picks.value) for each in loaded]
            if size == 1:
                turned = transpose_blocks([each.view(i16) for each in blocks])
            else:
                halves = [transpose_blocks([each.view(i32) for each in blocks[at : at + 4]]) for at in (0, 4)]
                turned = [concat(both) for both in zip(*halves)]
            for at, column in enumerate(turned[: len(pairs) * self.channels]):
                (columns + (offset - low + 2 * size * at) * self.rows).store(column)

    def _blend(
        self, columns: Pointer, words: Sequence[Pointer], steps: Value, scale: Int, sums: Pointer
    ) -> None:
        """One output."""
        size, lanes = self._pair_bytes // self.channels * self.rows, self.rows // 2
        for first in range(0, self.channels, _CHANNELS):
            channels = range(first, min(first + _CHANNELS, self.channels))
            totals = [PairTotals(self.sum, lanes, scale) for _ in channels]
            for step in peeled(steps):
                weights = [each.item(i32, step) for each in words]
                for channel, total in zip(channels, totals):
                    column = (columns + (step * self.channels + channel) * size).load(u8, size)
                    is_bytes = self.sum.source == u8
                    total.add(
                        spread(self.sum, column) if is_bytes else split(column.view(i32), lanes), weights
                    )
            for channel, total in zip(channels, totals):
                (sums + channel * self._sum_bytes).store(total.finish())

    def _turn_back(self, sums: Pointer, count: Value, outs: Sequence[Pointer], offset: Value) -> None:
        size = self.result.itemsize
        for at in (0,) if self.short_result else cover(count, BLOCK // size):
            own = [
                (sums + (at + each) * self._sum_bytes).load(i16, self.rows) for each in range(BLOCK // size)
            ]
            if size == 1:  # two neighbouring bytes of a row make a lane
                packed = [pack_blocks(a, b, u8) for a, b in zip(own[:8], own[8:])]
                lows, highs = zip(*(zip_blocks(a, b) for a, b in zip(packed[::2], packed[1::2])))
                own = [opaque(each).view(i16) for each in (*lows, *highs)]
            blocks = [split(opaque(each).view(u8), BLOCK) for each in transpose_blocks(own)]
            for row, out in enumerate(outs):
                place, block = out + offset + at * size, blocks[row % 8][row // 8]
                if self.short_result:
                    (held := local(BLOCK)).store(block)
                    for byte in loop(count * size):
                        (place + byte).store(held.item(u8, byte))
                else:
                    place.store(block)


class _Prefetcher:
    """The hardware does not follow so many rows, so each output of a run asks for a share of the next run."""

    def __init__(self, rows: Sequence[Pointer]) -> None:
        self.count, self.addresses = len(rows), local(8 * len(rows))
        for at, row in enumerate(rows):
            (self.addresses + 8 * at).store(row.address)

    def ask(self, output: Value, low: Value, high: Value) -> None:
        turn, row = divmod(output, self.count)
        for at in loop(low + turn * CACHE_LINE, high, _RUN // self.count * CACHE_LINE):
            Pointer.at(self.addresses.item(i64, row) + at).prefetch()
