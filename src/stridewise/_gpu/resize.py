"""Resampling. Narrow passes run as one kernel; wide ones hand on their sums in scratch memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stridewise._geometry.dtypes import DType, accumulator, is_float
from stridewise._geometry.sums import Sums
from stridewise._geometry.taps import Taps
from stridewise._gpu.bands import band_of, period_of
from stridewise._gpu.cells import Cell, Reuse, choose_cell, compute
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert, round_away
from stridewise._gpu.language.indices import Whole, greatest, least, low_of, number
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, moved, read, read_index
from stridewise._gpu.language.values import State, Value, added, empty_sum, repeat, select_each, sum_of
from stridewise._gpu.language.views import VECTOR_BYTES, View, merged
from stridewise._problems.resize import Pass, Resize

_ALWAYS_UNROLLED = 2  # taps; a kernel for many sizes loops over any more
_MOST_UNROLLED = 48
_LONGEST_GRAIN = 8
_MOST_FUSED = 16  # taps of one output, over all passes
_MOST_PRODUCTS = 200  # in a cell; more would take many seconds to compile
_MOST_SHARED = 64  # the same, if they repeat, so that neighbouring outputs share them

Sampler = Callable[[Point], Value]
Weigher = Callable[[Whole, Any, State], State]


def lower(job: Job, problem: Resize, x: View, y: View) -> None:
    if parts := problem.of_parts():
        problem, x, y = parts, x.in_parts(parts.x.dtype), y.in_parts(parts.dtype)
    if problem.arithmetic.kind == "copy":
        return _nearest(job, problem, *((x.as_bits(), y.as_bits()) if x.dtype == y.dtype else (x, y)))
    groups = _groups(problem, job.tailored)
    for group in groups:
        shape = list(x.shape)
        for place in group:
            shape[problem.passes[place].axis] = problem.passes[place].taps.outputs
        out = y if group is groups[-1] else job.scratch(tuple(shape), _between(problem), y.fastest_first())
        _resample(job, problem, group, x, out)
        x = out


def _between(problem: Resize) -> DType:
    """The dtype that holds what one pass gives the next."""
    if problem.arithmetic.kind == "shorts":
        return np.dtype(np.int16)
    rounds = problem.arithmetic.kind == "bytes" or problem.arithmetic.rounds_passes
    return problem.dtype if rounds else np.dtype(problem.arithmetic.sums)


def _groups(problem: Resize, tailored: bool) -> list[list[int]]:
    """Which passes share a kernel; the bits are the same either way."""
    widths = [taps.table().width for _, taps in problem.passes]
    if tailored and math.prod(widths) <= _MOST_SHARED and all(period_of(taps) for _, taps in problem.passes):
        return [list(range(len(widths)))]
    groups: list[list[int]] = [[0]]
    for place in range(1, len(widths)):
        if math.prod(widths[groups[-1][0] : place + 1]) > _MOST_FUSED:
            groups.append([])
        groups[-1].append(place)
    return groups


def _cell(kernel: Kernel, passes: Sequence[Pass], x: View, y: View) -> Cell:
    widths = [taps.table().width for _, taps in passes]
    if not kernel.tailored or max(widths) > _MOST_UNROLLED:
        return choose_cell(y, x, {axis: Reuse() for axis, _ in passes}, unrolled=False)
    reuses = {}
    for (axis, taps), width in zip(passes, widths):
        period = period_of(taps)
        shares = taps.outputs > taps.inputs or (period is not None and taps.inputs < 4 * taps.outputs)
        reuses[axis] = Reuse(period or 1, shares, period is None, width)
    cell = choose_cell(y, x, reuses)
    if math.prod(cell.sides.values()) * sum(widths) > _MOST_PRODUCTS:
        return choose_cell(y, x, dict.fromkeys(reuses, Reuse(listed=True, taps=max(widths))))
    return cell


def _grain(x: View, axis: int, taps: Taps) -> int:
    """Many taps along the fastest axis are loaded as vectors, at the price of a few of weight zero."""
    if x.strides[axis] > 4 or taps.table().width < 8:
        return 1
    return math.gcd(VECTOR_BYTES // x.dtype.itemsize, _LONGEST_GRAIN, taps.inputs)


def _resample(job: Job, problem: Resize, group: Sequence[int], x: View, y: View) -> None:
    passes = [problem.passes[place] for place in group]
    y, x = merged([y, x], [axis for axis, _ in passes])
    kernel = job.kernel("resize")
    cell = _cell(kernel, passes, x, y)
    sample = sampler(job, kernel, problem, group, x, cell)
    compute(kernel, [y], cell, lambda point: [convert(sample(point), y.dtype)])


def sampler(job: Job, kernel: Kernel, problem: Resize, group: Sequence[int], x: View, cell: Cell) -> Sampler:
    """The function that gives the result of these passes at a point, rounded as the arithmetic says."""
    source: Sampler = functools.partial(read, kernel, x)
    for place in group:
        axis, taps = problem.passes[place]
        weigh = _weigher(job, kernel, taps, cell.sides.get(axis, 1), _grain(x, axis, taps))
        source = _pass(kernel, problem, place, source, weigh)
    return source


def _pass(kernel: Kernel, problem: Resize, place: int, source: Sampler, weigh: Weigher) -> Sampler:
    (axis, taps), sums = problem.passes[place], np.dtype(problem.arithmetic.sums)
    cuts = problem.arithmetic.kind == "truncated" and place == 1

    def add(total: State, weight: Value, value: Value, may_be_zero: bool) -> State:
        if cuts:
            return added(total, weight * (value >> 4) >> 16)
        more = added(total, value, weight) if problem.arithmetic.fused else added(total, weight * value)
        return (
            select_each(weight.differs(0), more, total) if may_be_zero and is_float(problem.x.dtype) else more
        )

    def sample(point: Point) -> Value:
        def step(position: Whole, weight: Value, may_be_zero: bool, total: State) -> State:
            if cuts:
                position = least(greatest(position, 0), number(kernel, taps.inputs - 1, taps))
            return add(total, weight, convert(source(moved(point, axis, position)), sums), may_be_zero)

        nothing = empty_sum(kernel, Sums(sums, problem.arithmetic.compensated))
        return _rounded(problem, place, sum_of(weigh(point[axis], step, nothing)))

    return sample


def _weigher(job: Job, kernel: Kernel, taps: Taps, side: int, grain: int) -> Weigher:
    """`weigh(output, step, total)` runs `total = step(position, weight, may_be_zero, total)` on each tap."""
    table = taps.table()
    if not kernel.tailored or table.width > _MOST_UNROLLED:
        start_of = starts_reader(job, kernel, taps)
        weights = job.table((taps, "weights"), table.weights.T)
        width = number(kernel, table.width, small=_ALWAYS_UNROLLED)

        def looped(output: Whole, step: Any, total: State) -> State:
            start = start_of(output)

            def turn(tap: Whole, state: State) -> State:
                return step(start + tap, read(kernel, weights, [tap, output]), True, state)

            return repeat(width, turn, total)

        return looped
    band = band_of(taps, side, grain)
    starts = job.table((taps, side, grain, "starts"), band.starts // grain)
    banded = job.table((taps, side, grain, "weights"), band.weights)
    low, high = int(band.starts.min()), int(band.starts.max())
    lightest, heaviest, never_zero = (
        band.weights.min(axis=2),
        band.weights.max(axis=2),
        np.asarray(band.weights.all(axis=2)),
    )

    def unrolled(output: Whole, step: Any, total: State) -> State:
        cell, row = divmod(output, side)
        assert isinstance(row, int), "a cell starts at a multiple of its side"
        if band.step is None:
            start = read_index(kernel, starts, [cell], low // grain, high // grain) * grain
        else:
            start = cell * band.step + low
        for shift, (least_weight, most) in enumerate(zip(lightest[row], heaviest[row])):
            if least_weight != most:
                total = step(
                    start + shift, read(kernel, banded, [row, shift, cell]), not never_zero[row, shift], total
                )
            elif most:
                total = step(start + shift, total[0].peer(most), False, total)
        return total

    return unrolled


def starts_reader(job: Job, kernel: Kernel, taps: Taps) -> Callable[[Whole], Whole]:
    values = taps.table().starts
    starts = job.table((taps, "starts"), values)
    last = int(values[-1]) if kernel.tailored else taps.inputs  # which keeps the checks, whatever the table
    return lambda output: read_index(kernel, starts, [output], int(values[0]), last)


def _rounded(problem: Resize, place: int, total: Value) -> Value:
    arithmetic, last = problem.arithmetic, place == len(problem.passes) - 1
    if arithmetic.kind == "float":
        if last and arithmetic.factor != 1:
            total = convert(total, accumulator(problem.x.dtype)) * arithmetic.factor
        if not (last or arithmetic.rounds_passes):
            return total
        return convert(round_away(total) if arithmetic.ties_away else total, problem.dtype)
    bits = arithmetic.shifts([taps.table().bits for _, taps in problem.passes])[place]
    if arithmetic.kind == "shorts" and last:
        return convert(convert(total, np.dtype(np.float32)) * 2.0**-bits, problem.dtype)
    if not last and arithmetic.kind in ("wide", "truncated"):
        return total
    return convert(total + (1 << bits - 1) >> bits, problem.dtype if last else _between(problem))


def _nearest(job: Job, problem: Resize, x: View, y: View) -> None:
    y, x = merged([y, x], [axis for axis, _ in problem.passes])
    kernel = job.kernel("nearest")
    cell = _cell(kernel, problem.passes, x, y)
    readers = {
        axis: _nearest_reader(job, kernel, taps, cell.sides.get(axis, 1)) for axis, taps in problem.passes
    }

    def formula(point: Point) -> list[Value]:
        picked = [readers[axis](at) if axis in readers else at for axis, at in enumerate(point)]
        return [convert(read(kernel, x, picked), y.dtype)]

    compute(kernel, [y], cell, formula)


def _nearest_reader(job: Job, kernel: Kernel, taps: Taps, side: int) -> Callable[[Whole], Whole]:
    starts = taps.table().starts
    if kernel.tailored and len(starts) > side:
        step = int(starts[side] - starts[0])
        if np.all(starts[side:] - starts[:-side] == step):
            return lambda output: output // side * step + int(starts[low_of(output % side)])
    return starts_reader(job, kernel, taps)
