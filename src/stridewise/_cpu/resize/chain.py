"""Stages joined through scratch, and the ring that feeds the pass on the sliding axis."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._cpu.resize.across import Pixels, Rows
from stridewise._cpu.resize.along import Windows
from stridewise._cpu.resize.columns import Columns
from stridewise._cpu.resize.float_columns import FloatColumns
from stridewise._cpu.resize.moves import Move, Sift
from stridewise._cpu.resize.signals import Signals
from stridewise._cpu.resize.stream import Stream
from stridewise._cpu.resize.views import Taps, Tile, View
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Pointer,
    Value,
    Var,
    branch,
    i64,
    local,
    maximum,
    minimum,
    repeat,
    select,
)

Rearrangement: TypeAlias = Move | Sift | Stream  # a stage without a pass
Stage: TypeAlias = Rows | Pixels | Windows | Columns | FloatColumns | Signals | Rearrangement


def slab_pitch(size: Any) -> Any:
    """An odd number of cache lines, so that slabs do not crowd into the same sets of a cache."""
    return ((size + CACHE_LINE - 1) // CACHE_LINE | 1) * CACHE_LINE


def ring_slots(width: Any, group: int) -> Any:
    """Whole groups, with room to make one more while a single slab is missing."""
    return (width + 2 * group - 2) // group * group


class Link(NamedTuple):
    """A stage, with the shapes that it reads and writes, and its scratch."""

    stage: Stage
    before: list[Int]
    after: list[Int]
    taps: Any
    table: Pointer
    buffer: Pointer

    @property
    def pitch(self) -> Int:
        return slab_pitch(math.prod(self.after[1:]) * self.stage.result.itemsize)

    def held(self, count: Int, first: Int = 0) -> View:
        """Slabs of this stage's results, in its buffer."""
        strides = [
            math.prod(self.after[axis + 1 :]) * self.stage.result.itemsize for axis in range(len(self.after))
        ]
        return View(lambda slab: self.buffer + (first + slab) * self.pitch, [count, *self.after[1:]], strides)


def linked(
    stages: Sequence[Stage], taps: Sequence[Taps], memory: Sequence[tuple[Pointer, Pointer]]
) -> list[Link]:
    links, shape = [], [each.axis.reads for each in taps]
    for stage, (table, buffer) in zip(stages, memory):
        before, shape, mine = shape, shape.copy(), None
        if not isinstance(stage, Rearrangement):
            mine = taps[stage.axis]
            shape[stage.axis] = mine.axis.writes
        links.append(Link(stage, before, shape, mine, table, buffer))
    return links


def run_chain(links: Sequence[Link], source: View, result: View) -> None:
    for link in links:
        made = result if link is links[-1] else link.held(source.shape[0])
        link.stage.apply(source, made, link.taps, link.table)
        source = made


class Ring:
    """The slabs that the sliding pass still needs. Those that no output reads are never made."""

    def __init__(
        self, links: Sequence[Link], taps: Taps, x: Tile, first: Value, stop: Value, group: int
    ) -> None:
        self.links, self.taps, self.x, self.stop, self.group = links, taps, x, stop, group
        self.slots = ring_slots(taps.axis.width, group)
        self.start = Var(taps.start(first))  # of the current output
        self.tail, self.head, self.ready = Var(0), Var(0), Var(0)
        self.next_input, self.next_output = Var(self.start.value), Var(first)

    def _wrap(self, slot: Value) -> Value:
        return select(slot >= self.slots, slot - self.slots, slot)

    def advance(self, output: Value) -> Callable[[Value], Int]:
        """Make what this output reads, and tell where each of its taps lies in the ring."""
        width, start = self.taps.axis.width, self.taps.start(output)
        dropped = minimum(start - self.start.value, width)
        self.start.value, self.tail.value = start, self._wrap(self.tail.value + dropped)
        self.ready.value -= dropped
        for leave_if in repeat():
            leave_if(self.ready.value >= width)
            self._fill()
        tail = self.tail.value
        return lambda tap: self._wrap(tail + tap) * self.links[-1].pitch

    def _fill(self) -> None:
        """Make the next group of slabs that some output reads."""
        wanted, count = local(8 * self.group), Var(0)
        for leave_if in repeat():
            leave_if(self.next_output.value == self.stop)
            start = self.taps.start(self.next_output.value)
            index = self.next_input.value = maximum(self.next_input.value, start)
            for is_read in branch(index < start + self.taps.axis.width):
                if is_read:
                    leave_if(count.value == self.group)
                    (wanted + 8 * count.value).store(self.taps.clip(index))
                    count.value, self.next_input.value = count.value + 1, index + 1
                else:
                    self.next_output.value += 1
        made = count.value
        lead = maximum(self.next_input.value - wanted.load(i64), self.x.slabs_ahead)
        source = self.x.part(lambda slab: wanted.item(i64, slab), made, lead)
        run_chain(self.links, source, self.links[-1].held(made, self.head.value))
        self.head.value = self._wrap(self.head.value + self.group)
        self.ready.value += made
