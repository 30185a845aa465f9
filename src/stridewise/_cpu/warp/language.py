"""The CPU's values, as the formulas of a warp use them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from stridewise._geometry.sums import two_sum
from stridewise._geometry.warps.jets import Language
from stridewise._jit import Pointer, Value, Var, constant, floor, fma, i32, loop, round_even, select, splat


def language_of(lanes: int) -> Language:
    """For formulas whose values are vectors of so many lanes, or scalars."""

    def repeat(
        count: int, step: Callable[[Value, Sequence[Value]], Sequence[Value]], state: Sequence[Value]
    ) -> list[Value]:
        carried = [Var(splat(value, lanes)) for value in state]
        for turn in loop(constant(0, i32), count):
            for variable, value in zip(carried, step(turn, [each.value for each in carried]), strict=True):
                variable.value = value
        return [variable.value for variable in carried]

    return Language(
        constant, Value.to, Value.wrap, select, operator.ne, fma, operator.truediv, floor, round_even, repeat
    )


def add_in_memory(total: Pointer, term: Value, compensated: bool) -> None:
    """A compensated sum is followed by what its rounding has lost."""
    before = total.load(term.dtype, term.lanes)
    if not compensated:
        total.store(before + term)
        return
    after, lost = two_sum(before, term)
    rest = total + term.lanes * term.dtype.itemsize
    total.store(after)
    rest.store(rest.load(term.dtype, term.lanes) + lost)
