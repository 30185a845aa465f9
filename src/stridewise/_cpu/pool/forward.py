"""The choice of a kernel for maxima and averages."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stridewise._cpu.pool.axes import Line, encoded, find_lines
from stridewise._cpu.pool.bands import Tiling
from stridewise._cpu.pool.channels import pool_channels
from stridewise._cpu.pool.job import Job
from stridewise._cpu.pool.planner import LONGEST_SPAN, SHORT_SPAN, STRIDED_LANES, Planner, sized_up
from stridewise._cpu.pool.reducers import STRANDS
from stridewise._cpu.pool.rows import pool_rows
from stridewise._cpu.pool.taps import pool_taps
from stridewise._geometry import dtypes
from stridewise._geometry.sums import LONG_SUM, sums_for
from stridewise._geometry.window import Window
from stridewise._jit import (
    Operand,
    Step,
    Work,
    f32,
    f64,
    fitting_lanes,
    i16,
    i32,
    i64,
    is_half,
    maximum,
    minimum,
    target,
    u8,
    unsigned,
)
from stridewise._problems.pool import AvgPool, MaxPool
from stridewise._runtime.machine import SECOND_CACHE_BYTES

_SHORTEST_FOR_TAPS = 4  # a shorter window would leave most lanes idle
_UNROLLED_WINDOW = 64
_STEP_VECTORS = 8  # of columns, that stay in registers


def lower(problem: MaxPool | AvgPool, x: Operand, y: Operand, indices: Operand | None = None) -> list[Step]:
    pooling = problem.pooling
    encoding = problem.encoding if isinstance(problem, MaxPool) else None
    lines = find_lines(pooling, encoding, x, y, indices)
    if isinstance(problem, MaxPool):
        spatial = [lines[axis] for axis in pooling.axes]
        job = _max_job(problem, spatial, x, y, indices)
    else:
        spatial = [line._replace(step=0) for line in lines if line.window]
        job = _avg_job(problem, x, y)
    job = sized_up(job, [y, indices] if indices else [y])
    count_padding = isinstance(problem, AvgPool) and problem.count_padding
    return [_Planner(job, lines, spatial, job.code if indices else job.compute, count_padding).choose()]


def _max_job(
    problem: MaxPool, spatial: Sequence[Line], x: Operand, y: Operand, indices: Operand | None
) -> Job:
    dtype, encoding = problem.dtype, problem.encoding
    compute = u8 if dtype.kind == "b" else f32 if is_half(dtype) else dtypes.native(dtype)
    by_position = bool(encoding and encoding.steps)
    greatest = sum((line.size - 1) * line.step * (line.gap if by_position else 1) for line in spatial)
    # Padding has a code halfway up the range, to which a tap's own is added.
    size = next((size for size in (1, 2, 4) if size >= compute.itemsize and greatest < 256**size // 2 - 1), 8)
    job = Job(x, y, indices, dtype, compute, code=unsigned(size))
    return encoded(job, encoding, spatial) if encoding else job


def _avg_job(problem: AvgPool, x: Operand, y: Operand) -> Job:
    dtype, places = problem.dtype, problem.pooling.places
    *sides, row = [window.size for _, window in sorted(zip(problem.pooling.axes, problem.pooling.windows))]
    sums = sums_for(max([*sides, row // STRANDS]), dtype)  # each axis and strand has a sum of its own
    compute = real = f64 if places > LONG_SUM else sums.dtype
    if dtype.kind in "iu" and dtype.itemsize <= 2:  # exact sums, in the narrowest lanes
        greatest = max(places, abs(problem.divisor or 1)) << 8 * dtype.itemsize
        compute = i16 if greatest <= 2**15 else i32 if greatest <= 2**31 else i64
        real = f32 if greatest <= 2**22 else f64  # so that the quotient rounds to the right side of a half
    job = Job(x, y, None, dtype, compute, real=real, compensated=sums.compensated)
    return job._replace(divisor=problem.divisor, counts_taps=not problem.divisor)


def _step(window: Window, tile: int, channels: int, lanes: int) -> tuple[int, int]:
    """The outputs whose columns fill a few vectors, and the fewest in a tile that gets such a step."""

    def outputs(vectors: int) -> int:
        return max((vectors * lanes // channels - window.span) // window.stride + 1, 0)

    steps = -(-tile // outputs(_STEP_VECTORS))
    vectors = next(n for n in range(1, _STEP_VECTORS + 1) if outputs(n) * steps >= tile)
    step = outputs(vectors)
    return step, step if tile >= step else outputs(vectors - 1) + 1


class _Planner(Planner):
    def choose(self) -> Step:
        if self.has_channels:
            self._join_channels_to_row()
        row, channels, steps = self.row, self.dense_channels(), [line.step for line in self.spatial]
        # The other two kernels meet a window's taps out of order, and break ties by the lower code.
        codes_rise = steps == sorted(steps, reverse=True) and not (self.job.repeats_edge and row.before > 0)
        if self.has_channels or not codes_rise:
            return self._channels()
        has_taps = row is self.spatial[-1] and row.gap == 1 and row.size >= _SHORTEST_FOR_TAPS
        has_taps &= channels > 0 or row.image == self.sizes.value
        if self.has_rows and not (has_taps and row.outputs < row.size):
            return self._rows(channels)
        return self._taps(max(channels, 1)) if has_taps else self._channels()

    def _join_channels_to_row(self) -> None:
        """A wide window that moves by one pixel costs less in two passes. To those, channels are dilation."""
        row, window, sizes = self.row, self.row.window, [line.size for line in self.spatial]
        channels = self.dense_channels(LONGEST_SPAN)
        if not (self.has_rows and isinstance(window, Window) and window.stride == 1 and channels > 1):
            return
        if (
            math.prod(sizes) < 2.5 * (math.prod(sizes) // row.size + row.size)
            or self.job.by_position
            or self.job.repeats_edge
        ):
            return
        length, outputs, gap, before, after = (n * channels for n in (*window[:2], *window[4:]))
        window = Window(length, outputs, window.size, 1, gap, before, after)
        self.row = self.through.pop()._replace(
            number=row.number, window=window, length=length, outputs=outputs, step=row.step
        )
        self.spatial[self.spatial.index(row)] = self.row

    def _channels(self) -> Step:
        arguments, options = self.along_channels()
        return pool_channels(
            *arguments, **options, has_strands=self.job.real is not None and self.row.size > STRANDS
        )

    def _rows(self, dense_channels: int) -> Step:
        job, window, channels = self.job, self.row.window, max(dense_channels, 1)
        assert isinstance(window, Window)
        tile = self.tile(window.stride * channels)
        width = (tile - 1) * window.stride + window.span
        starts = window.start(0), window.start(window.outputs - tile)
        fewest = (
            minimum(*(minimum(start + width, window.length) - maximum(start, 0) for start in starts))
            * channels
        )
        is_dense = abs(self.row.image) == self.sizes.value * channels
        lanes, pixels = (
            fitting_lanes(fewest, self.lanes if is_dense else STRIDED_LANES),
            fitting_lanes(tile, self.lanes),
        )
        tiling = Tiling(tile, maximum(window.before, 0) * channels, channels, lanes, pixels, pixels, pixels)
        in_registers = dense_channels > 0 and window.span <= SHORT_SPAN and window.length * channels < 2**31
        in_registers &= window.stride * channels <= 12 and window.span * channels <= 4 * self.lanes
        if in_registers and target().has_masks:
            step, least = _step(window, tile, channels, self.lanes)
            is_tall = tile <= step * (1 if job.is_large else 4)
            tiling = tiling._replace(
                lanes=self.lanes, pixels=self.lanes, step=step, least=least, is_tall=is_tall
            )
        elif in_registers := in_registers and self.row.is_inside:
            tiling = tiling._replace(lanes=pixels)
        self.job = job._replace(reads_ahead=job.image.nbytes > SECOND_CACHE_BYTES)
        states = [job.compute] if job.real is not None else [job.compute, job.code]
        scratch = [] if in_registers else [dtype.itemsize for dtype in states]
        return pool_rows(*self.along_rows(tiling, width * channels, scratch), in_registers=in_registers)

    def _taps(self, channels: int) -> Step:
        through, channel = self.beside(channels)
        lines, size = [*through, *self.spatial], minimum(self.row.size, self.row.length)
        widest = STRANDS if self.job.real is not None else self.lanes * (2 if size >= 8 * self.lanes else 1)
        pixels = int(minimum(widest, 1 << (size - 1).bit_length()))
        work = Work(math.prod(line.outputs for line in lines), self.cost)
        axes = self.axes(lines, 0 if size > pixels else _UNROLLED_WINDOW)
        return pool_taps(
            work, self.job, axes, channel, channels=channels, pixels=pixels, is_long=size > pixels
        )
