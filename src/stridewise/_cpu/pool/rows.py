"""Pooling with vectors along the last spatial axis, for small windows and few or no interleaved channels.

A task is a band of rows of a tile of outputs. It reduces each column of its windows into a padded row of
scratch, and then reduces along that row, where no border is left to think of.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.pool.job import Axis, Job, dot, each_place, image_offset, pooled_offsets
from stridewise._cpu.pool.reducers import ArgMax, Max, ProbedMax, Reducer, State, fold, looped, tap_counts
from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    Const,
    DType,
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    any_of,
    as_value,
    clamp,
    constant,
    cover,
    i32,
    i64,
    is_nan,
    kernel,
    known_if,
    loop,
    maximum,
    minimum,
    pick,
    when,
)


class Tiling(NamedTuple):
    """How rows are cut into tasks. An element is one channel of a pixel."""

    bands: Any
    band: Any  # rows in a band
    tiles: Any
    tile: Any  # pixels of the result in a tile; the last tile moves back to end with the row
    pitch: Any  # elements from one row of scratch to the next
    margin: Any  # elements of a row of scratch before the first real one, a multiple of the lanes
    channels: Any  # the rest are compiled in
    lanes: Any  # of the pass that fills the scratch
    pixels: Any  # in one step of the pass that reads it

    @property
    def tasks(self) -> int:
        return self.bands * self.tiles

    def compiled(self) -> Tiling:
        """As a kernel's argument."""
        fixed = {name: Const(getattr(self, name)) for name in ("channels", "lanes", "pixels")}
        return self._replace(tiles=known_if(self.tiles, 1), **fixed)

    def each_band(
        self, tasks: Tasks, outer: Sequence[Axis], row: Axis
    ) -> Iterator[tuple[Any, Any, Any, Any]]:
        """For each task: its place on the outer axes, its first row, number of rows and first pixel."""
        shape = [*(axis.results for axis in outer[:-1]), self.bands, self.tiles]
        for *places, band, tile in each_place(shape, tasks):
            top = band * self.band
            left = minimum(tile * self.tile, row.results - self.tile)
            yield places, top, minimum(self.band, outer[-1].results - top), left

    def fill(self, scratch: Pointer, value: Value, rows: Int, start: Int, stop: Int) -> None:
        """Set these elements of each row of scratch, and up to a vector more."""
        for row in loop(rows):
            for at in loop(start, stop, value.lanes):
                (scratch + (row * self.pitch + at) * value.dtype.itemsize).store(value)

    def in_pixels(self, part: int, lanes: int, dtype: DType = i64) -> tuple[Value, Value]:
        """The pixel and the channel of each lane of a step's vector number `part`."""
        pixels, channels = divmod(np.arange(part * lanes, (part + 1) * lanes), self.channels)
        return constant(pixels, dtype), constant(channels, dtype)


def lane_axis(row: Axis, channel: Axis, channels: int) -> Axis:
    """The axis whose strides lead from one element of a row to the next."""
    return channel if channels > 1 else row


def count_taps(
    job: Job, row: Axis, tiling: Tiling, table: Pointer, first: Int, count: Int, lanes: int
) -> None:
    """Write this axis's factor of the divisor for each element of `count` outputs from `first`."""
    windows = row.windows
    start = windows.start(first)
    low, high = (0, windows.length) if windows.counted_end is None else (start, windows.counted_end)
    low, high = (clamp(end - start, 0, 1 << 30).wrap(i32) for end in (low, high))
    for at in loop(0, count, lanes):
        for part in range(tiling.channels):
            starts = (at.wrap(i32) + tiling.in_pixels(part, lanes, i32)[0]) * windows.stride
            positions = [starts + as_value(tap * windows.gap).wrap(i32) for tap in range(windows.size)]
            taps = sum(((position >= low) & (position < high)).wrap(i32) for position in positions)
            (table + (at * tiling.channels + part * lanes) * job.real.itemsize).store(taps, job.real)


