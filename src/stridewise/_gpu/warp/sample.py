"""The warp itself."""

from __future__ import annotations

from stridewise._geometry.dtypes import is_float
from stridewise._geometry.warps.jets import Jet
from stridewise._geometry.warps.sampling import UNROLLED_TAPS, Taps, comparable, stored, vote, weighted_sums
from stridewise._gpu.cells import Cell, compute, vector_lanes
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, read
from stridewise._gpu.language.values import Value, select
from stridewise._gpu.language.views import View
from stridewise._gpu.warp.windows import Box, Mapping, fill_at, placed
from stridewise._problems.labels import TIE
from stridewise._problems.warp import Warp

_LOADS = 32  # in flight from one thread
_FEW_CHANNELS = 4


def sample(job: Job, problem: Warp, mappings: list[View], x: View, y: View) -> None:
    kernel, axes, rule = job.kernel("warp"), problem.axes, problem.rule

    def formula(point: Point) -> list[Value]:
        mapping = Mapping(kernel, problem, mappings, [point[axis] for _, axis, _ in axes.samples])
        box = Box(kernel, problem, mapping.point([point[axis] for axis in axes.targets]), problem.sums)
        plane = placed(x.shape, *[([own], [point[there]]) for own, there, _ in axes.passing])
        language, fill = mapping.language, fill_at(job, kernel, problem, plane)

        def label(taps: Taps) -> Value:
            return comparable(language, read(kernel, x, box.tap(taps, plane)), y.dtype)

        if rule.method == "nearest" and len(mappings) == 1:
            picked = read(kernel, x, box.tap((0,) * len(axes.spatial), plane))
            return [select(box.fill_weight().value.differs(0), fill, convert(picked, y.dtype))]
        if rule.method == "label":
            winner = vote(
                box.weights, label, comparable(language, fill, y.dtype), box.fill_weight().value, TIE
            )
            return [convert(winner, y.dtype)]
        total = interpolated(kernel, problem, box, x, plane, fill)
        return [
            stored(language, total.derivative(len(mappings) - 1, problem.sums), y.dtype, rule.rounds_away)
        ]

    compute(kernel, [y], _cell(problem, x, y) if job.tailored else Cell(), formula)


def interpolated(kernel: Kernel, problem: Warp, box: Box, x: View, plane: Point, fill: Value) -> Jet:
    def values(taps: Taps) -> list[Value]:
        return [convert(read(kernel, x, box.tap(taps, plane)), problem.sums)]

    (total,) = weighted_sums(box.weights, values, 1, not is_float(x.dtype))
    if not problem.fill:
        return total
    return total.plus_product(box.fill_weight(), total.language.jet(convert(fill, problem.sums)))


def _cell(problem: Warp, x: View, y: View) -> Cell:
    """Planes that share their windows, and then rows, until a thread has enough to load."""
    order, planes = y.fastest_first(), {there: own for own, there in problem.axes.planes}
    taps = problem.rule.taps ** len(problem.lengths)
    if not order or taps > UNROLLED_TAPS or problem.rule.method == "label":
        return Cell()
    fast, room = order[0], min(_LOADS // taps, 8)
    if fast in planes and y.shape[fast] > _FEW_CHANNELS:
        return Cell(
            {},
            fast,
            vector_lanes([y, x], fast) if planes[fast] == fast and len(x.shape) == len(y.shape) else 1,
        )
    sides: dict[int, int] = {}
    for axis in [axis for axis in order if axis in planes] + [
        a for a in order[1:] if a in problem.axes.targets
    ][-1:]:
        sides[axis] = (
            y.shape[axis] if y.shape[axis] <= _FEW_CHANNELS and not sides else min(room, y.shape[axis])
        )
        room = max(room // sides[axis], 1)
    return Cell(sides)
