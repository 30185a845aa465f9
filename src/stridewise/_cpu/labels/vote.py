"""The label with the most weight.

A task is a piece of a row of outputs. For each input column it first finds a leader, the label in the
heaviest row, and the share of the column's weight that the leader holds. A label with over half of all the
weight wins, and shares prove that for most outputs, often for a whole vector. Only the rest are tallied.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.labels.tally import Tally, from_key, key_dtype, tally_size, to_key
from stridewise._geometry.taps import same_taps
from stridewise._jit import (
    DType,
    Grid,
    Operand,
    Pointer,
    Scratch,
    Span,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    any_of,
    as_value,
    branch,
    constant,
    f32,
    f64,
    i32,
    i64,
    iota,
    kernel,
    known_if,
    loop,
    minimum,
    select,
    spans,
    splat,
    target,
    unravel,
    unrolled,
    when,
)
from stridewise._problems.labels import ResizeLabels

_PIECE = 1024  # outputs in a task, at most
_SHORT = 8  # an axis shorter than this is walked along only if it has a pass


class Axis(NamedTuple):
    starts: Any
    weights: Any
    width: Any
    outputs: Any
    x_stride: Any
    y_stride: Any

    def start(self, o: Value) -> Value:
        return self.starts.item(i32, o).wrap(i64)

    def weight(self, o: Value, tap: Any) -> Value:
        return self.weights.item(f64, o * self.width + tap)


class Memory(NamedTuple):
    offsets: Any  # of each input row that has weight
    weights: Any
    leaders: Any  # of each column
    shares: Any
    tally: Any


def _rows(outer: Sequence[Axis], places: Sequence[Value]) -> Iterator[tuple[Value, Value]]:
    """The offset and weight of each input row under a row of outputs."""
    if not outer:
        yield as_value(0), as_value(1.0)
        return
    axis, o = outer[-1], places[-1]
    for offset, weight in _rows(outer[:-1], places[:-1]):
        for tap in loop(axis.width):
            yield offset + (axis.start(o) + tap) * axis.x_stride, weight * axis.weight(o, tap)


def _list_rows(outer: Sequence[Axis], places: Sequence[Value], memory: Memory) -> tuple[Value, Value]:
    """Lists the rows that have weight. Returns their count, and the offset of the heaviest."""
    count, most, heaviest = Var(0), Var(-1.0), Var(0)
    for offset, weight in _rows(outer, places):
        (memory.offsets + count.value * 8).store(offset)
        (memory.weights + count.value * 8).store(weight)
        count.value += (weight > 0).wrap(i64)
        heaviest.value = select(weight > most.value, offset, heaviest.value)
        most.value = select(weight > most.value, weight, most.value)
    return count.value, heaviest.value


@kernel
def _vote(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    outer: list[Axis],
    along: Axis,
    memory: Memory,
    tally_bits: Value,
    majority: Value,
    *,
    dtype: DType,
    lanes: int,
) -> None:
    kind, tally = key_dtype(dtype), Tally.empty(memory.tally, tally_bits)
    for task in tasks:
        pieces = (along.outputs + _PIECE - 1) // _PIECE
        entry, *places, piece = unravel(task, [batch.size, *(axis.outputs for axis in outer), pieces])
        x_offset, y_offset = batch.offsets(entry)
        first, stop = piece * _PIECE, minimum(piece * _PIECE + _PIECE, along.outputs)
        low = along.start(first)
        source = x + x_offset + low * along.x_stride
        result = y + sum((o * axis.y_stride for o, axis in zip(places, outer)), y_offset)
        rows, heaviest = _list_rows(outer, places, memory)
        for span in spans(along.start(stop - 1) + along.width - low, lanes):
            _find_leaders(span, source, along.x_stride, rows, heaviest, memory, dtype)
        for o in loop(first, stop, lanes):
            count = minimum(stop - o, lanes)
            columns = along.start(o) - low, along.start(o + count - 1) + along.width - low
            leader = memory.leaders.item(kind, columns[0])
            for alike in branch((count == lanes) & _leads_all(leader, *columns, memory, majority, lanes)):
                if alike:
                    Span(o, lanes).store(result, splat(from_key(leader, dtype), lanes), dtype, along.y_stride)
                    continue
                for each in loop(o, o + count):
                    key = _decide(each, low, source, along, rows, memory, tally, majority, dtype)
                    (result + each * along.y_stride).store(from_key(key, dtype), dtype)


def _find_leaders(
    span: Span, source: Pointer, step: Any, rows: Value, heaviest: Value, memory: Memory, dtype: DType
) -> None:
    leaders, shares = to_key(span.load(source + heaviest, dtype, step)), Var(constant(0.0, f32, span.lanes))
    for row in loop(rows):
        keys = to_key(span.load(source + memory.offsets.item(i64, row), dtype, step))
        shares.value = select(keys == leaders, shares.value + memory.weights.item(f64, row).to(f32), shares.value)
    span.store(memory.leaders, leaders)
    span.store(memory.shares, shares.value)


def _leads_all(key: Value, first: Value, stop: Value, memory: Memory, majority: Value, lanes: int) -> Value:
    """Whether `key` has a majority in each of these columns. Scratch has a spare vector at its end."""
    doubts = Var(splat(False, lanes))
    for at in loop(first, stop, lanes):
        span = Span(at, lanes)
        doubted = (span.load(memory.leaders, key.dtype) != key) | (span.load(memory.shares, f32) <= majority.to(f32))
        doubts.value |= doubted & (iota(lanes) < minimum(stop - at, lanes).wrap(i32))
    return ~any_of(doubts.value)


def _decide(
    o: Value,
    low: Value,
    source: Pointer,
    along: Axis,
    rows: Value,
    memory: Memory,
    tally: Tally,
    majority: Value,
    dtype: DType,
) -> Value:
    kind, start = key_dtype(dtype), along.start(o) - low
    guess, most, held = Var(constant(0, kind)), Var(-1.0), Var(0.0)
    for tap in unrolled(along.width):
        guess.value = select(along.weight(o, tap) > most.value, memory.leaders.item(kind, start + tap), guess.value)
        most.value = select(along.weight(o, tap) > most.value, along.weight(o, tap), most.value)
    for tap in unrolled(along.width):
        leads = (memory.leaders.item(kind, start + tap) == guess.value).to(f32)
        held.value += along.weight(o, tap) * (memory.shares.item(f32, start + tap) * leads).to(f64)
    with when(held.value <= majority):
        for tap in loop(along.width):
            for row in loop(rows):
                weight = along.weight(o, tap) * memory.weights.item(f64, row)
                place = source + memory.offsets.item(i64, row) + (start + tap) * along.x_stride
                with when(weight > 0):
                    tally.add(to_key(place.load(dtype)), weight)
        guess.value = tally.take_winner(kind)
    return guess.value


def lower_vote(problem: ResizeLabels, x: Operand, y: Operand) -> Step:
    taps = dict(problem.passes)
    usable = [axis for axis, length in enumerate(x.shape) if axis in taps or _SHORT <= length <= 2**24]
    inner = min(usable, key=lambda axis: (x.shape[axis] == 1, abs(x.strides[axis])))
    if inner not in taps:
        taps[inner] = same_taps(x.shape[inner], "float64")
    axes = {}
    for axis in sorted(taps):
        starts, weights, _ = taps[axis].table()
        axes[axis] = Axis(starts, weights, weights.shape[1], len(starts), x.strides[axis], y.strides[axis])
    along = axes.pop(inner)
    rest = [axis for axis in range(len(x.shape)) if axis not in taps]
    batch = Grid.of(*([each[axis] for axis in rest] for each in (x.shape, x.strides, y.strides)))
    rows, kind = math.prod(axis.width for axis in axes.values()), key_dtype(x.dtype)
    lanes, pieces = target().lanes(kind), -(-along.outputs // _PIECE)
    ends = np.minimum(np.arange(1, pieces + 1) * _PIECE, along.outputs) - 1
    columns = int((along.starts[ends] - along.starts[::_PIECE]).max()) + along.width + lanes
    bits, tally_bytes = tally_size(rows * along.width, x.dtype)
    memory = Memory._make(map(Scratch, (8 * rows, 8 * rows, columns * kind.itemsize, columns * 4, tally_bytes)))
    majority = 0.5 + (rows + 16) * 2.0**-22  # more than float32 shares can be off by
    tasks = y.size // along.outputs * pieces
    dense = x.dtype.itemsize
    along = along._replace(
        width=known_if(along.width, 1, 2),
        x_stride=known_if(along.x_stride, dense),
        y_stride=known_if(along.y_stride, dense),
    )
    work = Work(tasks, 4 * tasks * rows * columns + 8 * y.size)
    return _vote(work, x, y, batch, [*axes.values()], along, memory, bits, majority, dtype=x.dtype, lanes=lanes)
