"""Pooling with vectors along a dense row, for a short window, all in registers.

It loads the columns under a *group* of outputs, reduces each over the other axes, and shuffles them into
place for each tap along the row. Masks cut off the padding, and what lies past a row shorter than a group.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.pool.arrays import Array, Arrays
from stridewise._cpu.pool.axes import NO_AXIS, Axis, dot, each_place, image_offset, unrolled
from stridewise._cpu.pool.formulas import Average, Maximum
from stridewise._cpu.pool.geometry import Geometry, even_part
from stridewise._cpu.pool.reducers import Reducer, State, choose
from stridewise._cpu.pool.staging import Stage
from stridewise._cpu.pool.vectors import Row, first_taps, sweep
from stridewise._cpu.pool.windows import Sliding
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Step,
    Tasks,
    Work,
    cover,
    fitting_lanes,
    iota,
    kernel,
    known_if,
    maximum,
    minimum,
    pick,
    target,
    u32,
)
from stridewise._runtime.machine import SECOND_CACHE_BYTES, STREAMING_BYTES

AHEAD = 8192  # bytes: several rows are read at once
UNROLLED_ROWS = 9
_LONGEST_SPAN = 9
_ROW_BYTES, _BAND_BYTES = 4096, 8192


class Shuffles(NamedTuple):
    """What is compiled into a group."""

    lanes: int
    outputs: int  # pixels
    least: int  # no tile has fewer pixels; if that is less than `outputs`, the stores are masked


def _blended(
    image: Array, reducer: Reducer, nest: Sequence[tuple[Axis, Int]], row_depth: int, firsts: Any
) -> State:
    """The windows of a vector of outputs. Each pixel is loaded from where it lands in its own lanes."""
    axes, reads = [axis for axis, _ in nest], [axis.reads(output) for axis, output in nest]
    lanes, size = len(firsts), image.dtype.itemsize
    shifts, which = np.unique(firsts - np.arange(lanes), return_inverse=True)

    def read(*taps: Int) -> State:
        offsets = [image_offset(axes, reads, taps) + shift * size for shift in shifts.tolist()]
        if isinstance(taps[row_depth], int) and not taps[row_depth]:
            image.prefetch(offsets[0], lanes)
        loads = [(image.start + offset).load(image.dtype, lanes) for offset in offsets]
        return reducer.moved(reducer.of(pick(loads, (which * lanes + np.arange(lanes)).tolist())), axes, taps)

    return reducer.checked(reducer.fold(lanes, [run.count for run in reads], read))


@kernel
def pool_rows(
    tasks: Tasks,
    arrays: Arrays,
    formula: Maximum | Average,
    outer: Sequence[Axis],
    along_row: Row,
    band: tuple[Int, Int],
    tile: tuple[Int, Int],
    stage: Stage,
    *,
    shuffles: Shuffles,
    is_tall: bool,
    row_depth: int | None,
) -> None:
    """A task is a band of the last of `outer` in a tile of the row. Each comes as a length and a count.

    With a `row_depth`, the place of the row among a window's loops, taps are `_blended` and not shuffled.
    """
    (row, channel), (lanes, group, least) = along_row, shuffles
    channels, windows, image = channel.results, row.windows, arrays.image
    width = ((group - 1) * windows.stride + windows.span) * channels
    is_whole = not windows.clips and least == group and width >= lanes
    back = -width % lanes if is_whole else 0  # the last vector moves back to end with the last window
    starts = [*range(0, width - lanes, lanes), (width - 1) // lanes * lanes - back]

    def columns(reducer: Reducer, axes: Sequence[Axis], outputs: Sequence[Int], left: Int, at: int) -> State:
        """The vector from element `at` of the group whose first output is `left`."""
        reads, first = [axis.reads(o) for axis, o in zip(axes, outputs)], windows.start(left) * channels + at
        low, high = (windows.span - 1) * channels, ((least - 1) * windows.stride + 1) * channels - lanes
        is_inside = is_whole or low <= at <= high  # wherever the group lies
        is_real = first.wrap(u32) + iota(lanes, u32) < (windows.length * channels).wrap(u32)

        def read(*taps: Int) -> State:
            offset = image_offset(axes, reads, taps) + first * image.dtype.itemsize
            image.prefetch(offset, lanes)
            source = image.start + offset
            value = source.load(image.dtype, lanes) if is_inside else source.load_masked(image.dtype, is_real)
            return reducer.moved(reducer.of(value), axes, taps)

        state = reducer.checked(reducer.fold(lanes, [run.count for run in reads], read))
        if is_inside or isinstance(formula, Average):
            return state
        return choose(is_real, state, reducer.plain.padding(lanes))

    def tap(reducer: Reducer, states: Sequence[State], elements: Any, number: int) -> State:
        wanted = np.minimum(elements + number * windows.gap * channels, width - 1)
        picks = (wanted + back * (wanted >= (len(starts) - 1) * lanes)).tolist()
        return reducer.moved(tuple(pick(parts, picks) for parts in zip(*states)), [row], [number])

    def write(
        reducer: Reducer, written: Arrays, axes: Sequence[Axis], outputs: Sequence[Int], left: Int
    ) -> None:
        states = [columns(reducer, axes, outputs, left, at) for at in starts if row_depth is None]
        for vector in along_row.parts(left, group, lanes, fits=not target().has_masks):
            firsts, count = first_taps(vector.element, lanes, windows.stride, channels), None
            if row_depth is None:
                taps = [tap(reducer.plain, states, firsts, number) for number in range(windows.size)]
                state = functools.reduce(reducer.plain.merge, taps)
            else:
                nest = list(zip(axes, outputs))
                nest.insert(row_depth, (row, left))
                state = _blended(image, reducer, nest, row_depth, firsts)
            if vector.element + lanes > least * channels:
                count = maximum(minimum(tile[0], group) * channels - vector.element, 0)
            results = formula.results(state, [*axes, row.unclipped, channel], [*outputs, *vector.lanes])
            written.store_pooled(results, [*axes, *vector.axes], [*outputs, *vector.place], count)

    counts = [*(axis.results for axis in outer[:-1]), band[1], tile[1]]
    stage.begin()
    for *places, which_band, which_tile in each_place(counts, tasks):
        rows = which_band * band[0], minimum((which_band + 1) * band[0], outer[-1].results)
        corner = minimum(which_tile * tile[0], row.results - tile[0])
        along = functools.partial(cover, corner + maximum(tile[0], group), group, corner)
        first = dot([*places, rows[0]], [axis.pooled for axis in outer])
        with stage.holding(arrays.pooled, first, (rows[1] - rows[0]) * outer[-1].pooled) as pooled:
            for reducer in formula.attempts(lanes):
                for at in sweep(outer, places, rows, along, is_tall, splits=not reducer.is_rare):
                    write(reducer, arrays._replace(pooled=pooled), *at)
    stage.finish()


def suits(geometry: Geometry, formula: Maximum | Average) -> bool:
    windows, channels = geometry.row.windows, geometry.interleaved
    # AVX2 can mask loads of wide elements, but its shuffles are too slow for both values and codes.
    is_plain = geometry.arrays.sizes[0] >= 4 and not formula.has_pairs
    may_pad = target().has_masks or (target().name == "AVX2" and is_plain)
    if not (channels and isinstance(windows, Sliding) and (may_pad or not windows.clips)):
        return False
    is_short = windows.span <= _LONGEST_SPAN and windows.span * channels <= 4 * formula.register
    return is_short and windows.stride * channels <= 12 and windows.length * channels < 2**30


def _shuffles(windows: Sliding, tile: int, channels: int, register: int) -> Shuffles:
    """The group that covers a tile with the fewest vectors, of columns and of results."""
    has_masks, span, stride = target().has_masks, int(windows.span), int(windows.stride)
    lanes = register if has_masks else fitting_lanes(tile, register)
    if not (has_masks or (windows.clips and lanes == register)):
        return Shuffles(lanes, lanes, lanes)
    groups = [
        max((n * lanes // channels - span) // stride + 1, 0 if has_masks else lanes)
        for n in range(9 if has_masks else 7)
    ]

    def cost(group: int) -> int:
        vectors = -(-((group - 1) * stride + span) * channels // lanes) + -(-group * channels // lanes)
        return -(-tile // group) * (2 * vectors + 1) + (0 if has_masks else maximum(group - tile, 0) * 2**20)

    ranked = [cost(group) * 16 + n for n, group in enumerate(groups) if group]
    best = int(functools.reduce(minimum, ranked) % 16)
    return Shuffles(lanes, groups[best], groups[best] if tile >= groups[best] else groups[best - 1] + 1)


def plan(geometry: Geometry, formula: Maximum | Average) -> Step:
    arrays, row, channels = geometry.arrays, geometry.row, geometry.interleaved
    batch, channel = geometry.beside(channels)
    outer = [*batch, *geometry.sides] or [NO_AXIS]
    pixel_bytes = row.windows.stride * channels * formula.dtype.itemsize
    tile = even_part(row.results, maximum(_ROW_BYTES // pixel_bytes, 8 * row.windows.span))
    # Memory is busy only while a band is read, so a call that waits for it gets short bands.
    band = even_part(outer[-1].results, _BAND_BYTES // (4 if arrays.is_large else 1) // (tile * pixel_bytes))
    shuffles = _shuffles(row.windows, tile, channels, formula.register)
    is_tall = tile <= shuffles.outputs * (1 if arrays.is_large else 4)
    bands, tiles = -(-outer[-1].results // band), -(-row.results // tile)
    pitch, row_depth = outer[-1].pooled, None
    streams = not arrays.indices and arrays.nbytes > STREAMING_BYTES and tiles == 1
    streams = streams and CACHE_LINE <= pitch == tile * channels * arrays.sizes[1]
    # Without AVX-512, the values and the codes of such pixels take too many shuffles.
    if arrays.indices and channels > 2 and arrays.sizes[0] == 4 and not target().has_masks:
        row_depth = len(outer) if row is geometry.spatial[-1] else 0
    return pool_rows(
        Work(math.prod(axis.results for axis in outer[:-1]) * bands * tiles, geometry.cost(geometry.taps)),
        arrays.tuned(backward=False, ahead=AHEAD, reads=arrays.image.start.nbytes > SECOND_CACHE_BYTES),
        formula,
        unrolled(outer, UNROLLED_ROWS),
        Row(row, channel).compiled("size", "stride", "gap", sizes=arrays.sizes),
        (band, bands),
        (tile, known_if(tiles, 1)),
        Stage.of(band * pitch) if streams else Stage(),
        shuffles=shuffles,
        is_tall=is_tall,
        row_depth=row_depth,
    )
