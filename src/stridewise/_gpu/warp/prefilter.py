"""A spline's coefficients, one axis at a time."""

from __future__ import annotations

from stridewise._geometry.edges import bring_inside, period_of
from stridewise._geometry.splines import prefilter_taps, transposed_prefilter
from stridewise._gpu.cells import Cell, compute
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import Whole, greatest, inside, least, number
from stridewise._gpu.language.memory import Point, moved, read
from stridewise._gpu.language.values import Value, constant, fma, select
from stridewise._gpu.language.views import View
from stridewise._gpu.warp.spread import spread
from stridewise._gpu.warp.windows import fill_at
from stridewise._jit import minimum
from stridewise._problems.warp import Warp

_OUTPUTS_A_THREAD = 8  # which share their loads


def coefficients_of(job: Job, problem: Warp, x: View) -> View:
    """What the windows read."""
    if not problem.rule.radius or not x.size:
        return x
    for axis, result in zip(problem.axes.spatial[::-1], _intermediates(job, problem, x)):
        _pass(job, problem, axis, x, result, transposed=False)
        x = result
    return x


def spread_through_coefficients(job: Job, problem: Warp, mappings: list[View], dy: View, dx: View) -> None:
    arrays = [*_intermediates(job, problem, dx), dx] if problem.rule.radius else [dx]
    spread(job, problem, mappings, dy, arrays[0])
    for axis, source, result in zip(problem.axes.spatial, arrays, arrays[1:]):
        _pass(job, problem, axis, source, result, transposed=True)


def _intermediates(job: Job, problem: Warp, x: View) -> list[View]:
    """One for each spatial axis, of two arrays in turn."""
    arrays = [job.scratch(x.shape, problem.sums, x.fastest_first()) for _ in problem.lengths[:2]]
    return [arrays[place % 2] for place in range(len(problem.lengths))]


def _pass(job: Job, problem: Warp, axis: int, source: View, result: View, transposed: bool) -> None:
    kernel, held = job.kernel("spline_prefilter"), source.shape[axis]
    edge, before, after = problem.rule.edge, 1.0, 1.0
    if transposed and held > 1:
        edge, before, after = transposed_prefilter(edge)
    length, period = number(kernel, held, "length"), number(kernel, period_of(edge, held), "period")

    def scaled(value: Value, at: Whole, factor: float) -> Value:
        return value if factor == 1 else select(inside(at - 1, length - 2), value, value * factor)

    def formula(point: Point) -> list[Value]:
        outside = constant(kernel, 0, problem.sums)
        if not transposed:
            outside = convert(fill_at(job, kernel, problem, point), problem.sums)

        def tap(shift: int) -> Value:
            at = bring_inside(edge, point[axis] + shift, length, period, least, greatest)
            value = scaled(convert(read(kernel, source, moved(point, axis, at)), problem.sums), at, before)
            return select(inside(at, length), value, outside) if edge == "constant" else value

        total = constant(kernel, 0, problem.sums)
        for distance, weight in reversed(list(enumerate(prefilter_taps(problem.rule.radius)))):
            total = fma(tap(distance) + tap(-distance) if distance else tap(0), weight, total)
        return [convert(scaled(total, point[axis], after), result.dtype)]

    is_fastest = result.fastest_first()[:1] == [axis]
    compute(kernel, [result], Cell({} if is_fastest else {axis: minimum(held, _OUTPUTS_A_THREAD)}), formula)
