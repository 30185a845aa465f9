"""Pooling with vectors along the last spatial axis, for small windows and few or no interleaved channels.

The columns of the windows are reduced first, and then shuffled into place for each tap along the row.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from stridewise._cpu.pool.bands import Band, Rows, Spot
from stridewise._cpu.pool.job import Job, dot, image_offset, pooled_offsets
from stridewise._cpu.pool.reducers import ArgMax, Probed, Reducer, State, fold, looped
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    any_of,
    as_value,
    constant,
    iota,
    is_nan,
    kernel,
    maximum,
    minimum,
    pick,
    select,
    u32,
    when,
)


class _Band(Band):
    """What both ways of holding the columns share."""

    def reduce(self, reducer: Reducer, is_rare: bool) -> Iterator[State]:
        """Write the results, and yield the state of every vector of columns."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Set up the scratch for a new tile."""
        self.count_taps(self.left, self.tiling.tile, self.tiling.pixels)

    def _columns(
        self, reducer: Reducer, spot: Spot, is_rare: bool, load: Callable[[Pointer], Value], lanes: int
    ) -> State:
        """Reduce what `load` takes from each row of the spot's windows, given the row's start."""
        job = self.job
        reads = [axis.windows.reads(place) for axis, place in zip(spot.axes, spot.places)]

        def read(*taps: Int) -> State:
            value = load(job.image + image_offset(self.outer, reads, taps))
            return reducer.of(value, lambda: job.code_of(self.outer, reads, taps))

        return fold(reducer, lanes, looped(reads) if is_rare else [run.taps for run in reads], read)

    def _picks(self, part: int) -> list[int]:
        """The columns under the first taps of one of a step's vectors, counted in elements."""
        channels, lanes = self.tiling.channels, self.tiling.pixels
        pixels, within = divmod(np.arange(part * lanes, (part + 1) * lanes), channels)
        return (pixels * self.row.windows.stride * channels + within).tolist()

    def _finish(self, reducer: Reducer, spot: Spot, part: int, taps: list[State]) -> None:
        """Reduce along the row, and store one of a step's vectors."""
        job, row, tiling, windows, along = self.job, self.row, self.tiling, self.row.windows, self.along
        if isinstance(reducer, ArgMax):
            weight = as_value(job.weight(row, windows.gap)).wrap(reducer.code)
            taps = [(value, code + tap * weight) for tap, (value, code) in enumerate(taps)]
        reads = [axis.windows.reads(place) for axis, place in zip(spot.axes, spot.places)]
        index = as_value(job.first_index(spot.axes, reads))
        if job.by_position:
            pixels, within = self.in_pixels(part, tiling.pixels)
            starts = windows.start(self.left + spot.at) * row.step
            index += starts + dot([pixels * windows.stride, within], [row.step, self.channel.step])
        element = spot.at * tiling.channels + part * tiling.pixels
        offsets = pooled_offsets([*self.outer, row, along], [*spot.places, self.left, element])
        divisor = self.divisor(spot.axes, spot.places, element, tiling.pixels)
        count = None
        if (part + 1) * tiling.pixels > tiling.least * tiling.channels:
            count = maximum(minimum(tiling.tile, tiling.step) * tiling.channels - part * tiling.pixels, 0)
        job.store(functools.reduce(reducer.merge, taps), offsets, along, index, divisor, count)


