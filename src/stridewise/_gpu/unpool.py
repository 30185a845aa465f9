"""From pooled arrays back to the image, and moves by index."""

from __future__ import annotations

import numpy as np

from stridewise._geometry.bins import Bins
from stridewise._geometry.interval import Interval
from stridewise._geometry.slide import Slide
from stridewise._geometry.spec import dense_strides
from stridewise._geometry.sums import sums_for
from stridewise._gpu import covering
from stridewise._gpu.cells import Cell, choose_cell, compute, points
from stridewise._gpu.job import Branch, Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import (
    dot,
    greatest,
    index_of,
    inside,
    least,
    number,
    unravel,
    value_of,
)
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, atomically, holds, offset_of, read
from stridewise._gpu.language.values import (
    Mask,
    State,
    Value,
    added,
    both,
    constant,
    empty_sum,
    select,
    select_each,
    sum_of,
)
from stridewise._gpu.language.views import View, numbering
from stridewise._gpu.transpose import fill
from stridewise._gpu.windows import average, index_dtype, place_steps, simplified, taps_of, windows_of
from stridewise._jit import minimum
from stridewise._problems.pool import AvgPoolBackward, Gather, PoolProblem, Scatter

_IN_WINDOWS, _STRAY, _OUT_OF_RANGE = range(3)  # what a check of indices finds, from best to worst


def lower(job: Job, problem: PoolProblem, *views: View) -> None:
    if isinstance(problem, AvgPoolBackward):
        _spread(job, problem, *views)
    elif isinstance(problem, Gather):
        _take(job, problem, *views)
    else:
        assert isinstance(problem, Scatter)
        _scatter(job, problem, *views)


def _coverings(
    job: Job, kernel: Kernel, problem: PoolProblem, repeats_edge: bool = False
) -> dict[int, covering.Covering]:
    found = {}
    for axis, window in sorted(windows_of(kernel, problem.pooling).items()):
        if isinstance(window, Bins):
            found[axis] = covering.by_bins(kernel, window)
        elif repeats_edge and window.interior().length < window.outputs:
            slide = Slide(axis, window, 1, "edge", Interval(0, window.length), Interval(0, window.outputs))
            found[axis] = covering.by_table(job, kernel, slide)
        else:
            found[axis] = covering.by_window(kernel, axis, window)
    return found


def _window_of(point: Point, taps: dict[int, covering.Tap]) -> Point:
    return tuple(taps[axis].output if axis in taps else at for axis, at in enumerate(point))


def _spread(job: Job, problem: AvgPoolBackward, dy: View, dx: View) -> None:
    dx, dy, _ = simplified(problem.pooling, None, dx, dy)
    kernel, sums = job.kernel("avg_pool_backward"), sums_for(problem.pooling.readers, dy.dtype)
    coverings = _coverings(job, kernel, problem)

    def formula(point: Point) -> list[Value]:
        def visit(taps: dict[int, covering.Tap], real: Mask, state: State) -> State:
            window = _window_of(point, taps)
            share = average(problem, constant(kernel, 1, sums.dtype), window)
            return added(state, convert(read(kernel, dy, window, real), sums.dtype), share)

        return [convert(sum_of(covering.gather(coverings, point, visit, empty_sum(kernel, sums))), dx.dtype)]

    compute(
        kernel,
        [dx],
        choose_cell(kernel, dx, dy, covering.reuses(coverings), covering.unrolls(coverings)),
        formula,
    )


def _scatter(job: Job, problem: Scatter, values: View, indices: View, out: View) -> None:
    if not values.size:
        return fill(job, out)
    if not problem.checks:  # which would wait for the device
        scatter = _scatter_anywhere if problem.anywhere else _scatter_in_windows
        return scatter(job, problem, values, indices, out)
    verdict = _check(job, problem, indices)
    in_windows = job.aside(lambda: _scatter_in_windows(job, problem, values, indices, out))
    anywhere = problem.anywhere and job.aside(lambda: _scatter_anywhere(job, problem, values, indices, out))
    job.stage.steps.append(Branch(verdict, (in_windows, anywhere or problem.bad_index, problem.bad_index)))


