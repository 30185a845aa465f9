"""Conversions between dtypes, with no call into a support library on any target."""

from __future__ import annotations

import numpy as np

from stridewise._jit.arithmetic import is_nan, maximum, minimum, round_even
from stridewise._jit.targets import target
from stridewise._jit.trace import current
from stridewise._jit.values import (
    DType,
    Value,
    element_type,
    f16,
    f32,
    f64,
    i32,
    is_half,
    select,
    u8,
    u16,
    u32,
    vector_type,
)


def convert(value: Value, dtype: DType) -> Value:
    source = value.dtype
    if source == dtype:
        return value
    if is_half(source):
        return convert(
            _from_float16(value) if source == f16 else (value.view(u16).wrap(u32) << 16).view(f32), dtype
        )
    if dtype.kind == "b":
        return value != 0
    if source.kind == "b":
        return convert(value.wrap(u8), dtype)
    if is_half(dtype):
        single = value.to(f32) if source == f32 or source.itemsize <= 2 else _round_to_odd(value.to(f64))
        return (_to_float16(single) if dtype == f16 else _to_bfloat16(single)).view(dtype)
    if dtype.kind != "f":
        return _float_to_integer(value, dtype) if source.kind == "f" else _saturate(value, dtype)
    if source.kind == "f":
        return _cast("fpext" if dtype == f64 else "fptrunc", value, dtype)
    value = value.wrap(i32) if source.itemsize < 4 else value
    return _cast("sitofp" if value.dtype.kind == "i" else "uitofp", value, dtype)


def _cast(instruction: str, value: Value, dtype: DType) -> Value:
    return value.like(f"{instruction} {value} to {vector_type(element_type(dtype), value.lanes)}", dtype)


def _saturate(value: Value, dtype: DType) -> Value:
    old, new = np.iinfo(value.dtype), np.iinfo(dtype)
    if new.min > old.min:
        value = maximum(value, new.min)
    if new.max < old.max:
        value = minimum(value, new.max)
    return value.wrap(dtype)


def _float_to_integer(value: Value, dtype: DType) -> Value:
    limits = np.iinfo(dtype)
    if dtype.kind == "i":
        value = select(is_nan(value), 0.0, value)
    value = round_even(maximum(value, float(limits.min)))
    if dtype.itemsize <= 2:
        return _saturate(minimum(value, float(limits.max)).wrap(i32), dtype)
    return select(value >= float(limits.max + 1), limits.max, value.wrap(dtype))


def _round_to_odd(value: Value) -> Value:
    """float64 to float32 such that rounding on to a half gives what one rounding would."""
    near = value.to(f32)
    back = near.to(f64)
    toward_zero = near.view(u32) - (abs(back) > abs(value)).wrap(u32)
    return (toward_zero | (back != value).wrap(u32)).view(f32)


def _to_bfloat16(value: Value) -> Value:
    bits = value.view(u32)
    rounded = bits + 0x7FFF + (bits >> 16 & 1)
    return (select(is_nan(value), bits | 0x400000, rounded) >> 16).wrap(u16)


def _has_float16() -> bool:
    return target().name != "SSE"


def _from_float16(value: Value) -> Value:
    if _has_float16():
        half, single = (vector_type(element, value.lanes) for element in ("half", "float"))
        return value.like(f"fpext {half} {current().emit(f'bitcast {value} to {half}')} to {single}", f32)
    bits = value.view(u16).wrap(i32)
    size = bits & 0x7FFF
    normal = (size << 13) + ((127 - 15) << 23)
    subnormal = (size.to(f32) * 2.0**-24).view(i32)
    magnitude = select(size < 0x400, subnormal, select(size >= 0x7C00, normal | 0x7F800000, normal))
    return (magnitude | (bits & 0x8000) << 16).view(f32)


def _to_float16(value: Value) -> Value:
    if _has_float16():
        half, bits_type = (vector_type(element, value.lanes) for element in ("half", "i16"))
        return value.like(
            f"bitcast {half} {current().emit(f'fptrunc {value} to {half}')} to {bits_type}", u16
        )
    size = abs(value)
    bits = size.view(i32)
    normal = (bits - ((127 - 15) << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    subnormal = (size + 0.5).view(i32) - 0x3F000000  # next to 0.5, floats lie 2**-24 apart
    magnitude = select(is_nan(value), 0x7E00, select(size < 2.0**-14, subnormal, minimum(normal, 0x7C00)))
    return (magnitude | (value.view(i32) >> 16 & 0x8000)).wrap(u16)
