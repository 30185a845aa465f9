"""The choice of kernels for gradients and for unpooling."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stridewise._cpu.pool import walks
from stridewise._cpu.pool.axes import Line, encoded, find_lines
from stridewise._cpu.pool.bands import Tiling
from stridewise._cpu.pool.channels import spread_channels
from stridewise._cpu.pool.job import Job
from stridewise._cpu.pool.planner import MOST_INTERLEAVED, STRIDED_LANES, Planner, sized_up
from stridewise._cpu.pool.spread_rows import layers_of, spread_rows
from stridewise._cpu.pool.taps import spread_taps
from stridewise._geometry import dtypes
from stridewise._geometry.bins import Bins
from stridewise._geometry.sums import LONG_SUM, Sums, sums_for
from stridewise._geometry.window import Window
from stridewise._jit import (
    Const,
    Operand,
    Scratch,
    Step,
    Work,
    f64,
    fitting_lanes,
    is_half,
    known_if,
    unsigned,
)
from stridewise._problems.pool import AvgPoolBackward, Scatter

_MOST_SEARCHED = 16  # windows that an element looks through for its index; past that, scattering is faster
_LARGEST_COMPILED_DIVISOR = 125
_SPARSE = 8  # elements for each window
_SHORTEST_FOR_TAPS = 6
_MOST_PARTS = 16  # vectors that one step of `spread_rows` interleaves


def lower_average(problem: AvgPoolBackward, dy: Operand, dx: Operand) -> list[Step]:
    lines = [line._replace(step=0) for line in find_lines(problem.pooling, None, dx, dy, None, problem.box)]
    terms = _terms(lines)
    sums = sums_for(max(line.window.readers for line in lines if line.window), problem.dtype)  # axis by axis
    real = f64 if terms > LONG_SUM or problem.pooling.places > 2**24 else sums.dtype
    divisor = problem.divisor
    for n, line in enumerate(lines):
        if _is_covered(line):
            lines[n] = line._replace(window=None, outputs=line.length, shift=0, pooled=0)
            if not problem.divisor:
                divisor = (divisor or 1) * line.size
    job = Job(dx, dy, None, problem.dtype, real, real=real, divisor=divisor, counts_taps=not problem.divisor)
    job = job._replace(compensated=sums.compensated)
    counts = [_fixed_count(line, problem.count_padding) for line in lines] if job.counts_taps else []
    if terms > 1 and 0 < (fixed := math.prod(counts, start=divisor or 1)) <= _LARGEST_COMPILED_DIVISOR:
        job = job._replace(divisor=Const(fixed), counts_taps=False)
    return [_Planner(job, lines, terms, problem.count_padding).choose()]


def _fixed_count(line: Line, count_padding: bool) -> int:
    """An axis's factor of the divisor, or 0 if that may differ between windows."""
    window = line.window
    if isinstance(window, Bins):
        return (window.whole - 1) // window.bins + 1 if (window.whole - 1) % window.bins == 0 else 0
    if window is None or line.is_inside:
        return line.size
    is_whole = window.start(window.outputs - 1) + window.span <= window.length + window.after
    return window.size if count_padding and is_whole else 0


