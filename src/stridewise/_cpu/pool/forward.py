"""The choice of a kernel for maxima and averages."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stridewise._cpu.pool.axes import (
    MOST_INTERLEAVED,
    NO_CHANNELS,
    Line,
    Sizes,
    axes_of,
    axis_of,
    find_lines,
    interleaved,
    unpooled,
)
from stridewise._cpu.pool.channels import pool_channels
from stridewise._cpu.pool.job import Job
from stridewise._cpu.pool.reducers import STRANDS
from stridewise._cpu.pool.rows import pool_rows
from stridewise._cpu.pool.taps import pool_taps
from stridewise._cpu.pool.tiles import ROW_BYTES, channel_vectors, cut_rows, fits_rows, row_axis
from stridewise._geometry import dtypes
from stridewise._geometry.window import Window
from stridewise._jit import (
    DType,
    Operand,
    Scratch,
    Step,
    Work,
    f32,
    f64,
    fitting_lanes,
    i16,
    i32,
    i64,
    is_half,
    known_if,
    target,
    u8,
    unsigned,
)
from stridewise._problems.pool import AvgPool, MaxPool

LONGEST_SINGLE_SUM = 4096  # terms; a longer sum of floats is made in float64
_SHORTEST_FOR_TAPS = 4  # a shorter window would leave most lanes idle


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
    plan = _Planner(job, unpooled(lines), spatial, isinstance(problem, AvgPool) and problem.count_padding)
    return [plan.choose()]


def _max_job(
    problem: MaxPool, spatial: Sequence[Line], x: Operand, y: Operand, indices: Operand | None
) -> Job:
    dtype, encoding = problem.dtype, problem.encoding
    compute = u8 if dtype.kind == "b" else f32 if is_half(dtype) else dtypes.native(dtype)
    by_position = bool(encoding and encoding.steps)
    greatest = sum((line.size - 1) * line.step * (line.gap if by_position else 1) for line in spatial)
    # Padding has a code halfway up the range, to which a tap's own is added.
    size = next((size for size in (1, 2, 4) if size >= compute.itemsize and greatest < 256**size // 2 - 1), 8)
    job = Job(x, y, indices, dtype, compute, code=unsigned(size), by_position=by_position)
    if not encoding:
        return job
    repeats_edge = encoding.repeats_edge and any(line.window.before > 0 for line in spatial)  # type: ignore[union-attr]
    return job._replace(index_dtype=encoding.dtype, repeats_edge=repeats_edge, offset=encoding.offset)


def _avg_job(problem: AvgPool, x: Operand, y: Operand) -> Job:
    dtype, places = problem.dtype, problem.pooling.places
    compute = real = f64 if places > LONGEST_SINGLE_SUM else dtypes.accumulator(dtype)
    if dtype.kind in "iu" and dtype.itemsize <= 2:  # exact sums, in the narrowest lanes
        greatest = max(places, abs(problem.divisor or 1)) << 8 * dtype.itemsize
        compute = i16 if greatest <= 2**15 else i32 if greatest <= 2**31 else i64
        real = f32 if greatest <= 2**22 else f64  # so that the quotient rounds to the right side of a half
    return Job(
        x, y, None, dtype, compute, real=real, divisor=problem.divisor, counts_taps=not problem.divisor
    )


class _Planner:
    def __init__(self, job: Job, through: list[Line], spatial: list[Line], count_padding: bool) -> None:
        self.job, self.through, self.spatial, self.count_padding = job, through, spatial, count_padding
        self.sizes = Sizes(job.dtype.itemsize, job.index_dtype.itemsize if job.indices else 0)
        widest = max(job.compute, job.code if job.indices else job.compute, key=lambda dtype: dtype.itemsize)
        self.lanes = target().lanes(widest)
        taps = math.prod(min(line.size, line.length) for line in spatial)
        self.cost = job.pooled.size * taps * job.compute.itemsize // 2 + job.image.nbytes + job.pooled.nbytes

    def choose(self) -> Step:
        job, sizes, spatial = self.job, self.sizes, self.spatial
        fastest = self.through[-1] if self.through else NO_CHANNELS
        if fastest.image == sizes.value and fastest.length > MOST_INTERLEAVED:
            return self._channels()
        row = max(spatial, key=lambda line: line.number)
        channel = interleaved(self.through, row, sizes)
        steps = [line.step for line in spatial]
        # The two other kernels meet a window's taps out of order, and break ties by the lower code.
        if steps != sorted(steps, reverse=True) or (job.repeats_edge and row.window.before > 0):  # type: ignore[union-attr]
            return self._channels()
        through = self.through[:-1] if channel else self.through
        has_taps = row is spatial[-1] and row.gap == 1 and bool(channel or row.image == sizes.value)
        has_taps &= row.size >= _SHORTEST_FOR_TAPS
        if fits_rows(row, channel) and not (has_taps and row.outputs < row.size):
            return self._rows([*through, *(line for line in spatial if line is not row)], row, channel)
        return self._taps([*through, *spatial], channel) if has_taps else self._channels()

    def _channels(self) -> Step:
        job, sizes = self.job, self.sizes
        through, channel, lanes, slab = channel_vectors(self.through, self.lanes, sizes)
        lines = [*through, *self.spatial]
        is_dense = channel.image == sizes.value
        axes = axes_of(lines, **({} if is_dense else {"budget": 0}), count_padding=self.count_padding)
        last, slabs = self.spatial[-1], -(-channel.length // slab)
        has_strands = job.real is not None and last.size > STRANDS
        work = Work(slabs * math.prod(line.outputs for line in lines), self.cost * (1 if is_dense else 8))
        vectors = axis_of(channel, sizes)
        return pool_channels(
            work, job, axes, vectors, known_if(slabs, 1), slab, lanes=lanes, has_strands=has_strands
        )

    def _rows(self, outer: list[Line], row: Line, channel: Line | None) -> Step:
        job, window, outer = self.job, row.window, outer or [NO_CHANNELS]
        assert isinstance(window, Window)
        channels = channel.length if channel else 1
        tiles = -(-window.outputs * window.stride * channels * job.compute.itemsize // ROW_BYTES)
        tile = -(-window.outputs // tiles)
        starts = [window.start(min(n * tile, window.outputs - tile)) for n in (0, tiles - 1)]
        width = (tile - 1) * window.stride + window.span
        fewest = min(min(start + width, window.length) - max(start, 0) for start in starts) * channels
        lanes, pixels = fitting_lanes(fewest, self.lanes), fitting_lanes(tile, self.lanes)
        if row.image != self.sizes.value and not channel:
            lanes = min(lanes, 8)
        margin = max(window.before, 0) * channels
        tiling = cut_rows(
            outer[-1].outputs,
            window.outputs,
            tile,
            margin,
            width * channels,
            channels,
            lanes,
            pixels,
            job.compute.itemsize,
        )
        elements = tiling.band * tiling.pitch
        code: DType = job.compute if job.code is None else job.code
        scratch = (
            Scratch(elements * job.compute.itemsize),
            Scratch(elements * code.itemsize),
            Scratch(8 * (tile + pixels) * channels),
        )
        tasks = math.prod(line.outputs for line in outer[:-1]) * tiling.tasks
        return pool_rows(
            Work(tasks, self.cost),
            job,
            axes_of(outer, 9, count_padding=self.count_padding),
            row_axis(row, self.sizes, count_padding=self.count_padding),
            axis_of(channel or NO_CHANNELS, self.sizes),
            tiling.compiled(),
            scratch,
        )

    def _taps(self, lines: list[Line], channel: Line | None) -> Step:
        size, channels = min(lines[-1].size, lines[-1].length), channel.length if channel else 1
        widest = STRANDS if self.job.real is not None else self.lanes * (2 if size >= 8 * self.lanes else 1)
        pixels = min(widest, 1 << (size - 1).bit_length())
        return pool_taps(
            Work(math.prod(line.outputs for line in lines), self.cost),
            self.job,
            axes_of(lines, 0, count_padding=self.count_padding),
            axis_of(channel or NO_CHANNELS, self.sizes),
            channels=channels,
            pixels=pixels,
            is_long=size > pixels,
        )
