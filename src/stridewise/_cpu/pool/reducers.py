"""What a window's taps are reduced to. A state is a tuple of vectors: a value, and perhaps a code."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._cpu.pool.axes import Axis, dot
from stridewise._cpu.pool.windows import Run
from stridewise._geometry.sums import corrected, two_sum
from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    Var,
    any_of,
    as_value,
    branch,
    constant,
    is_nan,
    loop,
    maximum,
    minimum,
    select,
    split,
    target,
    unsigned,
)

State: TypeAlias = tuple[Value, ...]


class Reducer:
    is_rare = False  # so its loops are not worth unrolling

    def __init__(self, dtype: DType) -> None:
        self.dtype, self.plain = dtype, self

    def of(self, value: Value) -> State:
        """The state of one tap."""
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

    def moved(self, state: State, axes: Sequence[Axis], taps: Sequence[Int]) -> State:
        """The state of the same values, so many taps further into a window."""
        return state

    def checked(self, state: State) -> State:
        """As a state of `plain`."""
        return state

    def probe(self, values: Sequence[Value]) -> None:
        """Note values that went to `plain` directly."""

    def result(self, state: State) -> Value:
        return state[0]

    def fold(self, lanes: int, counts: Sequence[Any], read: Callable[..., State], *taps: Int) -> State:
        """Join `read(*taps)` over nested loops. A count may be a function of the taps outside it."""
        if not counts:
            return read(*taps)
        count = counts[0](*taps) if callable(counts[0]) else counts[0]
        inner = functools.partial(self.fold, lanes, counts[1:], read, *taps)
        if isinstance(count, int) and count == 1:
            return inner(0)
        if isinstance(count, int) and not self.is_rare:
            return functools.reduce(self.join, map(inner, range(count)))
        return repeated(as_value(count), lambda state, tap: self.join(state, inner(tap)), self.empty(lanes))

    def load(self, scratch: Sequence[Pointer], at: Int, lanes: int) -> State:
        """From element `at` of an array for each part of a state."""
        dtypes = [part.dtype for part in self.empty(1)]
        return tuple((array + at * d.itemsize).load(d, lanes) for array, d in zip(scratch, dtypes))

    def store(self, scratch: Sequence[Pointer], at: Int, state: State) -> None:
        for array, part in zip(scratch, state):
            (array + at * part.dtype.itemsize).store(part)


class Sum(Reducer):
    def empty(self, lanes: int) -> State:
        return (constant(0, self.dtype, lanes),)

    def join(self, earlier: State, later: State) -> State:
        return (earlier[0] + later[0],)


class CompensatedSum(Sum):
    """A sum, and what its roundings have lost."""

    def of(self, value: Value) -> State:
        return value.to(self.dtype), constant(0, self.dtype, value.lanes)

    def empty(self, lanes: int) -> State:
        return super().empty(lanes) * 2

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
    """The first maximum and its code, for values that hold no NaN. `weight` is what a tap adds to a code."""

    def __init__(self, dtype: DType, code: DType, weight: Callable[[Axis], Int]) -> None:
        super().__init__(dtype)
        self.code, self.weight = code, weight

    def of(self, value: Value) -> State:
        return value.to(self.dtype), constant(0, self.code, value.lanes)

    def empty(self, lanes: int) -> State:
        return (*super().empty(lanes), constant(0, self.code, lanes))

    def padding(self, lanes: int) -> State:
        """Its code is above every real one, with room to be moved."""
        return (*super().empty(lanes), constant(np.iinfo(self.code).max // 2, self.code, lanes))

    def join(self, earlier: State, later: State) -> State:
        return maximum(later[0], earlier[0]), select(later[0] > earlier[0], later[1], earlier[1])

    def merge(self, a: State, b: State) -> State:
        return choose((b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1])), b, a)

    def moved(self, state: State, axes: Sequence[Axis], taps: Sequence[Int]) -> State:
        return state[0], state[1] + as_value(dot(taps, map(self.weight, axes))).wrap(self.code)


class NanArgMax(ArgMax):
    """`ArgMax` for any floats: the first NaN wins."""

    is_rare = True

    def join(self, earlier: State, later: State) -> State:
        return choose(_beats(later[0], earlier[0]), later, earlier)

    def merge(self, a: State, b: State) -> State:
        return choose(_beats(b[0], a[0]) | ((b[1] < a[1]) & ~_beats(a[0], b[0])), b, a)


def _beats(a: Value, b: Value) -> Value:
    return ~(a <= b) & ~is_nan(b)


class Probed(Reducer):
    """A `plain` reducer that cannot take NaN, and beside its state a sum, which is NaN if any tap was.

    That costs less than `NanArgMax`. With `minds_zeros` it looks out for -0.0 too: without codes, the order
    of the taps decides which of two zeros wins.
    """

    def __init__(self, plain: Reducer, lanes: int, minds_zeros: bool) -> None:
        self.dtype, self.plain, self.minds_zeros = plain.dtype, plain, minds_zeros
        self.bits, register = np.dtype(f"i{self.dtype.itemsize}"), target().lanes(self.dtype)
        self.lanes = lanes if lanes % register else register
        self.total, self.least = (Var(constant(0, dtype, self.lanes)) for dtype in (self.dtype, self.bits))

    def of(self, value: Value) -> State:
        return (*self.plain.of(value), value.to(self.dtype))

    def empty(self, lanes: int) -> State:
        return (*self.plain.empty(lanes), constant(0, self.dtype, lanes))

    def join(self, earlier: State, later: State) -> State:
        return (*self.plain.join(earlier[:-1], later[:-1]), earlier[-1] + later[-1])

    def moved(self, state: State, axes: Sequence[Axis], taps: Sequence[Int]) -> State:
        return (*self.plain.moved(state[:-1], axes, taps), state[-1])

    def probe(self, values: Sequence[Value]) -> None:
        while len(values) > 1:  # as a tree, so that no long chain holds them in registers
            values = [functools.reduce(operator.add, values[at : at + 2]) for at in range(0, len(values), 2)]
        for value in values:
            self.total.value += functools.reduce(operator.add, split(value, self.lanes))

    def checked(self, state: State) -> State:
        self.probe(state[-1:])
        for part in split(state[0].view(self.bits), self.lanes) if self.minds_zeros else ():
            self.least.value = minimum(self.least.value, part)
        return state[:-1]

    @property
    def is_unsure(self) -> Value:
        """Whether some state that it has checked may be wrong."""
        return any_of(is_nan(self.total.value) | (self.least.value == np.iinfo(self.bits).min))


def repeated(count: Int, step: Callable[[State, Any], State], state: State, start: Int = 0) -> State:
    """`state = step(state, n)` for n in `range(start, count)`, unrolled if that is known."""
    if isinstance(count, int) and isinstance(start, int):
        return functools.reduce(step, range(start, count), state)
    held = [Var(part) for part in state]
    for number in loop(start, count):
        for variable, part in zip(held, step(tuple(each.value for each in held), number)):
            variable.value = part
    return tuple(variable.value for variable in held)


def choose(condition: Value, yes: State, no: State) -> State:
    return tuple(select(condition, a, b) for a, b in zip(yes, no))


def kept_if(condition: Any, value: Value) -> Value:
    """Or else zeros, by an `and`: LLVM would make a branch of a choice between vectors."""
    bits = unsigned(value.dtype.itemsize)
    return (value.view(bits) & select(condition, -1, 0).wrap(bits)).view(value.dtype)


def usual_counts(runs: Sequence[Run]) -> Iterator[list[Int]]:
    """A branch in which the runs have their usual counts, compiled in, and one for all others."""
    tests = [run.count == run.usual for run in runs if isinstance(run.usual, int)]
    for holds in branch(functools.reduce(operator.and_, tests) if tests else False):
        yield [run.usual if holds and isinstance(run.usual, int) else run.count for run in runs]
