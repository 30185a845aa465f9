"""The gradient of x, summed by atomic additions of integers, which give the same bits in any order.

Each plane has a scale, from its largest term. A term is a whole number of units, and a rest in finer units
that is added too where it would be missed. A term that is not finite only sets a flag.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from stridewise._geometry.warps.jets import Jet
from stridewise._geometry.warps.sampling import Taps, scatter
from stridewise._gpu.cells import Cell, compute
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert, power_of_two
from stridewise._gpu.language.indices import number, value_of
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, atomically, read
from stridewise._gpu.language.values import Mask, State, Value, both, constant, divide, repeat, select
from stridewise._gpu.language.views import View
from stridewise._gpu.transpose import fill
from stridewise._gpu.warp.windows import DOUBLE, Box, Mapping, coordinates_of, each_thread, placed
from stridewise._problems.warp import Warp

_PLANES_A_THREAD = 8
_COARSE = 2.0**26  # a term of fewer units loses bits that float32 has
_ABOVE, _BELOW = 1, 2  # the flags of the two infinities; NaN sets both
_LONG, _FLAGS = np.dtype(np.int64), np.dtype(np.int32)

Visit = Callable[[Point, Value, Mask], None]


def spread(job: Job, problem: Warp, mappings: list[View], dy: View, dx: View) -> None:
    if not dy.size:
        return fill(job, dx)
    spatial, order = problem.axes.spatial, dx.fastest_first()
    largest = job.scratch(tuple(1 if axis in spatial else n for axis, n in enumerate(dx.shape)), _LONG)
    units, rests, flags = (job.scratch(dx.shape, dtype, order) for dtype in (_LONG, _LONG, _FLAGS))
    for each in (largest, units, rests, flags):
        fill(job, each)
    # An element gets at most one term from each output, and no weight along an axis passes 2.
    bits = 62 - math.prod(problem.sizes).bit_length() - len(spatial)

    def bits_in(kernel: Kernel) -> Value:
        return value_of(kernel, number(kernel, bits, "bits"), _LONG)

    def plane_of(point: Point) -> Point:
        return tuple(0 if axis in spatial else at for axis, at in enumerate(point))

    def scale_at(kernel: Kernel, point: Point) -> Value:
        exponent = (read(kernel, largest, plane_of(point)) >> 52) * -1 + 1022 + bits_in(kernel)
        return power_of_two(exponent.call("minimum", 1023), DOUBLE)

    def measure(point: Point, term: Value, is_real: Mask) -> None:
        size, plane = term.call("abs"), plane_of(point)
        # Few threads get past this test. It may read an old maximum, which costs only time.
        is_more = (size < math.inf) & (size.view(_LONG) > read(term.kernel, largest, plane))
        atomically(term.kernel, "max", largest, plane, size.view(_LONG), both(is_real, is_more))

    def add(point: Point, term: Value, is_real: Mask) -> None:
        kernel, is_finite = term.kernel, term.call("abs") < math.inf
        scaled = select(is_finite, term, 0) * scale_at(kernel, point)
        whole = (scaled + 0.5).call("floor")
        rest = ((scaled - whole) * power_of_two(bits_in(kernel), DOUBLE)).cast(_LONG)
        is_missed = both(rest.differs(0), dx.dtype == DOUBLE or whole.call("abs") < _COARSE)
        flag = select(term > 0, _ABOVE, select(term < 0, constant(kernel, _BELOW, _FLAGS), _ABOVE | _BELOW))
        atomically(kernel, "add", units, point, whole.cast(_LONG), both(is_real, whole.differs(0)))
        atomically(kernel, "add", rests, point, rest, both(is_real, is_missed))
        atomically(kernel, "or", flags, point, flag, both(is_real, ~is_finite))

    _each_term(job.kernel("largest_term"), problem, mappings, dy, measure, is_weighed=len(mappings) > 1)
    _each_term(job.kernel("spread"), problem, mappings, dy, add, is_weighed=True)
    kernel = job.kernel("spread_totals")

    def total(point: Point) -> list[Value]:
        whole, rest, flag = (read(kernel, each, point) for each in (units, rests, flags))
        fraction = rest.cast(DOUBLE) * power_of_two(bits_in(kernel) * -1, DOUBLE)
        value = divide(whole.cast(DOUBLE) + fraction, scale_at(kernel, point))
        for own, special in ((_ABOVE, math.inf), (_BELOW, -math.inf), (_ABOVE | _BELOW, math.nan)):
            value = select(flag.equals(own), special, value)
        return [convert(value, dx.dtype)]

    compute(kernel, [dx], Cell(), total)


def _each_term(
    kernel: Kernel, problem: Warp, mappings: list[View], dy: View, visit: Visit, is_weighed: bool
) -> None:
    """Visit each element of x with each of its terms; or unless `is_weighed`, each plane with each `dy`."""
    axes = problem.axes
    (x_samples, y_samples), (x_planes, y_planes) = (
        ([each[0] for each in group], [each[1] for each in group]) for group in (axes.samples, axes.planes)
    )
    lengths = [dy.shape[axis] for axis in y_planes]
    planes = math.prod(lengths)
    share = min(planes, _PLANES_A_THREAD)
    grid, is_real = each_thread(
        kernel, [-(-planes // share), *[dy.shape[a] for a in (*y_samples, *axes.targets)]]
    )
    first, sample, index = grid[0] * share, grid[1 : 1 + len(y_samples)], grid[1 + len(y_samples) :]
    if is_weighed:
        box = Box(kernel, problem, Mapping(kernel, problem, mappings, sample).point(index), problem.sums)

    def step(turn: int, state: State) -> State:
        own = coordinates_of(kernel, first + turn, lengths, "planes")
        counts = both(is_real, first + turn < number(kernel, planes, "planes"))
        plane = placed(problem.x_shape, (x_samples, sample), (x_planes, own))
        value = read(
            kernel, dy, placed(dy.shape, (y_samples, sample), (y_planes, own), (axes.targets, index))
        )

        def add(taps: Taps, weight: Jet, factor: Jet) -> None:
            term = Jet(weight.language, {}).plus_product(weight, factor)
            visit(box.tap(taps, plane), term.derivative(len(mappings) - 1, problem.sums).cast(DOUBLE), counts)

        if is_weighed:
            scatter(box.weights, convert(value, problem.sums), add, is_finite=False)
        else:
            visit(plane, convert(value, DOUBLE), counts)
        return state

    repeat(share, step, (constant(kernel, 0, _FLAGS),), unroll=False)
