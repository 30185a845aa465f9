"""Lays out the table that `Windows` reads: where windows lie, each lane's picks, and its weights."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.resize.along import Windows, permute_unit
from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Taps
from stridewise._jit import (
    Int,
    Pointer,
    Value,
    Var,
    as_value,
    constant,
    i32,
    local,
    loop,
    maximum,
    minimum,
    select,
    shuffle,
    target,
    unrolled,
    unsigned,
)


class _Lanes(NamedTuple):
    """Where the outputs of a vector read. All but `start` are offsets in bytes."""

    group: Value
    start: Value
    channel: Value
    weights: Value


def _list_outputs(
    stage: Windows, before: Sequence[Int], after: Sequence[Int], taps: Taps, columns: Sequence[Pointer]
) -> None:
    """Write a column for each field of `_Lanes`."""
    size, at = stage.sum.source.itemsize, Var(0)
    group_bytes = math.prod(before[stage.axis :]) * size
    if stage.short_result:
        for column in columns:
            column.store(constant(0, i32, stage.lanes))
    for group in loop(math.prod(after[stage.run : stage.axis])):
        for output in loop(after[stage.axis]):
            start, weights = taps.start(output), output * taps.axis.width * stage.sum.weight.itemsize
            for channel in loop(math.prod(after[stage.axis + 1 :])):
                for column, field in zip(
                    columns, _Lanes(group * group_bytes, start, channel * size, weights)
                ):
                    (column + at.value).store(field.wrap(i32))
                at.value += 4


def _load_lanes(stage: Windows, columns: Sequence[Pointer], at: Value) -> _Lanes:
    outputs = [lane // 4 * 3 + min(lane % 4, 2) if stage.padded else lane for lane in range(stage.lanes)]
    return _Lanes(*(shuffle((column + 4 * at).load(i32, stage.outputs), outputs) for column in columns))


def _words(sum: Sum, taps: Taps, lanes: _Lanes, first: Value) -> list[Value]:
    """Of the step from this tap on. A gather is long to compile, so the taps share one."""
    if not sum.words:
        return []
    width, count = taps.axis.width, lanes.weights.lanes
    size = count * sum.weight.itemsize
    weights = local(sum.depth * size)
    for at in unrolled(sum.depth, limit=1):
        column = taps.weights(sum.weight, 0) + minimum(first + at, width - 1) * sum.weight.itemsize
        (weights + at * size).store(select(first + at < width, column.gather(sum.weight, lanes.weights), 0))
    return sum.pack([(weights + at * size).load(sum.weight, count) for at in range(sum.depth)])


def _picks(sum: Sum, offsets: Sequence[Value]) -> Value:
    """The permute that brings each lane the elements at these offsets. Other bytes pick 128: a zero."""
    unit, lane = permute_unit(sum)[0].itemsize, unsigned(sum.lane.itemsize)
    fields, tap_bytes = [], lane.itemsize // sum.depth
    for tap, offset in enumerate(offsets):
        for byte in range(0, tap_bytes, unit):
            field = (
                ((offset + byte) // unit & 127).wrap(lane)
                if byte < sum.source.itemsize
                else constant(128, lane)
            )
            fields.append(field << 8 * (tap * tap_bytes + byte))
    return functools.reduce(operator.or_, fields)


def lay_out(stage: Windows, before: Sequence[Int], after: Sequence[Int], taps: Taps, table: Pointer) -> None:
    """For a source and a result of these shapes."""
    sum, size, length = stage.sum, stage.sum.source.itemsize, as_value(math.prod(after[stage.run :]))
    offsets, listed, _ = stage.sections(length, taps.axis.width)
    columns = [table + listed + 4 * (length + stage.lanes) * column for column in range(4)]
    _list_outputs(stage, before, after, taps, columns)
    last = maximum(math.prod(before[stage.run :]) * size - permute_unit(sum)[1], 0).wrap(i32)
    pixel = as_value(math.prod(after[stage.axis + 1 :]) * size).wrap(i32)
    own = [lane // stage.share for lane in range(stage.lanes)]
    second = constant([64 * (window % stage.paired) for window in own], i32)
    vectors_end, offsets_end = Var(0), Var(offsets)

    def pixels(lanes: _Lanes, tap: Value) -> Value:
        return lanes.group + taps.clip(lanes.start + tap.wrap(i32)) * pixel

    for at in stage.vectors(length):
        lanes = _load_lanes(stage, columns, at)
        for turn in loop(stage.rounds_for(taps.axis.width)):
            windows = minimum(pixels(lanes, turn * stage.reuse * sum.depth)[:: stage.share], last)
            (table + offsets_end.value).store(windows)
            offsets_end.value += 4 * windows.lanes
            within = lanes.channel + second - shuffle(windows, own)
            for step in loop(turn * stage.reuse, (turn + 1) * stage.reuse):
                mine = [step * sum.depth + tap for tap in range(sum.depth)]
                picks = _picks(sum, [pixels(lanes, tap) + within for tap in mine])
                for vector in (picks, *_words(sum, taps, lanes, mine[0])):
                    (table + vectors_end.value).store(vector)
                    vectors_end.value += target().vector_bytes
