"""Builds the tables of filters that read an axis as it is continued past its ends.

A row is weighed as if the axis had no ends, and then folded: each tap's weight goes to the input that stands
for it. Under a blur, each of those inputs is then spread by the Gaussian, and the row is folded again.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

from stridewise._geometry.edges import bring_inside, period_of
from stridewise._geometry.sampling import SPLINES
from stridewise._geometry.sums import Total
from stridewise._geometry.tables.filters import (
    Numbers,
    coordinates,
    nearest,
    split_coordinates,
    weight,
    window,
)
from stridewise._geometry.tables.rows import LANES, place_windows
from stridewise._geometry.tables.weighing import NEGLIGIBLE
from stridewise._jit import (
    DType,
    Pointer,
    Value,
    Var,
    branch,
    builder,
    clamp,
    constant,
    f64,
    fail,
    i32,
    i64,
    iota,
    libm,
    loop,
    maximum,
    minimum,
    repeat,
    select,
    spans,
    when,
)


class Memory(NamedTuple):
    """Scratch of float64. The first three hold a row and a vector more."""

    taps: Any
    folded: Any
    gaussian: Any
    rows: Any  # `room` weights for each output
    extents: Any  # the first and last input of each, as int64


class _Row(NamedTuple):
    """The weights of the inputs from `first` to `stop`."""

    weights: Pointer
    first: Value
    stop: Value

    def at(self, j: Value) -> Pointer:
        return self.weights + (j - self.first) * 8

    def cleared(self) -> _Row:
        for j in loop(self.first, self.stop + LANES, LANES):
            self.at(j).store(constant(0.0, f64, LANES))
        return self

    def add(self, j: Value, more: Value) -> None:
        self.at(j).store(self.at(j).load(f64, more.lanes) + more)

    def total(self) -> Value:
        total = Total(constant(0.0, f64, LANES), compensated=True)
        for j in loop(self.first, self.stop, LANES):
            total.add(select(iota(LANES, i64) + j < self.stop, self.at(j).load(f64, LANES), 0.0))
        return functools.reduce(operator.add, total.value)

    def trimmed(self) -> _Row:
        first, stop = Var(self.first), Var(self.stop)
        for end, step in ((first, 1), (stop, -1)):
            for leave_if in repeat():
                leave_if(first.value == stop.value)
                leave_if(self.at(end.value - (step < 0)).load(f64) != 0)
                end.value += step
        return _Row(self.at(first.value), first.value, stop.value)


@builder
def weigh_continued(
    starts: Pointer,
    weights: Pointer,
    memory: Memory,
    n: Numbers,
    margin: Value,
    room: Value,
    blur: tuple[Value, Value] | None,
    *,
    shape: str,
    edge: str,
    dtype: DType,
) -> Value:
    """Returns the table's width, which is at most `room`. `blur` is the Gaussian's sigma and radius."""
    size, length = n.size.wrap(i64), n.length.wrap(i64)
    if blur:
        gaussian = _gaussian(memory.gaussian, *blur)
    for o in loop(size):
        row = _folded(_weighed(n, o.to(f64), margin, memory.taps, shape, dtype), length, memory.folded, edge)
        if blur:
            row = _folded(_blurred(row, gaussian, length, memory, edge), length, memory.folded, edge)
        row = row.trimmed()
        total, is_empty = row.total(), row.first == row.stop
        for at in loop(0, row.stop - row.first, LANES):
            (memory.rows + (o * room + at) * 8).store((row.weights + at * 8).load(f64, LANES) / total)
        (memory.extents + 16 * o).store(select(is_empty, length - 1, row.first))
        (memory.extents + 16 * o + 8).store(select(is_empty, -1, row.stop - 1))

    def extent(o: Value) -> list[Value]:
        return [memory.extents.item(i64, 2 * o + end) for end in (0, 1)]

    width = place_windows(starts, size, length, extent)
    with when(width > room):
        fail("factors puts outputs so far past the end of an axis that edge cannot reach them")
    for span in spans(size * width, LANES):
        span.store(weights, constant(0, dtype, span.lanes))
    for o in loop(size):
        first, last = extent(o)
        place = weights + (o * width + first - starts.item(i32, o).wrap(i64)) * dtype.itemsize
        for span in spans(maximum(last + 1 - first, 0), LANES):
            span.store(place, span.load(memory.rows + o * room * 8, f64), dtype)
    return width


def _weighed(n: Numbers, o: Value, margin: Value, memory: Pointer, shape: str, dtype: DType) -> _Row:
    """The taps of output `o`, not yet rescaled. One that takes `fill` has none."""
    x, last = coordinates(n, o, "affine", Var(0.0)), n.length - 1 - 2 * margin.to(f64)
    if shape == "nearest":
        first = clamp(nearest(n, x), 0.0, last)
        stop = first + 1
        memory.store(constant(1.0, f64))
    else:
        first, stop = window(n, x, shape)
        whole, rest = split_coordinates(n, o, x) if dtype == f64 and shape != "box" else (0.0, x)
        for at in loop(0, (stop - first).wrap(i64), LANES):
            w = weight(n, rest, iota(LANES, f64) + (first + at.to(f64) - whole), shape)
            (memory + at * 8).store(w if shape in SPLINES else select(abs(w) > NEGLIGIBLE, w, 0.0))
    inside = (x - n.origin >= -1e-9) & (x - n.origin <= last + 1e-9) | (n.fills == 0)
    return _Row(memory, first.wrap(i64) + margin, select(inside, stop, first).wrap(i64) + margin)


def _folded(row: _Row, length: Value, memory: Pointer, edge: str) -> _Row:
    """The row within the axis. It is in `memory` if it had to change."""
    rule = "edge" if edge == "constant" else edge  # the margins hold the constant

    def inside(j: Value) -> Value:
        return bring_inside(rule, j, length, period_of(rule, length))

    first, stop = Var(row.first), Var(row.stop)
    crosses = ((row.first < 0) | (row.stop > length)) & (row.first < row.stop)
    with when(crosses):
        first.value, stop.value = length, 0
        for j in loop(row.first, row.stop):
            first.value, stop.value = minimum(inside(j), first.value), maximum(inside(j) + 1, stop.value)
        folded = _Row(memory, first.value, stop.value).cleared()
        for j in loop(row.first, row.stop):
            folded.add(inside(j), row.at(j).load(f64))
    return _Row(memory.where(crosses, row.weights), first.value, stop.value)


def _gaussian(memory: Pointer, sigma: Value, radius: Value) -> _Row:
    row = _Row(memory, -radius, radius + 1).cleared()
    for j in loop(row.first, row.stop):
        row.at(j).store(libm("exp", -0.5 / (sigma * sigma) * (j * j).to(f64)))
    total = row.total()
    for j in loop(row.first, row.stop):
        row.at(j).store(row.at(j).load(f64) / total)
    return row


def _blurred(row: _Row, gaussian: _Row, length: Value, memory: Memory, edge: str) -> _Row:
    source = _Row(memory.folded, row.first, row.stop)
    for j in loop(row.first, row.stop, LANES):  # it may lie in `taps`, which is about to be written
        source.at(j).store(row.at(j).load(f64, LANES))
    stop = select(row.first < row.stop, row.stop + gaussian.stop - 1, row.first + gaussian.first)
    blurred = _Row(memory.taps, row.first + gaussian.first, stop).cleared()
    for j in loop(row.first, row.stop):
        w = source.at(j).load(f64)
        for is_constant in branch(edge == "constant" and (j == 0) | (j == length - 1)):
            if is_constant:
                blurred.add(j, w)
                continue
            with when(w != 0):
                for k in loop(gaussian.first, gaussian.stop, LANES):
                    blurred.add(j + k, gaussian.at(k).load(f64, LANES) * w)
    return blurred
