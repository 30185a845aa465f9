"""The order and the boxes in which the kernels of `indexed` and `checks` visit the indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from stridewise._cpu.pool import checks, indexed
from stridewise._cpu.pool.arrays import AHEAD, Arrays
from stridewise._cpu.pool.axes import Axis, merged
from stridewise._cpu.pool.formulas import Numbering
from stridewise._cpu.pool.geometry import FEW_CHANNELS, STRIDED_LANES, axes_of, even_part, steps_of
from stridewise._cpu.pool.indexed import Destination
from stridewise._cpu.pool.walks import Walk
from stridewise._cpu.transpose import zero
from stridewise._geometry.spec import dense_strides
from stridewise._geometry.sums import Sums
from stridewise._jit import (
    Const,
    DType,
    Scratch,
    Step,
    Work,
    f32,
    f64,
    fitting_lanes,
    i32,
    i64,
    known_if,
    maximum,
    target,
    u16,
)
from stridewise._problems.pool import Scatter
from stridewise._runtime.machine import LARGE_RESULT_BYTES

_BOX = 16384  # elements
_HALOS = 8  # a box is this many windows long, for it visits those at its ends twice
_JOINED_ROW = 40
_FEW_ROWS = 5  # of a window, that a check tries one by one
_PLANES = 16  # that a check takes together
_CHECKING_COST, FOLLOWING_COST = 8, 32  # of one index, in bytes of copying


class Walker:
    """For a `Scatter`, or the `Gather` that is its adjoint. A check may take the indices in any order."""

    def __init__(self, problem: Scatter, arrays: Arrays, is_check: bool = False) -> None:
        self.problem, self.arrays, self.is_check = problem, arrays, is_check
        pooling, encoding = problem.pooling, problem.encoding
        axes = axes_of(pooling, arrays, steps_of(pooling, encoding), box=problem.box)
        self.axes = axes = self._ordered(axes)
        self.digits = sorted((n for n, axis in enumerate(axes) if not self._is_apart(axis)), key=self._rank)
        self.box = self._box()
        greatest = encoding.limit + arrays.pooled.start.size + math.prod(pooling.shape)
        greatest += sum(abs(axis.image) * axis.results + axis.index_step * axis.windows.gap for axis in axes)
        code = i32 if greatest < 2**30 and all(axis.is_short for axis in axes) else i64
        repeats_edge = encoding.repeats_edge and any(axis.windows.clips for axis in axes)
        self.numbering = Numbering(code, encoding.steps is not None, repeats_edge, encoding.offset)
        self.joins_rows = False
        if len(axes) > 1 and not pooling.blocks and code == i32:
            (rows, row), width = axes[-2:], axes[-1].windows.outputs
            if rows.is_pooled and width <= _JOINED_ROW:
                self.joins_rows = (rows.pooled, rows.indices) == (row.pooled * width, row.indices * width)

    def _is_apart(self, axis: Axis) -> bool:
        """Whether indices at different places along an axis name different elements."""
        return not axis.is_pooled and not (self.problem.anywhere and axis.index_step)

    def _rank(self, n: int) -> tuple[int, bool]:
        """Greater steps first. Of two equal ones, one has a single value, and comes second."""
        step, windows = self.axes[n].index_step, self.axes[n].windows
        return -step, (windows.size if self.problem.encoding.steps is None else windows.length) == 1

    def _ordered(self, axes: Sequence[Axis]) -> list[Axis]:
        """As the image lies, so far as that leaves rivals for an element in C order."""
        if blocks := self.problem.pooling.blocks:
            before, after = merged(axes[: blocks.axis]), merged(axes[blocks.axis + 1 : -1])
            self.block_axis = len(before)
            return [*before, axes[blocks.axis], *after, axes[-1]]
        if self.is_check:
            return sorted(merged(axes), key=lambda axis: (axis.windows.outputs > 1, -abs(axis.indices)))
        ordered = merged(axes)
        inner = [a for a in ordered if self._is_apart(a) and abs(a.image) < abs(ordered[-1].image)]
        *outer, last = [*(axis for axis in ordered if not any(axis is each for each in inner)), *inner]
        has_few = not (last.is_pooled or last.index_step) and last.results <= FEW_CHANNELS
        if not (has_few and outer and outer[-1].is_pooled):
            return [*outer, last]
        # A few channels make too short a loop, so the row, or a plane of short rows, goes inside them.
        is_short = len(outer) > 1 and outer[-2].is_pooled and outer[-1].windows.outputs <= _JOINED_ROW
        inside = 2 if is_short else 1
        return [*outer[:-inside], last, *outer[-inside:]]

    def _box(self) -> list[int]:
        """Only the first axes are cut: those that are apart, and the first pooled one."""
        box, inside = [axis.results for axis in self.axes], math.prod(axis.results for axis in self.axes)
        for n, axis in enumerate(self.axes[: -1 if self.problem.pooling.blocks else None]):
            if self.problem.anywhere and not self._is_apart(axis):
                break
            inside //= axis.results
            least = _HALOS * axis.windows.span if axis.is_pooled else _PLANES if self.is_check else 1
            box[n] = even_part(axis.results, maximum(_BOX // inside, least))
            if axis.is_pooled and not (self.is_check and axis.windows.outputs == 1):
                break
        return box

    def _step(
        self, kernel: Any, *arguments: Any, fixed: Sequence[str] = (), lane: DType = i32, **constants: Any
    ) -> Step:
        arrays, (*outer, row), limit = self.arrays, self.axes, self.problem.encoding.limit
        shortest, unused = row.windows.outputs * (outer[-1].windows.outputs if self.joins_rows else 1), None
        if blocks := self.problem.pooling.blocks:
            last, shortest = divmod(blocks.channels, blocks.block)
            unused = Const(self.block_axis), last, shortest
        boxes = [-(-axis.results // n) for axis, n in zip(self.axes, self.box)]
        lanes = target().lanes(lane) if row.indices == arrays.sizes[2] else STRIDED_LANES
        walk = Walk(
            [*(axis.compiled(*fixed) for axis in outer), row.compiled(*fixed, sizes=arrays.sizes)],
            self.numbering,
            limit,
            self.box,
            [known_if(count, 1) for count in boxes],
            unused,
            Const(tuple(self.digits)),
            self.problem.anywhere,
            self.joins_rows,
            f32 if maximum(limit, shortest) < 2**21 else f64,
            Const(fitting_lanes(shortest, lanes)),
        )
        cost = arrays.pooled.start.size * (_CHECKING_COST if self.is_check else FOLLOWING_COST)
        work = Work(math.prod(boxes), cost + arrays.image.start.nbytes * (not self.is_check))
        tuned = arrays.tuned(backward=True, reads=True, ahead=AHEAD // 4)._replace(pooled=arrays.pooled)
        return kernel(work, tuned, walk, *arguments, **constants)

    def _destination(self, in_copy: bool = False) -> Destination:
        """An index tells its offset at once if positions lie evenly, and in the order of the walk."""
        strides = dense_strides(tuple(self.box), 1) if in_copy else tuple(axis.image for axis in self.axes)
        if self.problem.encoding.steps is None or self.problem.crop:
            return Destination(strides, None)
        told = [(axis.index_step, stride) for axis, stride in zip(self.axes, strides) if axis.index_step]
        steps = dense_strides(tuple(a.results for a in self.axes if a.index_step), 1)
        scale = told[-1][1] if told else 0
        if any(pair != (step, step * scale) for pair, step in zip(told, steps)):
            return Destination(strides, None)
        self.joins_rows = self.joins_rows and all(axis.index_step for axis in self.axes[-2:])
        element = 1 if in_copy else self.arrays.sizes[0]
        return Destination([*strides[:-1], known_if(strides[-1], element)], known_if(scale, element))

    def check(self, leaves_distances: bool = False) -> Step:
        problem, (*sides, last), inner = self.problem, [self.axes[n] for n in self.digits], None
        if (self.joins_rows or self.axes[-1].is_pooled) and not problem.pooling.blocks:
            outer = self.axes[: -1 - self.joins_rows]
            inner = max((n for n, axis in enumerate(outer) if not axis.is_pooled), default=None)
        by_rows = not (problem.anywhere or problem.pooling.adaptive or self.numbering.repeats_edge)
        by_rows &= self.numbering.weight(last) == 1 and math.prod(a.windows.size for a in sides) <= _FEW_ROWS
        by_rows &= sum(a.windows.size * self.numbering.weight(a) for a in (*sides, last)) < checks.SHORT_CODES
        return self._step(
            checks.check_indices,
            fixed=["size"] * by_rows,
            lane=u16 if by_rows else i32,
            message=str(problem.bad_index()),
            inner=inner,
            by_rows=by_rows,
            leaves_distances=leaves_distances,
        )

    def scatter(self) -> list[Step]:
        size = self.arrays.sizes[0]
        dense = dense_strides(tuple(axis.results for axis in self.axes), size)
        zeroes = all(axis.image == stride or axis.results == 1 for axis, stride in zip(self.axes, dense))
        zeroes = zeroes and math.prod(self.box) * size <= LARGE_RESULT_BYTES
        step = self._step(indexed.scatter, self._destination(), adds=self.problem.adds, zeroes=zeroes)
        return [step] if zeroes else [*zero(self.arrays.image.start), step]

    def scatter_wider(self, sums: Sums) -> Step:
        size = math.prod(self.box)
        scratch = [Scratch((size + target().lanes(i32)) * sums.dtype.itemsize)] * (1 + sums.compensated)
        return self._step(indexed.scatter_wider, self._destination(in_copy=True), scratch, size, sums)

    def gather(self) -> Step:
        if self.problem.adds or not (self.problem.anywhere or self.problem.pooling.readers > 1):
            return self._step(indexed.gather, self._destination())
        scratch = Scratch(math.prod(self.box) * self.arrays.sizes[0])
        return self._step(indexed.gather_last, self._destination(in_copy=True), scratch)
