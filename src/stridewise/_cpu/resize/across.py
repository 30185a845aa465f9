"""Stages whose lanes lie across the pass's axis, so that they all share each weight."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple, TypeAlias

from stridewise._cpu.resize.pairs import PairTotals, pair_words, peeled, spread
from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Taps, View, Window, walk
from stridewise._geometry.tables import Table
from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    Var,
    as_value,
    concat,
    cover,
    i16,
    i32,
    i64,
    loop,
    minimum,
    opaque,
    pack_blocks,
    repeat,
    select,
    shuffle,
    split,
    target,
    u8,
    unrolled,
    zip_blocks,
)

_Step: TypeAlias = tuple[list[Value], list[Value]]  # the offsets of a few taps' rows, and their words


def pack_rows(parts: Sequence[Value]) -> Value:
    """Four vectors of int32, saturated. Each 16 bytes hold four lanes of each."""
    return pack_blocks(pack_blocks(parts[0], parts[1], i16), pack_blocks(parts[2], parts[3], i16), u8)


def _packed_in_order(a: Value, b: Value, dtype: DType) -> Value:
    """Two registers, saturated into one: all of `a`, and then all of `b`."""
    halves = range(target().lanes(i64))
    packed = opaque(pack_blocks(a, b, dtype)).view(i64)
    return opaque(shuffle(packed, [*halves[::2], *halves[1::2]])).view(dtype)


class _Blend:
    """The totals of `lanes` outputs, for a sum that takes one tap at a time."""

    def __init__(self, sum: Sum, lanes: int, scale: Int) -> None:
        self.sum, self.scale, self.totals = sum, scale, sum.start(lanes, scale)

    def add(self, rows: Sequence[Value], words: Sequence[Value], may_be_zero: bool) -> None:
        (self.sum.add_any if may_be_zero else self.sum.add)(self.totals, rows[0], words)

    def finish(self) -> Value:
        return narrowed(self.sum.finish(self.totals, self.scale), self.sum.result)


class _PairBlend:
    """The same for two taps at a time. Each register of bytes takes two `PairTotals`, as do two of int16."""

    def __init__(self, sum: Sum, lanes: int, scale: Int) -> None:
        self.sum, self.lanes = sum, target().lanes(i16)
        self.totals = [PairTotals(sum, self.lanes // 2, scale) for _ in range(lanes // self.lanes)]

    def add(self, rows: Sequence[Value], words: Sequence[Value], may_be_zero: bool) -> None:
        zipped = [zip_blocks(a, b) for a, b in zip(*(split(row, target().lanes(row.dtype)) for row in rows))]
        if self.sum.source == u8:
            operands = [spread(self.sum, half) for halves in zipped for half in halves]
        else:
            operands = [[half.view(i32) for half in halves] for halves in zipped]
        for total, own in zip(self.totals, operands):
            total.add(own, words)

    def finish(self) -> Value:
        done = [total.finish() for total in self.totals]
        return concat([self._in_order(a, b) for a, b in zip(done[::2], done[1::2])])

    def _in_order(self, a: Value, b: Value) -> Value:
        """Zipping bytes deals blocks of eight columns to `a` and `b` in turn, and packing gathers them so."""
        if self.sum.source == self.sum.result:
            return pack_blocks(a, b, u8) if self.sum.result == u8 else concat([a, b])
        if self.sum.source == u8:
            return concat([block for pair in zip(split(a, 8), split(b, 8)) for block in pair])
        return _packed_in_order(a, b, u8)


def blend_of(sum: Sum, lanes: int, scale: Int) -> _Blend | _PairBlend:
    return (_PairBlend if sum.depth == 2 else _Blend)(sum, lanes, scale)


def narrowed(values: Value, dtype: DType) -> Value:
    """The values, converted already if that goes faster several registers at a time."""
    lanes = target().lanes(i32)
    if (values.dtype, dtype) == (i32, i16) and values.lanes % (2 * lanes) == 0:
        parts = split(values, lanes)
        return concat([_packed_in_order(a, b, i16) for a, b in zip(parts[::2], parts[1::2])])
    if (values.dtype, dtype, values.lanes) != (i32, u8, 4 * lanes):
        return values
    order = [4 * block + part for part in range(4) for block in range(lanes // 4)]
    return opaque(shuffle(pack_rows(split(values, lanes)).view(i32), order)).view(u8)


class Rows(NamedTuple):
    """Each output is a blend of long rows: the axes from `run` on. Zero weights are left out."""

    axis: int
    sum: Sum
    run: int
    lanes: int
    steps: int  # 0: known only when the kernel runs

    @property
    def result(self) -> DType:
        return self.sum.result

    @property
    def entry_bytes(self) -> int:
        """Of a step in the list: the offset of each tap, then the words."""
        return 8 * (self.sum.depth + self.sum.words)

    def table_bytes(self, shape: Sequence[int], table: Table) -> int:
        return 0 if self.steps else self.entry_bytes * table.width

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
        step = functools.partial(self._step, taps, output, offset_of)
        known = [step(place * sum.depth) for place in range(self.steps)]
        end = 0 if known else self._list_steps(table, step, taps.axis.width)
        whole = result
        result = whole._replace(slab=lambda slab: whole.pointer({0: slab, self.axis: place}))
        for (row,), (out,) in walk(source, result, [axis for axis in range(self.run) if axis != self.axis]):
            for at in cover(result.run(self.run), self.lanes):
                totals = blend_of(sum, self.lanes, scale)
                for offsets, words in known or self._listed(table, end):
                    starts = [row + offset + at * sum.source.itemsize for offset in offsets]
                    for start in starts:
                        source.prefetch(start, self.lanes * sum.source.itemsize)
                    totals.add([start.load(sum.source, self.lanes) for start in starts], words, bool(known))
                stored = out + at * sum.result.itemsize
                result.prefetch(stored, self.lanes * sum.result.itemsize, write=True)
                stored.store(totals.finish(), sum.result)

    def _step(self, taps: Taps, output: Value, offset_of: Callable[[Value], Int], first: Int) -> _Step:
        """The taps from `first` on. One past the table's width reads the last again, with no weight."""
        sum, row = self.sum, taps.weights(self.sum.weight, output)
        mine = [first, *(minimum(first + place, taps.axis.width - 1) for place in range(1, sum.depth))]
        weights = [row.item(sum.weight, tap) for tap in mine] if sum.words else []
        weights[1:] = [select(mine[at] == first + at, weights[at], 0) for at in range(1, sum.depth)]
        return [as_value(offset_of(as_value(tap))) for tap in mine], pair_words(sum, weights)

    def _list_steps(self, table: Pointer, step: Callable[[Int], _Step], width: Value) -> Value:
        end = Var(0)
        for first in loop(0, width, self.sum.depth):
            offsets, words = step(first)
            for place, field in enumerate([*offsets, *words]):
                (table + end.value + 8 * place).store(field)
            end.value += select(functools.reduce(operator.or_, [w != 0 for w in words]), self.entry_bytes, 0)
        return end.value

    def _listed(self, table: Pointer, end: Int) -> Iterator[_Step]:
        sum = self.sum
        for at in peeled(end, self.entry_bytes) if sum.depth > 1 else loop(0, end, self.entry_bytes):
            fields = [i64] * sum.depth + [sum.lane] * sum.words
            values = [(table + at + 8 * place).load(dtype) for place, dtype in enumerate(fields)]
            yield values[: sum.depth], values[sum.depth :]


