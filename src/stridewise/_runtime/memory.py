"""Results, and what the caches hold."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stridewise._jit import CACHE_LINE, DType
from stridewise._jit.steps import address_of

# A job that reads and writes more than this does not stay in the last cache, so streaming its result saves
# reading the lines that it overwrites. Below it, streaming throws away a result that the next call wants.
STREAMING_BYTES = 24 << 20

# A job that moves more than this leaves the second cache. The hardware then fetches too few of the lines that
# are about to be written, so kernels ask for them.
NEAR_BYTES = 768 << 10
LARGE_RESULT_BYTES = 2 << 20  # from here, that pays even in a kernel that is busy with loads and sums

_ALIGNING_BYTES = 16 << 10  # for a smaller result, aligning it takes longer than split stores do


def aligned_empty(shape: tuple[int, ...], dtype: DType, size: int, alignment: int) -> np.ndarray[Any, Any]:
    try:
        memory = np.empty(size + alignment, np.uint8)
    except MemoryError:
        raise MemoryError(
            f"no memory for a {dtype} result of shape {shape}: {size / 2**30:.3g} GiB"
        ) from None
    return np.ndarray(shape, dtype, memory, -address_of(memory) % alignment)


def allocator(shape: tuple[int, ...], dtype: DType) -> Callable[[], np.ndarray[Any, Any]]:
    """A function that makes empty C-contiguous arrays, aligned to a cache line where that pays."""
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGNING_BYTES:
        return functools.partial(np.empty, shape, dtype)
    return functools.partial(aligned_empty, shape, dtype, size, CACHE_LINE)
