"""The order and the tiles in which the kernels of `indexed.py` visit the indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stridewise._cpu.pool import indexed
from stridewise._cpu.pool.axes import NO_CHANNELS, Line, Sizes, axis_of, encoded, find_lines, merged
from stridewise._cpu.pool.indexed import Measure, Walk
from stridewise._cpu.pool.job import Job
from stridewise._cpu.pool.planner import MOST_INTERLEAVED, STRIDED_LANES, sized_up
from stridewise._cpu.pool.windows import Anywhere, Listed
from stridewise._cpu.transpose import zero
from stridewise._geometry import dtypes
from stridewise._geometry.bins import Bins
from stridewise._geometry.spec import dense_strides
from stridewise._jit import (
    Const,
    Operand,
    Scratch,
    Step,
    Work,
    f32,
    f64,
    fitting_lanes,
    i32,
    i64,
    known_if,
    target,
    unsigned,
)
from stridewise._problems.pool import Gather, Scatter

_TILE = 4096  # indices
_LISTED_SIDE = 40
_SHORT_ROW = 128
_FOLLOWING_COST = 32  # of one index, in bytes of copying


def check(problem: Scatter, lines: Sequence[Line], image: Operand, pooled: Operand, indices: Operand) -> Step:
    walker = _Walker(problem, lines, image, pooled, indices)
    walk, tasks = walker.walk(lambda line: True)
    work = Work(tasks, indices.size * 8)
    row = walker.lines[-1]
    is_tall = (
        len(walker.lines) > 1
        and row.window is not None
        and row.outputs <= _SHORT_ROW
        and not (walker.job.is_large or walker.listed)
    )
    return indexed.check_indices(work, walker.job, walk, message=str(problem.bad_index()), is_tall=is_tall)


def scatter_steps(
    problem: Scatter, lines: Sequence[Line], image: Operand, pooled: Operand, indices: Operand
) -> list[Step]:
    walker = _Walker(problem, lines, image, pooled, indices)
    walk, tasks = walker.walk(walker.is_apart)
    work = Work(tasks, indices.size * _FOLLOWING_COST)
    apart = [n for n, line in enumerate(walker.lines) if walker.is_apart(line)]
    planes = (
        apart[0]
        if len(apart) == 1 and image.strides == dense_strides(image.shape, image.dtype.itemsize)
        else None
    )
    if (
        planes is not None
        and walker.lines[planes].image * walker.lines[planes].length == image.nbytes
        and not problem.pooling.blocks
    ):
        return [indexed.scatter(work, walker.job, walk, adds=problem.adds, planes=planes)]
    return [*zero(image), indexed.scatter(work, walker.job, walk, adds=problem.adds, planes=None)]


def long_scatter_steps(
    problem: Scatter,
    lines: Sequence[Line],
    image: Operand,
    pooled: Operand,
    indices: Operand,
    compensated: bool,
) -> list[Step]:
    """For sums too long for the image to hold: those of a tile are made in scratch, in float64."""
    walker = _Walker(problem, lines, image, pooled, indices)
    walk, tasks = walker.walk(walker.is_apart)
    job, (in_tile, size) = walker.job._replace(compute=f64, compensated=compensated), walker.numbering(walk)
    work, sums = Work(tasks, 2 * indices.size * _FOLLOWING_COST), (Scratch(8 * size),) * job.sum.count
    return [*zero(image), indexed.scatter_long(work, job, walk, in_tile, sums, size)]


def lower_gather(problem: Gather, image: Operand, indices: Operand, pooled: Operand) -> list[Step]:
    adjoint = Scatter(problem.pooling, problem.dtype, problem.encoding, problem.adds)
    lines = find_lines(problem.pooling, problem.encoding, image, pooled, indices)
    walker = _Walker(adjoint, lines, image, pooled, indices)
    job = walker.job._replace(dtype=unsigned(problem.dtype.itemsize))
    checked, cost = check(adjoint, lines, image, pooled, indices), indices.size * _FOLLOWING_COST
    overlaps = any(isinstance(w, Bins) or w.span > w.stride for w in problem.pooling.windows)
    if problem.adds or not (adjoint.anywhere or overlaps):
        walk, tasks = walker.walk(lambda line: True)
        return [checked, indexed.gather(Work(tasks, cost), job, walk)]
    walk, tasks = walker.walk(walker.is_apart)
    in_tile, size = walker.numbering(walk)
    return [checked, indexed.gather_last(Work(tasks, cost), job, walk, in_tile, Scratch(size), size)]


def _greatest(line: Line) -> int:
    """A bound on the numbers met in working out a line's windows."""
    window = line.window
    if isinstance(window, Bins):
        return (window.whole + 1) * (window.bins + 1)
    ends = window.length + abs(window.before) + window.span + window.stride if window else 0
    return max(ends, line.step * line.gap)


