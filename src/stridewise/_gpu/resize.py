"""Resampling. Narrow passes run as one kernel; wide ones hand on their sums in scratch memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stridewise._geometry.dtypes import DType, accumulator, is_float
from stridewise._geometry.sampling import CELLS
from stridewise._geometry.sums import Sums
from stridewise._geometry.taps import Taps
from stridewise._gpu.bands import band_of, period_of
from stridewise._gpu.cells import Cell, Reuse, choose_cell, compute
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert, power_of_two, round_away
from stridewise._gpu.language.indices import Whole, greatest, least, low_of, number, value_of
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, moved, read, read_index
from stridewise._gpu.language.values import State, Value, added, empty_sum, repeat, select_each, sum_of
from stridewise._gpu.language.views import VECTOR_BYTES, View, merged
from stridewise._jit import Pointer, builder, loop
from stridewise._problems.resize import Arithmetic, Pass, Resize

_ALWAYS_UNROLLED = 4  # taps; a general kernel loops over any more, and over a count that follows the size
_MOST_UNROLLED = 48
_LONGEST_GRAIN = 8
_MOST_FUSED = 16  # taps of one output, over all passes
_MOST_PRODUCTS = 200  # in a cell; more would take many seconds to compile
_MOST_SHARED = 64  # the same, if they repeat, so that neighbouring outputs share them

Sampler = Callable[[Point], Value]
# `weigh(output, step, total)` runs `total = step(position, weight, may_be_zero, total)` on each tap.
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
        dtype = between_passes(problem.arithmetic, problem.dtype)
        out = y if group is groups[-1] else job.scratch(tuple(shape), dtype, y.fastest_first())
        _resample(job, problem, group, x, out)
        x = out


def between_passes(arithmetic: Arithmetic, result: DType) -> DType:
    """The dtype that holds what one pass gives the next."""
    if arithmetic.kind == "shorts":
        return np.dtype(np.int16)
    return result if arithmetic.kind == "bytes" or arithmetic.rounds_passes else np.dtype(arithmetic.sums)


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
        return choose_cell(kernel, y, x, {axis: Reuse() for axis, _ in passes}, unrolled=False)
    reuses = {}
    for (axis, taps), width in zip(passes, widths):
        period = period_of(taps)
        shares = taps.outputs > taps.inputs or (period is not None and taps.inputs < 4 * taps.outputs)
        reuses[axis] = Reuse(period or 1, shares, period is None, width)
    cell = choose_cell(kernel, y, x, reuses)
    if math.prod(cell.sides.values()) * sum(widths) > _MOST_PRODUCTS:
        return choose_cell(kernel, y, x, dict.fromkeys(reuses, Reuse(listed=True, taps=max(widths))))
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
        if not kernel.tailored or taps.table().width > _MOST_UNROLLED:
            weigh = _looped(job, kernel, taps)
        else:
            weigh = _unrolled(job, kernel, taps, cell.sides.get(axis, 1), _grain(x, axis, taps))
        source = _pass(kernel, problem, place, source, weigh)
    return source


def add_tap(
    arithmetic: Arithmetic,
    source: DType,
    cuts: bool,
    total: State,
    weight: Value,
    value: Value,
    may_be_zero: bool,
) -> State:
    """`cuts`: this is the second pass of "truncated"."""
    if cuts:
        return added(total, weight * (value >> 4) >> 16)
    more = added(total, value, weight) if arithmetic.fused else added(total, weight * value)
    return select_each(weight.differs(0), more, total) if may_be_zero and is_float(source) else more


def _pass(kernel: Kernel, problem: Resize, place: int, source: Sampler, weigh: Weigher) -> Sampler:
    (axis, taps), arithmetic = problem.passes[place], problem.arithmetic
    cuts, is_last = arithmetic.kind == "truncated" and place == 1, place == len(problem.passes) - 1
    add, sums = functools.partial(add_tap, arithmetic, problem.x.dtype, cuts), np.dtype(arithmetic.sums)
    factor = None if arithmetic.factor == 1 else arithmetic.factor

    def shift() -> Value:
        """Some bits are fitted to the weights, and so to the size."""
        bits = arithmetic.shifts([each.table().bits for _, each in problem.passes])[place]
        return value_of(kernel, number(kernel, bits, ("bits", place), small=0), np.int32)

    def sample(point: Point) -> Value:
        def step(position: Whole, weight: Value, may_be_zero: bool, total: State) -> State:
            if cuts:
                position = least(greatest(position, 0), number(kernel, taps.inputs - 1, ("last", axis)))
            return add(total, weight, convert(source(moved(point, axis, position)), sums), may_be_zero)

        nothing = empty_sum(kernel, Sums(sums, problem.arithmetic.compensated))
        total = sum_of(weigh(point[axis], step, nothing))
        return rounded(arithmetic, problem.x.dtype, problem.dtype, is_last, total, shift, factor)

    return sample


def _looped(job: Job, kernel: Kernel, taps: Taps) -> Weigher:
    start_of, weights = starts_reader(job, kernel, taps), weights_by_tap(job, taps)
    own = taps.sampling.filter
    varies = own.antialias or own.shape in CELLS or taps.transposed is not None
    width = number(kernel, weights.shape[0], small=0 if varies else _ALWAYS_UNROLLED)

    def looped(output: Whole, step: Any, total: State) -> State:
        start = start_of(output)

        def turn(tap: Whole, state: State) -> State:
            return step(start + tap, read(kernel, weights, [tap, output]), True, state)

        return repeat(width, turn, total)

    return looped


def _unrolled(job: Job, kernel: Kernel, taps: Taps, side: int, grain: int) -> Weigher:
    band = band_of(taps, side, grain)
    starts, banded = job.table(band.starts // grain), job.table(band.weights)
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
    table = taps.table()
    starts = job.built(table.starts_buffer, (table.outputs,), np.dtype(np.int32))
    if kernel.tailored:
        low, high = table.start(0), table.start(table.outputs - 1)
    else:
        low, high = -(taps.sampling.filter.edge == "apart"), taps.inputs
    return lambda output: read_index(kernel, starts, [output], low, high)


def weights_by_tap(job: Job, taps: Taps) -> View:
    """Transposed, so that neighbouring outputs read neighbouring weights."""
    table = taps.table()
    size = table.outputs * table.width * table.dtype.itemsize
    _, weights = _transposed([size], table.weights_buffer, table.outputs, table.width, dtype=table.dtype)
    return job.built(weights, (table.width, table.outputs), table.dtype)


@builder
def _transposed(new: Pointer, old: Pointer, rows: Any, columns: Any, *, dtype: DType) -> int:
    for column in loop(columns):
        for row in loop(rows):
            (new + (column * rows + row) * dtype.itemsize).store(old.item(dtype, row * columns + column))
    return 0


def rounded(
    arithmetic: Arithmetic, source: DType, result: DType, is_last: bool, total: Value, shift: Any, factor: Any
) -> Value:
    """What a pass makes of its sum. `shift()` gives an int32. Any `factor` is a number or a float64."""
    if arithmetic.kind == "float":
        if is_last and factor is not None:
            total = convert(total, accumulator(source))
            total *= convert(factor, total.dtype) if isinstance(factor, Value) else factor
        if not (is_last or arithmetic.rounds_passes):
            return total
        return convert(round_away(total) if arithmetic.ties_away else total, result)
    if not is_last and arithmetic.kind in ("wide", "truncated"):
        return total
    bits = shift().cast(total.dtype)
    if arithmetic.kind == "shorts" and is_last:
        unit = power_of_two(bits * -1, np.dtype(np.float32))
        return convert(convert(total, unit.dtype) * unit, result)
    nearest = total + (total.peer(1) << bits - 1) >> bits
    return convert(nearest, result if is_last else between_passes(arithmetic, result))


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
    if kernel.tailored and taps.outputs > side:
        starts = taps.table().starts
        step = int(starts[side] - starts[0])
        if np.all(starts[side:] - starts[:-side] == step):
            return lambda output: output // side * step + int(starts[low_of(output % side)])
    return starts_reader(job, kernel, taps)
