"""The arguments that all pooling kernels share, and the arithmetic of offsets, indices and divisors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.pool.reducers import ArgMax, Max, ProbedMax, Reducer, State, Sum
from stridewise._cpu.pool.windows import Run
from stridewise._jit import DType, Int, Tasks, Value, as_value, is_nan, loop, runs, select, unravel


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
    divisor: Any = None  # a factor of every divisor
    counts_taps: bool = False

    @property
    def exact(self) -> Reducer:
        return Sum(self.compute) if self.real is not None else ArgMax(self.compute, self.code)

    @property
    def quick(self) -> Reducer:
        """The reducer to try first. What a `ProbedMax` is unsure of is redone by `exact`."""
        if self.real is not None or self.indices is not None:
            return self.exact
        return ProbedMax(self.compute) if self.compute.kind == "f" else Max(self.compute)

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

    def store(
        self, state: State, offsets: tuple[Int, Int], lanes: Axis, first_index: Any, divisor: Any
    ) -> None:
        """Write the results of whole windows, at offsets in the pooled array and the indices."""
        value = state[0] if divisor is None else settled(state[0].to(self.real) / divisor)
        (self.pooled + offsets[0]).store(value, self.dtype, step=lanes.pooled)
        if self.indices is not None:
            dtype = self.index_dtype
            index = state[1].wrap(dtype) + as_value(first_index).wrap(dtype)
            (self.indices + offsets[1]).store(index, step=lanes.indices)


def settled(total: Value) -> Value:
    """A sum with one zero and one NaN, for those would show which kernel made it."""
    return select(is_nan(total), math.nan, total + 0.0)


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
