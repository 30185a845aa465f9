"""A copy, reduced to as few axes as its strides allow."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._geometry.dtypes import accumulator
from stridewise._jit import DType, Grid, Operand, Value, gcd, unsigned
from stridewise._runtime.machine import NEAR_BYTES, STREAMING_BYTES


class MoveAxis(NamedTuple):
    length: int
    source: int  # strides
    target: int


class Move(NamedTuple):
    """At each place of `axes`, `run` elements that lie side by side in both arrays.

    The axes are in the target's order, whose strides are positive. Without a cast, the elements are
    unsigned integers, as wide as the run allows.
    """

    x: Operand
    y: Operand
    axes: list[MoveAxis]
    run: int
    source: DType
    target: DType
    adds_zero: bool

    @property
    def cost(self) -> int:
        return (
            math.prod(axis.length for axis in self.axes)
            * self.run
            * (self.source.itemsize + self.target.itemsize)
        )

    @property
    def longest(self) -> int:
        """The first tiles may touch every page of a fresh target, and wait while the system clears it."""
        return self.y.nbytes

    @property
    def is_far(self) -> bool:
        return self.cost > NEAR_BYTES

    @property
    def streams(self) -> bool:
        return self.cost > STREAMING_BYTES

    @property
    def widest(self) -> DType:
        return self.source if self.source.itemsize > self.target.itemsize else self.target

    def forwards_in_source(self) -> Move:
        """The same move, with the target running backwards wherever the source did, but for its last axis."""
        x, y, axes = self.x, self.y, list(self.axes)
        for number, (length, read, write) in enumerate(axes[:-1]):
            if read < 0:
                axes[number] = MoveAxis(length, -read, -write)
                x, y = (a._replace(offset=a.offset + (length - 1) * s) for a, s in ((x, read), (y, write)))
        return self._replace(x=x, y=y, axes=axes)


def plus_zero(values: Value, adds_zero: bool) -> Value:
    """A float as a sum that starts from zero leaves it: -0.0 is then 0.0."""
    return values.to(accumulator(values.dtype)) + 0.0 if adds_zero else values


def grid_of(axes: Sequence[MoveAxis]) -> Grid:
    return Grid.of(*zip(*axes)) if axes else Grid.of((), (), ())


def simplify(x: Operand, y: Operand, adds_zero: bool = False) -> Move:
    for axis, stride in enumerate(y.strides):
        if stride < 0:
            x, y = x.flipped(axis), y.flipped(axis)
    merged = grid_of(sorted(map(MoveAxis, x.shape, x.strides, y.strides), key=lambda axis: -axis.target))
    axes = [axis for axis in map(MoveAxis, merged.shape, *merged.strides) if axis.length > 1]
    source, target = x.dtype, y.dtype
    run = axes.pop().length if axes and axes[-1][1:] == (source.itemsize, target.itemsize) else 1
    if source == target and not adds_zero:
        size = run * source.itemsize
        source = target = unsigned(int(gcd(size, 8)))
        run = size // source.itemsize
    return Move(x, y, axes, run, source, target, adds_zero)