def _scatter_in_windows(job: Job, problem: Scatter, values: View, indices: View, out: View) -> None:
    """Each element looks through the windows that hold it for an index that names it."""
    encoding = problem.encoding
    out, values, indices, positions = simplified(problem.pooling, encoding, out, values, indices)
    kernel = job.kernel("max_pool_backward" if problem.adds else "unpool")
    coverings = _coverings(job, kernel, problem, encoding.repeats_edge)
    codes, steps = index_dtype(encoding.limit), place_steps(kernel, problem.pooling)
    pooled = problem.pooling.pooled
    ranks = dense_strides(tuple(pooled[axis] for axis in coverings), 1)

    def formula(point: Point) -> list[Value]:
        def visit(taps: dict[int, covering.Tap], real: Mask, state: State) -> State:
            window = _window_of(point, taps)
            code = offset_of(kernel, positions, point) + (
                0 if encoding.steps else sum(taps[axis].place * step for axis, step in steps.items())
            )
            index = read(kernel, indices, window, real).cast(codes)
            named = both(real, index.equals(value_of(kernel, code, codes)))
            value = read(kernel, values, window, real)
            if problem.adds:  # a window off the array gives zero, whatever it seems to name
                return select_each(named, added(state, convert(value, state[0].dtype)), state)
            rank = dot(
                [tap.output for tap in taps.values()],
                [number(kernel, r, ("rank", at)) for at, r in enumerate(ranks)],
            )
            later = value_of(kernel, rank, state[1].dtype)
            wins = both(named, holds(kernel, values, window), later > state[1])
            return select(wins, value, state[0]), select(wins, later, state[1])

        if problem.adds:
            nothing = empty_sum(kernel, sums_for(problem.pooling.readers, out.dtype))
            return [convert(sum_of(covering.gather(coverings, point, visit, nothing)), out.dtype)]
        nothing = constant(kernel, 0, out.dtype), constant(kernel, -1, index_dtype(values.size))
        return [covering.gather(coverings, point, visit, nothing)[0]]

    cell = choose_cell(kernel, out, values, covering.reuses(coverings), covering.unrolls(coverings))
    compute(kernel, [out], cell, formula)


def _decode(
    kernel: Kernel, problem: Scatter | Gather, indices: View, point: Point
) -> tuple[Point, Mask, Mask]:
    """The element that the index at `point` names, whether it is in range, and whether in its own window."""
    encoding, pooling = problem.encoding, problem.pooling
    index = read(kernel, indices, point).cast(np.int64)
    in_range = both(index >= 0, index < value_of(kernel, number(kernel, encoding.limit, "limit"), np.int64))
    code = index_of(select(in_range, index, 0), 0, encoding.limit - 1)
    windows, element, owned = windows_of(kernel, pooling), list(point), []
    if encoding.steps:
        axes = sorted(
            (a for a, step in enumerate(encoding.steps) if step and pooling.shape[a] > 1),
            key=encoding.steps.__getitem__,
        )
        named = dict(zip(axes, unravel(code, [number(kernel, pooling.shape[a], ("code", a)) for a in axes])))
        for axis, at in enumerate(point):
            element[axis] = named.get(axis, 0 if axis in windows else at)
            if axis in windows:
                taps = taps_of(kernel, axis, windows[axis], at)
                place, off = divmod(element[axis] - taps.start, taps.gap)
                owned += [off < 1, inside(place, taps.stop)]
            else:
                owned.append(inside(element[axis] - at, 1))
        return tuple(element), in_range, both(*owned)
    places = unravel(
        code, [number(kernel, window.size, ("size", axis)) for axis, window in reversed(windows.items())]
    )
    for (axis, window), place in zip(reversed(windows.items()), places):
        taps = taps_of(kernel, axis, window, point[axis])
        element[axis], length = taps.start + place * taps.gap, number(kernel, window.length, ("code", axis))
        if encoding.repeats_edge:
            element[axis] = least(greatest(element[axis], 0), length - 1)
        owned.append(inside(element[axis], length))
    return tuple(element), in_range, both(*owned)


