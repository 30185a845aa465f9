"""Which kind of stage does a pass."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.resize.across import Pixels, Rows
from stridewise._cpu.resize.along import Windows, permute_unit
from stridewise._cpu.resize.columns import BLOCK, Columns, strip_rows
from stridewise._cpu.resize.float_columns import FloatColumns
from stridewise._cpu.resize.signals import Signals
from stridewise._cpu.resize.sums import Floats, Sum
from stridewise._geometry.tables import Table
from stridewise._jit import CACHE_LINE, DType, fitting_lanes, i32, target, u8

ROWS = 4  # that share their weights
_MOST_STEPS = 1024  # of windows, whose table is several times the size of the weights
_MOST_COLUMNS = 2**14  # that one output reads: a turning holds several times as many
_WIDE = 4  # taps, from which it pays to load those of one output together
_LONGEST_JOINED = 1024  # short rows are joined into one, up to this many outputs
_LONGEST_ROW = 2**28  # in bytes, so that offsets fit int32 even at four times the length


class SlabPass(NamedTuple):
    """A pass over slabs."""

    place: int  # 0 is the sliding axis
    sum: Sum
    table: Table
    before: Sequence[int]  # the shapes of its source and its result
    after: Sequence[int]
    images: int
    keeps_widths: bool
    dense: int  # from this axis on, both are contiguous

    @property
    def width(self) -> int:
        return self.table.width

    def known_steps(self, sum: Sum) -> int:
        """The steps, if they are compiled in: only for counts that do not change with the size."""
        outputs = self.table.outputs
        is_known = self.width <= 2 or (
            self.width <= 4 and (self.keeps_widths or self.table.advance(outputs) < outputs)
        )
        return int(-(-self.width // sum.depth)) if is_known else 0


def row_lanes(sum: Sum) -> int:
    """The outputs that `Rows` keeps in registers, if its rows are that long."""
    return target().vector_bytes * (4 if sum.words else 2) // sum.lane.itemsize


def _rows(slabs: SlabPass, run: int) -> Rows:
    sum, length, here = slabs.sum, math.prod(slabs.after[run:]), target()
    if sum.paired.depth == 2 and sum.result != i32 and length >= here.vector_bytes:
        sum = sum.paired
        lanes = here.vector_bytes * (2 if sum.words == 1 or here.registers > 16 else 1)
    else:
        lanes = row_lanes(sum)
    return Rows(slabs.place, sum, run, fitting_lanes(length, lanes), slabs.known_steps(sum))


def _strip_axis(slabs: SlabPass, rows: int) -> int | None:
    return next((axis for axis in reversed(range(slabs.place)) if slabs.after[axis] >= rows * 3 // 4), None)


def _float_columns(slabs: SlabPass, pixel: int) -> FloatColumns | None:
    sum, place, rows = slabs.sum, slabs.place, target().lanes(slabs.sum.lane)
    inputs, outputs, size = slabs.before[place], slabs.after[place], sum.source.itemsize
    if 2 * pixel > rows or size > sum.lane.itemsize or inputs * pixel * size < BLOCK:
        return None
    if inputs > outputs * slabs.width * 2 or slabs.width * pixel > _MOST_COLUMNS:
        return None
    if (together := _strip_axis(slabs, rows)) is None:
        return None
    return FloatColumns(place, sum, pixel, together, rows, outputs * pixel < 4, slabs.known_steps(sum))


def _columns(slabs: SlabPass, pixel: int) -> Columns | None:
    """Turning costs for each input and each output, which pays if each is in several products."""
    sum, place, rows = slabs.sum.paired, slabs.place, strip_rows()
    if sum.depth != 2 or sum.result == i32 or 2 * pixel * sum.source.itemsize > BLOCK:
        return None
    inputs, outputs = slabs.before[place], slabs.after[place]
    if slabs.width <= 2 or inputs > outputs * slabs.width * 2 or inputs * pixel * sum.source.itemsize < BLOCK:
        return None
    if 3 * inputs < 2 * outputs and (slabs.width <= 4 or target().has_masks):
        return None
    if (together := _strip_axis(slabs, rows)) is None:
        return None
    return Columns(place, sum, pixel, together, rows, outputs * pixel * sum.result.itemsize < BLOCK)


def _is_cheap(windows: Windows, width: int, pixel: int) -> bool:
    """Whether a sum of floats takes so few permutes that turning the rows would cost more."""
    here, window = target(), permute_unit(windows.sum)[1]
    if windows.short_result and not here.has_masks:  # its stores are slow
        return False
    permutes = -(-windows.lanes // windows.share * window // (windows.paired * here.vector_bytes))
    if pixel > 1 and window < here.vector_bytes:  # each tap is converted anew
        return permutes * width <= 2
    return permutes == 1 or (pixel == 1 and permutes * width <= 4)


def _along(slabs: SlabPass, pixel: int) -> Windows | Columns | FloatColumns | None:
    """For a pass over dense rows of small pixels."""
    windows = functools.partial(_windows, slabs, pixel)
    if isinstance(slabs.sum, Floats):
        found = windows()
        if found and _is_cheap(found, slabs.width, pixel):
            return found
        return None if pixel > 2 and slabs.width <= 2 else _float_columns(slabs, pixel) or found
    # One permute of 64 bytes serves many lanes, unless their taps lie very far apart.
    if (
        slabs.sum.source == u8
        and permute_unit(slabs.sum)[1] == 64
        and (found := windows())
        and found.share >= 4
    ):
        return found
    return _columns(slabs, pixel) or windows()


def _together(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, int]:
    """The axis from which rows are taken together, and how many."""
    for axis in reversed(axes):
        if shape[axis] >= 2 * ROWS or shape[axis] == ROWS:
            return axis, ROWS
    longest = max(axes, key=shape.__getitem__)
    return longest, ROWS if shape[longest] > 2 else 1


def _reuses(slabs: SlabPass, sum: Sum, share: int) -> list[int]:
    """How many steps might be taken from one load of the windows, best first."""
    if known := slabs.known_steps(sum):
        return [reuse for reuse in (4, 3, 2, 1) if known % reuse == 0]
    # Where a vector takes few windows, their loads cost less than steps past the width.
    if sum.depth > 1:
        return [2, 1] if slabs.width >= 8 and share <= min(4, target().lanes(sum.lane) // 2) else [1]
    if share * sum.source.itemsize == target().vector_bytes:
        return [1]
    return [4, 2, 1] if slabs.width >= 8 else [2, 1]


def _fit_windows(slabs: SlabPass, sum: Sum, pixel: int, groups: int) -> tuple[int, bool, int] | None:
    """The most lanes that a window can serve, whether pixels are padded for it, and the reuse."""
    window = permute_unit(sum)[1]
    share, held = target().lanes(sum.lane), window // (pixel * sum.source.itemsize)
    # With fewer lanes than this, windows are slower than loading pixels.
    least = max(pixel * window / (64 * sum.depth) * (1 if pixel & pixel - 1 else 2), 1)
    if not sum.words:  # then a pixel is one load and one store
        least = max(least, pixel)
    while share >= least:
        for padded in (False, True) if (pixel, share) == (3, 4) and sum.words else (False,):
            crossed = 0 if padded else (pixel - math.gcd(share, pixel) + share - 1) // pixel
            for reuse in _reuses(slabs, sum, share):
                room = held - reuse * sum.depth
                if (
                    slabs.table.advance(crossed, groups, slabs.before[slabs.place]) if crossed else 0
                ) <= room:
                    return share, padded, reuse
        share //= 2
    return None


def _can_mask(dtype: DType) -> bool:
    return target().has_masks or (target().name == "AVX2" and dtype.itemsize >= 4)


def _windows(slabs: SlabPass, pixel: int) -> Windows | None:
    place, sum = slabs.place, slabs.sum.paired if slabs.width <= 2 else slabs.sum.packed
    source, lanes, length = sum.source, target().lanes(sum.lane), slabs.after[place] * pixel
    if pixel >= lanes or slabs.width > _MOST_STEPS * sum.depth or source.itemsize > sum.lane.itemsize:
        return None
    run, groups, outer = place, 1, slabs.after[place - 1]
    if length < 2 * lanes and place > slabs.dense and length * outer <= _LONGEST_JOINED and not sum.clips:
        run, groups = place - 1, outer
    row_bytes = groups * slabs.before[place] * pixel * source.itemsize
    short = (row_bytes < permute_unit(sum)[1], groups * length < lanes)
    masked = [dtype for dtype, is_short in zip((source, sum.result), short) if is_short]
    if row_bytes >= _LONGEST_ROW or not all(map(_can_mask, masked)):
        return None
    if (fit := _fit_windows(slabs, sum, pixel, groups)) is None or (masked and fit[1]):
        return None
    share, padded, reuse = fit
    together, rows = _together(slabs.after, range(run))
    return Windows(
        place, sum, run, share, padded, *short, together, rows, reuse, slabs.known_steps(sum) // reuse
    )


def stage_for(slabs: SlabPass) -> Rows | Pixels | Windows | Columns | FloatColumns | Signals:
    here, place, run = target(), slabs.place, max(slabs.place + 1, slabs.dense)
    length, lanes = math.prod(slabs.after[run:]), here.lanes(slabs.sum.lane)
    if not place or length >= 4 * lanes:
        return _rows(slabs, run)
    is_reused = slabs.images * math.prod(slabs.after[:place]) > 2  # else laying out a table does not pay
    if (
        slabs.dense <= place
        and length < max(lanes, BLOCK // 2 + 1)
        and is_reused
        and (stage := _along(slabs, int(length)))
    ):
        return stage
    is_signal = length == 1 and slabs.dense <= place and not slabs.sum.clips
    if is_signal and slabs.width >= _WIDE and slabs.after[place] > 2:
        return Signals(place, slabs.sum, fitting_lanes(slabs.width, min(lanes, 8)))
    together, rows = _together(slabs.after, [axis for axis in range(run) if axis != place])
    if not together and length * slabs.sum.result.itemsize % CACHE_LINE == 0:
        together, rows = place, 2  # whole lines gain less from sharing weights than from fewer slabs in cache
    elif rows == 1:
        together, rows = place, ROWS if slabs.after[place] > 1 else 1
    if here.has_masks and length < lanes and length & length - 1:
        lanes, fit = 2 * fitting_lanes(length, lanes), "part"
    elif slabs.dense <= place and length < lanes and length & length - 1:
        lanes, fit = fitting_lanes(length, lanes), "spills"
    else:
        lanes = fitting_lanes(length, lanes)
        fit = "one" if lanes == length else "two" if length <= 2 * lanes else "more"
    return Pixels(place, slabs.sum, run, lanes, fit, together, rows, slabs.known_steps(slabs.sum))
