"""A vote among labels, and the best of resized scores."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._gpu.cells import Cell, compute
from stridewise._gpu.clip import clamped
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import comparable, convert
from stridewise._gpu.language.indices import Whole, number, unravel, value_of
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, read, read_index
from stridewise._gpu.language.values import (
    TRUTH,
    State,
    Value,
    constant,
    either,
    repeat,
    repeat_while,
    select,
)
from stridewise._gpu.language.views import View
from stridewise._gpu.resize import Sampler, sampler, starts_reader, weights_by_tap
from stridewise._problems.labels import TIE, ResizeArgmax, ResizeLabels, heaviest_inputs


def lower(job: Job, problem: ResizeLabels | ResizeArgmax, *views: View) -> None:
    if isinstance(problem, ResizeArgmax):
        _argmax(job, problem, views[0], views[1] if problem.inputs[1:] else None, views[-1])
    else:
        _vote(job, problem, *views)


def _argmax(job: Job, problem: ResizeArgmax, x: View, limits: View | None, y: View) -> None:
    kernel, scores, axis = job.kernel("resize_argmax"), problem.resize, problem.channel
    if scores.arithmetic.kind == "copy":
        starts = {axis: starts_reader(job, kernel, taps) for axis, taps in scores.passes}

        def nearest(point: Point) -> Value:
            picked = [starts[a](at) if a in starts else at for a, at in enumerate(point)]
            return convert(read(kernel, x, picked), scores.dtype)

        sample: Sampler = nearest
    else:
        sample = sampler(job, kernel, scores, range(len(scores.passes)), x, Cell())

    def formula(point: Point) -> list[Value]:
        def score(channel: Whole) -> Value:
            at = (*point[:axis], channel, *point[axis:])
            return comparable(sample(at) if limits is None else clamped(kernel, sample(at), limits, at)[0])

        def step(turn: Whole, best: State) -> State:
            value = score(last - 1 - turn)
            wins = either(value >= best[0], value.is_nan())
            return select(wins, value, best[0]), select(
                wins, value_of(kernel, last - 1 - turn, np.int64), best[1]
            )

        # The first score is taken outside the loop, and with it the weights that all of them share.
        last = number(kernel, x.shape[axis] - 1)
        _, channel = repeat(last, step, (score(last), value_of(kernel, last, np.int64)), unroll=False)
        return [channel.cast(y.dtype)]

    compute(kernel, [y], Cell(), formula)


def _ordered(label: Value) -> Value:
    """An int64 that orders labels as the vote does."""
    if label.dtype.kind in "iub":
        return label.cast(np.int64) + (-(2**63) if label.dtype == np.uint64 else 0)
    value = convert(label, np.dtype(np.float64))
    size = value.call("abs").view(np.int64)
    return select(value.is_nan(), 2**63 - 1, select(value < 0, size * -1, size))


def vote(
    kernel: Kernel,
    over_taps: Callable[..., State],
    dtype: DType,
    highest: bool = False,
    favourite: Value | None = None,
) -> Value:
    """Totals one label at a time, in the order of ties: for the greatest total, then again for its label.

    `over_taps(visit, state)` runs `state = visit(label, weight, state)` on each tap.
    """

    def key_of(label: Value) -> Value:
        return _ordered(label) * -1 - 1 if highest else _ordered(label)

    def tally(key: Value, first: Value) -> State:
        """The total of label `key`; the next label with any weight, its key, and whether it exists."""

        def visit(label: Value, weight: Value, state: State) -> State:
            total, next_label, next_key, found = state
            own = key_of(label)
            nearer = (weight > 0) & (first | (own > key)) & (~found | (own < next_key))
            total += select(own.equals(key), weight, 0)
            return total, select(nearer, label, next_label), select(nearer, own, next_key), found | nearer

        return over_taps(visit, (zero, constant(kernel, 0, dtype), key, no))

    zero, no = constant(kernel, 0, np.float64), constant(kernel, 0, TRUTH)
    _, lowest_label, lowest_key, any_label = tally(constant(kernel, 0, np.int64), ~no)

    def weigh(going: Value, key: Value, most: Value) -> State:
        total, _, next_key, found = tally(key, no)
        return going & found, next_key, select(going, most.call("maximum", total), most)

    *_, most = repeat_while(weigh, (any_label, lowest_key, zero))

    def seek(going: Value, key: Value, label: Value) -> State:
        total, next_label, next_key, found = tally(key, no)
        going &= found & (total < most - TIE)
        return going, next_key, select(going, next_label, label)

    *_, label = repeat_while(seek, (any_label, lowest_key, lowest_label))
    if favourite is None:
        return label
    return select(tally(key_of(favourite), no)[0] >= most - TIE, favourite, label)


def _vote(job: Job, problem: ResizeLabels, x: View, y: View) -> None:
    kernel = job.kernel("resize_labels")
    starts = [starts_reader(job, kernel, taps) for _, taps in problem.passes]
    weights = [weights_by_tap(job, taps) for _, taps in problem.passes]
    widths = [table.shape[0] for table in weights]

    def formula(point: Point) -> list[Value]:
        firsts = [start(point[axis]) for start, (axis, _) in zip(starts, problem.passes)]

        def over_taps(visit: Callable[[Value, Value, State], State], state: State) -> State:
            def step(tap: Whole, state: State) -> State:
                at, weight = list(point), constant(kernel, 1, np.float64)
                places = unravel(
                    tap, [number(kernel, width, ("width", at), 0) for at, width in enumerate(widths)]
                )
                for (axis, _), first, table, place in zip(problem.passes, firsts, weights, places):
                    at[axis] = first + place
                    weight *= read(kernel, table, [place, point[axis]])
                return visit(read(kernel, x, at), weight, state)

            return repeat(number(kernel, math.prod(widths), "taps", 0), step, state, unroll=False)

        if problem.ties != "nearest":
            return [vote(kernel, over_taps, x.dtype, highest=problem.ties == "highest")]
        at = list(point)
        for axis, taps in problem.passes:
            heaviest = job.table(heaviest_inputs(taps.table()))
            at[axis] = read_index(kernel, heaviest, [point[axis]], 0, taps.inputs - 1)
        return [vote(kernel, over_taps, x.dtype, favourite=read(kernel, x, at))]

    compute(kernel, [y], Cell(), formula)
