"""Arithmetic beyond Python's operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from stridewise._jit.lanes import by_register, concat, split
from stridewise._jit.symbols import Op, compute
from stridewise._jit.targets import target
from stridewise._jit.trace import current
from stridewise._jit.values import (
    DType,
    Number,
    Value,
    boolean,
    f64,
    i16,
    i32,
    intrinsic,
    select,
    u8,
    u32,
    u64,
    unify,
)


def minimum(a: Number, b: Number) -> Any:
    """`a if a < b else b`, so a NaN on either side gives `b`. In a planner, it keeps Symbols free."""
    if not isinstance(a, Value) and not isinstance(b, Value):
        return compute(Op.MINIMUM, a, b)
    a, b = unify(a, b)
    return select(a < b, a, b)


def maximum(a: Number, b: Number) -> Any:
    """`a if a > b else b`, so a NaN on either side gives `b`. In a planner, it keeps Symbols free."""
    if not isinstance(a, Value) and not isinstance(b, Value):
        return compute(Op.MAXIMUM, a, b)
    a, b = unify(a, b)
    return select(a > b, a, b)


def clamp(value: Number, low: Number, high: Number) -> Any:
    return minimum(maximum(value, low), high)


def is_nan(a: Value, b: Value | None = None) -> Value:
    """The lanes where `a`, or `b`, is NaN: one comparison either way."""
    a, b = unify(a, a if b is None else b)
    return a.like(f"fcmp uno {a}, {b.ref}", boolean)


def fma(a: Number, b: Number, c: Number) -> Value:
    """`a * b + c`, with one rounding on every target that has the instruction (all but SSE)."""
    a, b, c = unify(a, b, c)
    return intrinsic("fma", a, b, c) if a.dtype.kind == "f" and "fma" in target().features else a * b + c


def divide_by_count(value: Value, count: int) -> Value:
    """`value / count` but for the sign of a zero, without the divider where that gives the same bits.

    One correction of the product is off by far less than any quotient is from a tie, and only an even
    count that is no power of two can make a tie.
    """
    if count & count - 1 == 0:
        return value * (1 / count)
    if count % 2 == 0 or count >= 2**20 or "fma" not in target().features:
        return value / float(count)
    guess = value * (1 / count)
    error = fma(guess, -float(count), value)  # NaN for an infinite value, which `minimum` drops
    return fma(minimum(error, float(np.finfo(value.dtype).max)), 1 / count, guess)


def sqrt(value: Value) -> Value:
    return intrinsic("sqrt", value)


def floor(value: Value) -> Value:
    return intrinsic("floor", value)


def ceil(value: Value) -> Value:
    return intrinsic("ceil", value)


def round_even(value: Value) -> Value:
    return intrinsic("roundeven", value)


def libm(name: str, value: Value) -> Value:
    """The C library's own `sin`, `cos` or `exp` of a float64 scalar."""
    current().symbols.add(name)
    return Value(current().call("double", name, ("double", value.ref)), f64)


def any_of(mask: Value) -> Value:
    if mask.lanes == 1:
        return mask
    return Value(
        current().call("i1", f"llvm.vector.reduce.or.{mask.overload}", (mask.type, mask.ref)), boolean
    )


def mask_bits(mask: Value) -> Value:
    """A uint64 with a bit for each of 2 to 64 lanes, from the lowest up."""
    bits = current().emit(f"bitcast {mask} to i{mask.lanes}")
    return Value(bits if mask.lanes == 64 else current().emit(f"zext i{mask.lanes} {bits} to i64"), u64)


def trailing_zeros(value: Value) -> Value:
    """Of an integer that is not 0."""
    operands = (value.type, value.ref), ("i1", "true")
    return Value(
        current().call(value.type, f"llvm.cttz.{value.overload}", *operands), value.dtype, value.lanes
    )


def dot_pairs(a: Value, b: Value) -> Value:
    """Products of int16 lanes, with neighbouring pairs added into half as many int32 lanes."""
    names = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}
    if (native := by_register(names, i32, a, b)) is not None:
        return native
    products = a.wrap(i32) * b.wrap(i32)
    return products[0::2] + products[1::2]


def multiply_high(a: Value, b: Number) -> Value:
    """`a * b >> 16`, for 16-bit lanes."""
    a, b = unify(a, b)
    wide = i32 if a.dtype.kind == "i" else u32
    return (a.wrap(wide) * b.wrap(wide) >> 16).wrap(a.dtype)


def pack_blocks(a: Value, b: Value, dtype: DType) -> Value:
    """Saturate int32 to int16, or int16 to uint8. Each 16 bytes hold a block of `a`, then that of `b`.

    It restores the order that `zip_blocks` changed.
    """
    name = {i16: "packssdw", u8: "packuswb"}[dtype]
    names = {16: f"sse2.{name}.128", 32: f"avx2.{name}", 64: f"avx512.{name}.512"}
    if (native := by_register(names, dtype, a, b)) is not None:
        return native
    block = 16 // a.dtype.itemsize
    return concat([part for pair in zip(split(a, block), split(b, block)) for part in pair]).to(dtype)
