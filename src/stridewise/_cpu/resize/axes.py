"""A resize as a list of axes, which is all that its kernel is told about sizes."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.tables import Table
from stridewise._jit import Operand
from stridewise._jit.steps import address_of
from stridewise._problems.resize import Resize


class Axis(NamedTuple):
    """Integers, which a kernel loads as they are. Only an axis with a pass has a width and a table."""

    inputs: Any
    outputs: Any
    reads: Any  # by a tile
    writes: Any
    x_stride: Any
    y_stride: Any
    width: Any = 0
    slope: Any = 0  # the inputs that two outputs move over, on average, rounded down
    scale: Any = 0  # what the pass's sum finishes with: a shift, or the bits of a float64 factor
    starts: Any = 0  # the addresses of the table
    weights: Any = 0


class Layout(NamedTuple):
    axes: list[Axis]  # outermost first; the first has no pass
    places: tuple[int, ...]  # of the passes, in their order
    tables: list[Table]  # likewise
    is_gradient: bool


_NO_AXIS = Axis(1, 1, 1, 1, 0, 0)


def layout_of(
    problem: Resize, x: Operand, y_strides: Sequence[int], order: Sequence[int], joins: bool
) -> Layout:
    """The axes in this order. With `joins`, those that pass through are joined or dropped if possible."""
    kind, shape, x_strides = problem.arithmetic.kind, x.shape, x.strides
    own, tables, scale = {}, [], 0
    for axis, taps in problem.passes:
        starts, weights, bits = table = taps.table()
        inputs, (outputs, width) = shape[axis], weights.shape
        span = starts.item(-1) - starts.item(0)
        reads = span + width if inputs > 64 and 8 * (span + width) < 7 * inputs else inputs  # cropped
        scale = scale + bits if kind == "wide" else 4 if kind == "truncated" else bits
        if problem.arithmetic.factor != 1:
            (scale,) = struct.unpack("q", struct.pack("d", problem.arithmetic.factor))
        own[axis] = tuple.__new__(Axis, (
            inputs, outputs, reads, outputs, x_strides[axis], y_strides[axis],
            width, 2 * span // outputs, scale, address_of(starts), address_of(weights),
        ))  # fmt: skip
        tables.append(table)
    axes: list[Axis] = []
    places = dict.fromkeys(own, 0)
    for axis in order:
        if axis in own:
            axes += [own[axis]] if axes else [_NO_AXIS, own[axis]]
            places[axis] = len(axes) - 1
        elif (n := shape[axis]) != 1 or not joins:
            a, b = x_strides[axis], y_strides[axis]
            if joins and axes and axes[-1][4:7] == (n * a, n * b, 0):
                n *= axes.pop().inputs
            axes.append(tuple.__new__(Axis, (n, n, n, n, a, b, 0, 0, 0, 0, 0)))
    return Layout(axes, tuple(places.values()), tables, problem.passes[0].taps.transposed)


def memory_order(x: Operand, y: Operand) -> Sequence[int]:
    """The axes, outermost first. Where the arrays disagree, the smaller is the one walked out of order."""
    if (
        sorted(x.strides) == [*x.strides[::-1]]
        and sorted(y.strides) == [*y.strides[::-1]]
        and y.strides[-1] > 0
    ):
        return range(len(x.shape))
    follows_x = x.size > y.size and 0 not in x.strides
    keys = [
        -abs(a if (follows_x or m == 1) and n > 1 else b)
        for n, m, a, b in zip(x.shape, y.shape, x.strides, y.strides)
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


def advance(starts: Any, outputs: int, groups: int = 1, inputs: int = 0) -> int:
    """The most by which the start moves over this many outputs, along a row of `groups` axes of `inputs`."""
    if groups > 1:
        rows = np.arange(min(groups, 2 + outputs // len(starts)))
        starts = np.add.outer(rows * inputs, starts).ravel()
    outputs = min(outputs, len(starts) - 1)
    if not outputs:
        return 0
    moves = starts[outputs:] - starts[:-outputs]
    return moves.item(moves.argmax())  # a third of the time of `max`
