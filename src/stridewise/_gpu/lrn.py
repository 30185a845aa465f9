"""Local response normalization and its gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from stridewise._geometry.spec import spec
from stridewise._geometry.sums import Sums
from stridewise._gpu.cells import Cell, Reuse, choose_cell, compute
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import Index, number
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, holds, moved, read
from stridewise._gpu.language.values import MOST_UNROLLED, Value, constant, fma, select, total
from stridewise._gpu.language.views import View, merged
from stridewise._jit import minimum
from stridewise._problems.lrn import Halo, Lrn, LrnBackward, Norm
from stridewise._problems.transpose import Reblock, Side

_MOST_UNROLLED = 32  # places in a window


def lower(job: Job, problem: Lrn | LrnBackward, *views: View) -> None:
    if problem.norm.blocks:
        return _through_plain_layout(job, problem, views)
    window = tuple(
        Halo(axis, minimum(back, views[0].shape[axis] - 1), minimum(forward, views[0].shape[axis] - 1))
        for axis, back, forward in problem.norm.window
    )
    norm = problem.norm._replace(window=window)
    out, *others = merged([views[-1], *views[:-1]], [reach.axis for reach in window])
    if isinstance(problem, Lrn):
        return _forward(job, norm, others[0], [*others[1:], out])
    dy, x, *given = others
    y = given.pop(0) if problem.y_dtype is not None else None
    _backward(job, norm, dy, x, y, given[0] if given else None, out)


def _through_plain_layout(job: Job, problem: Lrn | LrnBackward, views: Sequence[View]) -> None:
    """A window that runs through blocks and lanes is a plain one once the channels are unblocked."""
    assert problem.norm.blocks
    axis, block, channels = problem.norm.blocks
    shape = (*problem.shape[:axis], channels, *problem.shape[axis + 1 : -1])
    same, inputs = tuple(range(len(shape))), len(problem.inputs)
    plains = [job.scratch(shape, view.dtype) for view in views]
    unblock = [Reblock(shape, axis, same, Side(view.dtype, block), Side(view.dtype, None)) for view in views]
    for step, view, plain in zip(unblock[:inputs], views, plains):
        job.lower(step, view, plain)
    norm = problem.norm._replace(blocks=None)
    lower(job, replace(problem, x=spec(shape, problem.x.dtype), norm=norm, shape=shape), *plains)
    for step, view, plain in list(zip(unblock, views, plains))[inputs:]:
        job.lower(step.gradient().problem, plain, view)


def _unrolls(norm: Norm) -> bool:
    sizes = [back + forward + 1 for _, back, forward in norm.window]
    return math.prod(sizes) <= _MOST_UNROLLED and max(sizes) <= MOST_UNROLLED


def _cell(kernel: Kernel, norm: Norm, out: View, x: View, costly: bool = False) -> Cell:
    return choose_cell(
        kernel, out, x, {reach.axis: Reuse(1, True) for reach in norm.window}, _unrolls(norm), costly
    )


def _shared(formula: Callable[[Point], Any], unrolled: bool) -> Callable[[Point], Any]:
    """Equal expressions are written once anyway; this saves the time to find that out."""
    known: dict[Any, Any] = {}

    def lookup(point: Point) -> Any:
        key = tuple(at.key if isinstance(at, Index) else at for at in point)
        if key not in known:
            known[key] = formula(point)
        return known[key]

    return lookup if unrolled else formula


def _box_sum(
    kernel: Kernel, window: Sequence[Halo], term: Callable[[Point], Value], sums: Sums, unrolled: bool
) -> Callable[[Point], Value]:
    """The function that sums `term` over a point's window, row by row."""
    if not window:
        return _shared(term, unrolled)
    (axis, back, forward), row = window[0], _box_sum(kernel, window[1:], term, sums, unrolled)
    count = back + forward + 1

    def box(point: Point) -> Value:
        turns = int(count) if unrolled else number(kernel, count, ("size", axis))
        first = point[axis] - (int(back) if unrolled else number(kernel, back, ("reach", axis)))
        return total(kernel, turns, lambda turn: row(moved(point, axis, first + turn)), sums, unrolled)

    return _shared(box, unrolled)


def _scales(kernel: Kernel, norm: Norm, x: View) -> Callable[[Point], Value]:
    sums = norm.sums(x.dtype)

    def square(point: Point) -> Value:
        value = convert(read(kernel, x, point), sums.dtype)
        return value * value

    squares = _box_sum(kernel, norm.window, square, sums, _unrolls(norm))
    return lambda point: fma(squares(point), norm.weight, norm.k)


def _reciprocal(value: Value) -> Value:
    return value.like(f"1.0 / {value}")


def _power(scale: Value, beta: float) -> Value:
    """`scale ** -beta`."""
    if beta == 0:
        return constant(scale.kernel, 1, scale.dtype)
    if beta == 1:
        return _reciprocal(scale)
    if beta in (0.5, 0.75):
        root = scale.call("rsqrt") if scale.dtype.itemsize == 4 else _reciprocal(scale.call("sqrt"))
        return root if beta == 0.5 else root * root.call("sqrt")
    if not float(beta).is_integer():
        return (scale.call("log2") * -beta).call("exp2")
    size = (scale.call("abs").call("log2") * -beta).call("exp2")
    return select(scale < 0, size * -1, size) if beta % 2 else size


def _inverse(scale: Value, beta: float) -> Value:
    """`1 / scale`, from the root that `_power` takes anyway if it takes one."""
    if beta not in (0.5, 0.75):
        return _reciprocal(scale)
    root = _power(scale, 0.5)
    return root * root


def _forward(job: Job, norm: Norm, x: View, outs: list[View]) -> None:
    kernel = job.kernel("lrn")
    scales = _scales(kernel, norm, x)

    def formula(point: Point) -> list[Value]:
        scale = scales(point)
        y = convert(read(kernel, x, point), scale.dtype) * _power(scale, norm.beta)
        return [convert(value, out.dtype) for value, out in zip((y, scale), outs)]

    compute(kernel, outs, _cell(kernel, norm, outs[0], x), formula)


def _backward(job: Job, norm: Norm, dy: View, x: View, y: View | None, scale: View | None, dx: View) -> None:
    sums, unrolled = norm.sums(x.dtype), _unrolls(norm)
    if scale is None and not unrolled:  # a loop within a loop would square the work
        scale, first = job.scratch(x.shape, sums.dtype, x.fastest_first()), job.kernel("lrn_scale")
        recomputed = _scales(first, norm, x)
        compute(first, [scale], _cell(first, norm, scale, x), lambda point: [recomputed(point)])
    kernel = job.kernel("lrn_backward")

    def at(view: View, point: Point) -> Value:
        return convert(read(kernel, view, point), sums.dtype)

    scale_at = (lambda point: at(scale, point)) if scale else _scales(kernel, norm, x)

    def pull(point: Point) -> Value:
        here = scale_at(point)
        result = at(y, point) if y else at(x, point) * _power(here, norm.beta)
        return select(holds(kernel, x, point), at(dy, point) * result * _inverse(here, norm.beta), 0)

    pulls = _box_sum(kernel, [reach.mirrored() for reach in norm.window], pull, sums, unrolled)

    def formula(point: Point) -> list[Value]:
        direct = at(dy, point) * _power(scale_at(point), norm.beta)
        factor = -2 * norm.weight * norm.beta
        return [convert(fma(at(x, point) * factor, pulls(point), direct) if factor else direct, dx.dtype)]

    compute(kernel, [dx], _cell(kernel, norm, dx, x, costly=len(norm.window) == 1), formula)
