"""Gradients of short sliding windows: each element adds up what the windows over it give it, by `cells`."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.pool import woven
from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import NO_AXIS, Axis, dot, each_in, each_place
from stridewise._cpu.pool.cells import (
    Cell,
    Shares,
    compiled_pattern,
    count_periods,
    depth,
    load_code,
    period_of,
    reach_of,
)
from stridewise._cpu.pool.channels import SLAB_BYTES
from stridewise._cpu.pool.formulas import Numbering, finished
from stridewise._cpu.pool.geometry import FEW_CHANNELS, STRIDED_LANES, Geometry, even_part
from stridewise._cpu.pool.reducers import State, Sum
from stridewise._cpu.pool.staging import Stage
from stridewise._cpu.pool.vectors import Row, Vector
from stridewise._cpu.pool.windows import Binned, Readers, Run, narrowed
from stridewise._geometry.spec import Shape
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Pointer,
    Scratch,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    branch,
    constant,
    cover,
    fitting_lanes,
    kernel,
    known_if,
    loop,
    maximum,
    minimum,
    pick,
    select,
    when,
)
from stridewise._jit.barrier import anchored

_MOST_PLACES = 128  # in a window
_MOST_SPOTS = 16  # vectors in one period
_DEEPEST_ROW = 4096  # windows that start before a period and reach it
_ROW_BYTES, _BAND_BYTES = 2048, 8192


def _search(arrays: Arrays, shares: Shares, axes: Sequence[Axis], place: Sequence[Int], lanes: int) -> Value:
    """A vector of a maximum's gradient, by loops over the windows that exist. They nest as in `cells`."""
    rule, positions = shares.rule, [at + axis.shift for at, axis in zip(place, axes)]
    assert isinstance(rule, Numbering)
    reads = [
        Readers(axis.windows, axis.shift).reads(at) if axis.is_pooled else Run(position, 1)
        for axis, at, position in zip(axes, place, positions)
    ]

    def share(*turns: Int) -> State:
        outputs = [run.at(turn) for run, turn in zip(reads, reversed(turns))]
        value = arrays.pooled.load(dot(outputs, [axis.pooled for axis in axes]), lanes, axes[-1].pooled)
        index = load_code(
            arrays, rule, dot(outputs, [axis.indices for axis in axes]), lanes, axes[-1].indices
        )
        if rule.by_position and not shares.by_distance:
            own = rule.number(axes, [*positions[:-1], axes[-1].lanes_from(positions[-1], range(lanes))])
        else:
            taps = [(at - a.windows.start(o)) // a.windows.gap for a, at, o in zip(axes, positions, outputs)]
            own = narrowed(dot(taps, map(rule.weight, axes)), rule.code)
        return (select(index == own, value.to(shares.dtype), 0),)

    return Sum(shares.dtype).fold(lanes, [run.count for run in reversed(reads)], share)[0]


@kernel
def spread_channels(
    tasks: Tasks,
    arrays: Arrays,
    shares: Shares,
    axes: Sequence[Axis],
    channel: Axis,
    counts: Sequence[Int],
    slab: Int,
    stages: Sequence[Stage],
    *,
    periods: Shape,
    lanes: int,
    edge_lanes: int | None,
) -> None:
    """A task is one cell of a slab of channels. With `edge_lanes`, one that lacks windows is searched."""
    row, zero = Row(NO_AXIS, channel), constant(0, shares.dtype, lanes)
    for stage in stages:
        stage.begin()
    for part, *numbers in each_place(counts, tasks):
        corner = [period_of(axis, 0) + number * n for axis, number, n in zip(axes, numbers, periods)]
        cell = Cell(axes, periods, corner)
        start, stop = part * slab, minimum((part + 1) * slab, channel.results)
        for is_interior in branch(cell.is_interior):
            if edge_lanes and not is_interior:
                for place in (
                    [*outer, at] for outer in each_in(cell.box) for at in cover(stop, edge_lanes, start)
                ):
                    total = _search(arrays, shares, [*axes, channel], place, edge_lanes)
                    arrays.store_image(finished(total, shares.overlaps), [*axes, channel], place)
                continue
            with ExitStack() as stack:
                written = dict.fromkeys(itertools.product(*cell.spots), arrays)
                for spot, stage in zip(list(written)[::-1], stages if is_interior else ()):
                    first = dot(cell.place(spot), [axis.image for axis in axes])
                    staged = stage.holding(arrays.image, first, channel.results * channel.image)
                    written[spot] = arrays._replace(image=stack.enter_context(staged))
                for at in cover(stop, lanes, start):
                    vector = Vector(0, at, (NO_AXIS, channel), (0, channel.lanes_from(at, range(lanes))))
                    sums = cell.sums(arrays, shares, row, vector, [0], is_interior)
                    for spot, target in written.items():
                        total = finished(sums.get((*spot, 0), zero), shares.overlaps)
                        with when(is_interior or cell.has(spot)):
                            target.store_image(total, [*axes, channel], [*cell.place(spot), at])
    for stage in stages:
        stage.finish()


class _Band(NamedTuple):
    """A task's part of the image, and its scratch: a padded row for each spot and each tap along the row."""

    cells: Any  # along the last outer axis
    tile: Any  # strides along the row
    scratch: Any
    pitch: Any


class _Tiles(NamedTuple):
    """What is compiled in of how tiles lie in the row."""

    phase: int  # the spot of a period at which each starts
    rest: int  # positions past the last whole stride, which the last tile takes too
    lanes: int
    source_lanes: int


def _row_taps(shares: Shares, row: Axis) -> int:
    """How many get different shares. An average's are all alike."""
    return row.windows.size if isinstance(shares.rule, Numbering) else 1


@kernel
def spread_rows(
    tasks: Tasks,
    arrays: Arrays,
    shares: Shares,
    outer: Sequence[Axis],
    row: Row,
    counts: Sequence[Int],
    band: _Band,
    *,
    periods: Shape,
    tiles: _Tiles,
) -> None:
    """A task first sums over the outer axes, into its band's scratch. Then it adds those rows, shifted."""
    (phase, rest, lanes, source_lanes), (_, tile, scratch, pitch) = tiles, band
    axis, channels, stride = row.axis, row.channel.results, row.axis.windows.stride
    taps, size = _row_taps(shares, axis), shares.dtype.itemsize
    spots = list(itertools.product(*(range(n * a.windows.stride) for n, a in zip(periods, outer))))
    zero, last = constant(0, shares.dtype, lanes), axis.results - rest - tile * stride
    # From a vector for each spot and part to the order of the image.
    order = np.arange(lanes * stride * channels).reshape(stride, lanes, channels).swapaxes(0, 1).ravel()

    def sums_at(element: Int, number: Int) -> Pointer:
        """Of the spot of this number in the band, and of its first tap."""
        return anchored(scratch + (number * taps * pitch + element) * size)

    def total(sums: Pointer, spot: int, element: int) -> Value:
        reach = reach_of(axis.windows, range(spot, spot + 1)).items()
        starts = [tap % taps * pitch + period * channels + element for period, [(_, tap)] in reach]
        terms = [(sums + at * size).load(shares.dtype, lanes) for at in starts] or [zero]
        return finished(functools.reduce(operator.add, terms), shares.overlaps)

    def write(sums: Pointer, place: Sequence[Int], left: Int, pixels: int, phase: int) -> None:
        elements = range(0, channels * lanes, lanes)
        totals = [total(sums, phase + spot, at) for spot in range(stride) for at in elements]
        for vector in row.parts(left, pixels, lanes):
            picks = order[vector.element : vector.element + lanes].tolist()
            arrays.store_image(pick(totals, picks), [*outer, *vector.axes], [*place, *vector.place])

    def write_tile(sums: Pointer, place: Sequence[Int], left: Int) -> None:
        for at in cover(tile, lanes):
            write(anchored(sums + at * (channels * size)), place, left + at * stride, lanes * stride, phase)
        if rest:
            pixels = max(lanes, rest)
            back, late = divmod(phase + rest - pixels, stride)
            with when(left == last):
                write(sums + (tile + back) * (channels * size), place, axis.results - pixels, pixels, late)

    def cells(numbers: Sequence[Int]) -> Iterator[tuple[Cell, Int]]:
        """Those of a band, each with the number of its first spot."""
        lengths = [*periods[:-1], band.cells * periods[-1]]
        *corner, top = [period_of(a, 0) + number * n for a, number, n in zip(outer, numbers, lengths)]
        remaining = (period_of(outer[-1], outer[-1].results - 1) - top) // periods[-1] + 1
        for n in loop(minimum(band.cells, remaining)):
            yield Cell(outer, periods, [*corner, top + n * periods[-1]]), n * len(spots)

    cleared_for = Var(-1)
    for *numbers, across in each_place(counts, tasks):
        left = minimum(across * tile * stride, last)
        period = period_of(axis, left)
        start, stop = maximum(period - depth(axis), 0), minimum(period + tile + 2, axis.windows.outputs)
        padding = (start - period + depth(axis)) * channels
        origin = start * channels - (padding + 2 * source_lanes - 1 & -source_lanes)
        with when(cleared_for.value != left):
            cleared_for.value = left
            for at in loop(0, band.cells * len(spots) * taps * pitch, source_lanes):
                (scratch + at * size).store(constant(0, shares.dtype, source_lanes))
        for cell, first in cells(numbers):
            for has_all in branch(cell.has_all_windows):
                for vector in row.flat(start, stop, source_lanes):
                    found = cell.sums(arrays, shares, row, vector, range(taps), has_all)
                    for (*spot, along), value in found.items():
                        sums = sums_at(vector.element - origin, first + spots.index(tuple(spot)))
                        (sums + along // axis.windows.gap * pitch * size).store(value)
        for cell, first in cells(numbers):
            for number, each in enumerate(spots):
                with when(len(spots) == 1 or cell.has(each)):
                    write_tile(sums_at(period * channels - origin, first + number), cell.place(each), left)


def suits(geometry: Geometry) -> bool:
    windows = [axis.windows for axis in geometry.spatial]
    if any(isinstance(each, Binned) for each in windows):
        return False
    spots, places = math.prod(each.stride for each in windows), math.prod(each.size for each in windows)
    return spots <= _MOST_SPOTS and places <= _MOST_PLACES


def suits_rows(geometry: Geometry) -> bool:
    """Whether vectors are better laid along the row than across planes."""
    row = geometry.row
    if geometry.has_channels or not row.is_pooled:
        return False
    return row.results >= 3 * row.windows.stride and depth(row) <= _DEEPEST_ROW


def plan(geometry: Geometry, shares: Shares) -> Step:
    # An average's windows that overlap would each be divided several times.
    if (isinstance(shares.rule, Numbering) or not shares.overlaps) and woven.suits(geometry):
        return woven.plan(geometry, shares)
    return (_plan_rows if suits_rows(geometry) else _plan_channels)(geometry, shares)


def _periods(axes: Sequence[Axis], most_axes: int) -> Shape:
    """Of a cell. Along the last axes, two periods that are one position long share their loads."""
    is_small = math.prod(axis.windows.size for axis in axes) <= 16
    sharing = [is_small and axis.windows.stride == 1 < axis.windows.size for axis in axes[-most_axes:]]
    return (*[1] * (len(axes) - len(sharing)), *(2 if shares else 1 for shares in sharing))


def _plan_channels(geometry: Geometry, shares: Shares) -> Step:
    arrays, size, register = geometry.arrays, geometry.arrays.sizes[0], shares.register
    batch, channel, most = geometry.along_batch(register)
    axes, is_dense = [*batch, *geometry.spatial], channel.image == size
    lanes = fitting_lanes(channel.results, most * (4 if is_dense and not geometry.row.is_pooled else 1))
    slab, periods = SLAB_BYTES // size if is_dense else lanes, _periods(axes, 2)
    counts = [-(-channel.results // slab), *(-(-count_periods(axis) // n) for axis, n in zip(axes, periods))]
    edge_lanes = fitting_lanes(channel.results, lanes * (4 if is_dense else 1))
    idle = -(-register // lanes) if is_dense else register
    tuned, spots = (
        arrays.tuned(backward=True, streams=True),
        math.prod(n * a.windows.stride for n, a in zip(periods, axes)),
    )
    stages = tuned.image.streams and geometry.row.is_pooled and not shares.overlaps
    stages = stages and is_dense and 2 * CACHE_LINE <= channel.results * size <= SLAB_BYTES
    if shares.overlaps and arrays.sizes[2] < 8:  # a prefetch for each of so many loads would not pay
        tuned = arrays._replace(image=tuned.image)
    return spread_channels(
        Work(math.prod(counts), geometry.cost(geometry.taps) * idle),
        tuned,
        shares,
        [compiled_pattern(axis, shares) for axis in axes],
        channel.compiled(sizes=arrays.sizes),
        [known_if(count, 1) for count in counts],
        slab,
        [Stage.of(channel.results * size)] * int(spots if stages else 0),
        periods=periods,
        lanes=lanes,
        edge_lanes=edge_lanes if shares.overlaps and isinstance(shares.rule, Numbering) else None,
    )


def _plan_rows(geometry: Geometry, shares: Shares) -> Step:
    arrays, row, stride = geometry.arrays, geometry.row, int(geometry.row.windows.stride)
    register, is_dense = shares.register, 0 < geometry.interleaved <= min(FEW_CHANNELS, _MOST_SPOTS // stride)
    channels, most = (geometry.interleaved, register) if is_dense else (1, STRIDED_LANES)
    batch, channel = geometry.beside(channels)
    outer, size = [*batch, *geometry.sides] or [NO_AXIS], shares.dtype.itemsize
    periods, (strides, rest) = _periods(outer, 1), divmod(row.results, stride)
    tile = even_part(strides, maximum(_ROW_BYTES // (channels * size), 8 * depth(row)))
    lanes, source_lanes = fitting_lanes(tile, most), fitting_lanes(row.windows.outputs * channels, most)
    pitch = (depth(row) + tile + 2) * channels + 3 * source_lanes
    pitch += -pitch % source_lanes
    rows = math.prod(n * axis.windows.stride for n, axis in zip(periods, outer)) * _row_taps(shares, row)
    cells = -(-count_periods(outer[-1]) // periods[-1])
    band = even_part(cells, _BAND_BYTES // (4 if arrays.is_large else 1) // (rows * tile * channels * size))
    counts = [*map(count_periods, outer[:-1]), -(-cells // band), -(-strides // tile)]
    return spread_rows(
        Work(math.prod(counts), geometry.cost(geometry.taps) * (register // lanes if is_dense else register)),
        arrays.tuned(backward=True),
        shares,
        [compiled_pattern(axis, shares) for axis in outer],
        Row(row, channel).compiled("size", "stride", "gap", sizes=arrays.sizes),
        [known_if(count, 1) for count in counts],
        _Band(band, tile, Scratch((band * rows * pitch + lanes * channels) * size), pitch),
        periods=periods,
        tiles=_Tiles(int((row.shift + row.windows.before) % stride), int(rest), lanes, source_lanes),
    )
