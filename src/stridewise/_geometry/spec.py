"""Arrays without their data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._geometry import arguments
from stridewise._geometry.dtypes import DType, as_dtype

Shape = tuple[int, ...]
Region = tuple[slice, ...]  # a box: for each axis a slice with whole `start` and `stop`, and no step

MAX_BYTES = 2**62  # keeps every offset within a signed 64-bit integer


class _Fields(NamedTuple):
    shape: Shape
    dtype: DType
    strides: Shape | None = None


class Spec(_Fields):
    """An array's shape, dtype and, optionally, strides in bytes. `plan` takes it in place of the array.

    Examples:
        >>> sw.Spec((2, 3), "float32")
        Spec(shape=(2, 3), dtype=dtype('float32'), strides=None)
    """

    __slots__ = ()

    def __new__(cls, shape: Sequence[int], dtype: Any, strides: Sequence[int] | None = None) -> Spec:
        shape = arguments.shape("shape", shape)
        if strides is not None:
            strides = arguments.wholes("strides", strides, least=-MAX_BYTES, most=MAX_BYTES)
            if len(strides) != len(shape):
                raise ValueError(f"strides is {strides}; shape {shape} needs one stride for each axis")
            if sum(abs(stride) * length for stride, length in zip(strides, shape)) > MAX_BYTES:
                raise ValueError(f"strides is {strides}; with shape {shape} it must span at most 2**62 bytes")
        return super().__new__(cls, shape, as_dtype("dtype", dtype), strides)


def spec(shape: Shape, dtype: DType) -> Spec:
    """A Spec of values that are already checked."""
    return tuple.__new__(Spec, (shape, dtype, None))


def nbytes(array: Spec) -> int:
    return math.prod(array.shape) * array.dtype.itemsize


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    """The strides of a C-contiguous array."""
    strides = []
    for length in reversed(shape):
        strides.append(itemsize)
        itemsize *= length or 1
    return tuple(reversed(strides))


def whole_region(shape: Shape) -> Region:
    return tuple(slice(0, length) for length in shape)


def region_shape(region: Region) -> Shape:
    return tuple(part.stop - part.start for part in region)
