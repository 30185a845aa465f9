"""A vote whose windows are wide, as in a thumbnail.

A task is one output. Vector comparisons find where the label changes in each row of its window. Each *run* of
one label is then tallied at once, and its weight is a difference of the running sums of the taps' weights.
"""

from __future__ import annotations

import numpy as np

from stridewise._cpu.labels.ballots import Axis, Row, Rows
from stridewise._cpu.labels.tally import Tally, TallyMemory, from_key, tally_memory, to_key
from stridewise._geometry.tables import Table
from stridewise._jit import (
    DType,
    Operand,
    Pointer,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    any_of,
    constant,
    cover,
    f64,
    i64,
    kernel,
    known_if,
    loop,
    mask_bits,
    minimum,
    repeat,
    runs,
    select,
    target,
    trailing_zeros,
    u64,
    unsigned,
    when,
)
from stridewise._problems.labels import ResizeLabels, heaviest_inputs

LEAST_WIDTH = 20  # below it, the columns that `narrow` shares among outputs are worth more than runs
_WORD = 64  # taps whose changes are found together, a bit for each


def lower_wide(problem: ResizeLabels, x: Operand, y: Operand, inner: int, table: Table, rows: Rows) -> Step:
    size, taps = x.dtype.itemsize, rows.most * table.width
    sums, steps = np.cumsum(table.weights, 1), (known_if(x.strides[inner], size), y.strides[inner])
    along = Axis(table.starts.copy(), sums, heaviest_inputs(table), table.width, 0, table.outputs, *steps)
    lanes = min(target().lanes(x.dtype), 1 << (table.width - 1).bit_length() - 1)
    work, memory = Work(y.size, 2 * size * taps * y.size), tally_memory(taps, x.dtype)
    return _vote_by_runs(work, x, y, rows, along, memory, dtype=x.dtype, lanes=lanes, ties=problem.ties)


@kernel
def _vote_by_runs(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    rows: Rows,
    along: Axis,
    memory: TallyMemory,
    *,
    dtype: DType,
    lanes: int,
    ties: str,
) -> None:
    """The `weights` of `along` are the running sums of each output's."""
    tally = Tally(memory)
    for number, first, stop in runs(tasks.start, tasks.stop, along.outputs):
        row = rows.under(number, x, y)
        for o in loop(first, stop):
            window = row.x + along.start(o) * along.x_stride
            key = Var(to_key((window + rows.offset(0)).load(dtype)).wrap(i64))
            with when(_is_mixed(window, rows, row, along, unsigned(dtype.itemsize), lanes)):
                sums = along.weights + o * along.width * 8
                for each in loop(row.rows):
                    _count_runs(
                        window + rows.offset(each), rows.weight(each), sums, along, tally, dtype, lanes
                    )
                key.value = row.winner(tally, along, o, dtype, ties)
            (row.y + o * along.y_stride).store(from_key(key.value, dtype), dtype)


def _is_mixed(window: Pointer, rows: Rows, row: Row, along: Axis, bits: DType, lanes: int) -> Value:
    first, number, is_mixed = (window + rows.offset(0)).load(bits), Var(0), Var(False)
    for leave_if in repeat():
        labels, differences = window + rows.offset(number.value), Var(constant(0, bits, lanes))
        for at in cover(along.width, lanes):
            differences.value |= (labels + at * along.x_stride).load(bits, lanes, step=along.x_stride) ^ first
        is_mixed.value = any_of(differences.value != 0)
        number.value += 1
        leave_if(is_mixed.value | (number.value >= row.rows))
    return is_mixed.value


def _count_runs(
    labels: Pointer, weight: Value, sums: Pointer, along: Axis, tally: Tally, dtype: DType, lanes: int
) -> None:
    """Of one row. Labels that differ only in their bits, as 0.0 and -0.0 do, are runs with the same key."""
    last, step, before = along.width - 1, along.x_stride, Var(0.0)
    for word in loop(0, along.width, _WORD):
        ends = Var(select(last - word < _WORD, 1 << (last - word & _WORD - 1), 0).view(u64))
        for at in loop(word, minimum(word + _WORD, last), lanes):
            start = minimum(at, last - lanes)  # the last vector moves back
            these, following = (
                (labels + tap * step).load(unsigned(dtype.itemsize), lanes, step=step)
                for tap in (start, start + 1)
            )
            ends.value |= mask_bits(these != following) >> (at - start).view(u64) << (at - word).view(u64)
        for leave_if in repeat():
            leave_if(ends.value == 0)
            end = word + trailing_zeros(ends.value).view(i64)
            total = sums.item(f64, end)
            tally.add(to_key((labels + end * step).load(dtype)).wrap(i64), weight * (total - before.value))
            before.value = total
            ends.value &= ends.value - 1
