"""The backward pass with vectors along the last spatial axis: the transpose of `rows.py`.

The first pass sums, for each tap of a row of windows, what the rows above and below give to that tap. Taps
within one stride of each other interleave into one row of scratch, a layer. The second pass adds the layers.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from stridewise._cpu.pool.bands import Band, Rows, Spot
from stridewise._cpu.pool.job import dot, finished, narrowed, pooled_offsets
from stridewise._cpu.pool.reducers import State, Sum, fold
from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Var,
    as_value,
    clamp,
    constant,
    kernel,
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


class _Band(Band):
    def __init__(self, rows: Rows, task: Sequence[Any]) -> None:
        super().__init__(rows, task)
        windows, tiling = self.row.windows, self.tiling
        self.layers = layers_of(windows.size, windows.stride, windows.gap)
        self.pixel = windows.stride * tiling.channels  # elements of a layer from one window to the next
        start = self.left + self.row.shift
        # The windows that reach the tile, and more if those are less than a vector.
        first = (start + windows.before - windows.span) // windows.stride + 1
        self.first = clamp(first, 0, windows.outputs - tiling.lanes)
        stop = (start + tiling.tile - 1 + windows.before) // windows.stride + 1
        self.count = clamp(stop, self.first + tiling.lanes, windows.outputs) - self.first
        self.start = tiling.margin + (start - windows.start(self.first)) * tiling.channels

    def _layer(self, row: Int, layer: int, element: Int) -> Pointer:
        place = (row * len(self.layers) + layer) * self.tiling.pitch + element
        return self.scratch[0] + place * self.job.compute.itemsize

    def clear(self) -> None:
        """Zero the scratch that the second pass reads and the first does not write."""
        tiling = self.tiling
        zero, rows = constant(0, self.job.compute, tiling.pixels), tiling.band * len(self.layers)
        first, stop = self.start - max(self.layers) * self.pixel, self.start + tiling.tile * tiling.channels
        self.fill(self.scratch[0], zero, rows, first, minimum(tiling.margin, stop))
        self.fill(self.scratch[0], zero, rows, tiling.margin + self.count * self.pixel, stop)

    def _first_index(self, spot: Spot, outputs: Sequence[Int], part: int) -> Any:
        """The index by which each of a vector of windows names its first tap on the spot's row."""
        job, row, windows = self.job, self.row, self.row.windows
        digits = [place + axis.shift for axis, place in zip(spot.axes, spot.places)]
        if not job.by_position:
            digits = [
                axis.windows.place(o, position) for axis, o, position in zip(spot.axes, outputs, digits)
            ]
        index = as_value(job.offset + dot(digits, [axis.step for axis in spot.axes])).wrap(job.code)
        if not job.by_position:
            return index
        pixels, within = self.in_pixels(part, self.tiling.lanes)
        along = dot([pixels * windows.stride, within], [row.step, self.channel.step]).wrap(job.code)
        return index + (along + (windows.start(self.first + spot.at) * row.step).wrap(job.code))

    def _shares(self, spot: Spot, readers: Sequence[Run], part: int, *taps: Int) -> State:
        job, windows, lanes, along = self.job, self.row.windows, self.tiling.lanes, self.along
        outputs = [run.first + tap * run.gap for run, tap in zip(readers, reversed(taps))]
        element = spot.at * self.tiling.channels + part * lanes
        offsets = pooled_offsets([*self.outer, self.row, along], [*outputs, self.first, element])
        value = job.load(job.pooled + offsets[0], job.dtype, lanes, along.pooled).to(job.compute)
        if job.indices is None:
            return (job.divided(value, self.divisor(spot.axes, outputs, element, lanes)),)
        index = narrowed(job.load(job.indices + offsets[1], job.index_dtype, lanes, along.indices), job.code)
        first, weight = self._first_index(spot, outputs, part), as_value(job.weight(self.row, windows.gap))
        return tuple(
            select(index - first == tap * weight.wrap(job.code), value, job.nothing)
            for tap in range(windows.size)
        )

    def _sums(self, spot: Spot, part: int) -> State:
        """For each tap, what one of a step's vectors of windows gives to it."""
        job, size = self.job, self.row.windows.size
        readers = [axis.windows.readers(place + axis.shift) for axis, place in zip(spot.axes, spot.places)]
        reducer = Sum(job.compute, 1 if job.indices is None else size)  # an average gives all the same
        counts = [run.taps for run in reversed(readers)]
        sums = fold(reducer, self.tiling.lanes, counts, functools.partial(self._shares, spot, readers, part))
        return sums * (size // reducer.count)

    def fill_layers(self) -> None:
        lanes, channels, stride = self.tiling.lanes, self.tiling.channels, self.row.windows.stride
        zero = constant(0, self.job.compute, lanes)
        # From vectors for each phase of the stride to the order of the image.
        order = np.arange(lanes * self.pixel).reshape(stride, lanes, channels).swapaxes(0, 1).ravel().tolist()
        for spot in self.sweep(self.count, lanes, backward=True):
            sums = [self._sums(spot, part) for part in range(channels)]
            for layer, taps in enumerate(self.layers.values()):
                phases = [state[taps[r]] if r in taps else zero for r in range(stride) for state in sums]
                for at in range(0, len(order), lanes):
                    target = self._layer(spot.row, layer, self.tiling.margin + spot.at * self.pixel + at)
                    target.store(pick(phases, order[at : at + lanes]))

    def add_layers(self, overlaps: bool) -> None:
        job, tiling, along = self.job, self.tiling, self.along
        starts = [self.start - distance * self.pixel for distance in self.layers]
        for row, at, _, places in self.sweep(tiling.tile * tiling.channels, tiling.pixels, splits=False):
            layers = [self._layer(row, layer, start + at) for layer, start in enumerate(starts)]
            terms = [layer.load(job.compute, tiling.pixels) for layer in reversed(layers)]
            offset = dot([*places, self.left, at], [axis.image for axis in (*self.outer, self.row, along)])
            total = finished(functools.reduce(operator.add, terms), overlaps)
            job.put(job.image + offset, total, job.dtype, along.image)


@kernel
def spread_rows(tasks: Tasks, rows: Rows, *, overlaps: bool) -> None:
    prepared_for = Var(-1)
    for task in rows.each_task(tasks):
        band = _Band(rows, task)
        with when(prepared_for.value != band.left):
            prepared_for.value = band.left
            band.clear()
            band.count_taps(band.first, band.count, rows.tiling.lanes)
        band.fill_layers()
        band.add_layers(overlaps)
