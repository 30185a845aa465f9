"""How a sum is made, so that it stays accurate at any length.

Each addition may err by half a unit in the last place of the total, and equal terms all err the same way.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.dtypes import DType, accumulator, is_float
from stridewise._jit import Value, Var, is_nan, select

SHORT_SUM = 256  # terms: in float32, so many err by less than half a unit of a 16-bit integer
LONG_SUM = 4096  # the same for bytes and halves, with room to spare; float64 then errs by 2**-42 at most


class Sums(NamedTuple):
    dtype: DType
    compensated: bool = False  # the rounding errors of the additions are summed too, and added at the end


def count_terms(widths: list[int]) -> int:
    """The terms of one sum that errs as much as passes of these widths do together."""
    return sum(widths) - len(widths) + 1


def sums_for(terms: int, source: DType, result: DType | None = None) -> Sums:
    """For `terms` additions in a row. Count those of the whole problem, or a restriction's bits differ."""
    result = source if result is None else result
    if accumulator(source).itemsize == 8 or result.char in "dD":
        return Sums(np.dtype(np.float64), terms > LONG_SUM)
    is_coarse = result.itemsize <= (2 if is_float(result) else 1)
    return Sums(np.dtype(np.float64 if terms > (LONG_SUM if is_coarse else SHORT_SUM) else np.float32))


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """`a + b`, and exactly what its rounding lost: NaN if the sum is not finite. It serves GPU values too."""
    total = a + b
    taken = total - a
    return total, (a - (total - taken)) + (b - taken)


def corrected(total: Value, lost: Value) -> Value:
    return select(is_nan(lost), total, total + lost)


class Total:
    """A running sum in a CPU kernel."""

    def __init__(self, zero: Value, compensated: bool) -> None:
        self._total, self._lost = Var(zero), Var(zero) if compensated else None

    def add(self, term: Value) -> None:
        if self._lost is None:
            self._total.value += term
        else:
            self._total.value, lost = two_sum(self._total.value, term)
            self._lost.value += lost

    @property
    def value(self) -> Value:
        return self._total.value if self._lost is None else corrected(self._total.value, self._lost.value)