def _greatest_offset(problem: Scatter, lines: Sequence[Line]) -> int:
    return max(math.prod(problem.pooling.shape), sum(abs(line.image) * line.length for line in lines))


def _runs(line: Line) -> np.ndarray[Any, Any]:
    """The first position, the real taps and the skipped ones of each window."""
    windows = axis_of(line).windows
    windows = windows._make(field.value if isinstance(field, Const) else field for field in windows)
    runs = map(windows.reads, range(line.outputs))
    return np.array([(run.first, run.taps, run.skipped) for run in runs], np.int32).T.copy()


class _Walker:
    def __init__(
        self, problem: Scatter, lines: Sequence[Line], image: Operand, pooled: Operand, indices: Operand
    ) -> None:
        self.problem, encoding = problem, problem.encoding
        self.lines = self._ordered(lines)
        self.digits = sorted(
            (n for n, line in enumerate(self.lines) if not self.is_apart(line)), key=self._rank
        )
        dtype = problem.dtype if problem.adds else unsigned(problem.dtype.itemsize)
        code = (
            i32
            if max(encoding.limit, *map(_greatest, lines), _greatest_offset(problem, lines)) < 2**30
            else i64
        )
        job = Job(image, pooled, indices, dtype, dtypes.accumulator(dtype), code=code)
        self.job = sized_up(encoded(job, encoding, lines), [])._replace(reads_ahead=True)
        self.listed = {} if problem.anywhere or code == i64 else self._join_short_rows()

    def _join_short_rows(self) -> dict[int, Listed]:
        """Walk the last two lines as one if they are a small dense plane, and return their windows."""
        *_, rows, row = NO_CHANNELS, *self.lines
        is_dense = rows.strides[1:3] == (row.pooled * row.outputs, row.indices * row.outputs)
        if not (rows.window and row.window and is_dense and max(rows.outputs, row.outputs) <= _LISTED_SIDE):
            return {}
        self.lines[-2:] = rows._replace(outputs=1), row._replace(outputs=rows.outputs * row.outputs)
        tables = np.repeat(_runs(rows), row.outputs, axis=1), np.tile(_runs(row), rows.outputs)
        return {
            n: Listed._make([*table, known_if(line.gap, 1)])
            for n, table, line in zip((-2, -1), tables, (rows, row))
        }

    def _rank(self, n: int) -> tuple[int, bool]:
        """Greater steps first. Of two equal ones, one has a single value, and comes second."""
        line = self.lines[n]
        values = line.size if self.problem.encoding.steps is None else (line.window or line).length
        return -line.step, values == 1

    def _scale(self) -> int | Const | None:
        """The bytes from a position to the next, if positions lie evenly in the image array."""
        encoding, indexed = (
            self.problem.encoding,
            [line for line in self.lines if line.step and line.length > 1],
        )
        if (
            encoding.steps is None
            or self.problem.crop
            or math.prod(line.length for line in indexed) != encoding.limit
        ):
            return None
        scale = next((line.image for line in indexed if line.step == 1), 0)
        is_even = all(line.image == line.step * scale for line in indexed)
        return known_if(scale, self.job.dtype.itemsize) if is_even else None

    def is_apart(self, line: Line) -> bool:
        """Whether indices at different places along a line name different elements."""
        return line.window is None and not (self.problem.anywhere and line.step)

    def _ordered(self, lines: Sequence[Line]) -> list[Line]:
        """The lines with a long and dense one last, if that leaves rivals for an element in C order."""
        if blocks := self.problem.pooling.blocks:
            return [
                *merged(lines[: blocks.axis]),
                lines[blocks.axis],
                *merged(lines[blocks.axis + 1 : -1]),
                lines[-1],
            ]
        lines = sorted(merged(lines), key=lambda line: line.outputs > 1)
        movable = [line for line in lines if self.is_apart(line)]
        if movable and movable[-1] is lines[-1] and lines[-1].outputs <= MOST_INTERLEAVED:
            lines = [lines[-1], *lines[:-1]]
        for line in movable:
            if line.outputs > MOST_INTERLEAVED and abs(line.indices) < abs(lines[-1].indices):
                lines = [*(other for other in lines if other is not line), line]
        return lines

    def tile(self, may_cut: Callable[[Line], bool]) -> list[int]:
        tile, room = [], _TILE
        for line in reversed(self.lines):
            cuts = may_cut(line) and not (self.problem.pooling.blocks and line is self.lines[-1])
            tile.append(min(line.outputs, max(room, 1)) if cuts else line.outputs)
            room //= tile[-1]
        return tile[::-1]

    def numbering(self, walk: Walk) -> tuple[Measure, int]:
        """Numbers for the elements of a tile that only the lines apart cut, and a multiple of 64 above them.

        They go in the order of the walk, or else so that an index tells its number.
        """
        lines, tile, scale = self.lines, walk.tile, None
        shape = tuple(n if self.is_apart(line) else line.length for line, n in zip(lines, tile))
        numbers = dense_strides(shape, 1)
        if self.problem.anywhere and walk.scale is not None:
            apart = tuple(n if self.is_apart(line) else 1 for line, n in zip(lines, tile))
            scale, outer = (
                (math.prod(apart), 1) if self.is_apart(lines[-1]) else (1, self.problem.encoding.limit)
            )
            numbers = tuple(line.step * scale or n * outer for line, n in zip(lines, dense_strides(apart, 1)))
        return (numbers, scale), -(-math.prod(shape) // 64) * 64

    def walk(self, may_cut: Callable[[Line], bool]) -> tuple[Walk, int]:
        """The kernel's argument, and its number of tasks."""
        problem, lines, job = self.problem, self.lines, self.job
        sizes = Sizes(job.dtype.itemsize, job.index_dtype.itemsize)
        axes = [axis_of(line, sizes if line is lines[-1] else None)._replace(shift=None) for line in lines]
        if problem.anywhere:
            for n in self.digits:
                axes[n] = axes[n]._replace(windows=Anywhere(lines[n].length))
        for n, windows in self.listed.items():
            axes[n] = axes[n]._replace(windows=windows)
        crop = [(line.shift, line.length) if line.window and problem.crop else None for line in lines]
        tile = self.tile(may_cut)
        tiles = [-(-line.outputs // n) for line, n in zip(lines, tile)]
        unused: Any = None
        shortest = lines[-1].outputs
        if blocks := problem.pooling.blocks:
            last, shortest = divmod(blocks.channels, blocks.block)
            unused = Const([line.number for line in lines].index(blocks.axis)), last, shortest
        lanes = fitting_lanes(
            shortest, target().lanes(i32) if lines[-1].indices == sizes.indices else STRIDED_LANES
        )
        limit = problem.encoding.limit
        real = None if job.code == i64 else f32 if limit < 2**21 else f64
        counts = [known_if(count, 1) for count in tiles]
        walk = Walk(
            axes,
            tile,
            counts,
            limit,
            crop,
            unused,
            self._scale(),
            Const(tuple(self.digits)),
            real,
            Const(lanes),
        )
        return walk, math.prod(tiles)
