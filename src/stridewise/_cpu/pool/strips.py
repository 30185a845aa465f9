"""Vectors of outputs along the channels, or along a dense row whose padding is compiled in.

A *spot* is a position counted from the start of the first window. For a maximum, padding repeats the nearest
element, and for a sum it is zero. No load leaves the row: those beside the padding are shuffled into place.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.pool.axes import Axis
from stridewise._cpu.pool.reducers import Reducer, State, Sum
from stridewise._cpu.pool.windows import Sliding
from stridewise._jit import Int, Value, constant, i64, loop, maximum, minimum, opaque, pick, shuffle, when

LEAST_ROOM = 8  # outputs of a row whose windows hold no padding


class Extent(NamedTuple):
    """Some neighbouring outputs along an axis, and how many of their first and last spots may be padding."""

    outputs: int
    before: int = 0
    after: int = 0


class Strip(NamedTuple):
    """A vector of outputs from `first`. Its extent tells exactly which spots are padding."""

    axis: Axis
    first: Any
    extent: Extent

    def _holding(self, tap: int) -> range:
        """The spots of the vectors that hold a tap of each window. The taps of one stride share them."""
        windows, lanes = self.axis.windows, self.extent.outputs
        spot = max(tap - (tap - windows.size) % windows.stride, 0)
        return range(spot, spot + windows.stride * lanes, lanes)

    def inside(self, spot: int) -> int:
        """That of the nearest vector without padding."""
        lanes, before, after = self.extent
        return min(max(spot, before), self.axis.windows.most_read(lanes) - after - lanes)

    @property
    def loads(self) -> list[int]:
        """The spots of its vectors."""
        return sorted({self.inside(at) for tap in range(self.axis.windows.size) for at in self._holding(tap)})

    def padded(self, spot: int, inside: Value, with_zeros: bool) -> Value:
        """The vector from a spot, made of the nearest one `inside` the row."""
        if spot == self.inside(spot):
            return inside
        lanes, picks = inside.lanes, np.arange(inside.lanes) + spot - self.inside(spot)
        if not with_zeros:
            return shuffle(inside, picks.clip(0, lanes - 1).tolist())
        return opaque(
            shuffle((inside, constant(0, inside.dtype, lanes)), np.where(picks < 0, lanes, picks).tolist())
        )

    def _order(self, reducer: Reducer) -> Any:
        """The output in each lane. A stride of two is cheapest to undo within each 16 bytes."""
        lanes, half = np.arange(self.extent.outputs), 8 // reducer.dtype.itemsize
        if self.axis.windows.stride == 1 or len(lanes) <= 2 * half:
            return lanes
        return lanes.reshape(2, -1, half).swapaxes(0, 1).ravel()

    def reduced(self, reducer: Reducer, vectors: Mapping[int, State]) -> State:
        """Its windows, from the vectors at its `loads`. Their lanes have yet to be put `in_order`."""
        before, stride, order = self.extent.before, self.axis.windows.stride, self._order(reducer)

        def padded(spot: int) -> State:
            state = vectors[self.inside(spot)]
            return tuple(self.padded(spot, part, with_zeros=isinstance(reducer, Sum)) for part in state)

        def tap(number: int) -> State:
            spots = self._holding(number)
            picks = (stride * order + number - spots[0]).tolist()
            state = tuple(pick(parts, picks) for parts in zip(*map(padded, spots)))
            return reducer.moved(
                state, [self.axis], [constant(np.maximum(number, before - order * stride), i64)]
            )

        return functools.reduce(reducer.join, map(tap, range(self.axis.windows.size)))

    def in_order(self, reducer: Reducer, state: State) -> State:
        picks = np.argsort(self._order(reducer)).tolist()
        return state if picks == sorted(picks) else tuple(shuffle(opaque(part), picks) for part in state)


def padding_of(windows: Sliding) -> tuple[int, int]:
    """How many spots of padding the windows hold, before and after the axis."""
    after = windows.read_by(0, windows.outputs)[1] - windows.length
    return int(maximum(windows.before, 0)), int(maximum(after, 0))


def room_of(windows: Sliding) -> int:
    """How many windows hold no padding."""
    return windows.outputs - sum(-(-n // windows.stride) for n in padding_of(windows))


def strips(axis: Axis, extent: Extent, start: Int, stop: Int) -> Iterator[Strip]:
    """Those that cover these outputs. The two that meet the padding get code of their own."""
    (lanes, before, after), last = extent, axis.results - extent.outputs
    if before:
        with when(start == 0):
            yield Strip(axis, 0, Extent(lanes, before, 0))
    for at in loop(maximum(start, lanes) if before else start, minimum(stop, last) if after else stop, lanes):
        yield Strip(axis.interior, minimum(at, last + -after // axis.windows.stride), Extent(lanes))
    if after:
        with when(stop == axis.results):
            yield Strip(axis, last, Extent(lanes, 0, after))
