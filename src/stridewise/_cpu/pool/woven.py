"""Gradients of small windows that move by two along a dense row, all in registers.

A vector of windows gives a vector to each spot of a stride, and those are then woven into the row. Along the
row, the windows that reach a stride's worth of results are themselves a sliding window, which `strips` walks.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import numpy as np

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import NO_AXIS, Axis, dot, each_place
from stridewise._cpu.pool.cells import Cell, Shares, compiled_pattern, count_periods, period_of, reach_of
from stridewise._cpu.pool.formulas import finished
from stridewise._cpu.pool.geometry import Geometry
from stridewise._cpu.pool.staging import Stage
from stridewise._cpu.pool.strips import LEAST_ROOM, Extent, Strip, padding_of, room_of, strips
from stridewise._cpu.pool.vectors import Row
from stridewise._cpu.pool.windows import Sliding
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Step,
    Tasks,
    Value,
    Work,
    branch,
    constant,
    fitting_lanes,
    kernel,
    known_if,
    pick,
    when,
)
from stridewise._runtime.machine import STREAMING_BYTES

_MOST_PLACES = 27
_LONGEST_ROW = 1 << 14  # of results, since a task is a whole row


@kernel
def spread_woven(
    tasks: Tasks,
    arrays: Arrays,
    shares: Shares,
    outer: Sequence[Axis],
    row: Row,
    readers: Axis,
    counts: Sequence[Int],
    stage: Stage,
    *,
    extent: Extent,
    phase: int,
    missing: int,
    in_sequence: bool,
) -> None:
    """A task is the whole row of one cell. It starts at spot `phase`, and its last stride has some `missing`.

    Terms are added as `cells` nests them, or else `in_sequence`, as following each index would add them.
    """
    windows, lanes = row.axis.windows, extent.outputs
    reach = list(reach_of(windows, range(phase, phase + windows.stride)).values())
    order = np.arange(lanes * windows.stride).reshape(-1, lanes).T.ravel()

    def write(arrays: Arrays, cell: Cell, strip: Strip, is_interior: bool) -> None:
        found, first = {}, strip.axis.windows.start(strip.first)
        for at in strip.loads:
            (vector,) = row.parts(first + at, lanes, lanes)
            arguments = arrays, shares, row, vector, range(windows.size), is_interior
            found[at] = cell.terms(*arguments) if in_sequence else [cell.sums(*arguments)]

        def total(spot: Sequence[int], along: int) -> Value:
            terms = [
                strip.padded(offset, found[strip.inside(offset)][n][key], with_zeros=True)
                for n, given in enumerate(found[strip.loads[0]])
                for offset, pairs in enumerate(reach)
                for key in [(*spot, tap * windows.gap) for at, tap in pairs if at == along]
                if key in given
            ]
            value = functools.reduce(operator.add, terms or [constant(0, shares.dtype, lanes)])
            return finished(value, shares.overlaps and not in_sequence)

        for spot in itertools.product(*cell.spots):
            totals = [total(spot, along) for along in range(phase, phase + windows.stride)]
            pixels = lanes * windows.stride - (missing if strip.extent.after else 0)
            with when(is_interior or cell.has(spot)):
                for vector in row.parts(strip.first * windows.stride, pixels, lanes):
                    values = pick(totals, order[vector.element : vector.element + lanes].tolist())
                    arrays.store_image(values, [*outer, *vector.axes], [*cell.place(spot), *vector.place])

    stage.begin()
    for numbers in each_place(counts, tasks):
        cell = Cell(outer, (1,) * len(outer), [period_of(axis, 0) + n for axis, n in zip(outer, numbers)])
        for is_interior in branch(cell.is_interior):
            first = dot(cell.place([0] * len(outer)), [axis.image for axis in outer])
            size = outer[-1].windows.stride * outer[-1].image
            with (stage if is_interior else Stage()).holding(arrays.image, first, size) as image:
                for strip in strips(readers, extent, 0, readers.results):
                    write(arrays._replace(image=image), cell, strip, is_interior)
    stage.finish()


def _readers(row: Axis) -> tuple[Sliding, int, int]:
    """For each stride's worth of results, the windows that reach it. Also the phase, and what is missing."""
    windows = row.windows._replace(size=int(row.windows.size), stride=2, gap=1)
    phase, strides = int((row.shift + windows.before) % windows.stride), -(-row.results // windows.stride)
    periods = list(reach_of(windows, range(phase, phase + windows.stride)))
    readers = Sliding(windows.outputs, strides, len(periods), before=-period_of(row, 0) - periods[0])
    return readers, phase, int(-row.results % windows.stride)


def suits(geometry: Geometry) -> bool:
    """For sliding windows."""
    row = geometry.row
    if geometry.interleaved != 1 or row.windows.gap != 1 or row.windows.stride != 2 or row.windows.size < 2:
        return False
    if math.prod(axis.windows.size for axis in geometry.spatial) > _MOST_PLACES or row.results > _LONGEST_ROW:
        return False
    readers, _, missing = _readers(row)
    before, after = padding_of(readers)
    is_near = max(before, after) < min(readers.size, 3) and (after > 0 or not missing)
    return is_near and room_of(readers) >= LEAST_ROOM


def plan(geometry: Geometry, shares: Shares, in_sequence: bool = False) -> Step:
    arrays, row, outer = geometry.arrays, geometry.row, [*geometry.batch, *geometry.sides] or [NO_AXIS]
    readers, phase, missing = _readers(row)
    counts = list(map(count_periods, outer))
    *others, last = outer
    streams = arrays.nbytes > STREAMING_BYTES and all(axis.windows.stride == 1 for axis in others)
    streams = streams and CACHE_LINE <= last.image == row.results * row.image and not shares.overlaps
    return spread_woven(
        Work(math.prod(counts), geometry.cost(geometry.taps)),
        arrays.tuned(backward=True),
        shares,
        [compiled_pattern(axis, shares) for axis in outer],
        Row(row, NO_AXIS).compiled("size", "stride", "gap", sizes=arrays.sizes),
        Axis(readers, readers.outputs).compiled("size", "stride"),
        [known_if(count, 1) for count in counts],
        Stage.of(last.windows.stride * last.image) if streams else Stage(),
        extent=Extent(fitting_lanes(room_of(readers), shares.register), *padding_of(readers)),
        phase=phase,
        missing=missing,
        in_sequence=in_sequence,
    )
