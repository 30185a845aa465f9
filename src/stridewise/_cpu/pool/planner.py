"""What choosing a forward and a backward kernel have in common: vector widths and the sizes of tasks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from stridewise._cpu.pool.axes import NO_CHANNELS, Line, Sizes, axis_of, unpooled
from stridewise._cpu.pool.bands import Rows, Tiling
from stridewise._cpu.pool.job import Axis, Job
from stridewise._cpu.pool.reducers import STRANDS
from stridewise._geometry.window import Window
from stridewise._jit import (
    CACHE_LINE,
    Const,
    DType,
    Operand,
    Scratch,
    Work,
    fitting_lanes,
    known_if,
    maximum,
    minimum,
    target,
)
from stridewise._runtime.machine import LARGE_RESULT_BYTES, STREAMING_BYTES

MOST_INTERLEAVED = 7  # more channels than this fill vectors by themselves
STRIDED_LANES = 8  # more streams than this would evict each other from one set of the cache
SHORT_SPAN = 9  # up to here, a row's dilation is compiled in
LONGEST_SPAN = 8192
_MOST_SHUFFLED = 8  # a longer stride needs too many shuffles for each vector
_ROW_BYTES, _BAND_BYTES, _SLAB_BYTES = 4096, 8192, 4096
_ROWS_AHEAD = 8192
_UNROLLED_TAPS, _UNROLLED_ROWS = 27, 9


def sized_up(job: Job, results: Sequence[Operand]) -> Job:
    """The job, told whether it is too large for the caches, and whether its results may stream past them."""
    size = sum(array.nbytes for array in (job.image, job.pooled, job.indices) if array)
    whole_lines = (s % CACHE_LINE == 0 or s == a.dtype.itemsize for a in results for s in a.strides)
    return job._replace(
        is_large=size > STREAMING_BYTES // 2,
        writes_ahead=sum(array.nbytes for array in results) > LARGE_RESULT_BYTES,
        streams=size > STREAMING_BYTES and all(whole_lines),
    )


def even_part(length: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `length`."""
    return -(-length // -(-length // maximum(most, 1)))


class Planner:
    """`spatial` is in the order that the kernels nest it; `row` is the array's last spatial axis."""

    backward = False

    def __init__(
        self, job: Job, lines: Sequence[Line], spatial: list[Line], widest: DType, count_padding: bool
    ) -> None:
        self.job, self.spatial, self.count_padding = job, spatial, count_padding
        self.through, self.lanes = unpooled(lines), target().lanes(widest)
        self.sizes = Sizes(job.dtype.itemsize, job.index_dtype.itemsize if job.indices else 0)
        self.row = max(spatial, key=lambda line: line.number, default=NO_CHANNELS)
        taps = math.prod(minimum(line.size, line.length) for line in spatial)
        self.cost = job.pooled.size * taps * job.compute.itemsize // 2 + job.image.nbytes + job.pooled.nbytes

    @property
    def fastest(self) -> Line:
        return self.through[-1] if self.through else NO_CHANNELS

    def results(self, line: Line) -> int:
        return line.length if self.backward else line.outputs

    def axes(self, lines: Sequence[Line], budget: int) -> tuple[Axis, ...]:
        """Lines as arguments, with the last windows unrolled as far as `budget` taps allow."""
        axes = []
        for line in reversed(lines):
            budget //= line.size
            axes.append(self.axis(line, unrolled=budget > 0))
        return tuple(reversed(axes))

    def axis(self, line: Line, sizes: Sizes | None = None, *, unrolled: bool = False) -> Axis:
        return axis_of(
            line, sizes, backward=self.backward, unrolled=unrolled, count_padding=self.count_padding
        )

    @property
    def has_channels(self) -> bool:
        """Whether vectors can lie along a dense axis that is not pooled."""
        return self.fastest.image == self.sizes.value and self.fastest.length > MOST_INTERLEAVED

    @property
    def has_rows(self) -> bool:
        """Whether the kernels with vectors along the row can unroll its window."""
        window = self.row.window
        is_small = (
            isinstance(window, Window) and window.stride <= _MOST_SHUFFLED and window.span <= LONGEST_SPAN
        )
        return is_small and self.row.size <= STRANDS and not self.job.compensated

    def dense_channels(self, most: int = MOST_INTERLEAVED) -> int:
        """How many channels lie side by side in each pixel of a row that is dense in every array, else 0."""
        dense = (self.sizes.value, self.sizes.value, self.sizes.indices)
        count = self.fastest.length if self.fastest.strides[:3] == dense else 1
        is_dense = self.row.strides[:3] == tuple([size * count for size in dense])
        is_short = not self.has_rows or count == 1 or count * self.row.size * self.row.gap <= LONGEST_SPAN
        if not (is_dense and is_short and count <= most):
            return 0
        return int(count) if count <= MOST_INTERLEAVED else count  # a few are compiled in

    def beside(self, channels: int) -> tuple[list[Line], Axis]:
        """The unpooled lines other than interleaved channels, and the axis of those."""
        if channels > 1:
            return self.through[:-1], self.axis(self.fastest, self.sizes)
        return self.through, self.axis(NO_CHANNELS)

    def registers_at_once(self) -> tuple[int, ...]:
        """How many registers a vector of channels may fill without spilling its states."""
        if self.backward or self.job.indices is None:
            return 4, 2
        if self.job.is_large and self.lanes * self.sizes.value < CACHE_LINE:
            return (2,)  # only whole cache lines can stream
        is_unrolled = math.prod(line.size for line in self.spatial) <= _UNROLLED_TAPS
        return (4, 2)[is_unrolled + (target().registers < 32) :]

    def along_channels(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments and options that both kernels of `channels.py` take."""
        channel, is_dense = self.fastest, self.fastest.image == self.sizes.value
        if is_dense:
            # Several registers at once hide the latency of a window's chain, if few lanes are done twice.
            most = self.registers_at_once() if channel.pooled in (0, self.sizes.value) else ()
            wider = [
                self.lanes * n
                for n in most
                if -channel.length % (self.lanes * n) * 8 <= channel.length >= self.lanes * n
            ]
            lanes, slab = (
                wider[0] if wider else fitting_lanes(channel.length, self.lanes),
                _SLAB_BYTES // self.sizes.value,
            )
        else:
            channel = max(
                self.through[::-1] or [channel], key=lambda line: minimum(line.length, STRIDED_LANES)
            )
            lanes = slab = fitting_lanes(channel.length, STRIDED_LANES)
        lines, slabs = (
            [*(line for line in self.through if line is not channel), *self.spatial],
            -(-channel.length // slab),
        )
        work = Work(slabs * math.prod(map(self.results, lines)), self.cost * (1 if is_dense else 8))
        axes = self.axes(lines, _UNROLLED_TAPS if is_dense else 0)
        outer = len(lines) - len(self.spatial)
        walk = (*range(outer), *sorted(range(outer, len(lines)), key=lambda n: -abs(lines[n].image)))
        arguments = work, self.job, axes, self.axis(channel, self.sizes), known_if(slabs, 1), slab
        return arguments, {"lanes": lanes, "walk": walk}

    def tile(self, pixel_elements: int) -> int:
        """The results in a tile of the row, if each takes so many elements of scratch."""
        most = _ROW_BYTES // (pixel_elements * self.job.compute.itemsize)
        halo = self.row.size * self.row.gap if self.has_rows else 0
        return even_part(self.results(self.row), maximum(most, 8 * halo))

    def along_rows(self, tiling: Tiling, width: int, scratch: Sequence[int]) -> tuple[Work, Rows]:
        """The arguments of a kernel with vectors along the row, with `tiling` completed.

        After its margin, a row of scratch holds `width` elements; each of `scratch` is the bytes of one.
        """
        job, row, size = self.job, self.row, self.job.compute.itemsize
        through, channel = self.beside(tiling.channels)
        outer = [*through, *(line for line in self.spatial if line is not row)] or [NO_CHANNELS]
        rows, vector = self.results(outer[-1]), max(tiling.lanes, tiling.pixels, target().lanes(job.compute))
        # Memory is busy only while a band is read, so a job that waits for it gets short bands.
        band = even_part(rows, _BAND_BYTES // (4 if job.is_large else 1) // (width * size))
        margin = tiling.margin + -tiling.margin % vector
        pitch = margin + width + (_MOST_SHUFFLED + 1) * tiling.channels + vector  # a last vector runs over
        tiling = tiling._replace(
            margin=margin,
            pitch=pitch + -pitch % vector,
            band=band,
            bands=-(-rows // band),
            tiles=-(-self.results(row) // tiling.tile),
        )
        if tiling.is_tall is None:
            tiling = tiling._replace(
                is_tall=band * vector > tiling.tile * tiling.channels and not job.is_large
            )
        assert isinstance(row.window, Window)
        axis = self.axis(row, self.sizes, unrolled=True)
        gap = Const(row.gap) if self.backward or row.window.span <= SHORT_SPAN else axis.windows.gap
        arguments = Rows(
            job._replace(streams=False, ahead=Const(_ROWS_AHEAD)),
            self.axes(outer, _UNROLLED_ROWS),
            axis._replace(windows=axis.windows._replace(stride=Const(row.window.stride), gap=gap)),
            channel,
            tiling.compiled(),
            tuple(Scratch(band * tiling.pitch * each) for each in scratch),
            Scratch(8 * (tiling.pitch + (tiling.step + vector) * tiling.channels)),
        )
        return Work(
            math.prod(map(self.results, outer[:-1])) * tiling.bands * tiling.tiles, self.cost
        ), arguments
