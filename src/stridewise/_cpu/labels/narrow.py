"""A vote whose windows are narrow.

A task is a piece of a row of outputs. It sums up each input column as its lowest label, its highest, and the
weight of the lowest. Where a window holds no more than two labels, as nearly all do, that decides a whole
vector of outputs. The others are tallied. For that, a column with a few more labels lists them in *layers*,
from the lowest up, and only one with many is read tap by tap.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.labels.ballots import Axis, Rows
from stridewise._cpu.labels.tally import Tally, TallyMemory, from_key, key_dtype, tally_memory, to_key
from stridewise._geometry.tables import Table
from stridewise._jit import (
    DType,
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
    boolean,
    branch,
    constant,
    f64,
    i64,
    is_nan,
    kernel,
    known_if,
    local,
    loop,
    maximum,
    minimum,
    permute,
    repeat,
    select,
    spans,
    splat,
    target,
    unrolled,
    when,
)
from stridewise._problems.labels import TIE, ResizeLabels

_PIECE = 1024  # outputs in a task, at most
_LAYERS = 8
_MOST_REGISTERS = 4  # that a vector of outputs picks its columns from; past that it gathers them


class Memory(NamedTuple):
    lowest: Any  # of each column, as int64 keys
    highest: Any
    shares: Any  # NaN if the column has a third label
    depths: Any  # how many layers such a column has, or 0 if it has too many
    layers: Any  # for each, an array of keys and one of their weights
    pitch: Any  # the bytes of each of these arrays

    def layer(self, number: Value) -> tuple[Pointer, Pointer]:
        keys = self.layers + 2 * number * self.pitch
        return keys, keys + self.pitch


@kernel
def _vote(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    rows: Rows,
    along: Axis,
    memory: Memory,
    tallies: TallyMemory,
    *,
    dtype: DType,
    lanes: int,
    registers: int,
    ties: str,
) -> None:
    tally, winners, doubts = Tally(tallies), local(8 * lanes), local(lanes)
    for task in tasks:
        number, piece = divmod(task, (along.outputs + _PIECE - 1) // _PIECE)
        first, stop = piece * _PIECE, minimum(piece * _PIECE + _PIECE, along.outputs)
        low, row = along.start(first), rows.under(number, x, y)
        source = row.x + low * along.x_stride
        for span in spans(along.start(stop - 1) + along.width - low, target().lanes(key_dtype(dtype))):
            _sum_up(span, source, along.x_stride, rows, row.rows, memory, dtype)
        for o in loop(first, stop, lanes):
            keys, doubted = _duel(o, low, along, memory, lanes, registers, ties)
            for decided in branch((o + lanes <= stop) & ~any_of(doubted)):
                if decided:
                    Span(o, lanes).store(row.y, from_key(keys, dtype), dtype, along.y_stride)
                    continue
                winners.store(keys)
                doubts.store(doubted)
                for each in loop(o, minimum(o + lanes, stop)):
                    key = Var(winners.item(i64, each - o))
                    with when(doubts.item(boolean, each - o)):
                        _count(each, low, source, along, rows, row.rows, memory, tally, dtype)
                        key.value = row.winner(tally, along, each, dtype, ties)
                    (row.y + each * along.y_stride).store(from_key(key.value, dtype), dtype)


def _sum_up(
    span: Span, source: Pointer, step: Any, rows: Rows, count: Value, memory: Memory, dtype: DType
) -> None:
    def keys(row: Any) -> Value:
        return to_key(span.load(source + rows.offset(row), dtype, step))

    whole = Span(span.at, span.lanes)  # scratch has room for it
    lowest, highest = Var(first := keys(0)), Var(first)
    for row in loop(1, count):
        lowest.value, highest.value = minimum(lowest.value, held := keys(row)), maximum(highest.value, held)
    shares = Var(constant(1.0, f64, span.lanes))
    with when(any_of(lowest.value != highest.value)):
        shares.value, third = 0.0, Var(splat(False, span.lanes))
        for row in loop(count):
            is_lowest = (held := keys(row)) == lowest.value
            shares.value = select(is_lowest, shares.value + rows.weight(row), shares.value)
            third.value |= ~is_lowest & (held != highest.value)
        shares.value = select(third.value, math.nan, shares.value)
        with when(any_of(third.value)):
            _layer(whole, keys, lowest.value, highest.value, rows, count, memory)
    for array, value in zip(memory, (lowest.value.wrap(i64), highest.value.wrap(i64), shares.value)):
        whole.store(array, value)


def _layer(
    span: Span,
    keys: Callable[[Value], Value],
    lowest: Value,
    highest: Value,
    rows: Rows,
    count: Value,
    memory: Memory,
) -> None:
    label, depths, number = Var(lowest), Var(constant(0, lowest.dtype, span.lanes)), Var(0)
    for leave_if in repeat():
        share, following = Var(constant(0.0, f64, span.lanes)), Var(highest)
        for row in loop(count):
            held = keys(row)
            share.value += select(held == label.value, rows.weight(row), 0.0)
            following.value = minimum(following.value, select(held > label.value, held, highest))
        for array, value in zip(memory.layer(number.value), (label.value.wrap(i64), share.value)):
            span.store(array, value)
        number.value += 1
        is_last = (label.value == highest) & (depths.value == 0)
        label.value, depths.value = (
            following.value,
            select(is_last, number.value.wrap(lowest.dtype), depths.value),
        )
        leave_if(~any_of(depths.value == 0) | (number.value == _LAYERS))
    span.store(memory.depths, depths.value.wrap(i64))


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
    rows: Rows,
    count: Value,
    memory: Memory,
    tally: Tally,
    dtype: DType,
) -> None:
    for tap in loop(along.width):
        column, weight = along.start(o) - low + tap, along.weight(o, tap)
        share = memory.shares.item(f64, column)
        for crowded in branch(is_nan(share)):
            if crowded:
                depth = memory.depths.item(i64, column)
                for keys, weights in map(memory.layer, loop(depth)):
                    tally.add(keys.item(i64, column), weight * weights.item(f64, column))
                for row in loop(select(depth == 0, count, 0)):
                    label = (source + rows.offset(row) + column * along.x_stride).load(dtype)
                    tally.add(to_key(label).wrap(i64), weight * rows.weight(row))
            else:
                tally.add(memory.lowest.item(i64, column), weight * share)
                tally.add(memory.highest.item(i64, column), weight * (1 - share))


def _advance(starts: Any, outputs: int) -> int:
    """The most that the start moves within a run of this many outputs."""
    ends = np.minimum(np.arange(outputs, len(starts) + outputs, outputs), len(starts)) - 1
    return int((starts[ends] - starts[::outputs]).max())


def lower_narrow(problem: ResizeLabels, x: Operand, y: Operand, inner: int, table: Table, rows: Rows) -> Step:
    lanes = target().lanes(f64)
    along = Axis.of(table, lanes, x.strides[inner], y.strides[inner])
    columns = _advance(along.starts, _PIECE) + along.width
    pitch = 8 * (columns + _MOST_REGISTERS * lanes)
    memory = Memory._make([*[Scratch(pitch) for _ in range(4)], Scratch(2 * _LAYERS * pitch), pitch])
    tallies = tally_memory(rows.most * along.width, x.dtype)
    spanned = _advance(along.starts, lanes) // lanes + 1
    registers = spanned + spanned % 2 if target().has_masks and spanned <= _MOST_REGISTERS else 0
    tasks = y.size // along.outputs * -(-along.outputs // _PIECE)
    work = Work(tasks, 4 * tasks * rows.most * columns + (16 + 2 * rows.most * along.width) * y.size)
    along = along._replace(
        width=known_if(along.width, 1, 2),
        x_stride=known_if(along.x_stride, x.dtype.itemsize),
        y_stride=known_if(along.y_stride, x.dtype.itemsize),
    )
    constants = {"dtype": x.dtype, "lanes": lanes, "registers": registers, "ties": problem.ties}
    return _vote(work, x, y, rows, along, memory, tallies, **constants)
