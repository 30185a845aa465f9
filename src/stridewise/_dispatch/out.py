"""The checks on `out=`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from stridewise._dispatch.mappings import map_one_file
from stridewise._geometry.spec import Spec

_OVERLAP_WORK = 100_000  # bounds NumPy's search for a shared byte; it is only needed for hand-made strides


def is_masked(array: Any) -> bool:
    masked = sys.modules.get("numpy.ma")  # NumPy imports it on first use, which takes a while
    return masked is not None and isinstance(array, masked.MaskedArray)


def out_arrays(out: Any, count: int) -> list[Any]:
    """An array for each of `count` results."""
    if count == 1:
        return [out]
    if not isinstance(out, tuple | list) or len(out) != count:
        raise TypeError(
            f"out has type {type(out).__name__}; for {count} results it must be a tuple of {count} arrays"
        )
    return list(out)


def check_out(out: Any, results: Sequence[Spec]) -> list[Any]:
    arrays = out_arrays(out, len(results))
    for array, (shape, dtype, _) in zip(arrays, results):
        if not isinstance(array, np.ndarray) or is_masked(array):
            raise TypeError(f"out has type {type(array).__name__}; for NumPy input it must be a NumPy array")
        if array.dtype != dtype:
            raise TypeError(f"out has dtype {array.dtype}; the result has dtype {dtype}")
        if array.shape != shape:
            raise ValueError(f"out has shape {array.shape}; the result has shape {shape}")
        if _overlaps_itself(array):
            raise ValueError(
                f"out overlaps itself, with strides {array.strides}; give each element its own place"
            )
        if not array.flags.writeable:
            raise ValueError("out is read-only; give an array that can be written")
    if len(arrays) == 2 and _share_a_byte(*arrays):
        raise ValueError("the two arrays of out overlap; give each its own memory")
    return arrays


def may_overlap(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    return np.may_share_memory(a, b) or (
        a.base is not None and a.size > 0 and b.size > 0 and map_one_file(a, b)
    )


def _share_a_byte(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    try:
        return np.shares_memory(a, b, max_work=_OVERLAP_WORK)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _overlaps_itself(array: np.ndarray[Any, Any]) -> bool:
    if array.flags.forc:
        return False
    reach = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape)):
        if length > 1 and stride < reach:
            break
        reach += (length - 1) * stride
    else:
        return False
    # Two elements that collide first differ on some axis; moved to the origin, one is at 0 on that axis.
    rest = np.asarray(array)
    while rest.ndim:
        if _share_a_byte(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False
