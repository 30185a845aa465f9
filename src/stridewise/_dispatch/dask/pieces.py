"""Boxes of an array of which a task holds some chunks, or only their rims."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from stridewise._dispatch.numpy import NDArray, as_ndarray
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Shape, region_shape
from stridewise._jit.steps import address_of

Spans: TypeAlias = tuple[tuple[tuple[int, int], ...], ...]  # on each axis, where some chunks start and stop


@dataclass(frozen=True)
class Rim:
    """Copies the faces of a chunk: for each axis, its first layers and then its last."""

    shape: Shape
    dtype: DType
    depths: list[list[int]]

    def __call__(self, chunk: Any) -> list[NDArray]:
        chunk = as_declared(chunk, self.shape, self.dtype)
        return [
            chunk[(*[slice(None)] * axis, part)].copy()
            for axis, (first, last) in enumerate(self.depths)
            for part in (slice(first), slice(chunk.shape[axis] - last, None))
        ]


class Pieces:
    def __init__(self, dtype: DType, spans: Spans, chunks: tuple[Any, ...]) -> None:
        """`chunks` are in C order. A list among them is a rim."""
        self._dtype, self.spans = dtype, spans
        shapes = itertools.product(*[[stop - start for start, stop in row] for row in spans])
        self._chunks: list[Any] = [
            chunk if type(chunk) is list else as_declared(chunk, shape, dtype)
            for chunk, shape in zip(chunks, shapes)
        ]
        self.whole = self._side_by_side()

    def _side_by_side(self) -> NDArray | None:
        """One view of all the chunks, if they lie as the slices of one array do."""
        if not self._chunks or list in map(type, self._chunks):
            return None
        first = self._chunks[0]
        if len(self._chunks) == 1:
            return first
        origin, strides = address_of(first), first.strides
        offsets = [[(start - row[0][0]) * step for start, _ in row] for row, step in zip(self.spans, strides)]
        for chunk, offset in zip(self._chunks, itertools.product(*offsets)):
            if chunk.strides != strides or address_of(chunk) != origin + sum(offset):
                return None
        shape = [row[-1][1] - row[0][0] for row in self.spans]
        return as_strided(first.view(f"V{first.itemsize}"), shape, strides).view(self._dtype)

    def read(self, box: Region) -> NDArray:
        """A view where one will do. The box is not empty."""
        assert all(row[0][0] <= part.start and part.stop <= row[-1][1] for part, row in zip(box, self.spans))
        if self.whole is not None:
            return part_of(self.whole, box, tuple([slice(row[0][0], None) for row in self.spans]))
        rows, step = [], len(self._chunks)
        for part, row in zip(box, self.spans):
            step //= len(row)
            rows.append(
                [
                    (
                        n * step,
                        stop - start,
                        slice(low - start, high - start),
                        slice(low - part.start, high - part.start),
                    )
                    for n, (start, stop) in enumerate(row)
                    if (low := max(start, part.start)) < (high := min(stop, part.stop))
                ]
            )
        block = None if math.prod(map(len, rows)) == 1 else np.empty(region_shape(box), self._dtype)
        for shares in itertools.product(*rows):
            numbers, shape, taken, place = zip(*shares)
            chunk = self._chunks[sum(numbers)]
            piece = _from_rim(chunk, shape, taken) if type(chunk) is list else chunk[taken]
            if block is None:
                return piece
            _copy(piece, block[place])
        assert block is not None
        return block


def part_of(array: Any, part: Region, held: Region) -> NDArray:
    """The view of `part`, in an array that holds the box `held`."""
    return array[*[slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, held)], ...]


def _copy(source: NDArray, target: NDArray) -> None:
    """NumPy pays for each row, so short dense rows go as single elements."""
    if 1 < source.shape[-1] <= 32 and source.strides[-1] == source.itemsize:
        row = np.dtype((np.void, source.shape[-1] * source.itemsize))
        source, target = source.view(row), target.view(row)
    target[...] = source


def _from_rim(faces: list[NDArray], shape: Shape, taken: Region) -> NDArray:
    for number, face in enumerate(faces):
        axis, is_last = divmod(number, 2)
        offset = (shape[axis] - face.shape[axis]) * is_last
        part = slice(taken[axis].start - offset, taken[axis].stop - offset)
        if part.start >= 0 and part.stop <= face.shape[axis]:
            return face[*taken[:axis], part, *taken[axis + 1 :]]
    raise AssertionError("no face of the rim holds the box")


def as_declared(chunk: Any, shape: Shape, dtype: DType) -> NDArray:
    """Dask takes a function's word for what it returns."""
    array = as_ndarray("a chunk", chunk)
    if array.shape == shape and array.dtype == dtype:
        return array
    if array.shape != shape or not np.can_cast(array.dtype, dtype, "equiv"):
        raise ValueError(
            f"a chunk has shape {array.shape} and dtype {array.dtype}, but its Dask array declares shape "
            f"{shape} and dtype {dtype}; give map_blocks the right chunks= and dtype="
        )
    return array.astype(dtype)
