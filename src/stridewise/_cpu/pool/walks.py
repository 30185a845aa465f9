"""The order and the tiles in which the kernels of `indexed.py` visit the indices."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from stridewise._cpu.pool import indexed
from stridewise._cpu.pool.axes import MOST_INTERLEAVED, Line, Sizes, axis_of, find_lines, merged
from stridewise._cpu.pool.indexed import Walk
from stridewise._cpu.pool.job import Job
from stridewise._cpu.pool.windows import Anywhere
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
_FOLLOWING_COST = 32  # of one index, in bytes of copying


def check(problem: Scatter, lines: Sequence[Line], image: Operand, pooled: Operand, indices: Operand) -> Step:
    walker = _Walker(problem, lines, image, pooled, indices)
    walk, tasks = walker.walk(lambda line: True)
    work = Work(tasks, indices.size * 8)
    return indexed.check_indices(work, walker.job, walk, message=str(problem.bad_index()))


def scatter_steps(
    problem: Scatter, lines: Sequence[Line], image: Operand, pooled: Operand, indices: Operand
) -> list[Step]:
    walker = _Walker(problem, lines, image, pooled, indices)
    walk, tasks = walker.walk(walker.is_apart)
    work = Work(tasks, indices.size * _FOLLOWING_COST)
    return [*zero(image), indexed.scatter(work, walker.job, walk, adds=problem.adds)]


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
    tile = walker.tile(walker.is_apart)
    shape = tuple(n if walker.is_apart(line) else line.length for line, n in zip(walker.lines, tile))
    size = -(-math.prod(shape) // 512) * 64
    return [
        checked,
        indexed.gather_last(Work(tasks, cost), job, walk, dense_strides(shape, 1), Scratch(size), size),
    ]


class _Walker:
    def __init__(
        self, problem: Scatter, lines: Sequence[Line], image: Operand, pooled: Operand, indices: Operand
    ) -> None:
        self.problem, encoding = problem, problem.encoding
        self.lines = self._ordered(lines)
        by_position = encoding.steps is not None
        self.digits = [n for n, line in enumerate(self.lines) if not self.is_apart(line)]
        self.digits.sort(
            key=lambda n: (
                self.lines[n].step,
                self.lines[n].size if not by_position else self.lines[n].length,
            ),
            reverse=True,
        )
        self.greatest = encoding.limit
        reach = [
            encoding.limit,
            math.prod(problem.pooling.shape),
            sum(abs(line.image) * line.length for line in lines),
        ]
        for line in lines:
            if isinstance(window := line.window, Bins):
                reach.append((window.whole + 1) * (window.bins + 1))
            elif window:
                reach += [
                    window.length + abs(window.before) + window.span + window.stride,
                    line.step * line.gap,
                ]
        dtype = problem.dtype if problem.adds else unsigned(problem.dtype.itemsize)
        code = i32 if max(reach) < 2**30 else i64
        self.job = Job(
            image,
            pooled,
            indices,
            dtype,
            dtypes.accumulator(dtype),
            encoding.dtype,
            code,
            by_position,
            encoding.repeats_edge,
            encoding.offset,
        )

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

    def walk(self, may_cut: Callable[[Line], bool]) -> tuple[Walk, int]:
        """The kernel's argument, and its number of tasks."""
        problem, lines, job = self.problem, self.lines, self.job
        sizes = Sizes(job.dtype.itemsize, job.index_dtype.itemsize)
        axes = [axis_of(line, sizes if line is lines[-1] else None)._replace(shift=None) for line in lines]
        if problem.anywhere:
            for n in self.digits:
                axes[n] = axes[n]._replace(windows=Anywhere(lines[n].length))
        crop = [(line.shift, line.length) if line.window and problem.crop else None for line in lines]
        tile = self.tile(may_cut)
        tiles = [-(-line.outputs // n) for line, n in zip(lines, tile)]
        unused: Any = None
        shortest = lines[-1].outputs
        if blocks := problem.pooling.blocks:
            last, shortest = divmod(blocks.channels, blocks.block)
            unused = Const([line.number for line in lines].index(blocks.axis)), last, shortest
        lanes = fitting_lanes(shortest, target().lanes(i32) if lines[-1].indices == sizes.index else 8)
        real = f32 if self.greatest < 2**21 else f64 if self.greatest < 2**50 else None
        counts = [known_if(count, 1) for count in tiles]
        walk = Walk(
            axes,
            tile,
            counts,
            problem.encoding.limit,
            crop,
            unused,
            Const(tuple(self.digits)),
            real,
            Const(lanes),
        )
        return walk, math.prod(tiles)
