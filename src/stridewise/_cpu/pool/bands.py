"""Tasks of the kernels with vectors along a row: a band of rows of a tile, and its padded scratch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.pool.job import Axis, Job, each_place
from stridewise._cpu.pool.windows import Sliding, Through
from stridewise._jit import (
    Const,
    DType,
    Int,
    Pointer,
    Tasks,
    Value,
    as_value,
    clamp,
    constant,
    cover,
    i32,
    i64,
    known_if,
    loop,
    minimum,
    select,
)


class Tiling(NamedTuple):
    """How rows are cut into tasks. An element is one channel of a pixel."""

    tile: Any  # pixels of the result in a tile; the last tile moves back to end with the row
    margin: Any  # elements of a row of scratch before the first real one
    channels: Any  # compiled in, as are the next five
    lanes: Any  # of the vectors that are read
    pixels: Any  # lanes of the vectors that are written
    step: Any = 0  # pixels of the result that the forward kernel makes at a time
    least: Any = 0  # no tile has fewer; if that is less than a step, the stores are masked
    is_tall: bool | None = None  # loops run down the band rather than along its short rows
    pitch: Any = 0  # elements from one row of scratch to the next
    band: Any = 0  # rows in a band
    bands: Any = 0
    tiles: Any = 0

    def compiled(self) -> Tiling:
        """As a kernel's argument."""
        fixed: dict[str, Any] = {
            name: Const(getattr(self, name)) for name in ("channels", "lanes", "pixels", "step", "least")
        }
        return self._replace(tiles=known_if(self.tiles, 1), **fixed)


class Rows(NamedTuple):
    """The arguments of a kernel with vectors along `row`. Bands are cut from the last of `outer`."""

    job: Job
    outer: Sequence[Axis]
    row: Axis
    channel: Axis
    tiling: Tiling
    scratch: Sequence[Any]
    counts: Any  # scratch for the row's factors of the divisors

    def each_task(self, tasks: Tasks) -> Iterator[list[Any]]:
        return each_place(
            [*(a.results for a in self.outer[:-1]), self.tiling.bands, self.tiling.tiles], tasks
        )


class Spot(NamedTuple):
    """Where one step of a pass works."""

    row: Int  # of the band
    at: Int  # along that row
    axes: Sequence[Axis]  # the outer ones, knowing whether they are at a border
    places: Sequence[Int]  # along those


class Band:
    def __init__(self, rows: Rows, task: Sequence[Any]) -> None:
        self.job, self.outer, self.row, self.channel, self.tiling, self.scratch, self.counts = rows
        *self.places, band, tile = task
        self.top = band * self.tiling.band
        self.bottom = minimum(self.top + self.tiling.band, self.outer[-1].results)
        self.left = minimum(tile * self.tiling.tile, self.row.results - self.tiling.tile)
        self.along = self.channel if self.tiling.channels > 1 else self.row  # from one element to the next

    def sweep(
        self, length: Int, lanes: int, *, backward: bool = False, splits: bool = True
    ) -> Iterator[Spot]:
        """Cover `length` on every row. With `splits`, the rows away from the borders get their own code."""
        *others, last = self.outer
        if not splits or not isinstance(last.windows, Sliding | Through):
            yield from self._sweep([self.outer], self.top, self.bottom, length, lanes)
            return
        first, stop = self.top, self.bottom
        if isinstance(last.windows, Sliding):
            first = clamp(last.windows.calm[0], first, stop)
            stop = clamp(last.windows.calm[1], first, stop)
        for n, (axis, place) in enumerate(zip(others, self.places)):
            if isinstance(axis.windows, Sliding) and not backward:
                stop = select((place >= axis.windows.calm[0]) & (place < axis.windows.calm[1]), stop, first)
                others[n] = axis._replace(windows=axis.windows._replace(inside=True))
        phases = last.windows.calm_phases(backward)
        if isinstance(last.windows, Sliding) and len(phases) > 1:  # whole periods only
            first = minimum(first + (-first - last.shift - last.windows.before) % len(phases), stop)
            stop -= (stop - first) % len(phases)
        forms = [[*others, last._replace(windows=windows)] for windows in phases]
        yield from self._sweep(forms, first, stop, length, lanes)
        if backward or any(isinstance(a.windows, Sliding) and not a.windows.inside for a in self.outer):
            for row in loop(self.top, self.bottom - (stop - first)):
                place = select(row < first, row, row + stop - first)
                for at in cover(length, lanes):
                    yield Spot(place - self.top, at, self.outer, [*self.places, place])

    def _sweep(
        self, phases: Sequence[Sequence[Axis]], first: Int, stop: Int, length: Int, lanes: int
    ) -> Iterator[Spot]:
        if self.tiling.is_tall:
            pairs = ((place, at) for at in cover(length, lanes) for place in loop(first, stop, len(phases)))
        else:
            pairs = ((place, at) for place in loop(first, stop, len(phases)) for at in cover(length, lanes))
        for place, at in pairs:
            for phase, axes in enumerate(phases):
                yield Spot(place + phase - self.top, at, axes, [*self.places, place + phase])

    def fill(self, scratch: Pointer, value: Value, rows: Int, start: Int, stop: Int) -> None:
        """Set these elements of each row of scratch, and up to a vector more."""
        for row in loop(rows):
            for at in loop(start, stop, value.lanes):
                (scratch + (row * self.tiling.pitch + at) * value.dtype.itemsize).store(value)

    def in_pixels(self, part: int, lanes: int, dtype: DType = i64) -> tuple[Value, Value]:
        """The pixel and the channel of each lane of a step's vector number `part`."""
        pixels, channels = divmod(np.arange(part * lanes, (part + 1) * lanes), self.tiling.channels)
        return constant(pixels, dtype), constant(channels, dtype)

    def count_taps(self, first: Int, count: Int, lanes: int) -> None:
        """Note the row's factor of the divisor for each element of `count` windows from `first`."""
        job, windows, channels = self.job, self.row.windows, self.tiling.channels
        if not job.counts_taps or windows.inside:
            return
        start = windows.start(first)
        ends = (0, windows.length) if windows.counted_end is None else (start, windows.counted_end)
        low, high = (clamp(end - start, 0, 1 << 30).wrap(i32) for end in ends)
        for at in loop(0, count, lanes):
            for part in range(channels):
                starts = (at.wrap(i32) + self.in_pixels(part, lanes, i32)[0]) * windows.stride
                positions = [starts + as_value(tap * windows.gap).wrap(i32) for tap in range(windows.size)]
                taps = sum(((position >= low) & (position < high)).wrap(i32) for position in positions)
                (self.counts + (at * channels + part * lanes) * job.real.itemsize).store(taps, job.real)

    def divisor(self, axes: Sequence[Axis], outputs: Sequence[Int], element: Int, lanes: int) -> Any:
        """Of the windows at these outer places, from an element of those that `count_taps` noted."""
        job, windows = self.job, self.row.windows
        outer = job.divisor_of(axes, outputs)
        if not job.counts_taps:
            return outer
        return outer * (
            windows.size
            if windows.inside
            else (self.counts + element * job.real.itemsize).load(job.real, lanes)
        )
