"""What a window's taps are reduced to. A state is a tuple of vectors."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._cpu.pool.windows import Run
from stridewise._geometry.sums import corrected, two_sum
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
_MOST_CASES = 4


class Reducer:
    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def of(self, value: Value, code: Callable[[], Int] = lambda: 0) -> State:
        """The state of one tap. `code` tells the taps apart, and is 0 for the first."""
        return (value.to(self.dtype),)

    def empty(self, lanes: int) -> State:
        lowest = -math.inf if self.dtype.kind == "f" else np.iinfo(self.dtype).min
        return (constant(lowest, self.dtype, lanes),)

    def padding(self, lanes: int) -> State:
        """What never wins a `merge`, and adds nothing."""
        return self.empty(lanes)

    def join(self, earlier: State, later: State) -> State:
        raise NotImplementedError

    def merge(self, a: State, b: State) -> State:
        """`join` for states whose order in the window only their codes tell."""
        return self.join(a, b)

    def result(self, state: State) -> Value:
        return state[0]


class Sum(Reducer):
    """`count` sums side by side."""

    def __init__(self, dtype: DType, count: int = 1) -> None:
        self.dtype, self.count = dtype, count

    def empty(self, lanes: int) -> State:
        return (constant(0, self.dtype, lanes),) * self.count

    def join(self, earlier: State, later: State) -> State:
        return tuple(a + b for a, b in zip(earlier, later))


class CompensatedSum(Sum):
    """A sum, and what its roundings have lost."""

    def __init__(self, dtype: DType) -> None:
        super().__init__(dtype, 2)

    def of(self, value: Value, code: Callable[[], Int] = lambda: 0) -> State:
        return value.to(self.dtype), constant(0, self.dtype, value.lanes)

    def join(self, earlier: State, later: State) -> State:
        total, lost = two_sum(earlier[0], later[0])
        return total, earlier[1] + (later[1] + lost)

    def result(self, state: State) -> Value:
        return corrected(*state)


class Max(Reducer):
    """Right for values that hold no NaN."""

    def join(self, earlier: State, later: State) -> State:
        return (maximum(later[0], earlier[0]),)


class ArgMax(Reducer):
    """The first maximum and its code, for values that hold no NaN."""

    def __init__(self, dtype: DType, code: DType) -> None:
        self.dtype, self.code = dtype, code

    def of(self, value: Value, code: Callable[[], Int] = lambda: 0) -> State:
        return value.to(self.dtype), splat(as_value(code()).wrap(self.code), value.lanes)

    def empty(self, lanes: int) -> State:
        return (*super().empty(lanes), constant(0, self.code, lanes))

    def padding(self, lanes: int) -> State:
        """Its code is above every real one, with room for a tap's own to be added."""
        return (*super().empty(lanes), constant(np.iinfo(self.code).max // 2, self.code, lanes))

    def join(self, earlier: State, later: State) -> State:
        return maximum(later[0], earlier[0]), select(later[0] > earlier[0], later[1], earlier[1])

    def merge(self, a: State, b: State) -> State:
        return choose((b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1])), b, a)


class NanArgMax(ArgMax):
    """`ArgMax` for any floats: the first NaN wins."""

    def join(self, earlier: State, later: State) -> State:
        return choose(_beats(later[0], earlier[0]), later, earlier)

    def merge(self, a: State, b: State) -> State:
        return choose(_beats(b[0], a[0]) | ((b[1] < a[1]) & ~_beats(a[0], b[0])), b, a)


def _beats(a: Value, b: Value) -> Value:
    return ~(a <= b) & ~is_nan(b)


class Probed(Reducer):
    """A reducer that cannot take NaN, and last a sum that is NaN if any tap was.

    That costs less than `NanArgMax`, which redoes the windows where it happens.
    """

    def __init__(self, inner: Reducer) -> None:
        self.dtype, self.inner = inner.dtype, inner

    def of(self, value: Value, code: Callable[[], Int] = lambda: 0) -> State:
        state = self.inner.of(value, code)
        return (*state, state[0])

    def empty(self, lanes: int) -> State:
        return (*self.inner.empty(lanes), constant(0, self.dtype, lanes))

    def join(self, earlier: State, later: State) -> State:
        return (*self.inner.join(earlier[:-1], later[:-1]), earlier[-1] + later[-1])

    def merge(self, a: State, b: State) -> State:
        return (*self.inner.merge(a[:-1], b[:-1]), a[-1] + b[-1])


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
        return functools.reduce(reducer.join, map(inner, range(count))) if count else reducer.empty(lanes)
    held = [Var(part) for part in reducer.empty(lanes)]
    for tap in loop(count):
        for variable, part in zip(held, reducer.join(tuple(v.value for v in held), inner(tap))):
            variable.value = part
    return tuple(variable.value for variable in held)


def tap_counts(runs: Sequence[Run]) -> Iterator[Sequence[Int]]:
    """A branch for each usual set of numbers of taps, which are compiled in there, and one for the rest."""
    choices: list[list[Any]] = [[n for n in run.usual if isinstance(n, int)] for run in runs]
    cases = list(itertools.islice(itertools.product(*(usual or [None] for usual in choices)), _MOST_CASES))

    def branches(cases: Sequence[Sequence[int | None]]) -> Iterator[Sequence[Int]]:
        tests = [run.taps == n for run, n in zip(runs, cases[0]) if n is not None] if cases else []
        if not tests:
            yield [run.taps for run in runs]
            return
        for holds in branch(functools.reduce(operator.and_, tests)):
            if holds:
                yield [run.taps if n is None else n for run, n in zip(runs, cases[0])]
            else:
                yield from branches(cases[1:])

    return branches(cases)


def looped(runs: Sequence[Run]) -> list[Int]:
    """Counts that `fold` does not unroll, for a rare path."""
    return [run.taps if isinstance(run.taps, int) and run.taps == 1 else as_value(run.taps) for run in runs]