def check_indices(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> Step:
    lines = find_lines(problem.pooling, problem.encoding, image, values, indices, problem.box)
    return walks.check(problem, lines, image, values, indices)


def lower_scatter(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> list[Step]:
    """For indices that have been checked."""
    encoding = problem.encoding
    lines = find_lines(problem.pooling, encoding, image, values, indices, problem.box)
    terms = _terms(lines)
    if problem.adds and (sums := sums_for(terms, problem.dtype)) != Sums(dtypes.accumulator(problem.dtype)):
        return walks.long_scatter_steps(problem, lines, image, values, indices, sums.compensated)
    if problem.anywhere or (_is_sparse(problem, lines, terms) if problem.adds else terms > 1):
        return walks.scatter_steps(problem, lines, image, values, indices)
    dtype = problem.dtype if problem.adds else unsigned(problem.dtype.itemsize)
    compute = dtypes.accumulator(dtype) if problem.adds else dtype
    size = next(
        (size for size in (1, 2, 4) if size >= compute.itemsize and encoding.limit * 2 < 256**size), 8
    )
    job = encoded(Job(image, values, indices, dtype, compute, code=unsigned(size)), encoding, lines)
    planner = _Planner(job, lines, terms, False)
    if terms == 1 and not planner.fills_vectors:
        return walks.scatter_steps(problem, lines, image, values, indices)
    return [planner.choose()]


def _is_sparse(problem: Scatter, lines: Sequence[Line], terms: int) -> bool:
    """Whether to follow each index, rather than let each element look for those that name it.

    The two add in different orders, so only what no stride and no restriction changes may decide.
    """
    if terms > 1 and is_half(problem.dtype):
        return False  # the image could not hold the partial sums
    windows = [line.window for line in lines if line.window]
    spacing = math.prod(window.stride if isinstance(window, Window) else _SPARSE for window in windows)
    if terms > 1 and problem.encoding.steps and lines[-1].window:
        spacing *= 2  # a position needs no decoding, and searching along a row needs shuffles
    return spacing >= _SPARSE or terms > _MOST_SEARCHED


def _terms(lines: Sequence[Line]) -> int:
    """The most windows that hold one element. Cutting a problem into parts does not change it."""
    return math.prod(line.window.readers for line in lines if line.window)


def _is_covered(line: Line) -> bool:
    """Whether one window is just the whole axis, which then is as good as not pooled."""
    window = line.window
    return isinstance(window, Window) and line.is_inside and window.size == window.length


class _Planner(Planner):
    backward = True

    def __init__(self, job: Job, lines: Sequence[Line], terms: int, count_padding: bool) -> None:
        spatial = [line for line in lines if line.window]
        super().__init__(sized_up(job, [job.image]), lines, spatial, job.compute, count_padding)
        self.overlaps = terms > 1

    @property
    def fills_vectors(self) -> bool:
        return self.has_channels or (self.has_rows and not self.job.repeats_edge and self.row.outputs > 2)

    def choose(self) -> Step:
        if self.fills_vectors and not self.has_channels:
            return self._rows()
        has_planes = any(line.length >= STRIDED_LANES for line in self.through)
        has_taps = self.row.window and self.row.gap == 1 and self.job.indices is None
        if has_taps and not self.has_channels and (self.row.size >= _SHORTEST_FOR_TAPS or not has_planes):
            return self._taps()
        arguments, options = self.along_channels()
        return spread_channels(*arguments, **options, overlaps=self.overlaps)

    def _taps(self) -> Step:
        lines, tile = [*self.through, *self.spatial], self.tile(1)
        tiles = -(-self.row.length // tile)
        sums = (Scratch((tile + self.lanes) * self.job.compute.itemsize),) * self.job.sum.count
        work = Work(tiles * math.prod(line.length for line in lines[:-1]), self.cost)
        outer, row = self.axes(lines[:-1], 0), self.axis(self.row, self.sizes)
        options = {"lanes": fitting_lanes(tile, self.lanes), "overlaps": self.overlaps}
        return spread_taps(
            work, self.job._replace(streams=False), outer, row, known_if(tiles, 1), tile, sums, **options
        )

    def _rows(self) -> Step:
        window = self.row.window
        assert isinstance(window, Window)
        dense_channels = self.dense_channels(min(MOST_INTERLEAVED, _MOST_PARTS // window.stride))
        channels = max(dense_channels, 1)
        tile = self.tile(channels)
        lanes = fitting_lanes(window.outputs, self.lanes if dense_channels else STRIDED_LANES)
        beyond = window.span + window.stride  # a tile starts less far before its first window, and ends so
        tiling = Tiling(
            tile, 2 * beyond * channels, channels, lanes, fitting_lanes(tile * channels, self.lanes)
        )
        width = (tile + 2 * beyond + (lanes + 1) * window.stride) * channels
        layers = len(layers_of(window.size, window.stride, window.dilation))
        return spread_rows(
            *self.along_rows(tiling, width, [layers * self.job.compute.itemsize]), overlaps=self.overlaps
        )
