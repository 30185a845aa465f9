"""Strided arrays in the memory of a job."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Shape, region_shape

VECTOR_BYTES = 16  # the widest load or store


class View(NamedTuple):
    """Offset and strides count elements."""

    slot: int  # which of the job's buffers
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0
    aligned: bool = True  # whether the buffer starts at a multiple of VECTOR_BYTES

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def starts_aligned(self) -> bool:
        return self.aligned and self.offset * self.dtype.itemsize % VECTOR_BYTES == 0

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill a run of memory, in any order of the axes."""
        expected = 1
        for axis in self.fastest_first():
            if self.strides[axis] != expected:
                return False
            expected *= self.shape[axis]
        return True

    def fastest_first(self) -> list[int]:
        """The axes longer than 1, by rising stride, with broadcast axes last."""
        axes = [axis for axis, length in enumerate(self.shape) if length > 1]
        return sorted(axes, key=lambda axis: (self.strides[axis] or math.inf, -axis))

    def cut(self, region: Region) -> View:
        offset = self.offset + sum(part.start * stride for part, stride in zip(region, self.strides))
        return self._replace(shape=region_shape(region), offset=offset)

    def permuted(self, axes: Sequence[int]) -> View:
        return self._replace(
            shape=tuple(self.shape[axis] for axis in axes), strides=tuple(self.strides[axis] for axis in axes)
        )

    def as_bits(self) -> View:
        """The elements as integers, along a further axis, which is longer than 1 only for complex128."""
        return self.in_parts(np.dtype(f"i{min(self.dtype.itemsize, 8)}"))

    def in_parts(self, dtype: DType) -> View:
        """Each element as some of this dtype, along a further axis."""
        parts = self.dtype.itemsize // dtype.itemsize
        strides = (*(stride * parts for stride in self.strides), 1)
        return View(self.slot, dtype, (*self.shape, parts), strides, self.offset * parts, self.aligned)


def numbering(shape: Shape, steps: Sequence[int]) -> View:
    """No memory, only a sum of coordinates that `merged` must keep."""
    return View(-1, np.dtype(np.int64), shape, tuple(steps))


def merged(views: Sequence[View], kept: Collection[int] = ()) -> list[View]:
    """The views with every two axes joined that lie one within the other in all of them, unless `kept`.

    The inner axis takes the whole length and the outer one is left with 1, so axes keep their numbers.
    """
    shapes = [list(view.shape) for view in views]
    inner = None
    for axis in views[0].fastest_first():
        if axis in kept:
            continue
        if inner is not None and all(
            view.strides[axis] == view.strides[inner] * shapes[0][inner] for view in views
        ):
            for shape in shapes:
                shape[inner], shape[axis] = shape[inner] * shape[axis], 1
        else:
            inner = axis
    return [view._replace(shape=tuple(shape)) for view, shape in zip(views, shapes)]