class _Job(NamedTuple):
    """The lanes from `at` on of one output, with the rows that it is read from and written to."""

    output: Value
    window: Window
    row: Pointer
    out: Pointer
    at: Int = 0


def _count_followed(taps: Taps) -> Value:
    """The outputs that another follows, as another input follows each of their taps."""
    count = Var(taps.axis.writes - 1)
    for leave_if in repeat():
        leave_if(count.value == 0)
        leave_if(taps.start(count.value - 1) + taps.axis.width < taps.axis.reads)
        count.value -= 1
    return count.value


class Pixels(NamedTuple):
    """Each output is a blend of short runs, so `rows` neighbours on axis `together` go side by side."""

    axis: int
    sum: Sum
    run: int
    lanes: int
    # The run is "part" of a vector, "one", up to "two", or "more". One that "spills" is up to two, but where
    # the next run follows it, one vector of twice the lanes takes both it and the start of that one.
    fit: str
    together: int
    rows: int
    width: int  # 0: known only when the kernel runs

    @property
    def result(self) -> DType:
        return self.sum.result

    def table_bytes(self, shape: Sequence[int], table: Table) -> int:
        return 0

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        outer = [axis for axis in range(self.run) if axis != self.axis]
        apart, length = self.together == self.axis, result.shape[self.axis]
        step = self.rows if apart else 1
        parts: list[tuple[Pixels, Int, Int]] = [(self, 0, length)]
        if self.fit == "spills":
            wide = _count_followed(taps) // step * step
            parts = [
                (self._replace(lanes=2 * self.lanes, fit="one"), 0, wide),
                (self._replace(fit="two"), wide, length),
            ]
        for rows, outs in walk(source, result, outer, self.together, 1 if apart else self.rows):
            for stage, start, stop in parts:
                for first in loop(start, stop, step):
                    more = [minimum(first + r, length - 1) if apart else first for r in range(1, self.rows)]
                    jobs = [
                        _Job(output, Window.of(taps, self.sum, output, self.width), row, out)
                        for output, row, out in zip([first, *more], cycle(rows), cycle(outs))
                    ]
                    stage._cover_runs(source, result, taps, jobs)

    def _cover_runs(self, source: View, result: View, taps: Taps, jobs: Sequence[_Job]) -> None:
        length = result.run(self.run)
        for at in cover(length, self.lanes) if self.fit == "more" else (0,):
            places = (0, length - self.lanes) if self.fit == "two" else (at,)
            self._blend(source, result, taps, [job._replace(at=place) for job in jobs for place in places])

    def _blend(self, source: View, result: View, taps: Taps, jobs: Sequence[_Job]) -> None:
        sum, scale = self.sum, taps.axis.scale
        count = result.run(self.run) if self.fit == "part" else None
        totals, stride = [sum.start(self.lanes, scale) for _ in jobs], source.strides[self.axis]
        firsts = [job.row + (job.window.start * stride + job.at * sum.source.itemsize) for job in jobs]
        for tap in unrolled(self.width or taps.axis.width):
            words = [job.window.words(tap) for job in jobs]
            for total, first, mine, job in zip(totals, firsts, words, jobs):
                place = first + job.window.distance(tap) * stride
                source.prefetch(place, self._ahead(job, sum.source))
                sum.add_any(total, place.load(sum.source, self.lanes, count=count), mine)
        for total, job in zip(totals, jobs):
            place = job.out + (job.output * result.strides[self.axis] + job.at * sum.result.itemsize)
            result.prefetch(place, self._ahead(job, sum.result), write=True)
            place.store(sum.finish(total, scale), sum.result, count=count)

    def _ahead(self, job: _Job, dtype: DType) -> int:
        """The bytes to prefetch with an access: none where many accesses share a line."""
        size = self.lanes * dtype.itemsize
        return int(size >= (64 if self.fit == "two" and isinstance(job.at, Value) else 32))
