"""What the stages of a resize work on: tables of taps, and slabs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.resize.axes import Axis
from stridewise._cpu.resize.sums import Sum
from stridewise._jit import CACHE_LINE, DType, Int, Pointer, Value, clamp, i32, i64, loop, minimum, select

_LEAD_BYTES = 8192  # how far ahead to prefetch: what memory delivers in the time that it takes to answer


class Taps(NamedTuple):
    """An axis's table as one tile sees it: its outputs count from `first`, and its inputs from `low`."""

    axis: Axis
    first: Int
    low: Int

    def start(self, output: Int) -> Value:
        return self.axis.starts.item(i32, self.first + output).wrap(i64) - self.low

    def advance(self, output: Value, count: Int) -> Value:
        """How far the start moves in `count` outputs, if another image follows this one."""
        axis, later = self.axis, output + count
        wraps = later >= axis.outputs
        start = self.start(minimum(select(wraps, later - axis.outputs, later), axis.outputs - 1))
        return start + select(wraps, axis.inputs, 0) - self.start(output)

    def clip(self, index: Value) -> Value:
        return clamp(index, 0, (self.axis.reads - 1).wrap(index.dtype))

    def weights(self, dtype: DType, output: Int) -> Pointer:
        return self.axis.weights + (self.first + output) * self.axis.width * dtype.itemsize


class Window(NamedTuple):
    """The taps of one output along one axis."""

    taps: Taps
    sum: Sum
    start: Value
    weights: Pointer
    known: list[list[Value]]  # the words of each tap, if their number is compiled in

    @staticmethod
    def of(taps: Taps, sum: Sum, output: Value, known_width: int) -> Window:
        window = Window(taps, sum, taps.start(output), taps.weights(sum.weight, output), [])
        return window._replace(known=[window.words(tap) for tap in range(known_width)])

    def words(self, tap: Any) -> list[Value]:
        if self.known:
            return self.known[tap]
        return self.sum.pack([self.weights.item(self.sum.weight, tap)] if self.sum.words else [])

    def distance(self, tap: Int) -> Int:
        """From `start` to the input that a tap reads."""
        return self.taps.clip(self.start + tap) - self.start if self.sum.clips else tap


class View(NamedTuple):
    """A few slabs, which lie anywhere. Axis 0 counts them, and the other axes have strides."""

    slab: Callable[[Int], Pointer]
    shape: Sequence[Int]
    strides: Sequence[Int]
    lead: Int | None = None  # from here to the slabs that come soon, in an array that may not be in cache

    def prefetch(self, place: Pointer, size: int = 1, *, write: bool = False) -> None:
        """Ask for what is `lead` past these bytes: stages take turns, which stalls the hardware's guess."""
        if self.lead is not None:
            for line in range(0, size, CACHE_LINE):
                (place + self.lead + line).prefetch(write=write)

    def pointer(self, places: dict[int, Int]) -> Pointer:
        offset = sum(place * self.strides[axis] for axis, place in places.items() if axis)
        return self.slab(places.get(0, 0)) + offset

    def run(self, axis: int) -> Any:
        """The elements in the axes from this one on."""
        return math.prod(self.shape[axis:])


class Tile(NamedTuple):
    """One tile of one image, in the input or the output."""

    origin: Pointer
    shape: Sequence[Int]
    strides: Sequence[Int]
    dtype: DType
    prefetches: bool

    @property
    def slabs_ahead(self) -> Any:
        return (_LEAD_BYTES - 1) // (math.prod(self.shape[1:]) * self.dtype.itemsize) + 1

    def part(self, index: Callable[[Int], Int], count: Int, lead: Int) -> View:
        """The slabs `index(0)` to `index(count - 1)`. The lead counts slabs."""
        step, shape = self.strides[0], [count, *self.shape[1:]]
        distance = lead * step if self.prefetches else None
        return View(lambda slab: self.origin + index(slab) * step, shape, self.strides, distance)


def _places(shape: Sequence[Int], axes: Sequence[int], steps: dict[int, int]) -> Iterator[dict[int, Int]]:
    if not axes:
        yield {}
        return
    for place in loop(0, shape[axes[0]], steps.get(axes[0], 1)):
        for rest in _places(shape, axes[1:], steps):
            yield {axes[0]: place, **rest}


def walk(
    source: View, result: View, axes: Sequence[int], together: int = 0, rows: int = 1
) -> Iterator[tuple[list[Pointer], list[Pointer]]]:
    """Loop over `axes`, taking `rows` neighbours on axis `together` at once. The last may come again."""
    for first in _places(result.shape, axes, {together: rows}):
        last = result.shape[together] - 1
        group = [first, *({**first, together: minimum(first[together] + r, last)} for r in range(1, rows))]
        yield [source.pointer(each) for each in group], [result.pointer(each) for each in group]
