"""Which kind of stage does a pass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stridewise._cpu.resize.across import Pixels, Rows
from stridewise._cpu.resize.along import Windows, permute_unit
from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Axis
from stridewise._jit import fitting_lanes, target, u8

ROWS = 4  # that share their weights
_MOST_STEPS = 1024  # of windows, whose table is several times the size of the weights
_LONGEST_JOINED = 1024  # short rows are joined into one, up to this many outputs


def row_lanes(sum: Sum) -> int:
    """The outputs that `Rows` keeps in registers, if its rows are that long."""
    return target().vector_bytes * (4 if sum.words else 2) // sum.lane.itemsize


def known_steps(sum: Sum, axis: Axis) -> int:
    """The steps, if they are compiled in: only for counts that stay the same from one size to the next."""
    if axis.width <= 2 or (axis.width <= 4 and axis.outputs > axis.inputs):
        return -(-axis.width // sum.depth)
    return 0


def rows_stage(place: int, sum: Sum, axis: Axis, run: int, length: int) -> Rows:
    lanes = fitting_lanes(length, row_lanes(sum))
    if sum.result == u8 and lanes == target().vector_bytes:
        sum = sum.packed
    return Rows(place, sum, run, lanes, known_steps(sum, axis))


def _together(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, int]:
    """The axis from which rows are taken together, and how many."""
    for axis in reversed(axes):
        if shape[axis] >= 2 * ROWS or shape[axis] == ROWS:
            return axis, ROWS
    longest = max(axes, key=shape.__getitem__)
    return longest, ROWS if shape[longest] > 2 else 1


def _advance(starts: Any, outputs: int) -> int:
    """The most by which the start can move over this many outputs."""
    outputs = min(outputs, len(starts) - 1)
    return int(np.maximum.reduce(starts[outputs:] - starts[:-outputs])) if outputs else 0


def _share(sum: Sum, axis: Axis, pixel: int, groups: int, least: float) -> tuple[int, bool, int] | None:
    """The most lanes, no fewer than `least`, that a window can serve; whether pixels are padded; and the pixels to spare."""
    window = permute_unit(sum)[1]
    room = window // (pixel * sum.source.itemsize) - sum.depth  # for the start to move in, within a window
    starts, step = axis.starts, (axis.starts.item(-1) - axis.starts.item(0)) / max(axis.outputs - 1, 1)
    share = window // sum.lane.itemsize
    if groups > 1:
        rows = np.arange(min(groups, 2 + share // axis.outputs))[:, None]
        starts = (rows * axis.reads + starts.clip(0)).ravel()
    while share >= least and room >= 0:
        crossed = (pixel - math.gcd(share, pixel) + share - 1) // pixel
        if crossed * step <= room + 1 and (spare := room - _advance(starts, crossed)) >= 0:
            return share, False, spare
        if pixel == 3 and share == 4 and sum.words:
            return share, True, room
        share //= 2
    return None


def _windows_stage(
    place: int, sum: Sum, axis: Axis, before: Sequence[int], after: Sequence[int], dense: int, least: float
) -> Windows | None:
    here, pixel = target(), math.prod(after[place + 1 :])
    lanes, steps = here.vector_bytes // sum.lane.itemsize, -(-axis.width // sum.depth)
    if steps > _MOST_STEPS or sum.source.itemsize > sum.lane.itemsize or sum.source.kind == "b":
        return None
    run, groups, length = place, 1, axis.writes * pixel
    if (
        length < 2 * lanes
        and place > dense
        and length * after[place - 1] <= _LONGEST_JOINED
        and not sum.clips
    ):
        run, groups = place - 1, after[place - 1]
    row_bytes = groups * before[place] * pixel * sum.source.itemsize
    short = groups * length < lanes or row_bytes < permute_unit(sum)[1]
    if (short and not here.has_masks) or row_bytes >= 2**31 or not sum.source.isnative:
        return None
    if (found := _share(sum, axis, pixel, groups, least)) is None or (short and found[1]):
        return None
    share, padded, spare = found
    known, fitting = known_steps(sum, axis), 1 + spare // sum.depth
    if known:
        reuse = known if fitting >= known else 2 if known == 4 and fitting >= 2 else 1
    else:  # a round of spare steps is wasted, so reuse pays only where loads are most of the work
        reuse = (
            1 if fitting < 2 or sum.depth > 1 or share == lanes else 4 if fitting >= 4 and steps >= 8 else 2
        )
    return Windows(
        place, sum, run, share, padded, short, *_together(after, range(run)), reuse, known // reuse
    )


def stage_for(
    place: int, sum: Sum, axis: Axis, before: Sequence[int], after: Sequence[int], dense: int
) -> Rows | Pixels | Windows:
    """For a pass within the slab. From axis `dense` on, both its source and its result are contiguous."""
    here, run = target(), max(place + 1, dense)
    length, lanes = math.prod(after[run:]), here.lanes(sum.lane)
    if length >= row_lanes(sum):
        return rows_stage(place, sum, axis, run, length)
    if dense <= place and length < lanes:
        # A window costs about as much as two loads of a pixel, and brings `depth` taps.
        packed = sum.packed
        least = max(
            length * permute_unit(sum)[1] / (packed.depth * 64) * (1 if length & length - 1 else 2), 1
        )
        if windows := _windows_stage(place, packed, axis, before, after, dense, least):
            return windows
    together, rows = _together(after, [each for each in range(run) if each != place])
    if rows == 1 and length >= lanes:
        return rows_stage(place, sum, axis, run, length)
    if here.has_masks and length < lanes and length & length - 1:
        lanes, fit = 2 * fitting_lanes(length, lanes), "part"
    else:
        lanes = fitting_lanes(length, lanes)
        fit = "one" if lanes == length else "more"
    return Pixels(place, sum, run, lanes, fit, together, rows, known_steps(sum, axis))