def _counts(kernel: Kernel, problem: PoolProblem, indices: View, point: Point) -> Mask:
    """Whether a point is in the pooled array, and not in an unused lane."""
    blocks = problem.pooling.blocks
    used = not blocks or point[blocks.axis] * blocks.block + point[-1] < blocks.channels
    return both(holds(kernel, indices, point), used)


def _plain_cell(view: View) -> Cell:
    """A few points far apart, so that neighbouring threads read neighbouring indices."""
    return Cell({axis: minimum(4, view.shape[axis]) for axis in view.fastest_first()[1:][-1:]})


def _check(job: Job, problem: Scatter, indices: View) -> View:
    verdict = job.scratch((1,), np.dtype(np.int32))
    fill(job, verdict)
    kernel = job.kernel("check_indices")
    cell = points(kernel, indices, _plain_cell(indices))
    worst = fine = constant(kernel, _IN_WINDOWS, np.int32)
    for point in cell:
        _, in_range, owned = _decode(kernel, problem, indices, point)
        found = select(in_range, select(owned, fine, _STRAY), _OUT_OF_RANGE)
        worst = worst.call("maximum", select(_counts(kernel, problem, indices, point), found, fine))
    worst = worst.across("max")
    atomically(kernel, "max", verdict, [0], worst, worst > _IN_WINDOWS)
    return verdict


def _rank(kernel: Kernel, indices: View, point: Point, dtype: np.dtype[np.generic]) -> Value:
    """The place of a point in C order."""
    order = numbering(indices.shape, dense_strides(indices.shape, 1))
    return value_of(kernel, offset_of(kernel, order, point), dtype)


def _winners(job: Job, problem: Scatter | Gather, indices: View, image: View) -> View:
    """For each element, the rank of the last index that names it, or -1. Maxima are the same in any order."""
    winners = job.scratch(image.shape, np.dtype(index_dtype(indices.size)), image.fastest_first())
    fill(job, winners, b"\xff" * winners.dtype.itemsize)
    kernel = job.kernel("claim")
    for point in points(kernel, indices, _plain_cell(indices)):
        element, in_range, _ = _decode(kernel, problem, indices, point)
        counts = both(in_range, _counts(kernel, problem, indices, point))
        atomically(kernel, "max", winners, element, _rank(kernel, indices, point, winners.dtype), counts)
    return winners


def _scatter_anywhere(job: Job, problem: Scatter, values: View, indices: View, out: View) -> None:
    winners = _winners(job, problem, indices, out)
    kernel = job.kernel("unpool_anywhere")

    def formula(point: Point) -> list[Value]:
        rank = read(kernel, winners, point)
        lengths = [number(kernel, length, axis) for axis, length in enumerate(values.shape)]
        source = unravel(index_of(rank.call("maximum", 0), 0, values.size - 1), lengths[::-1])
        return [read(kernel, values, source[::-1], rank >= 0)]

    compute(kernel, [out], _plain_cell(out), formula)


def _take(job: Job, problem: Gather, image: View, indices: View, out: View) -> None:
    winners = None if problem.adds else _winners(job, problem, indices, image)
    kernel = job.kernel("take")

    def formula(point: Point) -> list[Value]:
        element, wanted, _ = _decode(kernel, problem, indices, point)
        if winners:
            rank = _rank(kernel, indices, point, winners.dtype)
            wanted = both(wanted, read(kernel, winners, element).equals(rank))
        return [read(kernel, image, element, wanted)]

    compute(kernel, [out], _plain_cell(out), formula)
