"""The arguments that all pooling kernels share, and the arithmetic of offsets, indices and divisors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.pool.reducers import ArgMax, CompensatedSum, Max, NanArgMax, Probed, Reducer, State, Sum
from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    CACHE_LINE,
    Const,
    DType,
    Int,
    Pointer,
    Tasks,
    Value,
    as_value,
    branch,
    divide_by_count,
    is_nan,
    loop,
    runs,
    select,
    target,
    unravel,
)


class Axis(NamedTuple):
    windows: Any  # a class of `windows.py`
    results: Any  # how many elements the kernel writes, or visits, along it
    shift: Any  # the position in the image of the first of those, in a backward kernel
    image: Any  # strides, in bytes
    pooled: Any
    indices: Any
    step: Any  # what one place or position adds to an index


def dot(numbers: Iterable[Any], strides: Iterable[Any]) -> Any:
    terms = [n * stride for n, stride in zip(numbers, strides) if isinstance(stride, Value) or stride]
    return sum(terms[1:], terms[0]) if terms else 0


class Job(NamedTuple):
    image: Any  # pointers
    pooled: Any
    indices: Any  # None without indices
    dtype: DType
    compute: DType
    index_dtype: Any = None
    code: Any = None  # the dtype that holds an index less that of the window's first tap
    by_position: bool = False
    repeats_edge: bool = False
    offset: Any = 0  # of every index
    real: Any = None  # the dtype of an average's division; None for the other jobs
    divisor: Any = None  # a factor of every divisor; if it is compiled in, the only one
    counts_taps: bool = False
    compensated: bool = False  # its sums are; the kernels with vectors along a row cannot do that
    is_large: bool = False  # the arrays do not stay in cache
    reads_ahead: bool = False  # prefetch even if they do
    writes_ahead: bool = False
    ahead: Any = Const(2048)  # by so many bytes
    streams: bool = False  # and the results' vectors are whole cache lines apart

    @property
    def sum(self) -> Sum:
        return (CompensatedSum if self.compensated else Sum)(self.compute)

    @property
    def plain(self) -> Reducer:
        """The reducer for values that hold no NaN."""
        if self.real is not None:
            return self.sum
        return Max(self.compute) if self.indices is None else ArgMax(self.compute, self.code)

    @property
    def quick(self) -> Reducer:
        """The reducer to try first. What a `Probed` one is unsure of is redone by `exact`."""
        return Probed(self.plain) if self.real is None and self.compute.kind == "f" else self.plain

    @property
    def exact(self) -> Reducer:
        return NanArgMax(self.compute, self.code) if isinstance(self.quick, Probed) else self.plain

    @property
    def nothing(self) -> float:
        """The zero that is cheapest to choose: by a masked add, or by an `and`. `finished` drops its sign."""
        return -0.0 if self.compute.kind == "f" and target().has_masks else 0

    def prefetch(self, start: Pointer, size: int, step: Int, *, write: bool = False) -> None:
        """Ask for what lies well past these bytes, if their elements are side by side."""
        if (self.is_large or (self.writes_ahead if write else self.reads_ahead)) and isinstance(step, int):
            for line in range(0, size, CACHE_LINE):
                (start + self.ahead + line).prefetch(write=write)

    def load(self, source: Pointer, dtype: DType, lanes: int, step: Int) -> Value:
        if isinstance(step, int) and step == -dtype.itemsize:  # a mirrored view
            return (source + (lanes - 1) * step).load(dtype, lanes)[::-1]
        self.prefetch(source, lanes * dtype.itemsize, step)
        return source.load(dtype, lanes, step=step)

    def put(self, target: Pointer, value: Value, dtype: DType, step: Int, count: Int | None = None) -> None:
        size = value.lanes * dtype.itemsize
        may_stream = self.streams and isinstance(step, int) and size % CACHE_LINE == 0
        for is_aligned in branch(may_stream and target.gap_to(CACHE_LINE) == 0):
            if is_aligned:
                target.stream(value, dtype)
            else:
                self.prefetch(target, size, step, write=True)
                target.store(value, dtype, step=step, count=count)

    def load_sums(self, scratch: Sequence[Pointer], at: Int, lanes: int) -> State:
        """The state of `sum`, from an array for each of its parts."""
        return tuple((part + at * self.compute.itemsize).load(self.compute, lanes) for part in scratch)

    def store_sums(self, scratch: Sequence[Pointer], at: Int, state: State) -> None:
        for part, value in zip(scratch, state):
            (part + at * self.compute.itemsize).store(value)

    def weight(self, axis: Axis, gap: Int) -> Any:
        """What the next tap along an axis adds to an index."""
        return axis.step * gap if self.by_position else axis.step

    def first_index(self, axes: Sequence[Axis], reads: Sequence[Run]) -> Any:
        """The index of the first real tap of a window."""
        digits = [run.first if self.by_position else 0 if self.repeats_edge else run.skipped for run in reads]
        return self.offset + dot(digits, [axis.step for axis in axes])

    def code_of(self, axes: Sequence[Axis], reads: Sequence[Run], taps: Sequence[Int]) -> Any:
        """What a real tap adds to `first_index`."""
        if self.repeats_edge:
            taps = [select(tap == 0, 0, tap + run.skipped) for tap, run in zip(taps, reads)]
        return dot(taps, [self.weight(axis, run.gap) for axis, run in zip(axes, reads)])

    def divisor_of(self, axes: Sequence[Axis], outputs: Sequence[Int]) -> Any:
        """The factors that these axes give a divisor. None unless the job is an average."""
        if self.real is None:
            return None
        counts = [axis.windows.counted(o) for axis, o in zip(axes, outputs)] if self.counts_taps else []
        first = as_value(1 if self.divisor is None else self.divisor).to(self.real)
        return math.prod((as_value(count).to(self.real) for count in counts), start=first)

    def divided(self, value: Value, divisor: Value) -> Value:
        """A term of an average's gradient. Overlapping windows have so many that the divider is too slow."""
        return divide_by_count(value, self.divisor) if isinstance(self.divisor, int) else value / divisor

    def store(
        self,
        state: State,
        offsets: tuple[Int, Int],
        lanes: Axis,
        first_index: Any,
        divisor: Any,
        count: Int | None = None,
    ) -> None:
        """Write the results of whole windows, at offsets in the pooled array and the indices."""
        value = state[0] if divisor is None else settled(self.sum.result(state).to(self.real) / divisor)
        self.put(self.pooled + offsets[0], value, self.dtype, lanes.pooled, count)
        if self.indices is not None:
            dtype = self.index_dtype
            index = state[1].wrap(dtype) + as_value(first_index).wrap(dtype)
            self.put(self.indices + offsets[1], index, dtype, lanes.indices, count)


