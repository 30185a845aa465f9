"""What both kernels of a vote know of its windows.

One axis, along which the inputs lie closest, is walked *along*. The taps of a window on the other axes pick
its *rows*.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.labels.tally import Tally, to_key
from stridewise._geometry.tables import Table
from stridewise._geometry.taps import same_taps
from stridewise._jit import (
    DType,
    Grid,
    Operand,
    Pointer,
    Scratch,
    Value,
    Var,
    as_value,
    f64,
    i32,
    i64,
    loop,
    unravel,
)
from stridewise._problems.labels import ResizeLabels, heaviest_inputs

_SHORT = 8  # an axis shorter than this is walked along only if it has a pass


class Axis(NamedTuple):
    starts: Any
    weights: Any  # tap by tap, each with a weight for every start
    heaviest: Any  # the input of each output's heaviest tap
    width: Any
    padded: Any  # the starts, repeated at the end to fill a vector
    outputs: Any
    x_stride: Any
    y_stride: Any

    @staticmethod
    def of(table: Table, lanes: int, x_stride: int, y_stride: int) -> Axis:
        outputs = len(table.starts)
        kept = np.minimum(np.arange(outputs + -outputs % lanes), outputs - 1)
        weights, heaviest = np.ascontiguousarray(table.weights[kept].T), heaviest_inputs(table)
        return Axis(
            table.starts[kept], weights, heaviest, table.width, len(kept), outputs, x_stride, y_stride
        )

    def start(self, o: Value, lanes: int = 1) -> Value:
        return (self.starts + o * 4).load(i32, lanes).wrap(i64)

    def nearest(self, o: Value) -> Value:
        """The offset in bytes of the heaviest tap."""
        return self.heaviest.item(i64, o) * self.x_stride

    def weight(self, o: Value, tap: Any, lanes: int = 1) -> Value:
        return (self.weights + (tap * self.padded + o) * 8).load(f64, lanes)


class Rows(NamedTuple):
    """The axes that are not walked along, and memory to list the rows under a row of outputs."""

    batch: Grid
    outer: list[Axis]
    offsets: Any
    weights: Any

    @property
    def most(self) -> int:
        return math.prod(axis.width for axis in self.outer)

    def under(self, number: Value, x: Pointer, y: Pointer) -> Row:
        """Lists the rows that have weight. Some row of the input is first even if none has."""
        entry, *places = unravel(number, [self.batch.size, *(axis.outputs for axis in self.outer)])
        count = Var(0)
        for offset, weight in _each_row(self.outer, places):
            (self.offsets + count.value * 8).store(offset)
            (self.weights + count.value * 8).store(weight)
            count.value += (weight > 0).wrap(i64)
        x_offset, y_offset = self.batch.offsets(entry)
        result = y + sum((o * axis.y_stride for o, axis in zip(places, self.outer)), y_offset)
        return Row(x + x_offset, result, count.value, sum(map(Axis.nearest, self.outer, places)))

    def offset(self, row: Any) -> Value:
        return self.offsets.item(i64, row)

    def weight(self, row: Any) -> Value:
        return self.weights.item(f64, row)


class Row(NamedTuple):
    """A row of outputs."""

    x: Pointer  # from which the offsets of its rows count
    y: Pointer
    rows: Value
    nearest: Any  # the offset of its heaviest row

    def winner(self, tally: Tally, along: Axis, o: Value, dtype: DType, ties: str) -> Value:
        """Of an output whose window has been counted."""
        if ties != "nearest":
            return tally.take_winner(ties == "highest", None)
        return tally.take_winner(
            False, to_key((self.x + self.nearest + along.nearest(o)).load(dtype)).wrap(i64)
        )


def _each_row(outer: Sequence[Axis], places: Sequence[Value]) -> Iterator[tuple[Value, Value]]:
    if not outer:
        yield as_value(0), as_value(1.0)
        return
    axis, o = outer[-1], places[-1]
    for offset, weight in _each_row(outer[:-1], places[:-1]):
        for tap in loop(axis.width):
            yield offset + (axis.start(o) + tap) * axis.x_stride, weight * axis.weight(o, tap)


def plan_rows(problem: ResizeLabels, x: Operand, y: Operand) -> tuple[int, Table, Rows]:
    """The axis that is walked along, its table, and the other axes."""
    taps = dict(problem.passes)
    usable = [axis for axis, length in enumerate(x.shape) if axis in taps or _SHORT <= length <= 2**24]
    inner = min(usable, key=lambda axis: (x.shape[axis] == 1, abs(x.strides[axis])))
    table = (taps.pop(inner, None) or same_taps(x.shape[inner], "float64")).table()
    order = sorted(taps, key=lambda axis: -abs(y.strides[axis]))
    outer = [Axis.of(taps[axis].table(), 1, x.strides[axis], y.strides[axis]) for axis in order]
    rest = [axis for axis in range(len(x.shape)) if axis not in taps and axis != inner]
    batch = Grid.of(*([each[axis] for axis in rest] for each in (x.shape, x.strides, y.strides)))
    size = 8 * math.prod(axis.width for axis in outer)
    return inner, table, Rows(batch, outer, Scratch(size), Scratch(size))
