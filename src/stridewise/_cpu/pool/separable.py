"""Pooling and an average's gradient, one axis at a time.

A *source* is an element of the array that is read: the image, or for a gradient the pooled array. A task
makes a *tile* of the row's results, in a few rows at a time. It first reduces over the sides, directly or by
`scans`, which leaves a *band* of padded rows in scratch. Then it reduces along those rows.

Along a row, running totals in one fixed order cannot be vectors. So a long window is four runs of a *quarter*
of its width, and up to three more taps. The quarters are made in the same way: 101 taps take three passes,
and 16 loads.

No float is subtracted, so no sum drifts, and a NaN reaches only its own windows. Integers are exact in any
order, so along a row their window is the difference of two running totals.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import Axis, Box, Ends, dot, each_in, each_place
from stridewise._cpu.pool.formulas import Average, finished
from stridewise._cpu.pool.reducers import Reducer, State, Sum, choose, repeated
from stridewise._cpu.pool.scans import Buffer, Rows, Source, kept, scanned
from stridewise._cpu.pool.vectors import Row, Vector, first_taps, sweep
from stridewise._cpu.pool.windows import Readers, Stretches, narrowed
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Var,
    clamp,
    concat,
    cover,
    i32,
    i64,
    kernel,
    loop,
    maximum,
    minimum,
    permute,
    pick,
    select,
    shuffle,
    when,
)

Take: TypeAlias = Callable[[Sequence[Pointer], Int], State]  # from rows of scratch, one tap of each window


class Cut(NamedTuple):
    """How an axis is cut into tasks."""

    tile: Any  # results in each
    tiles: Any
    lacking: Any = 0  # of the first tile, so that a scan's segments lie as in the whole array


class RowTaps(NamedTuple):
    """How windows are reduced along the row."""

    windows: Any  # they read the padding too, unless they clip
    dropped: Any  # first taps that those lack, since they are padding in every window
    most: Any  # taps
    differ: bool  # whether some windows have fewer
    quarter: Any = None  # its width; None if all taps are taken one by one
    passes: Any = None  # that make the quarters
    has_totals: bool = False  # each row of the band is turned into its running totals


class Band(NamedTuple):
    """Scratch for some rows, with an array for each part of a state."""

    sources: Sequence[Any]  # reduced over the sides
    partials: Sequence[Any]  # their quarters or their running totals, if the row has either
    rows: Any
    pitch: Any


class Schedule(NamedTuple):
    """What is compiled in."""

    order: tuple[int, ...]  # the sides among the outer axes, as they are reduced
    # How a vector of results finds its taps. They lie side by side across pixels ("flat") or within one
    # ("pixels"), or else in a pattern that is compiled in ("shuffles") or worked out ("lookups").
    access: str
    source_lanes: int
    lanes: int
    permuted: int | None  # for lookups, the registers that hold a vector's first taps; None if too many
    is_tall: bool  # inner loops run down the band
    side_sums: Any  # a dtype in which sums of bytes over the sides are exact, if that is narrower; or None
    overlaps: bool


def _joined(reducer: Reducer, take: Take, band: Band, runs: Any, count: Int, width: Int, taps: Int) -> State:
    """So many `taps`: first `count` runs of a `width`, then single ones."""
    state = repeated(count, lambda s, n: reducer.merge(s, take(runs, n * width)), take(runs, 0), start=1)
    return repeated(taps, lambda s, n: reducer.merge(s, take(band.sources, n)), state, start=count * width)


def _real(axis: Axis, ends: Ends) -> Ends:
    """The sources of these results that exist."""
    low, high = axis.windows.read_by(*ends)
    return clamp(low, 0, axis.windows.length), clamp(high, 0, axis.windows.length)


class _Tile:
    """The results of one task between two `ends` of the row."""

    def __init__(
        self,
        arrays: Arrays,
        formula: Any,
        outer: Sequence[Axis],
        row: Row,
        taps: RowTaps,
        band: Band,
        schedule: Schedule,
        ends: Ends,
    ) -> None:
        self.arrays, self.formula, self.outer, self.row, self.taps = arrays, formula, outer, row, taps
        self.band, self.schedule, self.ends, self.channels = band, schedule, ends, row.channel.results
        self.padded = row.axis._replace(windows=taps.windows)
        self.backward = isinstance(taps.windows, Readers)
        self.real, lanes = _real(self.padded, ends), schedule.source_lanes
        self.spanned = self.real if taps.windows.clips else taps.windows.read_by(*ends)
        # The element with which rows of scratch start, such that their first real one is aligned.
        self.origin = self.real[0] * self.channels
        self.origin -= (self.real[0] - self.spanned[0]) * self.channels + 2 * lanes - 1 & -lanes

    def pad(self) -> None:
        reducer, lanes, (low, high) = self.formula.reducer, self.schedule.source_lanes, self.spanned
        for row in loop(self.band.rows):
            for start, stop in (low, minimum(self.real[0], high)), (maximum(self.real[1], low), high):
                for at in loop(start * self.channels, stop * self.channels, lanes):
                    element = row * self.band.pitch + at - self.origin
                    reducer.store(self.band.sources, element, reducer.padding(lanes))

    def run(self, reducer: Reducer, box: Box, segment_ends: Sequence[Int], buffers: Sequence[Buffer]) -> None:
        order, along_row = self.schedule.order, reducer.plain
        reducer = reducer if self.schedule.side_sums is None else Sum(self.schedule.side_sums)
        source: Source = functools.partial(self._read, reducer)
        read = list(map(_real, self.outer, box))
        rows = Rows(read, self._source_vectors, self._element, self.schedule.source_lanes)
        if len(buffers) == 1:
            source = kept(rows, reducer, source, buffers[0])
        elif buffers:
            for n, pair in zip(order, zip(buffers[::2], buffers[1::2])):
                rows = rows._replace(box=[*rows.box[:n], box[n], *rows.box[n + 1 :]])
                source = scanned(rows, reducer, source, self.outer[n], n, segment_ends[n], pair)
                reducer, order = reducer.plain, ()
        for places in each_in(box[:-1]):
            for top in loop(*box[-1], self.band.rows):
                ends = top, minimum(top + self.band.rows, box[-1][1])
                self._fill(reducer, source, order[::-1], places, ends)
                if self.taps.quarter is not None:
                    self._make_quarters(along_row, ends[1] - top)
                if self.taps.has_totals:
                    self._make_totals(along_row, ends[1] - top)
                self._finish(along_row, places, ends)

    def _source_vectors(self) -> Iterator[Vector]:
        vectors = self.row.by_pixel if self.schedule.access == "pixels" else self.row.flat
        return vectors(*self.real, self.schedule.source_lanes)

    def _result_vectors(self) -> Iterator[Vector]:
        access, lanes, (left, right) = self.schedule.access, self.schedule.lanes, self.ends
        if access == "shuffles":
            return (vector for at in cover(right, lanes, left) for vector in self.row.parts(at, lanes, lanes))
        return (self.row.by_pixel if access == "pixels" else self.row.flat)(left, right, lanes)

    def _element(self, vector: Vector) -> Any:
        return vector.pixel * self.channels + vector.element - self.origin

    def _read(self, reducer: Reducer, places: Sequence[Int], vector: Vector) -> State:
        strides = [axis.strides[self.backward] for axis in (*self.outer, *vector.axes)]
        offset = dot([*places, *vector.place], strides)
        value = self.arrays[self.backward].load(offset, self.schedule.source_lanes, strides[-1])
        if self.backward:
            value = self.formula.divided(value, [*self.outer, self.row.axis], [*places, vector.lanes[0]])
        return reducer.of(value)

    def _fill(
        self, reducer: Reducer, source: Source, nest: Sequence[int], places: list[Int], rows: Ends
    ) -> None:
        """The band, with the sources reduced directly along the axes of `nest`."""

        def read(axes: Sequence[Axis], results: list[Int], vector: Vector, *taps: Int) -> State:
            found = {n: axes[n].reads(results[n]).at(tap) for n, tap in zip(nest, taps)}
            state = source([found.get(n, at) for n, at in enumerate(results)], vector)
            return reducer.moved(state, [axes[n] for n in nest], taps)

        splits = bool(nest) and not (self.backward or reducer.is_rare)
        for at in sweep(self.outer, places, rows, self._source_vectors, self.schedule.is_tall, splits):
            (axes, results, vector), lanes = at, self.schedule.source_lanes
            counts = [axes[n].reads(results[n]).count for n in nest]
            value, *rest = reducer.checked(reducer.fold(lanes, counts, functools.partial(read, *at)))
            element = (results[-1] - rows[0]) * self.band.pitch + self._element(vector)
            reducer.store(self.band.sources, element, (value.to(self.formula.dtype), *rest))

    def _make_quarters(self, reducer: Reducer, rows: Int) -> None:
        band, lanes, step = self.band, self.schedule.source_lanes, self.taps.windows.gap * self.channels

        def take(at: Int, scratch: Any, tap: Int) -> State:
            return reducer.moved(reducer.load(scratch, at + tap * step, lanes), [self.padded], [tap])

        for done in loop(self.taps.passes):
            taps = self.taps.quarter >> 2 * (self.taps.passes - 1 - done)
            runs = [later.where(done > 0, first) for first, later in zip(band.sources, band.partials)]
            count, width = select(done > 0, 4, 1), select(done > 0, taps >> 2, 1)
            stop = self.spanned[1] * self.channels - self.origin - (taps - 1) * step
            for row in loop(rows):
                for at in loop(row * band.pitch + lanes, row * band.pitch + stop, lanes):
                    state = _joined(reducer, functools.partial(take, at), band, runs, count, width, taps)
                    reducer.store(band.partials, at, state)

    def _make_totals(self, reducer: Reducer, rows: Int) -> None:
        """Of all before each source. A difference cancels their wrapping, and the stale scratch in them."""
        band, lanes, channels = self.band, self.formula.register, self.channels
        zero, lasts = reducer.empty(lanes)[0], [lanes - channels + n % channels for n in range(lanes)]
        for row in loop(rows):
            carried, start = Var(zero), row * band.pitch
            for at in loop(start, start + (self.spanned[1] + 1) * channels - self.origin, lanes):
                (values,) = reducer.load(band.sources, at, lanes)
                totals, shift = values, channels
                while shift < lanes:
                    totals += shuffle((zero, totals), range(lanes - shift, 2 * lanes - shift))
                    shift *= 2
                reducer.store(band.partials, at, (carried.value + (totals - values),))
                carried.value = shuffle(carried.value, lasts) if lanes % channels else carried.value
                carried.value += shuffle(totals, lasts)

    def _taker(self, reducer: Reducer, vector: Vector, row: Int) -> Take:
        """For the windows of a vector of results, in a row of the band."""
        access, lanes, permuted = self.schedule.access, self.schedule.lanes, self.schedule.permuted
        channels, windows = self.channels, self.taps.windows
        run = self.padded.reads(vector.lanes[0] if access == "lookups" else vector.pixel)
        corner = row * self.band.pitch - self.origin
        if windows.clips:  # a position that no window reads may have any first reader
            run = run._replace(first=minimum(run.first, narrowed(self.real[1], run.first.dtype)))

        def loaded(scratch: Any, tap: Int) -> State:
            return reducer.load(scratch, corner + run.at(tap) * channels + vector.element, lanes)

        def shuffled(scratch: Any, tap: Int) -> State:
            """Taps within one stride pick from the same vectors."""
            is_known = isinstance(tap, int) and isinstance(windows.gap, int) and windows.gap == 1
            shared = tap % windows.stride if is_known else 0
            firsts = first_taps(vector.element, lanes, windows.stride, channels)
            at = run.at(tap - shared) * channels + int(firsts[0])
            picks = firsts - firsts[0] + shared * channels
            states = [reducer.load(scratch, corner + at + n, lanes) for n in range(0, picks[-1] + 1, lanes)]
            return tuple(pick(parts, picks.tolist()) for parts in zip(*states))

        def looked_up(scratch: Any, tap: Int) -> State:
            picks = (run.first - run.first[0]) * narrowed(channels, run.first.dtype) + vector.lanes[1]
            at = corner + (run.first[0].wrap(i64) + tap * windows.gap) * channels
            if permuted is None:
                return tuple(map(concat, zip(*(reducer.load(scratch, at + n.wrap(i64), 1) for n in picks))))
            states = [reducer.load(scratch, at + n * lanes, lanes) for n in range(permuted)]
            return tuple(permute(parts, picks.wrap(i32)) for parts in zip(*states))

        def take(scratch: Any, tap: Int) -> State:
            state = {"shuffles": shuffled, "lookups": looked_up}.get(access, loaded)(scratch, tap)
            state = reducer.moved(state, [self.padded], [tap])
            if self.taps.differ:
                return choose(run.count > narrowed(tap, run.count.dtype), state, reducer.padding(lanes))
            return state

        return take

    def _windows(self, reducer: Reducer, take: Take) -> State:
        taps, band = self.taps, self.band
        if taps.has_totals:
            return (take(band.partials, taps.most)[0] - take(band.partials, 0)[0],)
        if taps.quarter is None:
            return _joined(reducer, take, band, band.sources, 1, 1, taps.most)
        return _joined(reducer, take, band, band.partials, 4, taps.quarter, taps.most)

    def _finish(self, reducer: Reducer, places: list[Int], rows: Ends) -> None:
        """Reduce along the rows of the band, and store the results."""
        taps, row, is_tall = self.taps, self.row.axis.unclipped, self.schedule.is_tall
        splits = isinstance(self.formula, Average) and isinstance(taps.most, int) and not self.backward
        for outer, results, vector in sweep(self.outer, places, rows, self._result_vectors, is_tall, splits):
            state = self._windows(reducer, self._taker(reducer, vector, results[-1] - rows[0]))
            state = reducer.moved(state, [row], [taps.dropped])
            axes = [*outer, *vector.axes]
            if self.backward:
                total, (first, stop) = (
                    finished(reducer.result(state), self.schedule.overlaps),
                    self._rows_of(results[-1]),
                )
                with when(stop > first):
                    self.arrays.store_image(total, axes, [*places, first, *vector.place])
            else:
                outputs = [*results, *vector.lanes]
                found = self.formula.results(state, [*outer, row, self.row.channel], outputs)
                self.arrays.store_pooled(found, axes, [*results, *vector.place])
        if isinstance(self.outer[-1].windows, Stretches):
            self._repeat(places, rows)

    def _rows_of(self, result: Int) -> Ends:
        """Those of the image that a result on the last outer axis stands for."""
        if isinstance(windows := self.outer[-1].windows, Stretches):
            return windows.first_result(result), windows.first_result(result + 1)
        return result, result + 1

    def _repeat(self, places: list[Int], stretches: Ends) -> None:
        """Copy the first row of each to its others."""
        image = self.arrays.image
        for first, stop in map(self._rows_of, loop(*stretches)):
            for row in loop(first + 1, stop):
                for vector in self._result_vectors():
                    axes = [*self.outer, *vector.axes]
                    source = image.start + dot([*places, first, *vector.place], [axis.image for axis in axes])
                    values = source.load(image.dtype, self.schedule.lanes, step=axes[-1].image)
                    self.arrays.store_image(values, axes, [*places, row, *vector.place])


@kernel
def pool_separably(
    tasks: Tasks,
    arrays: Arrays,
    formula: Any,
    outer: Sequence[Axis],
    row: Row,
    taps: RowTaps,
    band: Band,
    cuts: Sequence[Cut],
    buffers: Sequence[Buffer],
    *,
    schedule: Schedule,
) -> None:
    """The row's cut comes last. `buffers` are two for each scan, or else one for a gradient's shares."""
    padded_for, width = Var(-1), cuts[-1].tile
    for *numbers, across in each_place([cut.tiles for cut in cuts], tasks):
        stops = [(number + 1) * cut.tile - cut.lacking for number, cut in zip(numbers, cuts)]
        box = [(maximum(s - cut.tile, 0), minimum(s, a.results)) for s, cut, a in zip(stops, cuts, outer)]
        left = minimum(across * width, row.axis.results - width)
        tile = _Tile(arrays, formula, outer, row, taps, band, schedule, (left, left + width))
        with when(padded_for.value != left):
            padded_for.value = left
            tile.pad()
        for reducer in formula.attempts(schedule.source_lanes):
            tile.run(reducer, box, stops, buffers)
