"""Stages whose lanes lie across the pass's axis, so that they all share each weight."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    Var,
    constant,
    cover,
    i16,
    i32,
    i64,
    loop,
    minimum,
    pack_blocks,
    select,
    u8,
    unrolled,
    zip_blocks,
)


def _zip_rows(rows: Sequence[Value]) -> list[Value]:
    """Two or four rows of bytes as int32 lanes that hold a column each, in the order of `zip_blocks`."""
    pairs = [zip_blocks(a, b) for a, b in zip(rows[::2], rows[1::2])]
    if len(pairs) == 1:
        zero = constant(0, u8, rows[0].lanes)
        return [part.view(i32) for half in pairs[0] for part in zip_blocks(half, zero)]
    return [part.view(i32) for a, b in zip(*pairs) for part in zip_blocks(a.view(i16), b.view(i16))]


def pack_bytes(parts: Sequence[Value]) -> Value:
    """Four vectors of int32, saturated. Each 16 bytes hold four lanes of each."""
    return pack_blocks(pack_blocks(parts[0], parts[1], i16), pack_blocks(parts[2], parts[3], i16), u8)


class Rows(NamedTuple):
    """Each output is a blend of long rows: the axes from `run` on. Its taps are listed first, without zeros."""

    axis: int
    sum: Sum
    run: int
    lanes: int

    @property
    def result(self) -> DType:
        return self.sum.result

    @property
    def entry_bytes(self) -> int:
        """Of a step in the list: the offset of each tap, then the words."""
        return 8 * (self.sum.depth + self.sum.words)

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        for output in loop(result.shape[self.axis]):
            self.blend(source, result, taps, table, output, output, self.rows_of(source, taps, output))

    def rows_of(self, source: View, taps: Taps, output: Value) -> Callable[[Value], Int]:
        start = taps.start(output)
        return lambda tap: taps.clip(start + tap) * source.strides[self.axis]

    def blend(
        self,
        source: View,
        result: View,
        taps: Taps,
        table: Pointer,
        output: Value,
        place: Value,
        offset_of: Callable[[Value], Int],
    ) -> None:
        """Write `output` at `place` on the result's axis. `offset_of(tap)` finds its rows in the source."""
        sum, scale = self.sum, taps.axis.scale
        end = self._list_taps(taps, table, output, offset_of)
        whole = result
        result = whole._replace(slab=lambda slab: whole.pointer({0: slab, self.axis: place}))
        for (row,), (out,) in walk(source, result, [axis for axis in range(self.run) if axis != self.axis]):
            for at in cover(result.run(self.run), self.lanes):
                parts = 1 if sum.depth == 1 else 4
                totals = [sum.start(self.lanes // parts, scale) for _ in range(parts)]
                for offsets, words in self._listed(table, end):
                    rows = [
                        (row + at * sum.source.itemsize + o).load(sum.source, self.lanes) for o in offsets
                    ]
                    for total, values in zip(totals, rows if parts == 1 else _zip_rows(rows)):
                        sum.add(total, values, words)
                done = [sum.finish(total, scale) for total in totals]
                (out + at * sum.result.itemsize).store(
                    done[0] if parts == 1 else pack_bytes(done), sum.result
                )

    def _list_taps(self, taps: Taps, table: Pointer, output: Value, offset_of: Callable[[Value], Int]) -> Int:
        sum, width, end = self.sum, taps.axis.width, Var(0)
        if not sum.words:
            table.store(offset_of(constant(0, i64)))
            return self.entry_bytes
        row = taps.weights(sum.weight, output)
        for first in loop(0, width, sum.depth):
            entry, weights = table + end.value, []
            for place in range(sum.depth):
                tap = minimum(first + place, width - 1)
                (entry + 8 * place).store(offset_of(tap))
                weights.append(select(tap == first + place, row.item(sum.weight, tap), 0))
            for place, word in enumerate(sum.pack(weights), sum.depth):
                (entry + 8 * place).store(word)
            counts = functools.reduce(operator.or_, [weight != 0 for weight in weights])
            end.value += select(counts, self.entry_bytes, 0)
        return end.value

    def _listed(self, table: Pointer, end: Int) -> Iterator[tuple[list[Value], list[Value]]]:
        depth = self.sum.depth
        for at in loop(0, end, self.entry_bytes):
            offsets = [(table + at).item(i64, tap) for tap in range(depth)]
            yield offsets, [(table + at + 8 * (depth + w)).load(self.sum.lane) for w in range(self.sum.words)]


class Pixels(NamedTuple):
    """Each output is a blend of short runs, so `rows` of them, from axis `together`, share its weights."""

    axis: int
    sum: Sum
    run: int
    lanes: int
    fit: str  # the run is "one" vector, "part" of one, or "more"
    together: int
    rows: int
    width: int  # 0: known only when the kernel runs

    @property
    def result(self) -> DType:
        return self.sum.result

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        sum, scale, length = self.sum, taps.axis.scale, result.run(self.run)
        count = length if self.fit == "part" else None
        outer = [axis for axis in range(self.run) if axis != self.axis]
        for rows, outs in walk(source, result, outer, self.together, self.rows):
            for output in loop(result.shape[self.axis]):
                start = taps.start(output)
                for at in cover(length, self.lanes) if self.fit == "more" else (0,):
                    totals = [sum.start(self.lanes, scale) for _ in rows]
                    for tap in unrolled(self.width or taps.axis.width):
                        index = taps.clip(start + tap) if sum.clips else start + tap
                        offset = index * source.strides[self.axis] + at * sum.source.itemsize
                        words = sum.words and sum.pack(
                            [taps.weights(sum.weight, output).item(sum.weight, tap)]
                        )
                        for total, row in zip(totals, rows):
                            sum.add_any(
                                total, (row + offset).load(sum.source, self.lanes, count=count), words or []
                            )
                    offset = output * result.strides[self.axis] + at * sum.result.itemsize
                    for total, out in zip(totals, outs):
                        (out + offset).store(sum.finish(total, scale), sum.result, count=count)


class Move(NamedTuple):
    """No pass: brings elements with any strides into scratch, or back. `inner` is the innermost loop."""

    source: DType
    result: DType
    inner: int

    def apply(self, source: View, result: View, taps: Taps | None, table: Pointer) -> None:
        outer = [axis for axis in range(len(result.shape)) if axis != self.inner]
        for (row,), (out,) in walk(source, result, outer):
            for at in loop(result.shape[self.inner]):
                element = (row + at * source.strides[self.inner]).load(self.source)
                (out + at * result.strides[self.inner]).store(element, self.result)
