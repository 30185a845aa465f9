"""The range of an array, and what clips a result to it."""

from __future__ import annotations

import math

import numpy as np

from stridewise._geometry.dtypes import accumulator
from stridewise._gpu.cells import THREADS, Cell, choose_cell, compute
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import comparable, convert
from stridewise._gpu.language.indices import SECOND, Whole, lanes, least, number, program, unravel
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, atomically, read
from stridewise._gpu.language.values import State, Value, constant, repeat, select
from stridewise._gpu.language.views import View, merged
from stridewise._problems.clip import MARKS, Clamp, Range, Widen, ZeroMarked

_LANES, _TURNS = 1024, 16  # of a program that finds a range


def lower(job: Job, problem: Range | Widen | Clamp | ZeroMarked, *views: View) -> None:
    if isinstance(problem, Range):
        _range(job, problem, *views)
    elif isinstance(problem, Widen):
        _widen(job, problem.fill, *views)
    elif isinstance(problem, Clamp):
        _clamp(job, problem, *views)
    else:
        _zero_marked(job, *views)


def _ends(limits: View) -> list[View]:
    """The least values and the greatest, as arrays with the input's axes."""
    first = limits._replace(shape=limits.shape[:-1], strides=limits.strides[:-1])
    return [first, first._replace(offset=limits.offset + limits.strides[-1])]


def _range(job: Job, problem: Range, x: View, limits: View) -> None:
    ends, kernel = _ends(limits), job.kernel("clear_range")
    compute(kernel, ends, Cell(), lambda _: [constant(kernel, n, np.float64) for n in (math.inf, -math.inf)])
    samples = [axis for axis in range(len(x.shape)) if axis not in problem.axes]
    (x,) = merged([x], samples)
    spanned = [axis for axis in x.fastest_first() if axis in problem.axes]
    count, sums = math.prod(x.shape[axis] for axis in spanned), accumulator(x.dtype)
    width = _LANES if count >= _LANES or not job.tailored else max(1 << (count - 1).bit_length(), 32)
    turns = _TURNS if count > _LANES else 1
    parts = -(-count // (width * turns))
    kernel = job.kernel("range")
    kernel.tile, kernel.programs, kernel.threads = (1, width), parts * ends[0].size, min(width, THREADS)
    part, *sample = unravel(
        program(kernel), [number(kernel, parts, small=0), *[number(kernel, x.shape[a]) for a in samples]]
    )
    origin = [dict(zip(samples, sample)).get(axis, 0) for axis in range(len(x.shape))]

    def step(turn: Whole, state: State) -> State:
        index = least((part * turns + turn) * width + lanes(kernel, width, SECOND), number(kernel, count - 1))
        within = dict(zip(spanned, unravel(index, [number(kernel, x.shape[axis]) for axis in spanned])))
        value = convert(read(kernel, x, [within.get(axis, at) for axis, at in enumerate(origin)]), sums)
        return select(value < state[0], value, state[0]), select(value > state[1], value, state[1])

    nothing = tuple(constant(kernel, n, sums) for n in (math.inf, -math.inf))
    for how, end, values in zip(("min", "max"), ends, repeat(turns, step, nothing)):
        atomically(kernel, how, end, origin, values.across(how).cast(np.float64) + 0.0, True)


def _widen(job: Job, fill: float, own: View, reached: View, y: View) -> None:
    kernel = job.kernel("widen_range")

    def formula(point: Point) -> list[Value]:
        low, high, least_result, most_result = (
            read(kernel, end, point) for end in _ends(own) + _ends(reached)
        )
        counts = (least_result <= fill) & (most_result >= fill)
        return [select(counts & (low > fill), fill, low), select(counts & (high < fill), fill, high)]

    compute(kernel, _ends(y), Cell(), formula)


def clamped(kernel: Kernel, value: Value, limits: View, point: Point) -> tuple[Value, Value]:
    """The result at a point, within its limits, and whether it was outside."""
    sample = [0 if length == 1 else at for length, at in zip(limits.shape, point)]
    low, high = (read(kernel, end, sample) for end in _ends(limits))
    has_numbers, (low, high) = low <= high, (convert(limit, value.dtype) for limit in (low, high))
    is_below, is_above = (
        has_numbers & (comparable(a) < comparable(b)) for a, b in ((value, low), (high, value))
    )
    return select(is_below, low, select(is_above, high, value)), is_below | is_above


def _clamp(job: Job, problem: Clamp, x: View, limits: View, y: View, *marks: View) -> None:
    # Spare threads redo the last cell, and must not mark what another has already clipped.
    unclipped = job.scratch(y.shape, y.dtype, y.fastest_first()) if marks else y
    job.lower(problem.resize, x, unclipped)
    kernel = job.kernel("clamp")

    def formula(point: Point) -> list[Value]:
        value, is_outside = clamped(kernel, read(kernel, unclipped, point), limits, point)
        return [value, is_outside.cast(MARKS)]

    compute(kernel, [y, *marks], choose_cell(kernel, y, unclipped, {}), formula)


def _zero_marked(job: Job, x: View, marks: View, y: View) -> None:
    y, x, marks = merged([y, x, marks])
    kernel = job.kernel("zero_marked")

    def formula(point: Point) -> list[Value]:
        return [select(read(kernel, marks, point).differs(0), 0, read(kernel, x, point))]

    compute(kernel, [y], choose_cell(kernel, y, x, {}), formula)
