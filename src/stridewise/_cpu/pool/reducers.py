"""What a window's taps are reduced to. A state is a tuple of vectors."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    DType,
    Int,
    Value,
    Var,
    as_value,
    branch,
    constant,
    is_nan,
    loop,
    maximum,
    select,
    splat,
)

State: TypeAlias = tuple[Value, ...]

# The order of every sum over a window. Along the last spatial axis, real tap t belongs to strand
# t % STRANDS. A strand is summed by nested loops over the axes, first axis outermost. Then the strands
# are added in order. Vectors along any axis can follow this order.
STRANDS = 16


class Reducer:
    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def of(self, value: Value, code: Callable[[], Int]) -> State:
        """The state of one tap. `code` tells the taps apart, and is 0 for the first."""
        return (value.to(self.dtype),)

    def empty(self, lanes: int) -> State:
        lowest = -math.inf if self.dtype.kind == "f" else np.iinfo(self.dtype).min
        return (constant(lowest, self.dtype, lanes),)

    def join(self, earlier: State, later: State) -> State:
        raise NotImplementedError

    def merge(self, a: State, b: State) -> State:
        """`join` for states whose order in the window only their codes tell."""
        return self.join(a, b)


class Sum(Reducer):
    def empty(self, lanes: int) -> State:
        return (constant(0, self.dtype, lanes),)

    def join(self, earlier: State, later: State) -> State:
        return (earlier[0] + later[0],)


class Max(Reducer):
    """Right for values that hold no NaN."""

    def join(self, earlier: State, later: State) -> State:
        return (maximum(later[0], earlier[0]),)


class ProbedMax(Max):
    """`Max`, and a sum that is NaN if any tap was. Where it is, the window needs `ArgMax`."""

    def of(self, value: Value, code: Callable[[], Int]) -> State:
        return (value.to(self.dtype),) * 2

    def empty(self, lanes: int) -> State:
        return (*super().empty(lanes), constant(0, self.dtype, lanes))

    def join(self, earlier: State, later: State) -> State:
        return (*super().join(earlier, later), earlier[1] + later[1])


class ArgMax(Reducer):
    """The first NaN, else the first maximum, and its code."""

    def __init__(self, dtype: DType, code: DType) -> None:
        self.dtype, self.code = dtype, code

    def of(self, value: Value, code: Callable[[], Int]) -> State:
        return value.to(self.dtype), splat(as_value(code()).wrap(self.code), value.lanes)

    def empty(self, lanes: int) -> State:
        return (*super().empty(lanes), constant(0, self.code, lanes))

    def join(self, earlier: State, later: State) -> State:
        return choose(self._beats(later[0], earlier[0]), later, earlier)

    def merge(self, a: State, b: State) -> State:
        return choose(self._beats(b[0], a[0]) | ((b[1] < a[1]) & ~self._beats(a[0], b[0])), b, a)

    def _beats(self, a: Value, b: Value) -> Value:
        return ~(a <= b) & ~is_nan(b) if self.dtype.kind == "f" else a > b


def choose(condition: Value, yes: State, no: State) -> State:
    return tuple(select(condition, a, b) for a, b in zip(yes, no))


def fold(
    reducer: Reducer, lanes: int, counts: Sequence[Any], read: Callable[..., State], *taps: Int
) -> State:
    """Join `read(*taps)` over nested loops, which are unrolled where the count is a Python number.

    A count may be a function of the taps outside it.
    """
    if not counts:
        return read(*taps)
    count = counts[0](*taps) if callable(counts[0]) else counts[0]
    inner = functools.partial(fold, reducer, lanes, counts[1:], read, *taps)
    if isinstance(count, int):
        return functools.reduce(reducer.join, map(inner, range(count)))
    held = [Var(part) for part in reducer.empty(lanes)]
    for tap in loop(count):
        for variable, part in zip(held, reducer.join(tuple(v.value for v in held), inner(tap))):
            variable.value = part
    return tuple(variable.value for variable in held)


def tap_counts(runs: Sequence[Run]) -> Iterator[list[Int]]:
    """A branch with the usual numbers of taps compiled in, and one for the borders."""
    usual = [run.usual if isinstance(run.usual, int) else run.taps for run in runs]
    tests = [run.taps == run.usual for run in runs if isinstance(run.usual, int)]
    for is_usual in branch(functools.reduce(lambda a, b: a & b, tests, True)):
        yield usual if is_usual else [run.taps for run in runs]


def looped(runs: Sequence[Run]) -> list[Int]:
    """Counts that `fold` does not unroll, for a rare path."""
    return [run.taps if isinstance(run.taps, int) and run.taps == 1 else as_value(run.taps) for run in runs]
