"""The tasks, the scratch and the vectors of `separable`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from stridewise._cpu.pool.axes import NO_AXIS, Axis, unrolled
from stridewise._cpu.pool.formulas import STRANDS, Average, Maximum
from stridewise._cpu.pool.geometry import FEW_CHANNELS, MOST_SHUFFLED, STRIDED_LANES, Geometry, even_part
from stridewise._cpu.pool.rows import AHEAD, UNROLLED_ROWS
from stridewise._cpu.pool.scans import Buffer
from stridewise._cpu.pool.separable import Band, Cut, RowTaps, Schedule, pool_separably
from stridewise._cpu.pool.vectors import Row
from stridewise._cpu.pool.windows import Binned, Readers, Stretches
from stridewise._geometry.dtypes import DType
from stridewise._geometry.pooling import Anchor
from stridewise._geometry.spec import dense_strides
from stridewise._jit import Const, Scratch, Step, Work, fitting_lanes, known_if, maximum, minimum, target
from stridewise._runtime.machine import SECOND_CACHE_BYTES

LONGEST_SPAN = 8192  # elements of a row's window that is padded in scratch, unless it is wide
_ROW_BYTES = _BAND_BYTES = 8192
_LONG_BIN = 5  # rows; from there, a gradient copies those that are equal
_HALOS = 6  # a tile is at least this many windows long
_MOST_PERMUTED, _SHORT_ROW = 4, 8  # vectors

# These three order the sums of wide windows, so they may not depend on the machine.
_LEAST_SCANNED, _LEAST_QUARTERED = 8, 10  # taps
_SEGMENT = 128  # results, unless that is under a quarter of the window


def _row_taps(row: Axis, anchor: Anchor | None, backward: bool, may_reorder: bool) -> RowTaps:
    windows, dropped = row.windows, 0
    if isinstance(windows, Binned):
        windows = Readers(windows, row.shift) if backward else windows
        return RowTaps(windows, 0, windows.size, differ=True)
    if anchor:  # taps that are padding in every window of the whole problem are left out
        whole, gap = anchor.whole, windows.gap
        dropped = maximum(-(whole.start(whole.outputs - 1) // gap), 0)
        size = minimum((whole.length - 1 + whole.before) // gap + 1, whole.size) - dropped
        windows = windows._replace(size=size, before=windows.before - dropped * gap)
    elif backward and (windows.stride > 1 or windows.span > LONGEST_SPAN or windows.size > STRANDS):
        most = minimum(windows.most_readers, -(-windows.outputs // windows.reader_gap))
        return RowTaps(Readers(windows, row.shift), 0, most, differ=True)
    # Backward, a position has `taps / per` readers, rounded either way.
    taps, per = (windows.size * windows.common, windows.stride) if backward else (windows.size, 1)
    windows = Readers(windows, row.shift, clips=False) if backward else windows._replace(clips=False)
    found, quarter = RowTaps(windows, dropped, -(-taps // per), per > 1), taps // per // 4
    is_quartered = may_reorder and taps // per >= _LEAST_QUARTERED
    return found._replace(quarter=quarter, passes=quarter.bit_length() // 2) if is_quartered else found


def _segments(axis: Axis, anchor: Anchor | None) -> Cut:
    """With dilation, a task has several of them woven together."""
    sharing, lacking = axis.windows.most_readers, 0
    length = minimum(sharing, maximum(_SEGMENT, sharing // 4)) * axis.windows.reader_gap
    if anchor:
        lacking = (anchor.origin + axis.shift if isinstance(axis.windows, Readers) else anchor.first) % length
    return Cut(length, -(-(axis.results + lacking) // length), lacking)


def _access(geometry: Geometry, taps: RowTaps, register: int) -> str:
    """See `Schedule.access`."""
    stride = None if taps.differ else geometry.row.windows.stride
    least = register * (2 if taps.quarter is None else 8)  # loops over taps want several registers at once
    by_pixel = geometry.has_channels and not 0 < geometry.interleaved < least
    if not by_pixel and stride is not None and stride == 1:
        return "flat"
    if geometry.has_channels:
        return "pixels"
    return "lookups" if stride is None or stride > MOST_SHUFFLED else "shuffles"


class Tiling:
    """`anchors` are those of a wide problem, one for each of `geometry.spatial`."""

    def __init__(
        self,
        geometry: Geometry,
        formula: Maximum | Average,
        anchors: Sequence[Anchor] | None,
        backward: bool = False,
    ) -> None:
        self.geometry, self.formula, self.backward = geometry, formula, backward
        self.dtypes = [part.dtype for part in formula.reducer.empty(1)]
        anchor_of = {id(axis): anchor for axis, anchor in zip(geometry.spatial, anchors or ())}
        sums_integers = isinstance(formula, Average) and formula.dtype.kind != "f"
        may_reorder = bool(anchors) or isinstance(formula, Maximum) or sums_integers
        if isinstance(formula, Maximum) and not (anchors or formula.has_pairs or geometry.has_channels):
            # Scans and quarters have too much to set up for a row of a few vectors.
            may_reorder = geometry.row.windows.length * geometry.interleaved > _SHORT_ROW * formula.register

        self.taps = taps = _row_taps(geometry.row, anchor_of.get(id(geometry.row)), backward, may_reorder)
        self.is_unrolled = not (taps.differ or anchors) and taps.quarter is None
        self.access = _access(geometry, taps, formula.register)
        by_pixel = self.access == "pixels"
        self.channels = geometry.fastest.results if by_pixel else maximum(geometry.interleaved, 1)
        is_long = taps.quarter is not None and geometry.row.windows.gap == 1
        if sums_integers and is_long and self.channels <= min(FEW_CHANNELS, formula.register):
            self.taps = taps._replace(quarter=None, passes=None, has_totals=True)

        batch, self.channel = geometry.beside(self.channels)
        sides = [a._replace(windows=Readers(a.windows, a.shift)) if backward else a for a in geometry.sides]
        if (
            backward
            and sides
            and isinstance(bins := geometry.sides[-1].windows, Binned)
            and bins.size >= _LONG_BIN
        ):
            stretches = Stretches(bins, sides[-1].shift, sides[-1].results)
            sides[-1] = sides[-1]._replace(windows=stretches, results=2 * bins.outputs - 1)
        self.outer = [*batch, *sides] or [NO_AXIS]
        self.order = tuple(range(len(batch), len(batch) + len(sides)))[:: 1 if backward else -1]
        scans = may_reorder and not any(isinstance(axis.windows, Binned) for axis in geometry.sides)
        scans = scans and any(a.windows.size >= _LEAST_SCANNED and a.windows.most_readers > 2 for a in sides)
        self.segments = {
            n: _segments(self.outer[n], anchor_of.get(id(geometry.sides[n - len(batch)])))
            for n in (self.order if scans else ())
        }

    def _lanes(self, length: int, array: int, registers: int) -> int:
        """For so many elements of one of the arrays. Several registers make loops over taps cheap."""
        along, register = self.channel if self.channels > 1 else self.geometry.row, self.formula.register
        length, least = (self.channels, 1) if self.access == "pixels" else (length, 3)
        if abs(along.strides[array]) not in (0, self.geometry.arrays.sizes[array]):
            return fitting_lanes(length, STRIDED_LANES)
        is_long = length >= least * register * registers
        return register * registers if is_long else fitting_lanes(length, register)

    def _permuted(self, lanes: int) -> int | None:
        """See `Schedule.permuted`."""
        windows, channels = self.taps.windows, self.channels
        if self.access != "lookups" or any(
            d.itemsize != 4 or lanes != target().lanes(d) for d in self.dtypes
        ):
            return None
        pixels = windows.most_read((lanes + channels - 2) // channels + 1) - windows.most_read(1) + 2
        registers = -(-pixels * channels // lanes)
        return int(registers) if registers <= _MOST_PERMUTED and self.geometry.row.windows.gap == 1 else None

    def _side_sums(self) -> DType | None:
        """See `Schedule.side_sums`."""
        dtype, formula = self.geometry.arrays.image.dtype, self.formula
        if not (isinstance(formula, Average) and dtype.itemsize == 1 and formula.dtype.itemsize > 2):
            return None
        taps = math.prod(axis.windows.size for axis in self.geometry.sides)
        return np.dtype(f"{dtype.kind}2") if taps <= 256 else None

    def _schedule(self, tile: int, overlaps: bool) -> Schedule:
        geometry, access, channels = self.geometry, self.access, self.channels
        registers = 1 if self.is_unrolled and geometry.taps <= 27 else 2 if self.formula.has_pairs else 4
        source_lanes = self._lanes(self.taps.windows.length * channels, self.backward, registers)
        length = tile if access == "shuffles" else tile * channels
        lanes = self._lanes(length, not self.backward, registers if access in ("flat", "pixels") else 1)
        is_tall = not geometry.arrays.is_large and (access == "lookups" or length <= _SHORT_ROW * lanes)
        permuted, side_sums = self._permuted(lanes), self._side_sums()
        return Schedule(self.order, access, source_lanes, lanes, permuted, is_tall, side_sums, overlaps)

    def _cuts(self) -> tuple[list[Cut], int, int]:
        """Of the outer axes and of the row; and the width of a band, and the most rows that it holds."""
        (*planes, last), row, windows = self.outer, self.geometry.row, self.taps.windows
        pixel_bytes = self.channels * self.formula.dtype.itemsize
        spacing = maximum(windows.most_read(2) - windows.most_read(1), 1)
        tile = even_part(row.results, maximum(_ROW_BYTES // (spacing * pixel_bytes), _HALOS * windows.halo))
        width = minimum(windows.most_read(tile), windows.length) if windows.clips else windows.most_read(tile)
        band_bytes = _BAND_BYTES // (4 if self.geometry.arrays.is_large else 1)
        rows = maximum(band_bytes // (maximum(width, tile) * pixel_bytes), 1)
        height = even_part(last.results, maximum(rows, 2 * self.backward * last.windows.halo))
        cuts = [*(Cut(1, axis.results) for axis in planes), Cut(height, -(-last.results // height))]
        cuts = [self.segments.get(n, cut) for n, cut in enumerate(cuts)]
        return [*cuts, Cut(tile, -(-row.results // tile))], width, rows

    def _scratch(self, elements: int) -> list[Scratch]:
        return [Scratch(elements * dtype.itemsize) for dtype in self.dtypes]

    def _band(self, width: int, rows: int, schedule: Schedule) -> Band:
        taps, vector = self.taps, max(schedule.source_lanes, schedule.lanes)
        # Loads run past the last source: for masked taps, and for whole vectors that are then shuffled.
        width += (taps.most - 1) * taps.windows.gap * taps.differ + MOST_SHUFFLED
        pitch = width * self.channels + 8 * vector
        pitch += -pitch % vector + self.formula.register
        scratch = self._scratch(rows * pitch)
        return Band(scratch, scratch if taps.has_totals or taps.quarter is not None else (), rows, pitch)

    def _buffers(self, tiles: Sequence[int], pitch: int) -> list[Buffer]:
        def buffer() -> Buffer:
            return Buffer(self._scratch(math.prod(shape) * pitch), dense_strides((*shape, pitch), 1)[:-1])

        shape = [minimum(a.windows.most_read(n), a.windows.length) for a, n in zip(self.outer, tiles)]
        buffers = [buffer()] if self.backward and self.order and not self.segments else []
        for n in self.segments:
            shape[n] = tiles[n] + 1
            buffers += [buffer()] * 2
        return buffers

    def _cost(self, schedule: Schedule) -> int:
        arrays, taps, sides = self.geometry.arrays, self.taps, [self.outer[n].windows for n in self.order]
        loads = 8 * len(sides) if self.segments else math.prod(minimum(w.size, w.length) for w in sides)
        loads += 8 if taps.has_totals else taps.most if taps.quarter is None else 6 * taps.passes + 6
        idle = -(-self.formula.register // min(schedule.source_lanes, schedule.lanes))
        elements = maximum(arrays.image.start.size, arrays.pooled.start.size)
        return arrays.nbytes + elements * sum(dtype.itemsize for dtype in self.dtypes) * loads * idle // 4

    def _compiled_row(self) -> tuple[Row, RowTaps]:
        row, taps = self.geometry.row, self.taps
        fixed = [*["size"] * self.is_unrolled, *["stride"] * (self.access in ("flat", "shuffles"))]
        fixed += ["gap"] * (self.access == "shuffles" and self.is_unrolled and taps.windows.span <= STRANDS)
        longest = maximum(row.windows.length, row.windows.outputs) * self.channels
        row = row._replace(is_short=row.is_short and longest < 2**30)
        most = Const(taps.most) if self.is_unrolled or (taps.differ and taps.most <= 4) else taps.most
        taps = taps._replace(windows=taps.windows.compiled(*fixed), most=most)
        return Row(row, self.channel).compiled(*fixed, sizes=self.geometry.arrays.sizes), taps

    def plan(self, overlaps: bool = False) -> Step:
        arrays, outer, backward = self.geometry.arrays, self.outer, self.backward
        cuts, width, rows = self._cuts()
        tiles = [minimum(cut.tile, axis.results) for cut, axis in zip(cuts, outer)]
        schedule = self._schedule(cuts[-1].tile, overlaps)
        band = self._band(width, even_part(tiles[-1], rows), schedule)
        stride = outer[-1].strides[backward]
        ahead = -(-AHEAD // 2 // maximum(abs(stride), 1)) * stride if self.order else AHEAD  # whole rows
        return pool_separably(
            Work(math.prod(cut.tiles for cut in cuts), self._cost(schedule)),
            arrays.tuned(backward, ahead=ahead, reads=arrays[backward].start.nbytes > SECOND_CACHE_BYTES),
            self.formula,
            unrolled(outer, 0 if backward or self.segments else UNROLLED_ROWS),
            *self._compiled_row(),
            band,
            [cut._replace(tiles=known_if(cut.tiles, 1)) for cut in cuts],
            self._buffers(tiles, band.pitch),
            schedule=schedule,
        )
