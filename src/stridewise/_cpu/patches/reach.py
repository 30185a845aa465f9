"""Which taps read an element: a window's arithmetic, run backward."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.slide import Slide
from stridewise._jit import Const, Int, Value, Var, i64, known_if, loop, maximum, minimum, select


class Echoes(NamedTuple):
    """For the elements near either end of an axis, the positions in the padding that repeat them."""

    low: Any  # the elements from `low` up to `high` have none, and share one empty entry
    high: Any
    entries: Any  # where each element's positions start
    positions: Any

    @staticmethod
    def of(slide: Slide) -> Echoes | None:
        if slide.edge == "constant" or not slide.grid:
            return None
        positions = _padding_read(slide)
        elements = slide.elements(positions)
        order = np.argsort(elements, kind="stable")[np.count_nonzero(elements < 0) :]
        if not order.size:
            return None
        elements, count = elements[order], slide.held.length
        low = int(elements[elements < count // 2].max(initial=-1)) + 1
        high = int(elements[elements >= count // 2].min(initial=count))
        entries = np.searchsorted(elements, np.r_[: low + 1, high : count + 1])
        return Echoes(low, high, entries.astype(np.int64), positions[order])


def _padding_read(slide: Slide) -> np.ndarray[Any, Any]:
    """In rising order, all positions in the padding that a tap reads, and no more than there are taps."""
    window, read = slide.window, slide.positions()
    runs = range(read.start, min(read.stop, 0)), range(max(read.start, window.length), read.stop)
    if sum(map(len, runs)) <= slide.grid.length * window.size:
        return np.concatenate([np.arange(run.start, run.stop, dtype=np.int64) for run in runs])
    starts = window.start(np.arange(slide.grid.start, slide.grid.stop))  # type: ignore[arg-type]
    positions = np.unique(np.add.outer(starts, np.arange(window.size) * window.dilation))
    return positions[(positions < 0) | (positions >= window.length)]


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

    def taps(self, element: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over the offset of each tap that reads an element, and of its weight, in the order of sums."""
        for position in self._positions(element):
            # Solve patch * stride + place * dilation = distance.
            distance, off_grid = divmod(position - self.start, self.common)
            least = maximum(-(((self.patches - 1) * self.stride - distance) // self.dilation), 0)
            first = least + (distance % self.stride * self.inverse - least) % self.stride
            stop = select(off_grid == 0, minimum(distance // self.dilation + 1, self.size), 0)
            patch = (distance - first * self.dilation) // self.stride
            offset = Var(patch * self.steps[0] + first * self.steps[1])
            for place in loop(first, stop, self.stride):
                yield offset.value, place * self.steps[2]
                offset.value += self.stride * self.steps[1] - self.dilation * self.steps[0]

    def _positions(self, element: Value) -> Iterator[Value]:
        own = self.first + element * self.inflate
        if self.echoes is None:
            yield own
            return
        low, high, entries, positions = self.echoes
        entry = minimum(element, low) + maximum(element - high + 1, 0)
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
