"""What is made of the samples in a box of windows: a weighted sum, or a vote."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._geometry.dtypes import DType, is_float
from stridewise._geometry.warps.jets import Jet, Language, Value, jets_of, parts_of, product_terms

Weights: TypeAlias = Sequence[Sequence[Jet]]  # for each axis, those of its window
Taps: TypeAlias = tuple[Any, ...]  # a place in each window: an int, or an int32 of the kernel

UNROLLED_TAPS = 16
_UNROLLED_VOTES = 8


def is_unrolled(widths: Sequence[int], axis: int) -> bool:
    """Whether the taps along an axis are written out one by one, rather than left to a loop."""
    return widths[axis] == 1 or math.prod(widths[axis:]) <= UNROLLED_TAPS


def weight_at(weights: Sequence[Jet], tap: Value | int) -> Jet:
    if isinstance(tap, int):
        return weights[tap]
    found = weights[0]
    for place, weight in enumerate(weights[1:], 1):
        found = weight.where(tap >= place, found)
    return found


def weighted_sums(
    weights: Weights, read: Callable[[Taps], Sequence[Value]], count: int, is_finite: bool
) -> list[Jet]:
    """For each of the `count` channels that `read` gives. The last axis is summed first."""
    language, widths = weights[0][0].language, [len(row) for row in weights]

    def over(taps: Taps) -> list[Jet]:
        axis = len(taps)
        if axis == len(weights):
            return list(map(language.jet, read(taps)))

        def add(tap: Any, totals: list[Jet]) -> list[Jet]:
            weight = weight_at(weights[axis], tap)
            return [
                total.plus_product(weight, inner, is_finite)
                for total, inner in zip(totals, over((*taps, tap)))
            ]

        if is_unrolled(widths, axis):
            totals = [Jet(language, {})] * count
            for tap in range(widths[axis]):
                totals = add(tap, totals)
            return totals
        terms, dtype = product_terms(row[0].parts for row in weights[axis:]), weights[0][0].value.dtype

        def step(tap: Value, state: Sequence[Value]) -> list[Value]:
            return parts_of(add(tap, jets_of(language, terms, state)), terms, dtype)

        zeros = [language.constant(0, dtype)] * (count * len(terms))
        return jets_of(language, terms, language.repeat(widths[axis], step, zeros))

    return over(())


def scatter(weights: Weights, value: Value, add: Callable[[Taps, Jet, Jet], None], is_finite: bool) -> None:
    """The transpose of a weighted sum. `add(taps, weight, factor)` gives their product to that sample."""
    language, widths = weights[0][0].language, [len(row) for row in weights]

    def over(taps: Taps, factor: Jet) -> None:
        def step(tap: Any, state: Sequence[Value] = ()) -> Sequence[Value]:
            weight = weight_at(weights[len(taps)], tap)
            if len(taps) + 1 == len(weights):
                add((*taps, tap), weight, factor)
            else:
                over((*taps, tap), Jet(language, {}).plus_product(weight, factor, is_finite))
            return state

        if is_unrolled(widths, len(taps)):
            for tap in range(widths[len(taps)]):
                step(tap)
        else:
            language.repeat(widths[len(taps)], step, [value])

    over((), language.jet(value))


def stored(language: Language, total: Value, dtype: DType, rounds_away: bool) -> Value:
    if rounds_away:
        size = language.floor(language.select(total < 0, total * -1, total) + 0.5)
        total = language.select(total < 0, size * -1, size)
    return language.convert(total, dtype)


def comparable(language: Language, label: Value, dtype: DType) -> Value:
    """The label as a result of `dtype` holds it, in a dtype that a kernel can order, and -0.0 as 0.0."""
    label = language.convert(label, dtype)
    if not is_float(dtype):
        return language.convert(label, np.dtype(np.uint8)) if dtype.kind == "b" else label
    return language.convert(label, np.dtype(f"f{max(dtype.itemsize, 4)}")) + 0.0


def vote(
    weights: Weights, read: Callable[[Taps], Value], fill: Value, fill_weight: Value, tie: float
) -> Value:
    """The lowest label whose weight is within `tie` of the greatest. All NaNs are one label, the highest."""
    language, widths = weights[0][0].language, [len(row) for row in weights]
    select, differs, count = language.select, language.differs, math.prod(widths)
    is_real, zero = fill.dtype.kind == "f", language.constant(0, fill_weight.dtype)

    def candidate(number: Any) -> tuple[Value, Value]:
        shifts = [sum(width - 1 for width in widths[axis + 1 :]) for axis in range(len(widths))]
        taps = tuple([number >> shift & 1 if width > 1 else 0 for shift, width in zip(shifts, widths)])
        weight, *others = (weight_at(row, tap).value for row, tap in zip(weights, taps))
        return read(taps), math.prod(others, start=weight)

    listed = list(map(candidate, range(count))) if count <= _UNROLLED_VOTES else None

    def fold(visit: Callable[..., list[Value]], state: Sequence[Value]) -> Sequence[Value]:
        if listed is None:
            state = language.repeat(count, lambda number, state: visit(*candidate(number), *state), state)
        for label, weight in [*(listed or ()), (fill, fill_weight)]:
            state = visit(label, weight, *state)
        return state

    def total_of(wanted: Value) -> Value:
        def add(label: Value, weight: Value, total: Value) -> list[Value]:
            is_other = differs(label, wanted)
            if is_real:
                is_other &= ~(differs(label, label) & differs(wanted, wanted))
            return [select(is_other, total, total + weight)]

        return fold(add, [zero])[0]

    def raise_most(label: Value, _: Value, most: Value) -> list[Value]:
        total = total_of(label)
        return [select(total > most, total, most)]

    def lower_winner(label: Value, _: Value, winner: Value) -> list[Value]:
        is_lower = (label < winner) | differs(winner, winner) if is_real else label < winner
        return [select((total_of(label) >= most - tie) & is_lower, label, winner)]

    (most,) = fold(raise_most, [zero])
    highest = np.nan if is_real else np.iinfo(fill.dtype).max
    return fold(lower_winner, [language.constant(highest, fill.dtype)])[0]
