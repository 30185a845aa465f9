"""Arrays that are read a block at a time, and the shapes of those blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stridewise._images.errors import blaming

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]

BLOCK_BYTES = 16 << 20
_RUN = 4096  # elements of a row that are read together, at the least


@dataclass(frozen=True)
class Lazy:
    """An array of which any box can be read. Unlike a Dask array's, its blocks are not yet chosen."""

    read: Callable[[Box], NDArray[Any]]
    shape: Shape
    dtype: np.dtype[Any]
    chunks: Shape
    # Any box is cheap; or only whole chunks are; or each chunk must be read, whole and once.
    access: Literal["dense", "chunks", "once"] = "chunks"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return self.read(box)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self.read(everything(self.shape)), dtype)

    def transpose(self, axes: Sequence[int]) -> Lazy:
        def read(box: Box) -> NDArray[Any]:
            return self.read(tuple(box[place] for place in np.argsort(axes))).transpose(axes)

        shape, chunks = (tuple(lengths[axis] for axis in axes) for lengths in (self.shape, self.chunks))
        return replace(self, read=read, shape=shape, chunks=chunks)


def fits(nbytes: float, blocks: float = 1) -> bool:
    return nbytes <= blocks * BLOCK_BYTES


def everything(shape: Shape) -> Box:
    return tuple(slice(0, length) for length in shape)


def pieces(box: Box, piece: Shape) -> Iterator[Box]:
    starts = [range(span.start, span.stop, step) for span, step in zip(box, piece)]
    return itertools.product(*([slice(at, min(at + row.step, row.stop)) for at in row] for row in starts))


def boxes(shape: Shape, block: Shape) -> Iterator[Box]:
    return pieces(everything(shape), block)


def count(shape: Shape, block: Shape) -> int:
    return math.prod(-(-length // step) for length, step in zip(shape, block))


def shape_of(box: Box) -> Shape:
    return tuple(span.stop - span.start for span in box)


def shared(box: Box, other: Box) -> Box:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, other))


def within(part: Box, box: Box) -> Box:
    """The indices of `part` in an array that holds `box`."""
    return tuple(
        slice(inner.start - outer.start, inner.stop - outer.start) for inner, outer in zip(part, box)
    )


def loaded(name: object, read: Callable[[Box], Any], shape: Shape, dtype: Any, chunks: Shape | int) -> Any:
    """A NumPy array if it is small, and else a Lazy. If reading fails, however late, the error has `name`.

    For a dense array, `chunks` is its fastest axis.
    """
    if not shape or 0 in shape or np.dtype(dtype).kind not in "biufc":
        raise ValueError(f"it holds no image, but an array of shape {shape} and dtype {dtype}")
    native = np.dtype(dtype).newbyteorder("=")

    def blamed(box: Box) -> NDArray[Any]:
        with blaming(name, "read"):
            return np.asarray(read(box), native)

    if fits(math.prod(shape) * native.itemsize, 2):
        return blamed(everything(shape))
    if isinstance(chunks, int):
        return Lazy(blamed, shape, native, rows(shape, chunks), "dense")
    return Lazy(blamed, shape, native, tuple(map(min, chunks, shape)))


def rows(shape: Shape, fastest: int) -> Shape:
    """What stands in for the chunks of a dense array: a part of a row, with any short axes within it."""
    chunk = [1] * len(shape)
    for axis in range(len(shape)) if fastest == 0 else reversed(range(len(shape))):
        chunk[axis] = min(shape[axis], _RUN)
        if chunk[axis] > 4:
            break
    return tuple(chunk)


def as_lazy(data: Any) -> Any:
    """A NumPy array as a Lazy. The other two kinds stay as they are."""
    if not isinstance(data, np.ndarray):
        return data
    fastest = 0 if abs(data.strides[0]) < abs(data.strides[-1]) else -1
    return Lazy(data.__getitem__, data.shape, data.dtype, rows(data.shape, fastest), "dense")


def is_dask(data: Any) -> bool:
    return hasattr(data, "dask")


def block_of(data: Lazy) -> Shape:
    return grown(data.chunks, data.shape, BLOCK_BYTES / data.dtype.itemsize)


def as_dask(data: Any) -> Any:
    """Always the kind of Dask array that is a graph. Under query planning, `dask.array` has another."""
    from dask.array.core import from_array

    from stridewise._dispatch.dask.expressions import as_graph

    if is_dask(data):
        return as_graph(data)
    lazy = as_lazy(data)  # Dask would copy a NumPy array
    return from_array(lazy, block_of(lazy), name=False, meta=np.empty((0,) * lazy.ndim, lazy.dtype))


def cast(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def grown(chunk: Sequence[int], shape: Shape, most: float, worth: Sequence[float] | None = None) -> Shape:
    """Whole chunks, joined for as long as they hold at most `most` elements.

    The side that is shortest for its `worth` is doubled first.
    """
    block, worth = list(map(min, chunk, shape)), worth or [1] * len(shape)
    while free := [axis for axis in reversed(range(len(shape))) if block[axis] < shape[axis]]:
        axis = min(free, key=lambda a: block[a] / worth[a])
        longer = min(2 * block[axis], shape[axis])
        if math.prod(block) / block[axis] * longer > most:
            break
        block[axis] = longer
    return tuple(block)


def halved(block: Sequence[int], most: float, can_halve: Callable[[int, int], bool]) -> Shape:
    """`block`, halved along its longest side until it holds at most `most` elements.

    `can_halve` gets an axis and its present length.
    """
    part = list(block)
    while math.prod(part) > most and (free := [a for a, n in enumerate(part) if n > 1 and can_halve(a, n)]):
        axis = max(free, key=part.__getitem__)
        part[axis] = -(-part[axis] // 2)
    return tuple(part)
