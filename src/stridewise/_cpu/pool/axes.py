"""An axis of the arrays, and arithmetic on places along several."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._cpu.pool.windows import Run, Unpooled, narrowed
from stridewise._jit import (
    Int,
    Tasks,
    Value,
    as_value,
    constant,
    i32,
    i64,
    known_if,
    loop,
    merge_axes,
    runs,
    unravel,
)

Ends: TypeAlias = tuple[Any, Any]  # a start and a stop
Box: TypeAlias = list[Ends]


class Axis(NamedTuple):
    """One axis, or several unpooled ones that every array walks as one."""

    windows: Any  # a class of `windows`
    results: Any  # the length of the array that is written
    shift: Any = 0  # backward, the position of the first result: a restriction writes only a box
    image: Any = 0  # strides, in bytes
    pooled: Any = 0
    indices: Any = 0
    index_step: Any = 0  # what the next place in a window, or the next position, adds to an index
    is_short: bool = True  # its numbers fit int32 lanes

    @property
    def is_pooled(self) -> bool:
        return not isinstance(self.windows, Unpooled)

    @property
    def strides(self) -> tuple[Any, Any, Any]:
        return self.image, self.pooled, self.indices

    @property
    def unclipped(self) -> Axis:
        """For a kernel that reads the padding too."""
        return self._replace(windows=self.windows._replace(clips=False)) if self.windows.clips else self

    @property
    def interior(self) -> Axis:
        """For outputs whose windows hold no padding."""
        return self._replace(windows=self.windows._replace(clips=False, counted=None))

    def compiled(self, *fixed: str, sizes: Sequence[int] = ()) -> Axis:
        """As a kernel's argument, with the `fixed` fields of its windows compiled in.

        For an axis that vectors lie along, the arrays' element `sizes` are compiled in as strides.
        """
        image, pooled, indices = self.strides
        if sizes:
            image = known_if(image, sizes[0], -sizes[0])
            pooled, indices = known_if(pooled, sizes[1], 0), known_if(indices, sizes[2], 0)
        results, step = known_if(self.results, 1), known_if(self.index_step, 0, 1)
        return Axis(
            self.windows.compiled(*fixed), results, self.shift, image, pooled, indices, step, self.is_short
        )

    def lanes_from(self, first: Int, offsets: Any) -> Value:
        """A vector of outputs or positions."""
        dtype = i32 if self.is_short else i64
        return as_value(first).wrap(dtype) + constant(offsets, dtype)

    def windows_for(self, number: Int) -> Any:
        return narrowed(self.windows, number.dtype) if isinstance(number, Value) else self.windows

    def reads(self, output: Int) -> Run:
        return self.windows_for(output).reads(output)


NO_AXIS = Axis(Unpooled(1, 1), 1)


def merged(axes: Iterable[Axis]) -> list[Axis]:
    """Without unpooled axes of one element, and with neighbouring unpooled axes joined where they can be."""
    kept = merge_axes(
        axes, lambda axis: None if axis.is_pooled else (axis.results, (*axis.strides, axis.index_step))
    )
    return [
        axis if n is None else axis._replace(windows=Unpooled(n, n), results=n, is_short=n < 2**30)
        for axis, n in kept
    ]


def unrolled(axes: Sequence[Axis], taps: int) -> list[Axis]:
    """As arguments, with the sizes of the last windows compiled in as far as so many `taps` allow."""
    compiled = []
    for axis in reversed(axes):
        taps //= axis.windows.size
        compiled.append(axis.compiled("size") if taps > 0 else axis.compiled())
    return compiled[::-1]


def dot(numbers: Iterable[Any], strides: Iterable[Any]) -> Any:
    terms = [n * stride for n, stride in zip(numbers, strides) if isinstance(stride, Value) or stride]
    return sum(terms[1:], terms[0]) if terms else 0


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


def each_in(box: Box) -> Iterator[list[Any]]:
    """Nested loops, each from a start to a stop."""
    if box:
        yield from ([*outer, at] for outer in each_in(box[:-1]) for at in loop(*box[-1]))
    else:
        yield []
