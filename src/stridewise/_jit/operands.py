"""What a planner hands to a kernel: views of the call's arrays, scratch, constants and grids."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from stridewise._jit.arithmetic import maximum, minimum
from stridewise._jit.control import Var, loop, repeat
from stridewise._jit.values import DType, Int, Value

T = TypeVar("T")


class Const(NamedTuple):
    """An argument that the kernel sees as the Python value itself. Each value costs a compile."""

    value: Any


class Scratch(NamedTuple):
    """Bytes of a thread's own, aligned to a cache line. They start as anything."""

    size: int


class Buffer(NamedTuple):
    """A table that a builder has filled. A kernel gets a Pointer to it, as for a NumPy table."""

    address: Any
    size: Any
    owner: Any  # the array that holds it; None where a tape will allocate it

    def part(self, start: int, size: int) -> Buffer:
        return Buffer(self.address + start, size, self.owner)


def known_if(value: int, *common: int) -> int | Const:
    """A constant if it is one of the `common` values, such as a stride of one element."""
    for usual in common:
        if value == usual:
            return Const(usual)
    return value


def fitting_lanes(length: int, lanes: int) -> int:
    """The widest vector, a power of two up to `lanes`, with which `cover` can walk `length` elements."""
    return (
        lanes
        if length >= lanes and not lanes & lanes - 1
        else int(minimum(1 << maximum(length.bit_length() - 1, 0), lanes))
    )


def byte_extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """An array's first byte and the one past its last, from its first element."""
    low, high = 0, itemsize
    for length, stride in zip(shape, strides):
        if not length:
            return 0, 0
        if stride < 0:
            low += (length - 1) * stride
        else:
            high += (length - 1) * stride
    return low, high


class Operand(NamedTuple):
    """A strided view of one of the call's arrays. A kernel gets a Pointer to its first element."""

    slot: int  # the array's place in the call
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    extent: tuple[int, int]  # of the whole array, for the checked mode

    @staticmethod
    def of(slot: int, array: Any) -> Operand:
        """The whole of anything that has a shape, strides and a dtype."""
        shape, strides, dtype = array.shape, array.strides, array.dtype
        return Operand(slot, 0, shape, strides, dtype, byte_extent(shape, strides, dtype.itemsize))

    @staticmethod
    def made(slot: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: DType) -> Operand:
        """An array that exists only while a kernel runs."""
        return Operand(slot, 0, shape, strides, dtype, byte_extent(shape, strides, dtype.itemsize))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def strided(self, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Operand:
        return Operand(self.slot, self.offset + offset, tuple(shape), tuple(strides), self.dtype, self.extent)

    def cut(self, region: Sequence[slice]) -> Operand:
        """`array[region]`, with a start and a stop within each axis."""
        offset = sum([part.start * stride for part, stride in zip(region, self.strides)])
        return self.strided([part.stop - part.start for part in region], self.strides, offset)

    def alone(self) -> Operand:
        """The same view, for which the checked mode allows only its own extent."""
        low, high = byte_extent(self.shape, self.strides, self.dtype.itemsize)
        return self._replace(extent=(self.offset + low, self.offset + high))

    def flipped(self, axis: int) -> Operand:
        strides = [-stride if at == axis else stride for at, stride in enumerate(self.strides)]
        return self.strided(self.shape, strides, (self.shape[axis] - 1) * self.strides[axis])

    def transpose(self, axes: Sequence[int]) -> Operand:
        return self.strided([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes])

    def split(self, shape: tuple[int, ...]) -> Operand:
        """The view whose shape splits axes of this one, and adds or drops axes of length 1."""
        if shape == self.shape:
            return self
        if 0 in shape:
            return self.strided(shape, [0] * len(shape))
        axes = [axis for axis in zip(self.shape, self.strides) if axis[0] != 1]
        strides, left, stride = [], 1, self.dtype.itemsize
        for length in reversed(shape):
            if left == 1 and length != 1:
                left, stride = axes.pop()
            assert left % length == 0, f"{shape} does not split {self.shape}"
            strides.append(stride)
            left, stride = left // length, stride * length
        return self.strided(shape, strides[::-1])


def merge_axes(
    axes: Iterable[T], walk_of: Callable[[T], tuple[int, Sequence[int]] | None]
) -> list[tuple[T, Any]]:
    """Drop axes of length 1, and merge neighbours that every array walks as one. They come outermost first.

    `walk_of(axis)` is its length and each array's stride, or None if it must stay as it is. Each axis that is
    left comes with its new length, or None. A merged one is given by its innermost part.
    """
    kept: list[tuple[T, Any]] = []
    outer: Sequence[int] | None = None
    for axis in axes:
        if (walk := walk_of(axis)) is None:
            kept.append((axis, outer := None))
        elif (length := walk[0]) != 1:
            joins = outer is not None and all(a == b * length for a, b in zip(outer, walk[1]))
            kept.append((axis, kept.pop()[1] * length if joins else length))
            outer = walk[1]
    return kept


class Grid(NamedTuple):
    """Axes that several arrays walk together, in row-major order. Make one with `Grid.of`.

    As a kernel's argument its lengths and strides are run-time values, and only its rank is compiled in.
    """

    shape: tuple[Any, ...]
    strides: tuple[tuple[Any, ...], ...]  # for each array

    @staticmethod
    def of(shape: Sequence[int], *strides: Sequence[int], rank: int = 1) -> Grid:
        """Drop axes of length 1, merge those that every array allows, and pad to at least `rank` axes."""
        axes = [
            (length, steps) for (_, steps), length in merge_axes(zip(shape, zip(*strides)), lambda axis: axis)
        ]
        lengths, columns = zip(*[(1, (0,) * len(strides))] * (rank - len(axes)), *axes)
        return Grid(lengths, tuple(zip(*columns)))

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def offsets(self, index: Value) -> list[Value]:
        """Each array's offset at a flat index. It costs a division for each axis but the first."""
        places = unravel(index, self.shape)
        return [
            sum((p * s for p, s in zip(places[1:], steps[1:])), places[0] * steps[0])
            for steps in self.strides
        ]

    def walk(self, start: Int, stop: Int) -> Iterator[list[Value]]:
        """Loop over the offsets of flat indices, dividing once for each run along the last axis."""
        outer = Grid(self.shape[:-1] or (1,), tuple(steps[:-1] or (0,) for steps in self.strides))
        for row, first, last in runs(start, stop, self.shape[-1]):
            origins = outer.offsets(row)
            for place in loop(first, last):
                yield [origin + place * steps[-1] for origin, steps in zip(origins, self.strides)]


def unravel(index: Value, shape: Sequence[Int]) -> list[Value]:
    """The row-major place of a flat index."""
    places = []
    for length in shape[:0:-1]:
        index, place = divmod(index, length)
        places.append(place)
    return [index, *reversed(places)]


def runs(start: Int, stop: Int, length: Int) -> Iterator[tuple[Value, Value, Value]]:
    """Cut flat indices over rows of `length` into runs within one row: (row, first, stop) for each."""
    counter = Var(start)
    for leave_if in repeat():
        index = counter.value
        leave_if(index >= stop)
        row, first = divmod(index, length)
        count = minimum(length - first, stop - index)
        yield row, first, first + count
        counter.value = index + count
