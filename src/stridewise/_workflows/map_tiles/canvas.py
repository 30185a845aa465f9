"""The band in which the answers for one result are blended, and its way into that result."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry import dtypes
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Shape, region_shape, whole_region
from stridewise._workflows.map_tiles.blend import mixer
from stridewise._workflows.map_tiles.grid import Grid, Line, Run, along
from stridewise._workflows.map_tiles.host import Host, is_torch
from stridewise._workflows.map_tiles.mask import Coverage
from stridewise._workflows.map_tiles.order import Order
from stridewise._workflows.map_tiles.sink import Sink


class Ending(NamedTuple):
    """What becomes of one result's blended rows."""

    finish: Callable[[Any], Any] | None
    fill: Any
    out: Any


class Window:
    """The rows of a band. Those that the next band shares are kept as it moves on."""

    def __init__(self, place: Host, order: Order, shape: Shape, dtype: DType) -> None:
        self._copy, self._axis = place.copy, order.channel + 1
        self._size, self._top = shape[self._axis], 0
        # The spare rows spare a copy after every small step.
        shape = (*shape[: self._axis], self._size + self._size // 8, *shape[self._axis + 1 :])
        self._memory = order.working_view(place.new(order.own(shape), dtype))
        self.rows = self._part(0, self._size)

    def move(self, step: int) -> None:
        self._top += step
        if self._top + self._size > self._memory.shape[self._axis]:
            shift, kept, self._top = self._top, self._size - step, 0
            for start in range(0, kept, shift):  # in parts that do not overlap their source
                count = min(shift, kept - start)
                self._copy(self._part(start + shift, count), self._part(start, count))
        self.rows = self._part(self._top, self._size)

    def _part(self, start: int, count: int) -> Any:
        return self._memory[along(self._axis, start, start + count)]


def _room_for_turning(place: Host, order: Order, answers: Any) -> Any:
    """A stack in the result's order of axes, if that of the answers would make the blending slow."""
    order = Order([0, *(at - order.channel + 1 for at in order.places if at >= order.channel)], 1)
    fastest = next((axis for axis in reversed(order.places) if answers.shape[axis] > 1), 0)
    if type(place) is not Host or not fastest or answers.strides[fastest] == answers.itemsize:
        return None
    return order.working_view(place.new(order.own(answers.shape), place.dtype_of(answers)))


class Canvas:
    """Takes the answers in the order of the grid's tiles."""

    def __init__(
        self,
        place: Host,
        grid: Grid,
        weights: Any,
        in_place: bool,
        order: Order,
        answers: Any,
        ending: Ending,
    ) -> None:
        """`answers` is a stack that shows what they are like, and `in_place` says that `out` is `x`."""
        self._place, self._order, (self._finish, self._fill, self.out) = place, order, ending
        self._dtype = place.dtype_of(answers)
        dtypes.require_number("the answer of fn", self._dtype)
        self._lines = lines = list(map(Line.answered, grid.lines, answers.shape[2:]))
        self._shape = (*grid.items, answers.shape[1], *[line.length for line in lines])
        self._mixer = mixer(place, lines, grid.wanted is None, weights, self._dtype)
        self._coverage = (
            None if grid.wanted is None else Coverage(grid.wanted, [line.spans for line in lines])
        )
        self._spans = [line.spans for line in lines]
        self._sticks_out = any(line.starts[-1] + line.size > line.length for line in lines)
        self._bands = ((group, band) for group in grid.groups() for band in range(len(lines[0].starts)))
        self._at: Any = None
        self._sink: Sink | None = None
        self._turned = _room_for_turning(place, order, answers)
        self._whole: Any = None  # the result itself, if answers can be blended right there
        is_here = type(self.out) is np.ndarray if type(place) is Host else is_torch(self.out)
        fits = self.out is None or (is_here and not in_place and place.dtype_of(self.out) == self._dtype)
        if fits and self._finish is None and self._mixer.held == self._dtype:
            self._prepare_out(order, self._shape, self._dtype)
            self._whole = order.working_view(self.out)
            if self._coverage:
                self._fill_for(self._whole)  # so that a bad one is refused before any write

    def add(self, runs: list[Run], stack: Any) -> None:
        if self._turned is not None and runs:
            if len(stack) > len(self._turned):
                self._turned = np.empty_like(self._turned, shape=stack.shape)
            given, stack = stack, self._turned[: len(stack)]
            self._place.copy(given, stack)
        for run in runs:
            while self._at != (run.group, run.numbers[0]):
                self._move_to(next(self._bands))
            box = (*run.item, ..., *run.hull(self._spans)[1:])
            hull = self._rows[box]
            answers = stack[run.places, *map(slice, hull.shape)] if self._sticks_out else stack[run.places]
            self._mixer.add(run.numbers, hull, answers, None if self._totals is None else self._totals[box])

    def close(self) -> None:
        for band in itertools.chain(self._bands, [None]):
            self._move_to(band)

    def _move_to(self, following: tuple[Region, int] | None) -> None:
        if self._at is not None:
            self._flush(*self._at)
        self._at = following
        if following is None:
            return
        (group, band), line, axis = following, self._lines[0], self._order.channel + 1
        span, shared = line.spans[band], 0
        if band:
            step = span.start - line.starts[band - 1]
            shared = line.spans[band - 1].stop - span.start
            for window in filter(None, (self._window, self._weights)):
                window.move(step)
        else:
            self._start(group)
        rows = along(axis, 0, span.stop - span.start)
        self._rows = self._window.rows[rows] if self._window else self._whole[*group, :, span]
        if self._weights:
            self._totals = self._weights.rows[rows]
            self._totals[along(axis, shared, None)] = 0

    def _start(self, group: Region) -> None:
        self._rows = self._totals = None  # so that the last group's memory goes first
        self._window: Window | None = None
        self._weights: Window | None = None
        items, channels = region_shape(group), self._shape[len(group)]
        lengths = (self._lines[0].spans[0].stop, *self._shape[len(group) + 2 :])
        if self._whole is None:
            self._window = Window(self._place, self._order, (*items, channels, *lengths), self._mixer.held)
        if self._mixer.totals is not None:
            order = Order(range(len(self._shape)), len(group))
            self._weights = Window(self._place, order, (*items, 1, *lengths), self._mixer.totals)

    def _flush(self, group: Region, band: int) -> None:
        """Store the rows of the band that no later tile reaches."""
        line, order, axis = self._lines[0], self._order, len(group) + 1
        start, stop = line.starts[band], line.starts[band + 1] if band + 1 < len(line.starts) else line.length
        if self._whole is not None and (self._coverage is None or self._is_filled):
            return
        rows, gaps = self._rows[along(axis, 0, stop - start)], list(self._gaps(start, stop))
        if self._whole is None:
            for gap in gaps if self._finish or self._mixer.held != self._dtype else ():
                rows[gap] = 0
            order, rows = self._finished(rows)
        if self._coverage:
            fill = self._fill_for(rows)
            for gap in gaps:
                rows[gap] = fill
        if self._whole is None:
            shape = (*self._shape[: axis - 1], rows.shape[axis - 1], *self._shape[axis:])
            self._prepare_out(order, shape, self._place.dtype_of(rows))
            self._sink = self._sink or Sink(self._place, self.out, order.places.index(axis))
            channels, _, *others = whole_region(shape[axis - 1 :])
            self._sink.store(order.own((*group, channels, slice(start, stop), *others)), order.own_view(rows))

    def _gaps(self, start: int, stop: int) -> Iterator[tuple[Any, ...]]:
        """The boxes of these rows that no tile covers."""
        for rows, *others in self._coverage.boxes(start, stop, is_covered=False) if self._coverage else ():
            yield ..., slice(rows.start - start, rows.stop - start), *others

    def _finished(self, rows: Any) -> tuple[Order, Any]:
        """The rows in the answers' dtype and then after `finish`, with the order of axes that they end in."""
        order, place = self._order, self._place
        if self._mixer.held != self._dtype:
            held, rows = rows, order.working_view(place.new(order.own(rows.shape), self._dtype))
            place.copy(held, rows)
        if self._finish is None:
            return order, rows
        given = order.own_view(rows)
        finished = self._finish(given)
        ending = order.of_rank(finished.ndim)
        lengths = order.without_channels().own
        if ending is None or lengths(ending.working(finished.shape)) != lengths(rows.shape):
            raise ValueError(
                f"finish turned a band of shape {tuple(given.shape)} into shape {tuple(finished.shape)}; "
                "it may change or drop the channel axis only"
            )
        if self._coverage:  # its gaps are about to be filled, and it may be read-only or the caller's own
            held, finished = finished, place.new(finished.shape, place.dtype_of(finished))
            place.copy(held, finished)
        return ending, ending.working_view(finished)

    def _fill_for(self, rows: Any) -> Any:
        dtype, fill, channel = self._place.dtype_of(rows), self._fill, self._order.channel
        if fill.shape not in ((), (rows.shape[channel],)):
            raise ValueError(
                f"fill has {fill.size} numbers, but the result has {rows.shape[channel]} channels"
            )
        with np.errstate(invalid="ignore", over="ignore"):
            cast = fill.astype(dtype)
        if not (np.isfinite(cast) == np.isfinite(fill) if dtypes.is_float(dtype) else cast == fill).all():
            raise ValueError(f"fill is {fill}, which the result's dtype {dtype} cannot hold")
        return self._place.take("fill", cast.reshape(-1, *[1] * len(self._lines)))

    def _prepare_out(self, order: Order, shape: Shape, dtype: DType) -> None:
        shape, self._is_filled = order.own(shape), False
        if self.out is None:
            # Zeros that nothing writes to take no memory.
            self._is_filled = self._coverage is not None and self._fill.shape == () and not self._fill
            self.out = self._place.new(shape, dtype, zeroed=self._is_filled)
        elif tuple(self.out.shape) != shape:
            raise ValueError(f"out has shape {tuple(self.out.shape)}; the result has shape {shape}")
