"""The range of an array, and what clips a result to it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stridewise import _cpu
from stridewise._geometry.dtypes import accumulator, native
from stridewise._jit import (
    Const,
    DType,
    Grid,
    Operand,
    Pointer,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    any_of,
    concat,
    constant,
    f32,
    f64,
    fitting_lanes,
    i64,
    is_half,
    kernel,
    known_if,
    loop,
    maximum,
    minimum,
    repeat,
    runs,
    select,
    spans,
    split,
    target,
    when,
)
from stridewise._jit.system import atomic_load, atomic_replace
from stridewise._problems.clip import MARKS, Clamp, Range, Widen, ZeroMarked

_PIECE = 1 << 14  # elements in a task
_STRIDED_PIECE = 1 << 9  # so that the lines which one sample's task fetches stay for the next sample's
_CHAINS = 4  # of comparisons, side by side


class Rows(NamedTuple):
    """Arrays of one shape, as rows along the axis on which the first is densest."""

    outer: Grid
    length: Any
    steps: tuple[Any, ...]  # along a row, in each array

    @staticmethod
    def of(*arrays: Operand) -> Rows:
        order = sorted(range(len(arrays[0].shape)), key=lambda axis: -abs(arrays[0].strides[axis]))
        views = [array.transpose(order) for array in arrays]
        shape, strides = Grid.of(views[0].shape, *[view.strides for view in views], rank=2)
        steps = [known_if(own[-1], array.dtype.itemsize, 0) for own, array in zip(strides, arrays)]
        return Rows(Grid(shape[:-1], tuple([own[:-1] for own in strides])), shape[-1], tuple(steps))

    def work(self, cost: int, piece: int = _PIECE, samples: int = 1) -> Work:
        return Work(-(-self.outer.size * self.length // piece) * samples, cost)

    def within(self, task: Value, piece: int = _PIECE) -> Iterator[tuple[list[Value], Value, Value]]:
        """The runs of a task: each array's offset of the row, and the start and stop in that."""
        stop = minimum(task * piece + piece, self.outer.size * self.length)
        for row, first, last in runs(task * piece, stop, self.length):
            yield self.outer.offsets(row), first, last


def lower(problem: Range | Widen | Clamp | ZeroMarked, *operands: Operand) -> list[Step]:
    if isinstance(problem, Range):
        return _lower_range(problem.axes, *operands)
    if isinstance(problem, Widen):
        grid, ends = _samples(*operands), [array.strides[-1] for array in operands]
        return [_widen(Work(grid.size, 64 * grid.size), *operands, grid, ends, problem.fill)]
    if isinstance(problem, ZeroMarked):
        x, marks, y = operands
        rows = Rows.of(y, x, marks)
        return [_zero_marked(rows.work(2 * y.nbytes), y, x, marks, rows, dtypes=(x.dtype, y.dtype))]
    x, limits, y, *marked = operands
    each = limits.strided(
        y.shape, [0 if n == 1 else step for n, step in zip(limits.shape[:-1], limits.strides)]
    )
    rows, written = Rows.of(y, each, *marked), marked[0] if marked else None
    clamp = _clamp(rows.work(y.nbytes), y, limits, written, rows, limits.strides[-1], dtype=y.dtype)
    return [*_cpu.lower(problem.resize, (x, y)), clamp]


def _samples(limits: Operand, *arrays: Operand) -> Grid:
    rank = len(limits.shape) - 1
    return Grid.of(limits.shape[:rank], *[array.strides[:rank] for array in (limits, *arrays)])


def _lower_range(axes: Sequence[int], x: Operand, limits: Operand) -> list[Step]:
    samples, rows, end = _samples(limits, x), Rows.of(x.transpose(axes)), limits.strides[-1]
    is_dense, sums = isinstance(rows.steps[0], Const), accumulator(x.dtype)
    piece, lanes = _PIECE if is_dense else _STRIDED_PIECE, target().lanes(sums) * (_CHAINS if is_dense else 1)
    work, lanes = rows.work(x.nbytes, piece, samples.size), fitting_lanes(rows.length, lanes)
    return [
        _clear(Work(samples.size, limits.nbytes), limits, samples, end),
        _range(work, x, limits, samples, rows, end, dtype=x.dtype, lanes=lanes, piece=piece),
    ]


