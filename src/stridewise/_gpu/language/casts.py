"""Conversions between dtypes: half to even, saturating, and NaN to 0."""

from __future__ import annotations

import numpy as np

from stridewise._geometry.dtypes import DType, is_float
from stridewise._gpu.language.values import Value, select

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def is_half(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize == 2


def lowest(dtype: DType) -> float:
    """The number that no element is below, as `read` takes it."""
    if dtype.name == "bfloat16":
        return -0x80  # the bits of minus infinity
    return -np.inf if dtype.kind == "f" else 0 if dtype.kind == "b" else np.iinfo(dtype).min


def comparable(value: Value) -> Value:
    return convert(value, _SINGLE) if is_half(value.dtype) else value


def convert(value: Value, dtype: DType) -> Value:
    source = value.dtype
    if source == dtype:
        return value
    if is_half(source):
        single = value.cast(_SINGLE) if source.kind == "f" else (value.cast(np.int32) << 16).view(_SINGLE)
        return convert(single, dtype)
    if dtype.kind == "b":
        return value.differs(0).cast(dtype)
    if source.kind == "b":
        return convert(value.cast(np.uint8), dtype)
    if is_half(dtype):
        exact = source == _SINGLE or source.itemsize <= 2
        single = value.cast(_SINGLE) if exact else _round_to_odd(value.cast(_DOUBLE))
        return single.cast(dtype) if dtype.kind == "f" else _to_bfloat16(single).view(dtype)
    if dtype.kind == "f":
        return value.cast(dtype)
    return _float_to_integer(value, dtype) if source.kind == "f" else _saturate(value, dtype)


def power_of_two(exponent: Value, dtype: DType) -> Value:
    """Of an integer, where that is a normal number of the dtype."""
    limits = np.finfo(dtype)
    return (exponent.cast(f"i{dtype.itemsize}") + (limits.maxexp - 1) << limits.nmant).view(dtype)


def round_away(value: Value) -> Value:
    """Halves go away from zero. So does the float just below 0.5, as on the CPU and in the peers."""
    whole = (value.call("abs") + 0.5).call("floor")
    return select(value < 0, whole * -1, whole)


def round_even(value: Value) -> Value:
    size, large = value.call("abs"), 2.0 ** np.finfo(value.dtype).nmant
    whole = size + large - large  # from `large` up, every float is whole
    return select(size < large, select(value < 0, whole * -1, whole), value)


def _saturate(value: Value, dtype: DType) -> Value:
    old, new = np.iinfo(value.dtype), np.iinfo(dtype)
    if new.min > old.min:
        value = value.call("maximum", new.min)
    if new.max < old.max:
        value = value.call("minimum", new.max)
    return value.cast(dtype)


def _float_to_integer(value: Value, dtype: DType) -> Value:
    limits = np.iinfo(dtype)
    value = select(value.is_nan(), 0, value).call("maximum", limits.min)
    if dtype.itemsize <= 2:
        # Next to this number, floats lie 1 apart, so the sum's low bits are the rounded value.
        shifted = value.call("minimum", limits.max) + 1.5 * 2.0 ** np.finfo(value.dtype).nmant
        return shifted.view(f"i{value.dtype.itemsize}").cast(dtype)
    value = round_even(value)
    over = value >= float(limits.max + 1)
    return select(over, limits.max, select(over, 0, value).cast(dtype))


def _round_to_odd(value: Value) -> Value:
    """float64 to float32 such that rounding on to a half gives what one rounding would."""
    near = value.cast(_SINGLE)
    back = near.cast(_DOUBLE)
    toward_zero = near.view(np.int32) - (back.call("abs") > value.call("abs")).cast(np.int32)
    return (toward_zero | back.differs(value).cast(np.int32)).view(_SINGLE)


def _to_bfloat16(value: Value) -> Value:
    if not value.kernel.interpreted:
        return value.like(f"{value}.to(tl.bfloat16).to(tl.int16, bitcast=True)", np.dtype(np.int16))
    bits = value.view(np.int32)  # the interpreter's own cast truncates
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return (select(value.is_nan(), bits | 0x400000, rounded) >> 16).cast(np.int16)