class _InRegisters(_Band):
    """One pass, for dense rows and short spans: a step holds all its columns in a few vectors.

    With masks, they cut off the padding, and what lies past a row that is shorter than a step.
    """

    @property
    def _is_whole(self) -> bool:
        """Whether all of a step's columns lie in the row, and fill a vector."""
        tiling, windows = self.tiling, self.row.windows
        width = ((tiling.step - 1) * windows.stride + windows.span) * tiling.channels
        return windows.inside and tiling.least == tiling.step and width >= tiling.lanes

    def _is_real(self, spot: Spot, at: int) -> Value | None:
        """Which lanes of a step's columns from element `at` lie in the row. None if all must."""
        windows, tiling = self.row.windows, self.tiling
        surely = (
            (windows.span - 1) * tiling.channels,
            ((tiling.least - 1) * windows.stride + 1) * tiling.channels,
        )
        if self._is_whole or surely[0] <= at <= surely[1] - tiling.lanes:
            return None
        first = windows.start(self.left + spot.at) * tiling.channels + at
        return first.wrap(u32) + iota(tiling.lanes, u32) < (windows.length * tiling.channels).wrap(u32)

    def _load(self, reducer: Reducer, spot: Spot, at: int, row: Pointer) -> Value:
        job, lanes, is_real = self.job, self.tiling.lanes, self._is_real(spot, at)
        source = row + self.row.windows.start(self.left + spot.at) * self.row.image + at * job.dtype.itemsize
        if is_real is None:
            return job.load(source, job.dtype, lanes, job.dtype.itemsize)
        job.prefetch(source, lanes * job.dtype.itemsize, 1)
        return select(
            is_real, source.load_masked(job.dtype, is_real).to(job.compute), reducer.empty(lanes)[0]
        )

    def reduce(self, reducer: Reducer, is_rare: bool) -> Iterator[State]:
        tiling, windows, lanes = self.tiling, self.row.windows, self.tiling.lanes
        plain = reducer.inner if isinstance(reducer, Probed) else reducer
        width = ((tiling.step - 1) * windows.stride + windows.span) * tiling.channels
        # Without masks, the last vector moves back to end with the last window.
        back = -width % lanes if self._is_whole else 0
        starts = [*range(0, width - lanes, lanes), (width - 1) // lanes * lanes - back]
        for spot in self.sweep(maximum(tiling.tile, tiling.step), tiling.step, splits=not is_rare):
            columns = []
            for at in starts:
                load = functools.partial(self._load, plain, spot, at)
                state = self._columns(reducer, spot, is_rare, load, lanes)
                yield state
                if isinstance(plain, ArgMax) and (is_real := self._is_real(spot, at)) is not None:
                    state = state[0], select(is_real, state[1], plain.padding(lanes)[1])
                columns.append(state[: len(plain.empty(1))])
            for part in range(-(-tiling.step * tiling.channels // lanes)):
                taps = []
                for tap in range(windows.size):
                    wanted = [
                        min(at + tap * windows.gap * tiling.channels, width - 1) for at in self._picks(part)
                    ]
                    picks = [at + back * (at >= (len(starts) - 1) * lanes) for at in wanted]
                    taps.append(tuple(pick(sources, picks) for sources in zip(*columns)))
                self._finish(plain, spot, part, taps)


class _InScratch(_Band):
    """Two passes: the columns go to a padded row of scratch, where no border is left to think of."""

    def __init__(self, rows: Rows, task: Sequence[Any]) -> None:
        super().__init__(rows, task)
        windows, tiling = self.row.windows, self.tiling
        start, stop = windows.start(self.left), windows.start(self.left + tiling.tile - 1) + windows.span
        self.low = maximum(start, 0)
        self.real = (minimum(stop, windows.length) - self.low) * tiling.channels
        self.first, self.stop = (tiling.margin + (end - self.low) * tiling.channels for end in (start, stop))

    def prepare(self) -> None:
        super().prepare()
        tiling = self.tiling
        for scratch, value in zip(self.scratch, self.job.exact.padding(tiling.lanes)):
            self.fill(scratch, value, tiling.band, self.first, tiling.margin)
            self.fill(scratch, value, tiling.band, tiling.margin + self.real, self.stop)

    def _load(self, at: Int, row: Pointer) -> Value:
        step = self.along.image
        return self.job.load(
            row + self.low * self.row.image + at * step, self.job.dtype, self.tiling.lanes, step
        )

    def _tap(self, reducer: Reducer, origin: Int, part: int, tap: int) -> State:
        """One tap of a vector of outputs whose first window starts at element `origin` of the scratch."""
        windows, channels, lanes = self.row.windows, self.tiling.channels, self.tiling.pixels
        # Taps within one stride pick from the same vectors.
        shared = tap % windows.stride if isinstance(windows.gap, int) and windows.gap == 1 else 0
        places = self._picks(part)
        origin += (tap - shared) * windows.gap * channels + places[0]
        picks = [at - places[0] + shared * channels for at in places]
        state = []
        for scratch, like in zip(self.scratch, reducer.empty(1)):
            offsets = [(origin + at) * like.dtype.itemsize for at in range(0, picks[-1] + 1, lanes)]
            state.append(pick([(scratch + offset).load(like.dtype, lanes) for offset in offsets], picks))
        return tuple(state)

    def reduce(self, reducer: Reducer, is_rare: bool) -> Iterator[State]:
        tiling, windows = self.tiling, self.row.windows
        plain = reducer.inner if isinstance(reducer, Probed) else reducer
        for spot in self.sweep(self.real, tiling.lanes, splits=not is_rare):
            state = self._columns(
                reducer, spot, is_rare, functools.partial(self._load, spot.at), tiling.lanes
            )
            yield state
            element = spot.row * tiling.pitch + tiling.margin + spot.at
            for scratch, value in zip(self.scratch, state[: len(plain.empty(1))]):
                (scratch + element * value.dtype.itemsize).store(value)
        for spot in self.sweep(tiling.tile, tiling.pixels, splits=self.job.counts_taps):
            origin = spot.row * tiling.pitch + self.first + spot.at * (windows.stride * tiling.channels)
            for part in range(tiling.channels):
                self._finish(
                    plain, spot, part, [self._tap(plain, origin, part, t) for t in range(windows.size)]
                )


def _is_unsure(job: Job, columns: Iterator[State], lanes: int) -> Value:
    """Whether `quick` met a NaN; or -0.0, for without codes the order decides which of two zeros wins."""
    bits = np.dtype(f"i{job.compute.itemsize}")
    probe, least = Var(constant(0, job.compute, lanes)), Var(constant(0, bits, lanes))
    for state in columns:
        probe.value += state[-1]
        if job.indices is None:
            least.value = minimum(least.value, state[0].view(bits))
    return any_of(is_nan(probe.value) | (least.value == np.iinfo(bits).min))


@kernel
def pool_rows(tasks: Tasks, rows: Rows, *, in_registers: bool) -> None:
    job, tiling, prepared_for = rows.job, rows.tiling, Var(-1)
    for task in rows.each_task(tasks):
        band = (_InRegisters if in_registers else _InScratch)(rows, task)
        if not rows.row.windows.inside:
            first, stop = rows.row.windows.calm
            borders = select((band.left >= first) & (band.left + tiling.tile <= stop), -2, band.left)
            with when(prepared_for.value != borders):  # all tiles away from the ends are alike
                prepared_for.value = borders
                band.prepare()
        columns = band.reduce(job.quick, is_rare=False)
        if isinstance(job.quick, Probed):
            with when(_is_unsure(job, columns, tiling.lanes)):
                list(band.reduce(job.exact, is_rare=True))
        else:
            list(columns)
