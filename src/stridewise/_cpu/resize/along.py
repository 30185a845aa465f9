"""The stage whose lanes lie along the pass's axis: each lane has its own taps and weights.

A vector of outputs loads a few windows of its row, and a permute brings each lane its taps. Where the windows
lie, the permutes and the weights are laid out once for a tile, in the order in which they are used.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.resize.across import narrowed
from stridewise._cpu.resize.sums import Sum, decode
from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._geometry.tables import Table
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    Var,
    as_value,
    branch,
    concat,
    cover,
    i64,
    lookup_blocks,
    maximum,
    opaque,
    permute,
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


class Windows(NamedTuple):
    """A row is the axes from `run` on. `rows` of them, from axis `together`, share the table's loads."""

    axis: int
    sum: Sum
    run: int
    share: int  # the lanes that one window serves
    padded: bool  # a pixel of three takes four lanes, so that none straddles two windows
    short_source: bool  # a row is less than a window, so loads are masked
    short_result: bool  # a row is less than a vector, so stores are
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
    def outputs(self) -> int:
        """The outputs in a vector."""
        return self.lanes // 4 * 3 if self.padded else self.lanes

    def table_bytes(self, shape: Sequence[int], table: Table) -> int:
        return self.sections(math.prod(shape[self.run :]), table.width)[-1]

    def sections(self, length: Any, width: Any) -> tuple[Any, Any, Any]:
        """The ends of the table's parts: picks and words; offsets of windows; where each output lies."""
        entries = (length + self.outputs - 1) // self.outputs * self.rounds_for(width)
        vectors = entries * self._entry_bytes
        offsets = vectors + entries * 4 * (self.lanes // self.share)
        return vectors, offsets, offsets + 16 * (length + self.lanes)

    @property
    def _entry_bytes(self) -> int:
        return self.reuse * (1 + self.sum.words) * target().vector_bytes

    def rounds_for(self, width: Any) -> Any:
        taps = self.reuse * self.sum.depth
        return self.rounds or (width + taps - 1) // taps

    def vectors(self, length: Value) -> Any:
        return cover(maximum(length, self.outputs) if self.short_result else length, self.outputs)

    @property
    def paired(self) -> int:
        """The windows that one permute reads."""
        return 2 if permute_unit(self.sum)[1] == 64 and self.share < self.lanes else 1

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        sum, scale, length = self.sum, taps.axis.scale, as_value(result.run(self.run))
        offsets = table + self.sections(length, taps.axis.width)[0]
        row_bytes = source.run(self.run) * sum.source.itemsize
        for rows, outs in walk(source, result, range(self.run), self.together, self.rows):
            entry = Var(0)
            for at in self.vectors(length):
                for offset in self._offsets(offsets, entry.value)[:: CACHE_LINE // permute_unit(sum)[1]]:
                    for row in rows:
                        source.prefetch(row + offset)
                totals = [sum.start(self.lanes, scale) for _ in rows]
                for _ in unrolled(self.rounds_for(taps.axis.width)):
                    windows, steps = self._offsets(offsets, entry.value), self._steps(table, entry.value)
                    for total, row in zip(totals, rows):
                        registers = self._load(row, windows, row_bytes)
                        for picks, *words in steps:
                            sum.add_any(total, self._look_up(registers, picks.view(u8)), words)
                    entry.value += 1
                self._store(result, outs, at, length, [sum.finish(total, scale) for total in totals])

    def _offsets(self, table: Pointer, entry: Value) -> list[Value]:
        windows = self.lanes // self.share
        return [table.item(u32, entry * windows + window).wrap(i64) for window in range(windows)]

    def _steps(self, table: Pointer, entry: Value) -> list[list[Value]]:
        """For each step of a round: its picks, then its words."""
        size, first = target().vector_bytes, table + entry * self._entry_bytes
        vectors = [(first + at).load(self.sum.lane, self.lanes) for at in range(0, self._entry_bytes, size)]
        return [vectors[at : at + 1 + self.sum.words] for at in range(0, len(vectors), 1 + self.sum.words)]

    def _load(self, row: Pointer, offsets: Sequence[Value], row_bytes: Int) -> list[Value]:
        """The windows. Where one is less than a register, each part of a register holds one."""
        unit, window = permute_unit(self.sum)
        count = row_bytes // unit.itemsize if self.short_source else None
        loaded = [(row + offset).load(unit, window // unit.itemsize, count=count) for offset in offsets]
        loaded *= max(target().vector_bytes // (len(loaded) * window), 1)
        registers = len(loaded) * window // target().vector_bytes
        return [concat(loaded[first::registers]) for first in range(registers)]

    def _look_up(self, registers: Sequence[Value], picks: Value) -> Value:
        sum, (unit, window) = self.sum, permute_unit(self.sum)
        if window == 16:
            moved = [lookup_blocks(register, picks) for register in registers]
        else:
            firsts = range(0, len(registers), self.paired)
            moved = [permute(registers[at : at + self.paired], picks.view(unit)) for at in firsts]
        found, *others = (each.view(unsigned(sum.lane.itemsize)) for each in moved)
        served = [lane // (self.share * self.paired) % len(moved) for lane in range(self.lanes)]
        for turn, other in enumerate(others, 1):
            blend = [lane + self.lanes * (served[lane] == turn) for lane in range(self.lanes)]
            found = shuffle((found, other), blend)
        if sum.depth == 2 and sum.source == u8 and window > 16:
            return found & 0x00FF00FF
        return found if sum.depth > 1 else decode(found.wrap(unsigned(sum.source.itemsize)), sum.source)

    def _store(
        self, result: View, outs: Sequence[Pointer], at: Value, length: Value, sums: list[Value]
    ) -> None:
        values, places = (
            narrowed(concat(sums), self.result),
            [out + at * self.result.itemsize for out in outs],
        )
        if self.padded:
            order = sorted(range(values.lanes), key=lambda lane: (lane // self.lanes, lane % 4 == 3))
            values = opaque(shuffle(values, order))
        for place in places:
            result.prefetch(place, write=True)
        # One store of all the lanes is faster, and the next vector writes over those that only pad.
        for spills in branch(self.padded and at + self.lanes <= length):
            for place, row in zip(places, split(values, self.lanes)):
                kept = row if spills else row[: self.outputs]
                place.store(kept, self.result, count=length if self.short_result else None)
