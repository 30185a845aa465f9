"""Patches are a move whose reads are masked or bent at the edges; fold is a gather."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from stridewise._geometry.edges import bring_inside
from stridewise._geometry.slide import Slide
from stridewise._gpu import covering
from stridewise._gpu.cells import Cell, choose_cell, compute
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import Whole, greatest, inside, least, number
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, read
from stridewise._gpu.language.values import (
    Mask,
    State,
    Value,
    added,
    both,
    constant,
    divide,
    empty_sum,
    select,
    select_each,
    sum_of,
)
from stridewise._gpu.language.views import VECTOR_BYTES, View
from stridewise._gpu.transpose import bits_of, fill, move
from stridewise._problems.patches import Cut, Fold, FoldGradient, Patches

_MOST_IN_CELL = 128


def lower(job: Job, problem: Patches | Fold | FoldGradient, x: View, y: View) -> None:
    if isinstance(problem, Patches):
        _patches(job, problem, x, y)
    elif isinstance(problem, Fold):
        _fold(job, problem, x, y)
    else:
        _fold_gradient(job, problem.fold, x, y)


def _image_order(cut: Cut, patches: View) -> View:
    """The patches with the image's axes first, the grid along the spatial ones, and then the window's."""
    return patches.permuted([cut.order.index(axis) for axis in range(len(cut.order))])


def _element(kernel: Kernel, slide: Slide, output: Whole, place: Whole) -> tuple[Whole, Mask]:
    """The element that a tap reads, and whether it is no hole."""
    window = slide.window
    position = output * window.stride + place * window.dilation - int(window.before)
    if slide.edge != "constant":
        period = slide.period and number(kernel, slide.period, ("period", slide.axis))
        position = bring_inside(
            slide.edge,
            position,
            number(kernel, window.length, ("whole", slide.axis)),
            period,
            least,
            greatest,
        )
    element, hole = divmod(position, slide.inflate)
    return element, hole < 1


def _cut(kernel: Kernel, cut: Cut, x: View, y: View, formula: Callable[[Point, Point, Mask], Value]) -> None:
    """Store `formula(point, element of x, whether it is real)` in `y`, which is in `_image_order`."""
    rank, taps = len(cut.shape), len(cut.slides)
    strides = [*x.strides[:rank], *[0] * taps, *x.strides[rank:]]
    for place, slide in enumerate(cut.slides, rank):
        strides[place] = strides[slide.axis] * slide.window.dilation
        strides[slide.axis] *= slide.window.stride

    def tap(point: Point) -> Value:
        at, real = [*point[:rank], *point[rank + taps :]], []
        for place, slide in enumerate(cut.slides, rank):
            at[slide.axis], no_hole = _element(kernel, slide, point[slide.axis], point[place])
            real.append(no_hole)
        return formula(point, tuple(at), both(*real))

    if kernel.tailored and (cell := _window_cell(cut, x, y)):
        compute(kernel, [y], cell, lambda point: [tap(point)])
    else:
        move(kernel, y, x._replace(shape=y.shape, strides=tuple(strides)), tap)


def _window_cell(cut: Cut, x: View, y: View) -> Cell | None:
    """If the grid is the fastest axis on both sides: a vector of it, with every tap along it."""
    for place, slide in enumerate(cut.slides, len(cut.shape)):
        if y.fastest_first()[:1] == [slide.axis] and x.strides[slide.axis] == 1:
            vector = math.gcd(VECTOR_BYTES // y.dtype.itemsize, y.shape[slide.axis])
            if vector > 1 and vector * slide.window.size <= _MOST_IN_CELL:
                return Cell({slide.axis: vector, place: slide.window.size})
    return None


def _patches(job: Job, problem: Patches, x: View, y: View) -> None:
    if not x.size:
        return fill(job, y, problem.fill)
    x, y = x.as_bits(), _image_order(problem.cut, y).as_bits()
    kernel = job.kernel("patches")

    def formula(point: Point, element: Point, real: Mask) -> Value:
        return read(kernel, x, element, real, bits_of(kernel, problem.fill, y, point[-1]))

    _cut(kernel, problem.cut, x, y, formula)


def _weights(job: Job, fold: Fold) -> View | None:
    return None if fold.weights is None else job.table(fold.weight_table())


def _sums(
    job: Job, kernel: Kernel, fold: Fold, patches: View | None, out: View, finish: Callable[..., Value]
) -> None:
    """Store `finish(point, sum of weight * value, sum of weights)`; without patches the first sum is 0."""
    slides, sums, weights = fold.cut.slides, fold.sums.dtype, _weights(job, fold)
    coverings = {
        slide.axis: covering.by_window(kernel, slide.axis, slide.window, slide.inflate)
        if slide.edge == "constant"
        else covering.by_table(job, kernel, slide)
        for slide in slides
    }

    def formula(point: Point) -> list[Value]:
        def visit(taps: dict[int, covering.Tap], real: Mask, state: State) -> State:
            total, mass = state[: len(nothing)], state[len(nothing) :]
            places = [tap.place for tap in taps.values()]
            weight = read(kernel, weights, places, real) if weights else constant(kernel, 1, sums)
            if patches:
                at = [taps[axis].output if axis in taps else at for axis, at in enumerate(point)]
                value = convert(read(kernel, patches, at + places, real), sums)
                if weights:
                    total = select_each(weight.differs(0), added(total, value, weight), total)
                else:
                    total = added(total, value)
            if fold.mean:
                on_grid = [
                    inside(taps[s.axis].output, number(kernel, s.window.outputs, ("grid", s.axis)))
                    for s in slides
                ]
                mass = added(mass, select(both(real, *on_grid), weight, 0))
            return total + mass

        nothing = empty_sum(kernel, fold.sums)
        state = covering.gather(coverings, point, visit, nothing * 2)
        return [finish(point, sum_of(state[: len(nothing)]), sum_of(state[len(nothing) :]))]

    reuses = {axis: each.reuse._replace(shares=False) for axis, each in coverings.items()}
    compute(
        kernel, [out], choose_cell(kernel, out, patches or out, reuses, covering.unrolls(coverings)), formula
    )


def _fold(job: Job, fold: Fold, x: View, y: View) -> None:
    kernel = job.kernel("fold")

    def finish(point: Point, total: Value, mass: Value) -> Value:
        if not fold.mean:
            return convert(total, y.dtype)
        empty = constant(kernel, np.frombuffer(fold.fill, f"i{y.dtype.itemsize}")[0], f"i{y.dtype.itemsize}")
        return select(mass.equals(0), empty.view(y.dtype), convert(divide(total, mass), y.dtype))

    _sums(job, kernel, fold, _image_order(fold.cut, x), y, finish)


def _fold_gradient(job: Job, fold: Fold, dy: View, out: View) -> None:
    if not dy.size:
        return fill(job, out)
    sums, shares = fold.sums.dtype, dy
    if fold.mean:
        shares, first = job.scratch(dy.shape, sums, dy.fastest_first()), job.kernel("fold_shares")

        def share(point: Point, _: Value, mass: Value) -> Value:
            return select(mass.equals(0), 0, divide(convert(read(first, dy, point), sums), mass))

        _sums(job, first, fold, None, shares, share)
    kernel, weights = job.kernel("fold_gradient"), _weights(job, fold)

    def formula(point: Point, element: Point, real: Mask) -> Value:
        value = convert(read(kernel, shares, element, real), sums)
        if weights:
            weight = read(kernel, weights, point[len(dy.shape) :])
            value = select(weight.equals(0), 0, value * weight)
        return convert(value, out.dtype)

    _cut(kernel, fold.cut, shares, _image_order(fold.cut, out), formula)
