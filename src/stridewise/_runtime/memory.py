"""Memory for results."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from stridewise._jit import CACHE_LINE, DType
from stridewise._jit.steps import address_of

_ALIGNING_BYTES = 16 << 10  # for a smaller result, aligning it takes longer than split stores do


def aligned_empty(shape: tuple[int, ...], dtype: DType, size: int, alignment: int) -> np.ndarray[Any, Any]:
    try:
        memory = np.empty(size + alignment, np.uint8)
    except MemoryError:
        raise MemoryError(
            f"no memory for a {dtype} result of shape {shape}: {size / 2**30:.3g} GiB"
        ) from None
    return np.ndarray(shape, dtype, memory, -address_of(memory) % alignment)


def empty(shape: tuple[int, ...], dtype: DType) -> np.ndarray[Any, Any]:
    """C-contiguous, and aligned to a cache line where that pays."""
    size = math.prod(shape) * dtype.itemsize
    return np.empty(shape, dtype) if size < _ALIGNING_BYTES else aligned_empty(shape, dtype, size, CACHE_LINE)


def array_at(
    address: int, shape: Sequence[int], strides: Sequence[int], dtype: DType
) -> np.ndarray[Any, Any]:
    """A view of memory that something else keeps alive."""
    place = {"shape": tuple(shape), "strides": tuple(strides), "data": (address or 1, False)}
    interface = SimpleNamespace(__array_interface__=place | {"typestr": f"|V{dtype.itemsize}", "version": 3})
    return np.asarray(interface).view(dtype)


def allocator(shape: tuple[int, ...], dtype: DType) -> Callable[[], np.ndarray[Any, Any]]:
    """`empty`, with the choice made once."""
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGNING_BYTES:
        return functools.partial(np.empty, shape, dtype)
    return functools.partial(aligned_empty, shape, dtype, size, CACHE_LINE)
