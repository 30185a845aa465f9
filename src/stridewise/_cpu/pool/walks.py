"""How a kernel visits the indices, and finds the positions that they name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import Axis, Box, dot, each_place
from stridewise._cpu.pool.formulas import Numbering, as_code
from stridewise._cpu.pool.windows import Run, narrowed, quotient
from stridewise._jit import (
    Int,
    Tasks,
    Value,
    as_value,
    clamp,
    iota,
    maximum,
    minimum,
    select,
    unsigned,
)


class Walk(NamedTuple):
    """How indices are visited, with vectors along the last axis."""

    axes: Sequence[Axis]
    numbering: Numbering
    limit: Any  # of the indices
    box: Sequence[Any]  # the lengths of a task's
    boxes: Sequence[Any]
    unused: Any  # None, or the axis of the blocks, the last block, and how many of its lanes are used
    digits: Any  # compiled in from here on: the axes that an index tells, by falling weight
    anywhere: bool  # along those, an index need not stay in its window
    joins_rows: bool  # the last two axes are walked as one, for the last is short
    real: Any  # a float in which dividing an index is exact
    lanes: Any

    def each_box(self, tasks: Tasks) -> Iterator[Box]:
        """In positions."""
        for numbers in each_place(self.boxes, tasks):
            yield [
                (axis.shift + number * n, axis.shift + minimum((number + 1) * n, axis.results))
                for axis, number, n in zip(self.axes, numbers, self.box)
            ]

    def outputs(self, box: Box) -> Box:
        """The windows that reach a box. Joined axes have their part as the last."""
        found = [axis.windows.reaching(*ends) for axis, ends in zip(self.axes, box)]
        for n in self.digits if self.anywhere else ():
            found[n] = 0, self.axes[n].windows.outputs
        found = [
            (maximum(low, 0), minimum(high, a.windows.outputs)) for (low, high), a in zip(found, self.axes)
        ]
        if self.joins_rows:
            (low, high), width = found[-2], self.axes[-1].windows.outputs
            found[-2:] = (0, 1), (low * width, high * width)
        return found

    def row_stop(self, outputs: Sequence[Int], stop: Int) -> Int:
        if self.unused is None:
            return stop
        blocks, last, used = self.unused
        return select(outputs[blocks] == last, used, stop)


class Codes(NamedTuple):
    """Those of a vector of indices, and on each axis their windows' taps and what a tap adds."""

    codes: Value
    first: Value  # the index of code 0
    reads: list[Run]
    weights: list[Any]


def load_codes(arrays: Arrays, walk: Walk, outputs: Sequence[Int]) -> tuple[Value, Codes]:
    """And first the indices themselves."""
    numbering, code, strides = walk.numbering, walk.numbering.code, [axis.indices for axis in walk.axes]
    indices = arrays.indices.load(dot(outputs, strides), walk.lanes, strides[-1])
    axes, places = [narrowed(axis, code) for axis in walk.axes], [as_value(at).wrap(code) for at in outputs]
    places[-1] += iota(walk.lanes, code)
    if walk.joins_rows:
        places[-2] = quotient(places[-1], axes[-1].windows.outputs, walk.real)
        places[-1] -= places[-2] * axes[-1].windows.outputs
    reads = [axis.windows.reads(place) for axis, place in zip(axes, places)]
    for n in walk.digits if walk.anywhere else ():
        reads[n] = Run(0, axes[n].windows.length)
    first = numbering.first_index(axes, reads)
    return indices, Codes(as_code(indices, code) - first, first, reads, list(map(numbering.weight, axes)))


def decode(walk: Walk, codes: Codes) -> tuple[Value, list[Any]]:
    """Whether each of a vector of indices is in range, and the position that it names on every axis."""
    (rest, _, reads, weights), repeats_edge = codes, walk.numbering.repeats_edge
    valid = is_below(rest, walk.limit) if repeats_edge else as_value(True)
    positions = [run.first for run in reads]
    for n in walk.digits:
        weight = walk.axes[n].index_step if walk.anywhere else weights[n]
        tap = quotient(rest, narrowed(weight, rest.dtype), walk.real)
        rest -= tap * narrowed(weight, rest.dtype)
        tap = clamp(tap - reads[n].skipped, 0, reads[n].count - 1) if repeats_edge else tap
        valid &= is_below(tap, reads[n].count)
        positions[n] = reads[n].at(tap)
    return valid & (rest == 0), positions


def is_below(number: Value, limit: Int) -> Value:
    """And not negative."""
    bits = unsigned(number.dtype.itemsize)
    return number.view(bits) < as_value(limit).wrap(bits)
