"""The arithmetic of each problem, which all kernels share.

Forward, a formula gives reducers, and makes results of their states. Backward, it says what a window gives to
each of its taps.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.pool.axes import Axis, dot
from stridewise._cpu.pool.reducers import ArgMax, CompensatedSum, Max, NanArgMax, Probed, Reducer, State, Sum
from stridewise._cpu.pool.windows import Run, narrowed
from stridewise._geometry.sums import Sums
from stridewise._jit import (
    DType,
    Int,
    Value,
    as_value,
    constant,
    divide_by_count,
    f32,
    i32,
    is_nan,
    select,
    target,
    when,
)

# The order of a sum over a window that is not wide. Along the row, real tap t belongs to strand t % STRANDS.
# A strand is summed by nested loops over the axes, first axis outermost. Then the strands are added in order.
# Vectors along any axis can follow this order.
STRANDS = 16
_ROUNDER = 1.5 * 2**23  # adding it to a float32 rounds, and leaves a whole number in the low bits


class Numbering(NamedTuple):
    """An `Encoding` for kernels. An index is that of its window's first tap, plus a code."""

    code: DType
    by_position: bool = False
    repeats_edge: bool = False
    offset: Any = 0  # of every index

    def weight(self, axis: Axis) -> Any:
        """What the next tap along an axis adds to an index."""
        return axis.index_step * axis.windows.gap if self.by_position else axis.index_step

    def number(self, axes: Sequence[Axis], digits: Sequence[Int], dtype: DType | None = None) -> Value:
        """The index of a position or of a place in a window; without a dtype, cut to a code."""
        dtype = self.code if dtype is None else dtype
        steps = narrowed(tuple(axis.index_step for axis in axes), dtype)
        return dot([as_value(self.offset).wrap(dtype), *narrowed(tuple(digits), dtype)], [1, *steps])

    def first_index(self, axes: Sequence[Axis], reads: Sequence[Run], dtype: DType | None = None) -> Value:
        """Of the first tap that these windows read."""
        digits = [run.first if self.by_position else 0 if self.repeats_edge else run.skipped for run in reads]
        return self.number(axes, digits, dtype)


class Maximum(NamedTuple):
    """The first NaN of a window, or else its first maximum."""

    dtype: DType  # in which values are compared
    numbering: Numbering
    index_dtype: Any = None  # None without indices

    @property
    def reducer(self) -> Reducer:
        """The one that is right for any values."""
        if self.dtype.kind == "f":
            return NanArgMax(self.dtype, self.numbering.code, self.numbering.weight)
        return self._plain

    @property
    def has_pairs(self) -> bool:
        """Whether the quick reducer's states have two parts."""
        return self.index_dtype is not None

    @property
    def register(self) -> int:
        """The lanes of one."""
        return target().lanes(self.numbering.code if self.has_pairs else self.dtype)

    @property
    def _plain(self) -> Reducer:
        if self.index_dtype is None:
            return Max(self.dtype)
        return ArgMax(self.dtype, self.numbering.code, self.numbering.weight)

    def attempts(self, lanes: int, *, in_order: bool = False) -> Iterator[Reducer]:
        """A quick reducer, and then, only if that is unsure of its states of `lanes`, the right one."""
        if self.dtype.kind != "f":
            yield self.reducer
            return
        quick = Probed(self._plain, lanes, minds_zeros=self.index_dtype is None and not in_order)
        yield quick
        with when(quick.is_unsure):
            yield self.reducer

    def results(self, state: State, axes: Sequence[Axis], outputs: Sequence[Int]) -> State:
        if self.index_dtype is None:
            return state[:1]
        first = self.numbering.first_index(axes, list(map(Axis.reads, axes, outputs)), self.index_dtype)
        return state[0], first + state[1].wrap(self.index_dtype)


class Average(NamedTuple):
    """The sum of a window over its divisor."""

    sums: Sums
    real: DType  # of the division
    factor: Any = None  # of every divisor
    counts_taps: bool = True  # or else that is the only factor

    @property
    def dtype(self) -> DType:
        return self.sums.dtype

    @property
    def reducer(self) -> Reducer:
        return sum_for(self.sums)

    @property
    def has_pairs(self) -> bool:
        return self.sums.compensated

    @property
    def register(self) -> int:
        return target().lanes(self.dtype)

    def attempts(self, lanes: int, *, in_order: bool = False) -> Iterator[Reducer]:
        yield self.reducer

    def divided(self, value: Value, axes: Sequence[Axis], outputs: Sequence[Int]) -> Value:
        factors = [] if self.factor is None else [self.factor]
        if self.counts_taps:
            factors += [axis.windows_for(output).divisor(output) for axis, output in zip(axes, outputs)]
        known = math.prod(n for n in factors if isinstance(n, int))
        others = [n.to(self.real) for n in factors if isinstance(n, Value)]
        value = value.to(self.real)
        return value / math.prod(others, start=float(known)) if others else divide_by_count(value, known)

    def results(self, state: State, axes: Sequence[Axis], outputs: Sequence[Int]) -> State:
        mean = self.divided(self.reducer.result(state), axes, outputs)
        if self.dtype.kind != "f" and self.real == f32:
            return ((mean + _ROUNDER).view(i32) - constant(_ROUNDER, f32).view(i32),)
        return (settled(mean) if self.dtype.kind == "f" else mean,)


def sum_for(sums: Sums) -> Reducer:
    return (CompensatedSum if sums.compensated else Sum)(sums.dtype)


def settled(total: Value) -> Value:
    """A sum with one zero and one NaN, for those would show which kernel made it."""
    return select(is_nan(total), math.nan, total + 0.0)


def finished(total: Value, overlaps: bool) -> Value:
    """An element of a gradient. With one term, it has the bits that adding to a zero gives."""
    if total.dtype.kind != "f":
        return total
    return settled(total) if overlaps else total + 0.0


def as_code(indices: Value, code: DType) -> Value:
    """`indices.wrap(code)`, in one shuffle for the usual dtypes."""
    if (indices.dtype.itemsize, code.itemsize) == (8, 4):
        return indices.view(code)[0::2]
    return indices.wrap(code)
