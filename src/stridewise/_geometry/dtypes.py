"""Which dtypes each kind of operator takes."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = "np.dtype[Any]"


def as_dtype(name: str, value: Any) -> DType:
    """The NumPy dtype that an argument names; torch's dtypes and "bfloat16" are understood."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.dtype):
        value = str(value).removeprefix("torch.")
    if isinstance(value, str) and value == "bfloat16":
        return bfloat16()
    try:
        return np.dtype(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} is {value!r}; give a dtype such as 'float32'") from None


def bfloat16() -> DType:
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError("bfloat16 needs the package ml_dtypes: pip install ml_dtypes") from None
    return np.dtype(ml_dtypes.bfloat16)


def is_float(dtype: DType) -> bool:
    return dtype.char in "efd" or dtype.type.__name__ == "bfloat16"


def is_number(dtype: DType) -> bool:
    return dtype.kind in "iub" or is_float(dtype)


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def part_of(dtype: DType) -> DType:
    """The dtype of a complex number's real part. Any other stays."""
    return np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype


def accumulator(dtype: DType) -> DType:
    """The float in which values of `dtype` are summed."""
    dtype = part_of(dtype)
    wide = dtype.itemsize > (4 if is_float(dtype) else 2)
    return np.dtype(np.float64 if wide else np.float32)


def require_movable(name: str, dtype: DType) -> None:
    if dtype.hasobject:
        raise TypeError(f"{name} has dtype {dtype}, which holds references; convert it to plain values")


def require_number(name: str, dtype: DType) -> None:
    if not is_number(dtype):
        raise TypeError(
            f"{name} has dtype {dtype}; it must be bool, an integer, float16, bfloat16, float32 or float64"
        )


def require_float(name: str, dtype: DType) -> None:
    if not is_float(dtype):
        raise TypeError(f"{name} has dtype {dtype}; it must be float16, bfloat16, float32 or float64")
