"""The image, the pooled array and the indices, as a kernel reads and writes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.pool.axes import Axis, dot
from stridewise._jit import CACHE_LINE, DType, Int, Operand, Value, branch, known_if
from stridewise._runtime.machine import LARGE_RESULT_BYTES, STREAMING_BYTES

AHEAD = 2048  # bytes from an access to the line that it asks for


class Array(NamedTuple):
    """Offsets and steps count bytes. Lanes lie side by side if their step is compiled in."""

    start: Any
    dtype: DType
    ahead: Any = None  # how far to prefetch, if at all
    streams: bool = False  # whole cache lines are stored past the caches

    def prefetch(self, offset: Int, lanes: int, *, write: bool = False) -> None:
        for line in range(0, lanes * self.dtype.itemsize if self.ahead is not None else 0, CACHE_LINE):
            (self.start + offset + (self.ahead + line)).prefetch(write=write)

    def load(self, offset: Int, lanes: int, step: Int) -> Value:
        if isinstance(step, int) and step == -self.dtype.itemsize:  # a mirrored view
            return (self.start + offset + (lanes - 1) * step).load(self.dtype, lanes)[::-1]
        if isinstance(step, int) and step:
            self.prefetch(offset, lanes)
        return (self.start + offset).load(self.dtype, lanes, step=step)

    def store(self, offset: Int, value: Value, step: Int, count: Int | None = None) -> None:
        target, is_dense = self.start + offset, isinstance(step, int) and step > 0
        may_stream = self.streams and is_dense and value.lanes * self.dtype.itemsize % CACHE_LINE == 0
        for streams in branch(may_stream and target.gap_to(CACHE_LINE) == 0):
            if streams:
                target.stream(value, self.dtype)
            else:
                self.prefetch(offset, value.lanes * is_dense, write=True)
                target.store(value, self.dtype, step=step, count=count)


class Arrays(NamedTuple):
    image: Array
    pooled: Array
    indices: Any = None  # an Array, if there are indices

    @staticmethod
    def of(*operands: Operand) -> Arrays:
        return Arrays(*(Array(operand, operand.dtype) for operand in operands))

    @property
    def nbytes(self) -> int:
        return sum(array.start.nbytes for array in self if array)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Of an element of each."""
        return tuple(array.dtype.itemsize if array else 0 for array in self)

    @property
    def is_large(self) -> bool:
        """Whether they are too large to stay in the caches."""
        return self.nbytes > STREAMING_BYTES // 2

    def tuned(
        self, backward: bool, *, ahead: int = AHEAD, reads: bool = False, streams: bool = False
    ) -> Arrays:
        """With prefetches where they pay, and anyway for `reads`. With `streams`, results may stream."""
        written = [array.start for array in (self[:1] if backward else self[1:]) if array]
        writes = self.is_large or sum(each.nbytes for each in written) > LARGE_RESULT_BYTES
        streams = streams and self.nbytes > STREAMING_BYTES
        streams = streams and all(
            s % CACHE_LINE == 0 or s == a.dtype.itemsize for a in written for s in a.strides
        )

        def tune(array: Array) -> Array:
            is_written = any(array.start is each for each in written)
            prefetches = writes if is_written else reads or self.is_large
            return array._replace(
                ahead=known_if(ahead, 0, AHEAD, 4 * AHEAD) if prefetches else None,
                streams=streams and is_written,
            )

        return Arrays._make(array and tune(array) for array in self)

    def store_image(self, value: Value, axes: Sequence[Axis], place: Sequence[Int]) -> None:
        """With the lanes along the last of `axes`."""
        self.image.store(dot(place, [axis.image for axis in axes]), value, axes[-1].image)

    def store_pooled(
        self, results: Sequence[Value], axes: Sequence[Axis], outputs: Sequence[Int], count: Int | None = None
    ) -> None:
        """Likewise: values, and any indices."""
        for result, array, strides in zip(results, self[1:], zip(*(axis.strides[1:] for axis in axes))):
            array.store(dot(outputs, strides), result, strides[-1], count)