class _Band:
    """The two passes over one task."""

    def __init__(
        self,
        job: Job,
        outer: Sequence[Axis],
        row: Axis,
        channel: Axis,
        tiling: Tiling,
        scratch: Sequence[Pointer],
        task: tuple[Any, Any, Any, Any],
    ) -> None:
        self.job, self.outer, self.row, self.channel, self.tiling = job, outer, row, channel, tiling
        *self.columns, self.counts = scratch
        self.places, self.top, self.rows, self.left = task
        self.along = lane_axis(row, channel, tiling.channels)
        start = row.windows.start(self.left)
        stop = row.windows.start(self.left + tiling.tile - 1) + row.windows.span
        self.low = maximum(start, 0)
        self.real = (minimum(stop, row.windows.length) - self.low) * tiling.channels
        self.first, self.stop = (tiling.margin + (end - self.low) * tiling.channels for end in (start, stop))

    def pad(self, reducer: Reducer) -> None:
        """Put what never wins, and adds nothing, on both sides of the real columns."""
        tiling, padding = self.tiling, reducer.empty(self.tiling.lanes)
        if isinstance(reducer, ArgMax):
            padding = padding[0], constant(np.iinfo(reducer.code).max // 2, reducer.code, tiling.lanes)
        for scratch, value in zip(self.columns, padding):
            tiling.fill(scratch, value, tiling.band, self.first, tiling.margin)
            tiling.fill(scratch, value, tiling.band, tiling.margin + self.real, self.stop)

    def _each_row(self) -> Iterator[tuple[Value, list[Int], list[Run]]]:
        for row in loop(self.rows):
            outputs = [*self.places, self.top + row]
            yield row * self.tiling.pitch, outputs, [a.windows.reads(o) for a, o in zip(self.outer, outputs)]

    def _tap(self, reducer: Reducer, reads: Sequence[Run], at: Int, *taps: Int) -> State:
        job, step = self.job, self.along.image
        source = job.image + self.low * self.row.image + image_offset(self.outer, reads, taps) + at * step
        value = source.load(job.dtype, self.tiling.lanes, step=step)
        return reducer.of(value, lambda: job.code_of(self.outer, reads, taps))

    def reduce_columns(self, reducer: Reducer, unroll: bool = True) -> Iterator[State]:
        """The first pass. It yields each state that it stores."""
        lanes, kept = self.tiling.lanes, 2 if isinstance(reducer, ArgMax) else 1
        for origin, _, reads in self._each_row():
            for counts in tap_counts(reads) if unroll else [looped(reads)]:
                for at in cover(self.real, lanes):
                    state = fold(reducer, lanes, counts, functools.partial(self._tap, reducer, reads, at))
                    for scratch, value in zip(self.columns, state[:kept]):
                        (scratch + (origin + self.tiling.margin + at) * value.dtype.itemsize).store(value)
                    yield state

    def _column(self, reducer: Reducer, origin: Int, part: int, tap: int) -> State:
        """One tap of a vector of outputs whose first window starts at element `origin` of the scratch."""
        windows, channels, lanes = self.row.windows, self.tiling.channels, self.tiling.pixels
        pixels, within = divmod(np.arange(part * lanes, (part + 1) * lanes), channels)
        places = pixels * windows.stride * channels + within
        # Taps within one stride pick from the same vectors.
        shared = tap % windows.stride if isinstance(windows.gap, int) else 0
        origin += (tap - shared) * windows.gap * channels + int(places[0])
        picks = (places - places[0] + shared * channels).tolist()
        state = []
        for scratch, like in zip(self.columns, reducer.empty(1)):
            offsets = [(origin + at) * like.dtype.itemsize for at in range(0, picks[-1] + 1, lanes)]
            state.append(pick([(scratch + offset).load(like.dtype, lanes) for offset in offsets], picks))
        if isinstance(reducer, ArgMax):
            state[1] += as_value(tap * self.job.weight(self.row, windows.gap)).wrap(reducer.code)
        return tuple(state)

    def reduce_rows(self, reducer: Reducer) -> None:
        """The second pass."""
        job, row, tiling, windows = self.job, self.row, self.tiling, self.row.windows
        channels, lanes = tiling.channels, tiling.pixels
        for origin, outputs, reads in self._each_row():
            offsets = pooled_offsets([*self.outer, row], [*outputs, self.left])
            first_index, outer_divisor = (
                job.first_index(self.outer, reads),
                job.divisor_of(self.outer, outputs),
            )
            for at in cover(tiling.tile, lanes):
                start = origin + self.first + at * (windows.stride * channels)
                for part in range(channels):
                    columns = (self._column(reducer, start, part, tap) for tap in range(windows.size))
                    state = functools.reduce(reducer.merge, columns)
                    element, index, divisor = at * channels + part * lanes, first_index, outer_divisor
                    if job.by_position:
                        pixels, within = tiling.in_pixels(part, lanes)
                        index += windows.start(self.left + at) * row.step
                        index += dot([pixels * windows.stride, within], [row.step, self.channel.step])
                    if job.counts_taps:
                        divisor *= self._counted(element)
                    ends = offsets[0] + element * self.along.pooled, offsets[1] + element * self.along.indices
                    job.store(state, ends, self.along, index, divisor)

    def _counted(self, element: Int) -> Any:
        if self.row.windows.inside:
            return self.row.windows.size
        return (self.counts + element * self.job.real.itemsize).load(self.job.real, self.tiling.pixels)


@kernel
def pool_rows(
    tasks: Tasks,
    job: Job,
    outer: Sequence[Axis],
    row: Axis,
    channel: Axis,
    tiling: Tiling,
    scratch: Sequence[Pointer],
) -> None:
    padded_for = Var(-1)
    for task in tiling.each_band(tasks, outer, row):
        band = _Band(job, outer, row, channel, tiling, scratch, task)
        if not row.windows.inside:
            with when(padded_for.value != band.left):
                padded_for.value = band.left
                band.pad(job.exact)
                if job.counts_taps:
                    count_taps(job, row, tiling, band.counts, band.left, tiling.tile, tiling.pixels)
        if not isinstance(job.quick, ProbedMax):
            list(band.reduce_columns(job.quick))
            band.reduce_rows(job.quick)
            continue
        # Taking columns first changes which of two zeros wins, so -0.0 is left to `exact`, as NaN is.
        bits = np.dtype(f"i{job.compute.itemsize}")
        probe, least = Var(constant(0, job.compute, tiling.lanes)), Var(constant(0, bits, tiling.lanes))
        for value, total in band.reduce_columns(job.quick):
            probe.value += total
            least.value = minimum(least.value, value.view(bits))
        band.reduce_rows(Max(job.compute))
        with when(any_of(is_nan(probe.value) | (least.value == np.iinfo(bits).min))):
            list(band.reduce_columns(job.exact, unroll=False))
            band.reduce_rows(job.exact)
