"""Tiles of the arrays, and the vectors in them, as a kernel sees them.

Positions are counted as in the inputs, whichever array or buffer they index. The last axis is in the lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Tasks,
    Value,
    constant,
    cover,
    loop,
    maximum,
    minimum,
    runs,
    unravel,
)

Bounds = tuple[Int, Int]  # a start and a stop
Box = tuple[Bounds, ...]


class Axis(NamedTuple):
    length: Any  # of the inputs
    start: Any  # of the outputs
    stop: Any
    tile: Any  # all are this long: the last moves back to end at `stop`
    tiles: Any
    margin: Any  # of a scratch buffer, before a tile's first output
    pitch: Any  # of a scratch buffer


class Taps(NamedTuple):
    """The window on one axis. Constant `back` and `forward` unroll; others make a wide window."""

    axis: Any
    back: Any
    forward: Any
    step: Any  # more than 1 where the tile's axis merges the window's with a later one
    period: Any = None  # where it merges it with an earlier one: the length of the window's axis
    phases: Any = None  # and then an int32 table of `position % period`

    @property
    def unrolls(self) -> bool:
        return isinstance(self.back, int)

    def mirrored(self) -> Taps:
        return self._replace(back=self.forward, forward=self.back)


class Tiling(NamedTuple):
    batch: Any  # a Grid of the remaining axes
    axes: tuple[Axis, ...]
    window: tuple[Taps, ...]
    block: Any  # None, or the length of the blocks in which the arrays hold the last axis
    lanes: Any
    dtype: DType  # of the arithmetic
    lines: Any  # for a wide window, the scratch of two lines
    by_columns: bool  # rows are so short that the loop along them goes outside
    keeps_padding: Any  # 1 if what one tile pads serves the next


class View(NamedTuple):
    origin: Any
    dtype: DType
    strides: tuple[Any, ...]
    block_stride: Any = None
    ahead: Any = None  # the bytes from a place to the one worth prefetching

    def load(self, place: Place) -> Value:
        return place.load(self)


class Arrays(NamedTuple):
    """A View of each of the problem's arrays, in the order of its operands; None for one that it lacks."""

    dy: Any
    x: Any
    y: Any
    scale: Any
    dx: Any


class Place(NamedTuple):
    """One vector's position."""

    tile: Tile
    at: tuple[Int, ...]
    block_and_lane: tuple[Int, Int] | None = None

    def moved(self, axis: int, to: Int) -> Place:
        return self._replace(at=with_axis(self.at, axis, to))

    def pointer(self, view: View) -> Pointer:
        at, pointer = self.at, view.origin
        if view.block_stride is not None and self.block_and_lane:
            block, lane = self.block_and_lane
            at, pointer = (*at[:-1], lane), pointer + block * view.block_stride
        for index, stride in zip(at, view.strides):
            pointer += index * stride
        return pointer

    def load(self, view: View) -> Value:
        lanes, dtype, step = self.tile.tiling.lanes, self.tile.tiling.dtype, view.strides[-1]
        if isinstance(step, int) and step < 0:  # a mirrored row
            return (self.pointer(view) + (lanes - 1) * step).load(view.dtype, lanes).to(dtype)[::-1]
        return self.pointer(view).load(view.dtype, lanes, step=step).to(dtype)

    def store(self, view: View, values: Value) -> None:
        self.pointer(view).store(values, view.dtype, step=view.strides[-1])

    def prefetch(self, *views: View | None) -> None:
        for view in filter(None, views):
            for line in range(0, self.tile.tiling.lanes * view.dtype.itemsize, CACHE_LINE):
                (self.pointer(view) + view.ahead + line).prefetch()


Terms = Callable[[Place], Value]
Sums = Iterator[tuple[Place, Value]]  # a loop in the kernel, with a sum at each place


class Tile(NamedTuple):
    tiling: Tiling
    arrays: Arrays  # at the tile's place in the batch
    box: Box  # the outputs to compute
    is_first: Value  # of the thread's run of tasks

    @property
    def nothing(self) -> Value:
        """What lies outside the arrays. It changes no sum, not even the sign of a zero."""
        return constant(-0.0, self.tiling.dtype, self.tiling.lanes)

    def around(self, box: Box, window: tuple[Taps, ...]) -> Box:
        """The positions that the windows of `box` hold."""
        for axis, back, forward, step, *_ in window:
            (start, stop), length = box[axis], self.tiling.axes[axis].length
            box = with_axis(
                box, axis, (maximum(start - back * step, 0), minimum(stop + forward * step, length))
            )
        return box

    def walk(self, box: Box) -> Iterator[Place]:
        """Vectors that cover the box, some of it twice; in a blocked array, whole blocks."""
        tiling, rows, (start, stop) = self.tiling, box[:-1], box[-1]
        if tiling.block is not None:
            for block in loop(start // tiling.block, (stop - 1) // tiling.block + 1):
                for row in positions(rows):
                    for lane in cover(tiling.block, tiling.lanes):
                        yield Place(self, (*row, block * tiling.block + lane), (block, lane))
        elif tiling.by_columns:
            yield from (
                Place(self, (*row, at)) for at in cover(stop, tiling.lanes, start) for row in positions(rows)
            )
        else:
            yield from (
                Place(self, (*row, at)) for row in positions(rows) for at in cover(stop, tiling.lanes, start)
            )


def with_axis(parts: tuple[Any, ...], axis: int, part: Any) -> tuple[Any, ...]:
    return (*parts[:axis], part, *parts[axis + 1 :])


def positions(box: Box) -> Iterator[tuple[Int, ...]]:
    if box:
        yield from ((*outer, at) for outer in positions(box[:-1]) for at in loop(*box[-1]))
    else:
        yield ()


def tiles(tasks: Tasks, tiling: Tiling, arrays: Arrays) -> Iterator[Tile]:
    """The tile of each task."""
    *rows, last = tiling.axes
    for row, first, stop in runs(tasks.start, tasks.stop, last.tiles):
        entry, *numbers = unravel(row, (0, *(axis.tiles for axis in rows)))
        offsets = iter(tiling.batch.offsets(entry))
        here = Arrays._make(view and view._replace(origin=view.origin + next(offsets)) for view in arrays)
        for number in loop(first, stop):
            box = tuple(map(_bounds, tiling.axes, (*numbers, number)))
            yield Tile(tiling, here, box, row * last.tiles + number == tasks.start)


def _bounds(axis: Axis, number: Value) -> Bounds:
    stop = minimum(axis.start + (number + 1) * axis.tile, axis.stop)
    return stop - axis.tile, stop
