"""The choice of kernels for gradients and for unpooling."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stridewise._cpu.pool import walks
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
from stridewise._cpu.pool.channels import spread_channels
from stridewise._cpu.pool.forward import LONGEST_SINGLE_SUM
from stridewise._cpu.pool.job import Job
from stridewise._cpu.pool.spread_rows import layers_of, spread_rows
from stridewise._cpu.pool.tiles import ROW_BYTES, channel_vectors, cut_rows, fits_rows, row_axis
from stridewise._geometry import dtypes
from stridewise._geometry.bins import Bins
from stridewise._geometry.window import Window
from stridewise._jit import (
    Operand,
    Scratch,
    Step,
    Work,
    f64,
    fitting_lanes,
    is_half,
    known_if,
    target,
    unsigned,
)
from stridewise._problems.pool import AvgPoolBackward, Scatter

_MOST_SEARCHED = 16  # windows that an element looks through for its index; past that, scattering is faster
_MOST_PARTS = 16  # vectors that one step of `spread_rows` interleaves


def lower_average(problem: AvgPoolBackward, dy: Operand, dx: Operand) -> list[Step]:
    lines = [line._replace(step=0) for line in find_lines(problem.pooling, None, dx, dy, None, problem.box)]
    terms = math.prod(map(_readers, lines))
    is_long = terms > LONGEST_SINGLE_SUM or problem.pooling.places > 2**24
    real = f64 if is_long else dtypes.accumulator(problem.dtype)
    divisor = problem.divisor
    for n, line in enumerate(lines):
        if _is_covered(line):
            assert isinstance(window := line.window, Window)
            lines[n] = _broadcast(line)
            if not problem.divisor:
                divisor = (divisor or 1) * window.length
    job = Job(dx, dy, None, problem.dtype, real, real=real, divisor=divisor, counts_taps=not problem.divisor)
    return [_Planner(job, lines, terms, problem.count_padding).choose()]


def lower_scatter(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> list[Step]:
    encoding = problem.encoding
    lines = find_lines(problem.pooling, encoding, image, values, indices, problem.box)
    check = walks.check(problem, lines, image, values, indices)
    terms = math.prod(map(_readers, lines))
    # Scattering adds in another order than gathering, so where windows overlap only they decide.
    sparse = terms > _MOST_SEARCHED or any(isinstance(line.window, Bins) for line in lines)
    if problem.anywhere or (terms > 1 and (not problem.adds or (sparse and not is_half(problem.dtype)))):
        return [check, *walks.scatter_steps(problem, lines, image, values, indices)]
    dtype = problem.dtype if problem.adds else unsigned(problem.dtype.itemsize)
    compute = dtypes.accumulator(dtype) if problem.adds else dtype
    size = next(
        (size for size in (1, 2, 4) if size >= compute.itemsize and encoding.limit * 2 < 256**size), 8
    )
    repeats_edge = encoding.repeats_edge and any(line.window and not _is_inside(line) for line in lines)
    job = Job(
        image,
        values,
        indices,
        dtype,
        compute,
        encoding.dtype,
        unsigned(size),
        encoding.steps is not None,
        repeats_edge,
        encoding.offset,
    )
    planner = _Planner(job, lines, terms, False)
    if terms == 1 and not planner.has_vectors:
        return [check, *walks.scatter_steps(problem, lines, image, values, indices)]
    return [check, planner.choose()]


def _readers(line: Line) -> int:
    """The most windows that hold one element. Cutting a problem into parts does not change it."""
    window = line.window
    if isinstance(window, Bins):
        return -(-window.bins // window.whole) + 1
    return -(-window.size * math.gcd(window.stride, window.dilation) // window.stride) if window else 1


def _is_inside(line: Line) -> bool:
    return isinstance(line.window, Window) and len(line.window.interior()) == line.outputs


def _is_covered(line: Line) -> bool:
    """Whether one window is just the whole axis."""
    window = line.window
    return _is_inside(line) and line.outputs == 1 and window is not None and window.size == window.length


def _broadcast(line: Line) -> Line:
    return line._replace(window=None, outputs=line.length, shift=0, pooled=0)


class _Planner:
    def __init__(self, job: Job, lines: Sequence[Line], terms: int, count_padding: bool) -> None:
        self.job, self.overlaps, self.count_padding = job, terms > 1, count_padding
        self.through, self.spatial = unpooled(lines), [line for line in lines if line.window]
        self.sizes = Sizes(job.dtype.itemsize, job.index_dtype.itemsize if job.indices else 0)
        self.lanes = target().lanes(job.compute)
        self.cost = job.image.nbytes * (1 + min(terms, job.pooled.size)) + job.pooled.nbytes
        fastest = self.through[-1] if self.through else NO_CHANNELS
        self.has_channels = fastest.image == self.sizes.value and fastest.length > MOST_INTERLEAVED
        self.row = self.spatial[-1] if self.spatial else NO_CHANNELS
        self.channel = interleaved(self.through, self.row, self.sizes)
        self.has_rows = fits_rows(self.row, self.channel) and not job.repeats_edge
        if self.has_rows and self.channel:
            assert isinstance(self.row.window, Window)
            self.channel = (
                self.channel if self.channel.length * self.row.window.stride <= _MOST_PARTS else None
            )
        self.has_vectors = self.has_channels or self.has_rows

    def choose(self) -> Step:
        return self._rows() if self.has_rows and not self.has_channels else self._channels()

    def _channels(self) -> Step:
        through, channel, lanes, slab = channel_vectors(self.through, self.lanes, self.sizes)
        lines = [*through, *self.spatial]
        is_dense = channel.image == self.sizes.value
        options = {"backward": True, "count_padding": self.count_padding}
        axes, slabs = axes_of(lines, 27 if is_dense else 0, **options), -(-channel.length // slab)
        work = Work(slabs * math.prod(line.length for line in lines), self.cost * (1 if is_dense else 8))
        vectors = axis_of(channel, self.sizes, backward=True)
        return spread_channels(
            work, self.job, axes, vectors, known_if(slabs, 1), slab, lanes=lanes, overlaps=self.overlaps
        )

    def _rows(self) -> Step:
        job, row, window = self.job, self.row, self.row.window
        assert isinstance(window, Window)
        outer = [*(self.through[:-1] if self.channel else self.through), *self.spatial[:-1]] or [NO_CHANNELS]
        channels, size = self.channel.length if self.channel else 1, job.compute.itemsize
        tile = -(-row.length // -(-row.length * channels * size // ROW_BYTES))
        widest = self.lanes if self.channel or row.pooled == self.sizes.value else 8
        lanes, pixels = fitting_lanes(window.outputs, widest), fitting_lanes(tile * channels, self.lanes)
        layers = len(layers_of(window.size, window.stride, window.dilation))
        # A tile may start before its first window, or end after its last, by less than this.
        beyond = window.span + window.stride
        width = (tile + 2 * beyond + (lanes + 1) * window.stride) * channels
        tiling = cut_rows(
            outer[-1].length, row.length, tile, 2 * beyond * channels, width, channels, lanes, pixels, size
        )
        scratch = (
            Scratch(tiling.band * layers * tiling.pitch * size),
            Scratch(8 * (tiling.pitch + lanes * channels)),
        )
        return spread_rows(
            Work(math.prod(line.length for line in outer[:-1]) * tiling.tasks, self.cost),
            job,
            axes_of(outer, 9, backward=True, count_padding=self.count_padding),
            row_axis(row, self.sizes, backward=True, count_padding=self.count_padding),
            axis_of(self.channel or NO_CHANNELS, self.sizes),
            tiling.compiled(),
            scratch,
            overlaps=self.overlaps,
        )
