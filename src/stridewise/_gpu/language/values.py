"""Tiles of numbers and of truth values, and loops over them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._geometry.sums import Sums, two_sum
from stridewise._gpu.language.kernel import Kernel, type_name

if TYPE_CHECKING:
    from stridewise._gpu.language.indices import Whole

TRUTH = np.dtype("V1")  # of a comparison; a bool from memory is a byte
MOST_UNROLLED = 16

Mask: TypeAlias = "Value | bool"
State: TypeAlias = "tuple[Value, ...]"


def _operator(sign: str, compares: bool = False) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        return self.like(f"{self} {sign} {self.peer(other)}", TRUTH if compares else self.dtype)

    return apply


class Value:
    """Both sides of an operator have one dtype; a Python number takes that of the other side."""

    __slots__ = ("dtype", "kernel", "name")

    def __init__(self, kernel: Kernel, name: str, dtype: DType) -> None:
        self.kernel, self.name, self.dtype = kernel, name, dtype

    def __str__(self) -> str:
        return self.name

    def like(self, expression: str, dtype: DType | None = None) -> Value:
        return Value(self.kernel, self.kernel.let(expression), self.dtype if dtype is None else dtype)

    def peer(self, other: Any) -> Value:
        if not isinstance(other, Value):
            return constant(self.kernel, other, self.dtype)
        assert other.dtype == self.dtype, (self.dtype, other.dtype)
        return other

    def cast(self, dtype: Any) -> Value:
        """As C casts; `convert` rounds and saturates."""
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else self.like(f"{self}.to({type_name(dtype)})", dtype)

    def view(self, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        return (
            self if dtype == self.dtype else self.like(f"{self}.to({type_name(dtype)}, bitcast=True)", dtype)
        )

    def call(self, function: str, *others: Any) -> Value:
        """One of Triton's elementwise functions."""
        return self.like(f"tl.{function}({', '.join(str(self.peer(v)) for v in (self, *others))})")

    def across(self, function: str) -> Value:
        """The least or greatest along the tile's second dimension."""
        return self.like(f"tl.{function}({self.filled()}, 1, keep_dims=True).to({type_name(self.dtype)})")

    def filled(self) -> Value:
        return self.like(f"tl.broadcast_to({self}, {self.kernel.tile})")

    def is_nan(self) -> Mask:
        return self.differs(self) if self.dtype.kind == "f" else False

    def __invert__(self) -> Value:
        return self.like(f"~{self}")

    __add__, __sub__, __mul__ = _operator("+"), _operator("-"), _operator("*")
    __and__, __or__ = _operator("&"), _operator("|")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__ = _operator("<", True), _operator("<=", True)
    __gt__, __ge__ = _operator(">", True), _operator(">=", True)
    equals, differs = _operator("==", True), _operator("!=", True)


def constant(kernel: Kernel, number: Any, dtype: Any) -> Value:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            number = float(dtype.type(number))
        if not number and math.copysign(1, number) < 0:  # Triton would take it for 0.0
            return constant(kernel, -(2 ** (8 * dtype.itemsize - 1)), f"i{dtype.itemsize}").view(dtype)
        text = repr(number) if math.isfinite(number) else f"float('{number}')"
    else:
        text = str(int(number))
    name = "tl.int1" if dtype == TRUTH else type_name(dtype)
    return Value(kernel, kernel.let(f"tl.full((1, 1), {text}, {name})"), dtype)


def both(*masks: Mask) -> Mask:
    result: Mask = True
    for mask in masks:
        if mask is False:
            return False
        if isinstance(mask, Value):
            result = result & mask if isinstance(result, Value) else mask
    return result


def either(first: Mask, second: Mask) -> Mask:
    if isinstance(first, Value) and isinstance(second, Value):
        return first | second
    return True if first is True or second is True else second if first is False else first


def select(mask: Mask, yes: Any, no: Any) -> Value:
    """At least one of `yes` and `no` is a Value."""
    model = yes if isinstance(yes, Value) else no
    if isinstance(mask, bool):
        return model.peer(yes if mask else no)
    return model.like(f"tl.where({mask}, {model.peer(yes)}, {model.peer(no)})")


def select_each(mask: Mask, yes: State, no: State) -> State:
    return tuple(select(mask, a, b) for a, b in zip(yes, no))


def fma(a: Value, b: Any, c: Any) -> Value:
    return a.call("fma", b, c) if a.dtype.kind == "f" else a * b + c


def divide(a: Value, b: Any) -> Value:
    """Correctly rounded, which Triton's own operator is not for float32."""
    if not isinstance(b, Value) and abs(math.frexp(b)[0]) == 0.5:
        return a * (1 / b)
    return a.call("div_rn", b) if a.dtype == np.float32 else a.like(f"{a} / {a.peer(b)}")


def repeat(count: Whole, step: Callable[[Any, State], State], state: State, unroll: bool = True) -> State:
    """`state = step(i, state)` for each i below `count`.

    If `count` varies over the tile, all of it runs as far as the greatest, and `step` must mask the excess.
    """
    from stridewise._gpu.language.indices import Index, counter

    if not isinstance(count, Index) and (count <= 1 or (unroll and count <= MOST_UNROLLED)):
        for turn in range(count):
            state = step(turn, state)
        return state
    carried = _copies(state)
    with counter(state[0].kernel, count) as index:
        _assign(carried, step(index, carried))
    return carried


def repeat_while(step: Callable[..., State], state: State) -> State:
    """`state = step(*state)`, as long as the first value is true anywhere in the tile."""
    carried = _copies(state)
    with state[0].kernel.loop(f"while tl.max({carried[0]}.to(tl.int32)) > 0:"):
        _assign(carried, step(*carried))
    return carried


def _copies(state: State) -> State:
    return tuple(Value(v.kernel, v.kernel.variable(str(v.filled())), v.dtype) for v in state)


def _assign(carried: State, state: State) -> None:
    for old, new in zip(carried, _copies(state), strict=True):
        old.kernel.do(f"{old} = {old.peer(new)}")


def empty_sum(kernel: Kernel, sums: Sums) -> State:
    """A running sum: its total and, if it is compensated, what that has lost."""
    return (constant(kernel, 0, sums.dtype),) * (1 + sums.compensated)


def added(state: State, term: Value, weight: Value | None = None) -> State:
    """A running sum after `term`, times any `weight`."""
    if len(state) == 1:
        return (state[0] + term if weight is None else fma(weight, term, state[0]),)
    more, lost = two_sum(state[0], term if weight is None else weight * term)
    return more, state[1] + lost


def sum_of(state: State) -> Value:
    return state[0] if len(state) == 1 else select(state[1].is_nan(), state[0], state[0] + state[1])


def total(kernel: Kernel, count: Whole, term: Callable[[Any], Value], sums: Sums, unroll: bool) -> Value:
    """The sum of `term(i)`, in order."""
    # A loop adds the first term to this, and so gives the zero that the unrolled sum does.
    nothing = (constant(kernel, -0.0, sums.dtype), *empty_sum(kernel, sums)[1:])

    def step(i: Any, state: State) -> State:
        return (term(i), *nothing[1:]) if state is nothing else added(state, term(i))

    return sum_of(repeat(count, step, nothing, unroll))
