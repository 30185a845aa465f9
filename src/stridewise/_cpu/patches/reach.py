"""Which taps read an element: a window's arithmetic, run backward."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.patches.lines import ImageAxis
from stridewise._geometry.slide import Slide
from stridewise._jit import (
    Const,
    Int,
    Pointer,
    Value,
    Var,
    builder,
    constant,
    i64,
    known_if,
    loop,
    maximum,
    minimum,
    select,
    when,
)


class Echoes(NamedTuple):
    """For the elements near either end of an axis, the positions in the padding that repeat them."""

    low: Any  # the elements from `low` up to `high` have none, and share one empty entry
    high: Any
    entries: Any = None  # where each element's positions start
    positions: Any = None

    @staticmethod
    def bounds(slide: Slide) -> Echoes | None:
        """Without the tables; or None if no element is repeated."""
        if slide.edge == "constant" or not slide.grid:
            return None
        read, length, held = slide.positions(), slide.window.length, slide.held
        pads = [maximum(-read.start, 0), maximum(read.stop - length, 0)]
        if slide.edge == "wrap":
            pads.reverse()
        elif slide.edge != "symmetric":
            pads = [minimum(pad, 1) + pad * (slide.edge == "reflect") for pad in pads]
        plain = held.places_of(
            held.overlap(-(-pads[0] // slide.inflate), -((pads[1] - length) // slide.inflate))
        )
        return Echoes(plain.start, plain.stop) if plain.stop - plain.start < held.length else None

    @staticmethod
    def of(slide: Slide) -> Echoes | None:
        if (ends := Echoes.bounds(slide)) is None:
            return None
        window, read = slide.window, slide.positions()
        before, after = read.overlap(read.start, 0), read.overlap(window.length, read.stop)
        count, listed = before.length + after.length, None
        if count > slide.grid.length * window.size:  # most of the padding lies between the taps
            starts = window.start(np.arange(slide.grid.start, slide.grid.stop))  # type: ignore[arg-type]
            taps = np.unique(np.add.outer(starts, np.arange(window.size) * window.dilation))
            listed = taps[(taps < 0) | (taps >= window.length)]
            count = len(listed)
        padding = _Padding(count, before.start, before.length, after.start, listed)
        slots = ends.entry(slide.held.length) + 2
        _, *tables = _sort_echoes([8 * slots, 8 * count + 8], slots, padding, ImageAxis.of(slide, 1), ends)
        return Echoes(ends.low, ends.high, *tables)

    def entry(self, element: Int) -> Any:
        return minimum(element, self.low) + maximum(element - self.high + 1, 0)


class _Padding(NamedTuple):
    """Positions, in rising order: two runs of them, or else those `listed`."""

    length: Any
    first: Any
    before: Any  # how many are in the first run
    second: Any
    listed: Any

    def positions(self) -> Iterator[Value]:
        for at in loop(self.length):
            in_runs = at + select(at < self.before, self.first, self.second - self.before)
            yield in_runs if self.listed is None else self.listed.item(i64, at)


@builder
def _sort_echoes(
    entries: Pointer, positions: Pointer, slots: Value, padding: _Padding, axis: ImageAxis, ends: Echoes
) -> int:
    """A counting sort, by the element that each position repeats."""

    def counted(shift: int) -> Iterator[tuple[Value, Value]]:
        for position in padding.positions():
            element, found = axis.locate(position)
            with when(found):
                counter = entries + 8 * (ends.entry(element) + shift)
                yield position, counter.load(i64)
                counter.store(counter.load(i64) + 1)

    for slot in loop(slots):
        (entries + 8 * slot).store(constant(0, i64))
    for _ in counted(2):
        pass
    for slot in loop(1, slots):
        (entries + 8 * slot).store(entries.item(i64, slot) + entries.item(i64, slot - 1))
    for position, place in counted(1):  # which moves each element's start on to the next one's
        (positions + 8 * place).store(position)
    return 0


class InverseWindow(NamedTuple):
    """A `Slide`, as a fold's kernels take it. Stride and dilation are divided by their common factor."""

    first: Any  # the position of the first element held
    inflate: Any
    start: Any  # the position of the first patch's first tap
    patches: Any
    size: Any
    common: Any
    stride: Any
    dilation: Any
    inverse: Any  # of the dilation, modulo the stride
    steps: Any  # in bytes: to the next patch, to the next place, and to the next place's weight
    echoes: Any

    @staticmethod
    def of(slide: Slide, steps: tuple[int, int, int]) -> InverseWindow:
        window = slide.window
        common = math.gcd(window.stride, window.dilation)
        stride, dilation = window.stride // common, window.dilation // common
        return InverseWindow(
            slide.held.start * slide.inflate,
            slide.inflate,
            window.start(slide.grid.start),
            slide.grid.length,
            window.size,
            known_if(common, 1),
            Const(stride),
            known_if(dilation, 1),
            known_if(pow(dilation, -1, stride) if stride > 1 else 1, 1),
            steps,
            Echoes.of(slide),
        )

    @property
    def tap_step(self) -> Int:
        """The bytes from one tap that reads a position to the next."""
        return self.stride * self.steps[1] - self.dilation * self.steps[0]

    def position(self, element: Value) -> Value:
        return self.first + element * self.inflate

    def places(self, position: Value) -> tuple[Value, Value, Value]:
        """The first place in the window that reads a position, where they stop, and its tap's offset."""
        # Solve patch * stride + place * dilation = distance.
        distance, off_grid = divmod(position - self.start, self.common)
        least = maximum(-(((self.patches - 1) * self.stride - distance) // self.dilation), 0)
        first = least + (distance % self.stride * self.inverse - least) % self.stride
        stop = select(off_grid == 0, minimum(distance // self.dilation + 1, self.size), 0)
        patch = (distance - first * self.dilation) // self.stride
        return first, stop, patch * self.steps[0] + first * self.steps[1]

    def taps(self, element: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over the offset of each tap that reads an element, and of its weight, in the order of sums."""
        for position in self._positions(element):
            first, stop, start = self.places(position)
            offset = Var(start)
            for place in loop(first, stop, self.stride):
                yield offset.value, place * self.steps[2]
                offset.value += self.tap_step

    def _positions(self, element: Value) -> Iterator[Value]:
        own = self.position(element)
        if self.echoes is None:
            yield own
            return
        entry, (entries, positions) = self.echoes.entry(element), self.echoes[2:]
        begin = entries.item(i64, entry)
        for at in loop(begin - 1, entries.item(i64, entry + 1)):
            yield select(at < begin, own, positions.item(i64, maximum(at, 0)))


def all_taps(reaches: list[InverseWindow], elements: list[Value]) -> Iterator[tuple[Int, Int]]:
    """`InverseWindow.taps` over several axes."""
    if not reaches:
        yield 0, 0
        return
    for offset, weight in reaches[0].taps(elements[0]):
        for inner_offset, inner_weight in all_taps(reaches[1:], elements[1:]):
            yield offset + inner_offset, weight + inner_weight
