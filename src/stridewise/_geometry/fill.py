"""The constant that stands where there is no data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stridewise._geometry import dtypes
from stridewise._geometry.dtypes import DType


def fill_bytes(fill: Any, dtype: DType) -> bytes:
    """`fill` as the bytes of one element. Floats are rounded; nothing else may change its value."""
    element = np.zeros((), dtype)
    if type(fill) is int and fill == 0:  # the default suits every dtype
        return element.tobytes()
    message = f"fill is {fill!r}; it must be one value that dtype {dtype} can hold"
    if fill is None:
        raise TypeError(message)
    try:
        if dtypes.is_number(dtype) or dtype.kind in "fc":
            given = np.asarray(fill).dtype
            if not (dtypes.is_number(given) or given.kind in ("f", dtype.kind) or type(fill) is int):
                raise TypeError(message)
        with np.errstate(all="ignore"):
            element[()] = fill
    except TypeError:
        raise TypeError(message) from None
    except (ValueError, OverflowError):
        raise ValueError(message) from None
    changed = dtype.kind in "iubSU" and element != np.asarray(
        fill, dtype.kind if dtype.kind in "SU" else object
    )
    overflowed = dtypes.is_float(dtype) and math.isinf(element.item()) and not math.isinf(fill)
    if changed or overflowed:
        raise ValueError(message)
    return element.tobytes()
