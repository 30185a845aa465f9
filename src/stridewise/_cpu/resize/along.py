"""The stage whose lanes lie along the pass's axis: each lane has its own taps and weights.

A vector of outputs loads a few windows of its row, and a permute brings each lane its taps. Where the windows
lie, the permutes and the weights are laid out once for a tile, in the order in which they are used.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.resize.across import narrowed
from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    Var,
    as_value,
    concat,
    constant,
    cover,
    i32,
    i64,
    lookup_blocks,
    loop,
    maximum,
    minimum,
    permute,
    select,
    shuffle,
    split,
    target,
    u8,
    u32,
    unrolled,
    unsigned,
)


def permute_unit(sum: Sum) -> tuple[DType, int]:
    """What a permute moves, and the bytes of a window: as far as one can reach."""
    here = target()
    if sum.source.itemsize % 4 == 0 and here.vector_bytes > 16:
        return u32, here.vector_bytes
    return u8, 64 if here.name == "AVX-512" and "avx512vbmi" in here.features else 16


def _decode(raw: Value, dtype: DType) -> Value:
    """Elements of this dtype, from their bytes as they lie in memory."""
    if dtype.kind == "b":
        return raw != 0
    if dtype.isnative:
        return raw.view(dtype)
    swapped = [byte ^ dtype.itemsize - 1 for byte in range(raw.lanes * dtype.itemsize)]
    return shuffle(raw.view(u8), swapped).view(dtype.newbyteorder("="))


class Windows(NamedTuple):
    """A row is the axes from `run` on. `rows` of them, from axis `together`, share the table's loads."""

    axis: int
    sum: Sum
    run: int
    share: int  # the lanes that one window serves
    padded: bool  # a pixel of three takes four lanes, so that none straddles two windows
    short: bool  # a row may be less than a window or a vector, and is masked
    together: int
    rows: int
    reuse: int  # the steps that a round takes from one load of the windows
    rounds: int  # 0: known only when the kernel runs

    @property
    def result(self) -> DType:
        return self.sum.result

    @property
    def lanes(self) -> int:
        return target().vector_bytes // self.sum.lane.itemsize

    @property
    def count(self) -> int:
        """The outputs in a vector."""
        return self.lanes // 4 * 3 if self.padded else self.lanes

    def table_bytes(self, shape: Sequence[int], width: int) -> int:
        return self._sections(math.prod(shape[self.run :]), width)[-1]

    def _sections(self, length: Any, width: Any) -> tuple[Any, Any, Any]:
        """The ends of the table's parts: picks and words; offsets of windows; where each output lies."""
        entries = (length + self.count - 1) // self.count * self._rounds(width)
        vectors = entries * self._entry_bytes
        offsets = vectors + entries * 4 * (self.lanes // self.share)
        return vectors, offsets, offsets + 16 * (length + self.lanes)

    @property
    def _entry_bytes(self) -> int:
        return self.reuse * (1 + self.sum.words) * target().vector_bytes

    def _rounds(self, width: Any) -> Any:
        taps = self.reuse * self.sum.depth
        return self.rounds or (width + taps - 1) // taps

    def _vectors(self, length: Value) -> Any:
        return cover(maximum(length, self.count) if self.short else length, self.count)

    def prepare(self, before: Sequence[Int], after: Sequence[Int], taps: Taps, table: Pointer) -> None:
        """Lay out the table, for a source and a result of these shapes."""
        sum, width, size = self.sum, taps.axis.width, target().vector_bytes
        length, pixel = math.prod(after[self.run :]), as_value(math.prod(after[self.axis + 1 :]))
        ends = self._sections(length, width)
        columns = [table + ends[1] + 4 * (length + self.lanes) * column for column in range(4)]
        self._list_outputs(before, after, taps, columns)
        last = maximum(math.prod(before[self.run :]) * sum.source.itemsize - permute_unit(sum)[1], 0).wrap(
            i32
        )
        pixel_bytes, entry = (pixel * sum.source.itemsize).wrap(i32), Var(0)
        for at in self._vectors(as_value(length)):
            group, start, channel, weights = (
                self._spread((c + 4 * at).load(i32, self.count)) for c in columns
            )
            for turn in loop(self._rounds(width)):
                first = turn * self.reuse * sum.depth
                windows = minimum(
                    (group + taps.clip(start + first.wrap(i32)) * pixel_bytes)[:: self.share], last
                )
                (table + ends[0] + entry.value * 4 * windows.lanes).store(windows)
                origins = shuffle(windows, [lane // self.share for lane in range(self.lanes)])
                origins -= constant(
                    [lane // self.share % self._tables * 64 for lane in range(self.lanes)], i32
                )
                for step in loop(self.reuse):
                    mine = [first + step * sum.depth + tap for tap in range(sum.depth)]
                    pixels = [taps.clip(start + tap.wrap(i32)) * pixel_bytes for tap in mine]
                    picks = self._picks([group + each + channel - origins for each in pixels])
                    words = sum.pack([self._weights(taps, weights, tap) for tap in mine] if sum.words else [])
                    for place, vector in enumerate([picks, *words]):
                        (
                            table + entry.value * self._entry_bytes + (step * (1 + sum.words) + place) * size
                        ).store(vector)
                entry.value += 1

    def _list_outputs(
        self, before: Sequence[Int], after: Sequence[Int], taps: Taps, columns: Sequence[Pointer]
    ) -> None:
        """For each output of a row: the offsets of its group, channel and weights, and its first tap."""
        sum, at = self.sum, Var(0)
        group_bytes = math.prod(before[self.axis :]) * sum.source.itemsize
        if self.short:
            for column in columns:
                column.store(constant(0, i32, self.lanes))
        for group in loop(math.prod(after[self.run : self.axis])):
            for output in loop(after[self.axis]):
                start, weights = taps.start(output), output * taps.axis.width * sum.weight.itemsize
                for channel in loop(math.prod(after[self.axis + 1 :])):
                    fields = (group * group_bytes, start, channel * sum.source.itemsize, weights)
                    for column, field in zip(columns, fields):
                        (column + at.value).store(field.wrap(i32))
                    at.value += 4

    def _spread(self, values: Value) -> Value:
        if not self.padded:
            return values
        return shuffle(values, [lane // 4 * 3 + min(lane % 4, 2) for lane in range(self.lanes)])

    def _weights(self, taps: Taps, offsets: Value, tap: Value) -> Value:
        dtype, width = self.sum.weight, taps.axis.width
        column = taps.weights(dtype, 0) + minimum(tap, width - 1) * dtype.itemsize
        return select(tap < width, column.gather(dtype, offsets), 0)

    def _picks(self, offsets: Sequence[Value]) -> Value:
        """The permute that brings each lane the elements at these offsets. Other bytes pick 128: a zero."""
        sum, unit = self.sum, permute_unit(self.sum)[0].itemsize
        lane, filled = unsigned(sum.lane.itemsize), sum.source.itemsize // unit
        fields = []
        for tap, offset in enumerate(offsets):
            for place in range(sum.lane.itemsize // sum.depth // unit):
                field = (offset // unit + place & 127).wrap(lane) if place < filled else constant(128, lane)
                fields.append(field << 8 * (tap * sum.lane.itemsize // sum.depth + place * unit))
        return functools.reduce(operator.or_, fields)

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        sum, scale, size = self.sum, taps.axis.scale, target().vector_bytes
        length, windows = as_value(result.run(self.run)), self.lanes // self.share
        offsets_table = table + self._sections(length, taps.axis.width)[0]
        row_bytes = source.run(self.run) * sum.source.itemsize
        offsets = lambda entry: [
            offsets_table.item(u32, entry * windows + w).wrap(i64) for w in range(windows)
        ]
        for rows, outs in walk(source, result, range(self.run), self.together, self.rows):
            entry = Var(0)
            for at in self._vectors(length):
                for offset, row in itertools.product(
                    offsets(entry.value)[:: 64 // permute_unit(sum)[1]], rows
                ):
                    source.prefetch(row + offset)
                totals = [sum.start(self.lanes, scale) for _ in rows]
                for _ in unrolled(self._rounds(taps.axis.width)):
                    places = offsets(entry.value)
                    vectors = [
                        (table + entry.value * self._entry_bytes + v).load(u8, size)
                        for v in range(0, self._entry_bytes, size)
                    ]
                    for total, row in zip(totals, rows):
                        registers = self._load(row, places, row_bytes)
                        for step in range(0, len(vectors), 1 + sum.words):
                            picks, *words = vectors[step : step + 1 + sum.words]
                            sum.add_any(
                                total,
                                self._look_up(registers, picks),
                                [word.view(sum.lane) for word in words],
                            )
                    entry.value += 1
                for out, values in zip(outs, self._results([sum.finish(total, scale) for total in totals])):
                    stored = out + at * sum.result.itemsize
                    result.prefetch(stored, write=True)
                    stored.store(values, sum.result, count=length if self.short else None)

    @property
    def _tables(self) -> int:
        """The registers that one permute reads."""
        return 2 if permute_unit(self.sum)[1] == 64 and self.share < self.lanes else 1

    def _load(self, row: Pointer, offsets: Sequence[Value], row_bytes: Int) -> list[Value]:
        """The windows. Where one is less than a register, each part of a register holds its own."""
        unit, window = permute_unit(self.sum)
        count = row_bytes // unit.itemsize if self.short else None
        loaded = [(row + offset).load(unit, window // unit.itemsize, count=count) for offset in offsets]
        registers = len(loaded) * window // target().vector_bytes
        return [concat(loaded[first::registers]) for first in range(registers)]

    def _look_up(self, registers: Sequence[Value], picks: Value) -> Value:
        sum, (unit, window) = self.sum, permute_unit(self.sum)
        if window == 16:
            moved = [lookup_blocks(register, picks) for register in registers]
        else:
            firsts = range(0, len(registers), self._tables)
            moved = [permute(registers[at : at + self._tables], picks.view(unit)) for at in firsts]
        found, *others = (each.view(unsigned(sum.lane.itemsize)) for each in moved)
        served = [lane // (self.share * self._tables) % len(moved) for lane in range(self.lanes)]
        for turn, other in enumerate(others, 1):
            found = shuffle(
                (found, other), [lane + self.lanes * (served[lane] == turn) for lane in range(self.lanes)]
            )
        if sum.depth == 2 and window > 16:
            return found & 0x00FF00FF
        return found if sum.depth > 1 else _decode(found.wrap(unsigned(sum.source.itemsize)), sum.source)

    def _results(self, rows: list[Value]) -> list[Value]:
        if self.sum.result == u8:
            rows = split(narrowed(concat(rows), u8), self.lanes)
        if self.padded:
            rows = [shuffle(row, [lane for lane in range(self.lanes) if lane % 4 < 3]) for row in rows]
        return rows
