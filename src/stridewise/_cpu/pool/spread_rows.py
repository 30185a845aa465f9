"""The backward pass with vectors along the last spatial axis: the transpose of `rows.py`.

The first pass sums, for each tap of a row of windows, what the rows above and below give to that tap. Taps
within one stride of each other interleave into one row of scratch, a layer. The second pass adds the layers.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stridewise._cpu.pool.channels import finished
from stridewise._cpu.pool.job import Axis, Job, dot, pooled_offsets
from stridewise._cpu.pool.reducers import State, Sum, fold, tap_counts
from stridewise._cpu.pool.rows import Tiling, count_taps, lane_axis
from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    as_value,
    clamp,
    constant,
    cover,
    kernel,
    loop,
    minimum,
    pick,
    select,
    when,
)


def layers_of(size: int, stride: int, gap: int) -> dict[int, dict[int, int]]:
    """For each layer, by its distance in strides from the window's start, the tap at each phase."""
    layers: dict[int, dict[int, int]] = {}
    for tap in range(size):
        distance, phase = divmod(tap * gap, stride)
        layers.setdefault(distance, {})[phase] = tap
    return layers


class _Sums(Sum):
    """Several sums side by side."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count

    def empty(self, lanes: int) -> State:
        return super().empty(lanes) * self.count

    def join(self, earlier: State, later: State) -> State:
        return tuple(a + b for a, b in zip(earlier, later))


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
        self.sums, self.counts = scratch
        self.places, self.top, self.rows, self.left = task
        self.along, windows = lane_axis(row, channel, tiling.channels), row.windows
        self.layers = layers_of(windows.size, windows.stride, windows.gap)
        start = self.left + row.shift
        # The windows that reach the tile, and more if those are less than a vector.
        first = (start + windows.before - windows.span) // windows.stride + 1
        self.first = clamp(first, 0, windows.outputs - tiling.lanes)
        stop = (start + tiling.tile - 1 + windows.before) // windows.stride + 1
        self.count = clamp(stop, self.first + tiling.lanes, windows.outputs) - self.first
        self.start = tiling.margin + (start - windows.start(self.first)) * tiling.channels

    def _each_row(self) -> Iterator[tuple[Value, list[Int]]]:
        for row in loop(self.rows):
            yield row * len(self.layers) * self.tiling.pitch, [*self.places, self.top + row]

    def _shares(
        self, positions: Sequence[Int], readers: Sequence[Run], at: Int, part: int, *taps: Int
    ) -> State:
        """What a vector of one row of windows gives to each of its taps; one state for all, in an average."""
        job, windows, lanes = self.job, self.row.windows, self.tiling.lanes
        outputs = [run.first + tap * run.gap for run, tap in zip(readers, reversed(taps))]
        offset, index_offset = pooled_offsets([*self.outer, self.row], [*outputs, self.first])
        element = at * self.tiling.channels + part * lanes
        source = job.pooled + offset + element * self.along.pooled
        value = source.load(job.dtype, lanes, step=self.along.pooled).to(job.compute)
        if job.indices is None:
            divisor = job.divisor_of(self.outer, outputs)
            if job.counts_taps and windows.inside:
                divisor *= windows.size
            elif job.counts_taps:
                divisor *= (self.counts + element * job.real.itemsize).load(job.real, lanes)
            return (value / divisor,)
        source = job.indices + index_offset + element * self.along.indices
        index = source.load(job.index_dtype, lanes, step=self.along.indices).wrap(job.code)
        steps = [axis.step for axis in self.outer]
        if job.by_position:
            first = dot(positions, steps) + windows.start(self.first + at) * self.row.step
            pixels, within = self.tiling.in_pixels(part, lanes)
            index -= dot([pixels * windows.stride, within], [self.row.step, self.channel.step]).wrap(job.code)
        else:
            first = dot(
                [axis.windows.place(o, p) for axis, o, p in zip(self.outer, outputs, positions)], steps
            )
        index -= as_value(job.offset + first).wrap(job.code)
        weight = job.weight(self.row, windows.gap)
        return tuple(
            select(index == as_value(tap * weight).wrap(job.code), value, 0) for tap in range(windows.size)
        )

    def sum_columns(self) -> None:
        job, tiling, stride = self.job, self.tiling, self.row.windows.stride
        lanes, channels = tiling.lanes, tiling.channels
        reducer = _Sums(job.compute, 1 if job.indices is None else self.row.windows.size)
        zero = constant(0, job.compute, lanes)
        pixel, phase, within = np.unravel_index(
            np.arange(lanes * stride * channels), (lanes, stride, channels)
        )
        order = (phase * lanes * channels + pixel * channels + within).tolist()
        for origin, places in self._each_row():
            positions = [place + axis.shift for axis, place in zip(self.outer, places)]
            readers = [axis.windows.readers(position) for axis, position in zip(self.outer, positions)]
            for counts in tap_counts(readers):
                for at in cover(self.count, lanes):
                    shares = [
                        functools.partial(self._shares, positions, readers, at, p) for p in range(channels)
                    ]
                    sums = [fold(reducer, lanes, counts[::-1], share) for share in shares]
                    for layer, taps in enumerate(self.layers.values()):
                        parts = [
                            s[taps[r] % reducer.count] if r in taps else zero
                            for r in range(stride)
                            for s in sums
                        ]
                        first = origin + layer * tiling.pitch + tiling.margin + at * (stride * channels)
                        for element in range(0, len(order), lanes):
                            target = self.sums + (first + element) * job.compute.itemsize
                            target.store(pick(parts, order[element : element + lanes]))

    def clear(self) -> None:
        """Zero the scratch that the second pass reads and the first does not write."""
        tiling, windows = self.tiling, self.row.windows
        zero, rows = constant(0, self.job.compute, tiling.pixels), tiling.band * len(self.layers)
        pixel = windows.stride * tiling.channels
        first, stop = self.start - max(self.layers) * pixel, self.start + tiling.tile * tiling.channels
        tiling.fill(self.sums, zero, rows, first, minimum(tiling.margin, stop))
        tiling.fill(self.sums, zero, rows, tiling.margin + self.count * pixel, stop)

    def add_layers(self, overlaps: bool) -> None:
        job, tiling, step = self.job, self.tiling, self.along.image
        pixel = self.row.windows.stride * tiling.channels
        for origin, places in self._each_row():
            result = job.image + dot([*places, self.left], [axis.image for axis in (*self.outer, self.row)])
            starts = [origin + n * tiling.pitch + self.start - d * pixel for n, d in enumerate(self.layers)]
            for at in cover(tiling.tile * tiling.channels, tiling.pixels):
                sources = [self.sums + (start + at) * job.compute.itemsize for start in reversed(starts)]
                total = functools.reduce(operator.add, [s.load(job.compute, tiling.pixels) for s in sources])
                (result + at * step).store(finished(total, overlaps), job.dtype, step=step)


@kernel
def spread_rows(
    tasks: Tasks,
    job: Job,
    outer: Sequence[Axis],
    row: Axis,
    channel: Axis,
    tiling: Tiling,
    scratch: Sequence[Pointer],
    *,
    overlaps: bool,
) -> None:
    cleared_for = Var(-1)
    for task in tiling.each_band(tasks, outer, row):
        band = _Band(job, outer, row, channel, tiling, scratch, task)
        with when(cleared_for.value != band.left):
            cleared_for.value = band.left
            band.clear()
            if job.counts_taps and not row.windows.inside:
                count_taps(job, row, tiling, band.counts, band.first, band.count, tiling.lanes)
        band.sum_columns()
        band.add_layers(overlaps)