def narrowed(indices: Value, dtype: DType) -> Value:
    """`indices.wrap(dtype)`, in one shuffle for the usual dtypes."""
    if (indices.dtype.itemsize, dtype.itemsize) == (8, 4):
        return indices.view(dtype)[0::2]
    return indices.wrap(dtype)


def settled(total: Value) -> Value:
    """A sum with one zero and one NaN, for those would show which kernel made it."""
    return select(is_nan(total), math.nan, total + 0.0)


def finished(total: Value, overlaps: bool) -> Value:
    """An element of a gradient. With one term, it has the bits that adding to a zero gives."""
    if total.dtype.kind != "f":
        return total
    return settled(total) if overlaps else total + 0.0


def pooled_offsets(axes: Sequence[Axis], outputs: Sequence[Int]) -> tuple[Any, Any]:
    """Offsets in the pooled array and in the indices."""
    return dot(outputs, [axis.pooled for axis in axes]), dot(outputs, [axis.indices for axis in axes])


def image_offset(axes: Sequence[Axis], reads: Sequence[Run], taps: Sequence[Int]) -> Any:
    first = dot([run.first for run in reads], [axis.image for axis in axes])
    return first + dot(taps, [run.gap * axis.image for axis, run in zip(axes, reads)])


def each_place(shape: Sequence[Int], tasks: Tasks) -> Iterator[list[Any]]:
    """The row-major places of the tasks, with divisions only between runs along the last long axis."""
    long = [n for n, length in enumerate(shape) if isinstance(length, Value) or length > 1] or [0]
    *outer, inner = long
    for row, first, stop in runs(tasks.start, tasks.stop, shape[inner]):
        found = dict(zip(outer, unravel(row, [shape[n] for n in outer])))
        for found[inner] in loop(first, stop):
            yield [found.get(n, 0) for n in range(len(shape))]