@kernel
def _clear(tasks: Tasks, limits: Pointer, samples: Grid, end: Value) -> None:
    for offset, _ in samples.walk(tasks.start, tasks.stop):
        (limits + offset).store(constant([math.inf, -math.inf], f64), step=end)


@kernel
def _range(
    tasks: Tasks,
    x: Pointer,
    limits: Pointer,
    samples: Grid,
    rows: Rows,
    end: Value,
    *,
    dtype: DType,
    lanes: int,
    piece: int,
) -> None:
    sums, (step,) = accumulator(dtype), rows.steps
    for task in tasks:
        part, sample = divmod(task, samples.size)
        in_limits, in_x = samples.offsets(sample)
        low, high = (Var(constant(start, sums, lanes)) for start in (math.inf, -math.inf))
        for (row,), first, stop in rows.within(part, piece):
            for at in loop(first, stop, lanes):  # an element may count twice
                place = x + in_x + row + minimum(at, rows.length - lanes) * step
                values = place.load(dtype, lanes, step=step).to(sums)
                low.value, high.value = minimum(values, low.value), maximum(values, high.value)
        _merge(limits + in_limits, low.value, minimum)
        _merge(limits + in_limits + end, high.value, maximum)


def _merge(limit: Pointer, values: Value, better: Callable[[Value, Value], Value]) -> None:
    """Other threads merge theirs too, and the order does not matter."""
    while values.lanes > 1:
        values = functools.reduce(better, split(values, values.lanes // 2))
    for leave_if in repeat():
        old = atomic_load(limit)
        new = better(values.to(f64) + 0.0, old.view(f64)).view(i64)
        leave_if(new == old)
        leave_if(atomic_replace(limit, old, new))


@kernel
def _widen(
    tasks: Tasks, own: Pointer, reached: Pointer, y: Pointer, grid: Grid, ends: list[Value], fill: Value
) -> None:
    for offsets in grid.walk(tasks.start, tasks.stop):
        (low, high), (least, most) = (
            (array + offset).load(f64, 2, step=end)
            for array, offset, end in zip((own, reached), offsets, ends)
        )
        widened = concat([minimum(fill, low), maximum(fill, high)])
        (y + offsets[2]).store(
            select((least <= fill) & (fill <= most), widened, concat([low, high])), step=ends[2]
        )


def _comparable(values: Value) -> Value:
    return values.to(f32) if is_half(values.dtype) else values


@kernel
def _clamp(
    tasks: Tasks, y: Pointer, limits: Pointer, marks: Pointer | None, rows: Rows, end: Value, *, dtype: DType
) -> None:
    step, limits_step, *marks_step = rows.steps
    is_one_sample = isinstance(limits_step, int) and not limits_step

    def cast(low: Value, high: Value) -> list[Value]:
        pair = select(low <= high, low, -math.inf), select(low <= high, high, math.inf)
        return [_comparable(limit.to(native(dtype))) for limit in pair]

    for task in tasks:
        for (row, own, *marked), first, stop in rows.within(task):
            low, high = cast(*(limits + own).load(f64, 2, step=end))
            for span in spans(stop, 2 * target().lanes(f32 if is_half(dtype) else dtype), first):
                if not is_one_sample:
                    low, high = cast(*[span.load(limits + own + at, f64, limits_step) for at in (0, end)])
                values = _comparable(span.load(y + row, dtype, step))
                is_outside = (values < low) | (values > high)
                with when(any_of(is_outside)):
                    span.store(y + row, minimum(high, maximum(low, values)), dtype, step)
                if marks is not None:
                    span.store(marks + marked[0], is_outside.wrap(MARKS), MARKS, marks_step[0])


@kernel
def _zero_marked(
    tasks: Tasks, y: Pointer, x: Pointer, marks: Pointer, rows: Rows, *, dtypes: tuple[DType, DType]
) -> None:
    for task in tasks:
        for (in_y, in_x, in_marks), first, stop in rows.within(task):
            for span in spans(stop, target().lanes(f32), first):
                values = _comparable(span.load(x + in_x, dtypes[0], rows.steps[1]))
                is_marked = span.load(marks + in_marks, MARKS, rows.steps[2]) != 0
                span.store(y + in_y, select(is_marked, 0, values), dtypes[1], rows.steps[0])
