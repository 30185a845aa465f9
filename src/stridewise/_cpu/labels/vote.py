"""The label with the most weight.

A task is a piece of a row of outputs. It sums up each input column as its lowest label, its highest, and the
weight of the lowest. Where a window holds no more than two labels, as nearly all do, that decides a whole
vector of outputs. The others are tallied tap by tap.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.labels.tally import Tally, from_key, key_dtype, tally_size, to_key
from stridewise._geometry.tables import Table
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
    boolean,
    branch,
    constant,
    f64,
    i32,
    i64,
    is_nan,
    kernel,
    known_if,
    local,
    loop,
    maximum,
    minimum,
    permute,
    select,
    spans,
    splat,
    target,
    unravel,
    unrolled,
    when,
)
from stridewise._problems.labels import TIE, ResizeLabels, heaviest_inputs

_PIECE = 1024  # outputs in a task, at most
_SHORT = 8  # an axis shorter than this is walked along only if it has a pass
_MOST_REGISTERS = 4  # that a vector of outputs picks its columns from; past that it gathers them


class Axis(NamedTuple):
    starts: Any
    weights: Any  # tap by tap, each with a weight for every start
    heaviest: Any  # the input of each output's heaviest tap
    width: Any
    padded: Any  # the starts, repeated at the end to fill a vector
    outputs: Any
    x_stride: Any
    y_stride: Any

    def start(self, o: Value, lanes: int = 1) -> Value:
        return (self.starts + o * 4).load(i32, lanes).wrap(i64)

    def nearest(self, o: Value) -> Value:
        """The offset in bytes of the heaviest tap."""
        return self.heaviest.item(i64, o) * self.x_stride

    def weight(self, o: Value, tap: Any, lanes: int = 1) -> Value:
        return (self.weights + (tap * self.padded + o) * 8).load(f64, lanes)


class Memory(NamedTuple):
    offsets: Any  # of each input row that has weight
    weights: Any
    lowest: Any  # of each column, as int64 keys
    highest: Any
    shares: Any  # NaN if the column has a third label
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


def _list_rows(outer: Sequence[Axis], places: Sequence[Value], memory: Memory) -> Value:
    """Lists the rows that have weight, and counts them. Some row of the input is first even if none has."""
    count = Var(0)
    for offset, weight in _rows(outer, places):
        (memory.offsets + count.value * 8).store(offset)
        (memory.weights + count.value * 8).store(weight)
        count.value += (weight > 0).wrap(i64)
    return count.value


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
    *,
    dtype: DType,
    lanes: int,
    registers: int,
    ties: str,
) -> None:
    tally, winners, doubts = Tally.empty(memory.tally, tally_bits), local(8 * lanes), local(lanes)
    for task in tasks:
        pieces = (along.outputs + _PIECE - 1) // _PIECE
        entry, *places, piece = unravel(task, [batch.size, *(axis.outputs for axis in outer), pieces])
        x_offset, y_offset = batch.offsets(entry)
        first, stop = piece * _PIECE, minimum(piece * _PIECE + _PIECE, along.outputs)
        low, rows = along.start(first), _list_rows(outer, places, memory)
        source = x + x_offset + low * along.x_stride
        result = y + sum((o * axis.y_stride for o, axis in zip(places, outer)), y_offset)
        for span in spans(along.start(stop - 1) + along.width - low, target().lanes(key_dtype(dtype))):
            _sum_up(span, source, along.x_stride, rows, memory, dtype)
        for o in loop(first, stop, lanes):
            keys, doubted = _duel(o, low, along, memory, lanes, registers, ties)
            for decided in branch((o + lanes <= stop) & ~any_of(doubted)):
                if decided:
                    Span(o, lanes).store(result, from_key(keys, dtype), dtype, along.y_stride)
                    continue
                winners.store(keys)
                doubts.store(doubted)
                for each in loop(o, minimum(o + lanes, stop)):
                    key = Var(winners.item(i64, each - o))
                    with when(doubts.item(boolean, each - o)):
                        _count(each, low, source, along, rows, memory, tally, dtype)
                        favourite = None
                        if ties == "nearest":
                            offset = sum(map(Axis.nearest, (*outer, along), (*places, each)), x_offset)
                            favourite = to_key((x + offset).load(dtype)).wrap(i64)
                        key.value = tally.take_winner(ties == "highest", favourite)
                    (result + each * along.y_stride).store(from_key(key.value, dtype), dtype)


def _sum_up(span: Span, source: Pointer, step: Any, rows: Value, memory: Memory, dtype: DType) -> None:
    def keys(row: Any) -> Value:
        return to_key(span.load(source + memory.offsets.item(i64, row), dtype, step))

    lowest, highest = Var(first := keys(0)), Var(first)
    for row in loop(1, rows):
        lowest.value, highest.value = minimum(lowest.value, held := keys(row)), maximum(highest.value, held)
    shares = Var(constant(1.0, f64, span.lanes))
    with when(any_of(lowest.value != highest.value)):
        shares.value, third = 0.0, Var(splat(False, span.lanes))
        for row in loop(rows):
            is_lowest = (held := keys(row)) == lowest.value
            shares.value = select(is_lowest, shares.value + memory.weights.item(f64, row), shares.value)
            third.value |= ~is_lowest & (held != highest.value)
        shares.value = select(third.value, math.nan, shares.value)
    whole = Span(span.at, span.lanes)  # scratch has room for it
    for array, value in zip(memory[2:5], (lowest.value.wrap(i64), highest.value.wrap(i64), shares.value)):
        whole.store(array, value)


def _duel(
    o: Value, low: Value, along: Axis, memory: Memory, lanes: int, registers: int, ties: str
) -> tuple[Value, Value]:
    """The winners of outputs from `o` if each has at most two labels, and the lanes that must be tallied."""
    first, picks = along.start(o) - low, along.start(o, lanes) - along.start(o)

    def column(array: Pointer, dtype: DType, tap: Any) -> Value:
        start = array + (first + tap) * 8
        if not registers:
            return start.gather(dtype, picks * 8)
        return permute([(start + 8 * lanes * part).load(dtype, lanes) for part in range(registers)], picks)

    lowest, highest = Var(column(memory.lowest, i64, 0)), Var(column(memory.highest, i64, 0))
    for tap in unrolled(along.width - 1):
        lowest.value = minimum(lowest.value, column(memory.lowest, i64, tap + 1))
        highest.value = maximum(highest.value, column(memory.highest, i64, tap + 1))
    a, b = lowest.value, highest.value
    held, third = Var(constant(1.0, f64, lanes)), Var(splat(False, lanes))
    with when(any_of(a != b)):
        held.value = 0.0
        for tap in unrolled(along.width):
            least, most = column(memory.lowest, i64, tap), column(memory.highest, i64, tap)
            third.value |= ((least != a) & (least != b)) | ((most != a) & (most != b))
            held.value += select(
                least == a, column(memory.shares, f64, tap) * along.weight(o, tap, lanes), 0.0
            )
    doubted, is_tied = third.value | is_nan(held.value), abs(held.value - 0.5) <= TIE / 2
    lowest_wins = (held.value > 0.5) & ~is_tied if ties == "highest" else held.value >= 0.5 - TIE / 2
    return select(lowest_wins, a, b), doubted | is_tied if ties == "nearest" else doubted


def _count(
    o: Value,
    low: Value,
    source: Pointer,
    along: Axis,
    rows: Value,
    memory: Memory,
    tally: Tally,
    dtype: DType,
) -> None:
    for tap in loop(along.width):
        column, weight = along.start(o) - low + tap, along.weight(o, tap)
        share = memory.shares.item(f64, column)
        for crowded in branch(is_nan(share)):
            if crowded:
                for row in loop(rows):
                    label = (source + memory.offsets.item(i64, row) + column * along.x_stride).load(dtype)
                    tally.add(to_key(label).wrap(i64), weight * memory.weights.item(f64, row))
            else:
                tally.add(memory.lowest.item(i64, column), weight * share)
                tally.add(memory.highest.item(i64, column), weight * (1 - share))


def _axis(table: Table, lanes: int, x_stride: int, y_stride: int) -> Axis:
    outputs = len(table.starts)
    kept = np.minimum(np.arange(outputs + -outputs % lanes), outputs - 1)
    weights = np.ascontiguousarray(table.weights[kept].T)
    return Axis(
        table.starts[kept],
        weights,
        heaviest_inputs(table),
        table.width,
        len(kept),
        outputs,
        x_stride,
        y_stride,
    )


def _advance(starts: Any, outputs: int) -> int:
    """The most that the start moves within a run of this many outputs."""
    ends = np.minimum(np.arange(outputs, len(starts) + outputs, outputs), len(starts)) - 1
    return int((starts[ends] - starts[::outputs]).max())


def lower_vote(problem: ResizeLabels, x: Operand, y: Operand) -> Step:
    taps, lanes = dict(problem.passes), target().lanes(f64)
    usable = [axis for axis, length in enumerate(x.shape) if axis in taps or _SHORT <= length <= 2**24]
    inner = min(usable, key=lambda axis: (x.shape[axis] == 1, abs(x.strides[axis])))
    table = (taps.pop(inner, None) or same_taps(x.shape[inner], "float64")).table()
    along = _axis(table, lanes, x.strides[inner], y.strides[inner])
    order = sorted(taps, key=lambda axis: -abs(y.strides[axis]))
    outer = [_axis(taps[axis].table(), 1, x.strides[axis], y.strides[axis]) for axis in order]
    rest = [axis for axis in range(len(x.shape)) if axis not in taps and axis != inner]
    batch = Grid.of(*([each[axis] for axis in rest] for each in (x.shape, x.strides, y.strides)))
    rows = math.prod(axis.width for axis in outer)
    columns = _advance(along.starts, _PIECE) + along.width
    bits, tally_bytes = tally_size(rows * along.width, x.dtype)
    sizes = (8 * rows, 8 * rows, *[8 * (columns + _MOST_REGISTERS * lanes)] * 3, tally_bytes)
    spanned = _advance(along.starts, lanes) // lanes + 1
    registers = spanned + spanned % 2 if target().has_masks and spanned <= _MOST_REGISTERS else 0
    tasks = y.size // along.outputs * -(-along.outputs // _PIECE)
    work = Work(tasks, 4 * tasks * rows * columns + (16 + 2 * rows * along.width) * y.size)
    along = along._replace(
        width=known_if(along.width, 1, 2),
        x_stride=known_if(along.x_stride, x.dtype.itemsize),
        y_stride=known_if(along.y_stride, x.dtype.itemsize),
    )
    memory = Memory._make(map(Scratch, sizes))
    return _vote(
        work,
        x,
        y,
        batch,
        outer,
        along,
        memory,
        bits,
        dtype=x.dtype,
        lanes=lanes,
        registers=registers,
        ties=problem.ties,
    )
