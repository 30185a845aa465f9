"""Symbolic scalars and vectors. Python's operators on them emit IR."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._jit.trace import current

DType: TypeAlias = "np.dtype[Any]"
Int: TypeAlias = "Value | int"  # known when the kernel runs, or already when it is traced
Number: TypeAlias = "Value | float"

boolean, f16, f32, f64 = (np.dtype(code) for code in ("?", "f2", "f4", "f8"))
u8, u16, u32, u64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
i8, i16, i32, i64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))


def is_half(dtype: DType) -> bool:
    """float16 or bfloat16, which are only stored: convert them to compute."""
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def element_type(dtype: DType) -> str:
    if dtype.kind == "b":
        return "i1"
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return f"i{dtype.itemsize * 8}"


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


class Value:
    """`lanes` elements of a native `dtype`; one lane is a scalar. Comparisons give bool lanes.

    Both sides of an operator have one dtype; Python numbers and scalars spread over the lanes. Integers
    wrap, `//` and `%` round down as in Python, and floats follow IEEE 754 to the letter.
    """

    __slots__ = ("dtype", "lanes", "ref", "type")
    __array_ufunc__ = None  # makes NumPy scalars defer to the operators below

    def __init__(self, ref: str, dtype: DType, lanes: int = 1) -> None:
        self.ref, self.dtype, self.lanes = ref, dtype, lanes
        self.type = vector_type(element_type(dtype), lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while it is traced; use when(), branch() or select()")

    def __iter__(self) -> Any:
        return (self[lane] for lane in range(self.lanes))

    @property
    def overload(self) -> str:
        """This type in the name of an intrinsic."""
        element = element_type(self.dtype)
        element = {"float": "f32", "double": "f64"}.get(element, element)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def like(self, instruction: str, dtype: DType | None = None) -> Value:
        """The result of an instruction that has as many lanes."""
        return Value(current().emit(instruction), self.dtype if dtype is None else dtype, self.lanes)

    def to(self, dtype: DType) -> Value:
        """Convert: round half to even, saturate, and make NaN an integer 0."""
        from stridewise._jit.casts import convert

        return convert(self, dtype if dtype.isnative else dtype.newbyteorder("="))

    def wrap(self, dtype: DType) -> Value:
        """Convert to an integer as C does: keep an integer's low bits; cut a float, in range, toward zero."""
        kind = vector_type(element_type(dtype), self.lanes)
        if self.dtype.kind == "f":
            return self.like(f"fpto{'s' if dtype.kind == 'i' else 'u'}i {self} to {kind}", dtype)
        if kind == self.type:
            return Value(self.ref, dtype, self.lanes)
        widen = "sext" if self.dtype.kind == "i" else "zext"
        return self.like(
            f"{'trunc' if dtype.itemsize < self.dtype.itemsize else widen} {self} to {kind}", dtype
        )

    def view(self, dtype: DType) -> Value:
        """The same bytes as another dtype, in more or fewer lanes."""
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        kind = vector_type(element_type(dtype), lanes)
        return Value(
            self.ref if kind == self.type else current().emit(f"bitcast {self} to {kind}"), dtype, lanes
        )

    def __getitem__(self, lane: Int | slice) -> Value:
        if isinstance(lane, slice):
            return shuffle(self, range(self.lanes)[lane])
        if self.lanes == 1:
            return self
        index = lane % self.lanes if isinstance(lane, int) else lane
        return Value(current().emit(f"extractelement {self}, {as_value(index)}"), self.dtype)

    def _apply(self, other: Number, signed: str, plain: str, real: str = "", swap: bool = False) -> Value:
        a, b = unify(other, self) if swap else unify(self, other)
        operation = {"i": signed, "f": real}.get(a.dtype.kind, plain)
        if not operation or is_half(a.dtype):
            raise TypeError(f"{real or signed} does not apply to {a.dtype}")
        return a.like(f"{operation} {a}, {b.ref}", boolean if "cmp" in operation else None)

    def __add__(self, other: Number) -> Value:
        return self._apply(other, "add", "add", "fadd")

    def __sub__(self, other: Number) -> Value:
        return self._apply(other, "sub", "sub", "fsub")

    def __rsub__(self, other: Number) -> Value:
        return self._apply(other, "sub", "sub", "fsub", swap=True)

    def __mul__(self, other: Number) -> Value:
        return self._apply(other, "mul", "mul", "fmul")

    def __truediv__(self, other: Number) -> Value:
        return self._apply(other, "", "", "fdiv")

    def __rtruediv__(self, other: Number) -> Value:
        return self._apply(other, "", "", "fdiv", swap=True)

    def __floordiv__(self, other: Int) -> Value:
        """The divisor must be positive."""
        if isinstance(other, int) and other & (other - 1) == 0:
            return self >> (other.bit_length() - 1)
        if self.dtype.kind != "i":
            return self._apply(other, "", "udiv")
        sign = self >> (self.dtype.itemsize * 8 - 1)
        return (self ^ sign)._apply(other, "udiv", "udiv") ^ sign

    def __rfloordiv__(self, other: int) -> Value:
        return constant(other, self.dtype) // self

    def __mod__(self, other: Int) -> Value:
        return self - self // other * other

    def __rmod__(self, other: int) -> Value:
        return constant(other, self.dtype) % self

    def __divmod__(self, other: Int) -> tuple[Value, Value]:
        quotient = self // other
        return quotient, self - quotient * other

    def __and__(self, other: Int) -> Value:
        return self._apply(other, "and", "and")

    def __or__(self, other: Int) -> Value:
        return self._apply(other, "or", "or")

    def __xor__(self, other: Int) -> Value:
        return self._apply(other, "xor", "xor")

    def __lshift__(self, other: Int) -> Value:
        return self._apply(other, "shl", "shl")

    def __rlshift__(self, other: int) -> Value:
        return self._apply(other, "shl", "shl", swap=True)

    def __rshift__(self, other: Int) -> Value:
        return self._apply(other, "ashr", "lshr")

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __neg__(self) -> Value:
        return self.like(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return intrinsic("fabs", self)
        return select(self < 0, -self, self)

    def __lt__(self, other: Number) -> Value:
        return self._apply(other, "icmp slt", "icmp ult", "fcmp olt")

    def __le__(self, other: Number) -> Value:
        return self._apply(other, "icmp sle", "icmp ule", "fcmp ole")

    def __gt__(self, other: Number) -> Value:
        return self._apply(other, "icmp sgt", "icmp ugt", "fcmp ogt")

    def __ge__(self, other: Number) -> Value:
        return self._apply(other, "icmp sge", "icmp uge", "fcmp oge")

    def __eq__(self, other: Number) -> Value:  # type: ignore[override]
        return self._apply(other, "icmp eq", "icmp eq", "fcmp oeq")

    def __ne__(self, other: Number) -> Value:  # type: ignore[override]
        return self._apply(other, "icmp ne", "icmp ne", "fcmp une")


def _literal(number: Any, dtype: DType) -> str:
    if is_half(dtype):
        return str(np.array(number, dtype).view(i16))
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", dtype.type(number)).hex()
    if number != int(number):
        raise TypeError(f"{number} is not a value of {dtype}")
    return str(int(number) % (2 if dtype.kind == "b" else 2 ** (dtype.itemsize * 8)))


def constant(numbers: Any, dtype: DType, lanes: int = 1) -> Value:
    """One number in each of `lanes`, or a lane for each of a sequence of numbers."""
    element = element_type(dtype)
    if isinstance(numbers, Sequence | np.ndarray):
        if len(numbers) > 1:
            listed = ", ".join(f"{element} {_literal(number, dtype)}" for number in numbers)
            return Value(f"<{listed}>", dtype, len(numbers))
        numbers = numbers[0]
    literal = _literal(numbers, dtype)
    return Value(literal if lanes == 1 else f"splat ({element} {literal})", dtype, lanes)


def as_value(number: Number) -> Value:
    """A Python bool, int or float as a bool, int64 or float64 scalar."""
    if isinstance(number, Value):
        return number
    return constant(
        number, boolean if isinstance(number, bool) else f64 if isinstance(number, float) else i64
    )


def splat(scalar: Number, lanes: int) -> Value:
    scalar = as_value(scalar)
    return scalar if scalar.lanes == lanes else shuffle(scalar, [0] * lanes)


def unify(*operands: Number) -> list[Value]:
    """The operands with one dtype and one number of lanes."""
    known = [operand for operand in operands if isinstance(operand, Value)] or [as_value(operands[0])]
    dtype, lanes = known[0].dtype, max(value.lanes for value in known)
    for value in known:
        if value.dtype != dtype or value.lanes not in (1, lanes):
            raise TypeError(f"{value.lanes} x {value.dtype} does not match {lanes} x {dtype}")
    return [splat(v, lanes) if isinstance(v, Value) else constant(v, dtype, lanes) for v in operands]


def _as_vector(value: Value) -> str:
    if value.lanes > 1:
        return str(value)
    return f"<1 x {value.type}> " + current().emit(f"bitcast {value} to <1 x {value.type}>")


def shuffle(source: Value | tuple[Value, Value], picks: Sequence[int | None]) -> Value:
    """Lanes of one vector, or of two of one length laid end to end. None picks any value."""
    a, b = source if isinstance(source, tuple) else (source, None)
    if len(picks) == 1:
        lane = picks[0] or 0
        return a[lane] if b is None or lane < a.lanes else b[lane - a.lanes]
    second = f"<{a.lanes} x {element_type(a.dtype)}> poison" if b is None else _as_vector(b)
    mask = ", ".join("i32 poison" if pick is None else f"i32 {pick}" for pick in picks)
    ref = current().emit(f"shufflevector {_as_vector(a)}, {second}, <{len(picks)} x i32> <{mask}>")
    result = Value(ref, a.dtype, len(picks))
    return result.like(f"freeze {result}") if None in picks else result


def select(condition: Value | bool, yes: Number, no: Number) -> Value:
    condition = as_value(condition)
    a, b = unify(yes, no)
    if condition.lanes > a.lanes:
        a, b = splat(a, condition.lanes), splat(b, condition.lanes)
    return a.like(f"select {condition}, {a}, {b}")


def intrinsic(name: str, *operands: Value) -> Value:
    """An LLVM intrinsic whose operands and result all have one type."""
    first = operands[0]
    ref = current().call(first.type, f"llvm.{name}.{first.overload}", *((v.type, v.ref) for v in operands))
    return Value(ref, first.dtype, first.lanes)
