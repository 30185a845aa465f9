"""The kernel: it slides along one axis, and takes a few slabs at a time through a chain of stages.

A slab is a tile of the axes inside the sliding one: a row of an image, a plane of a volume, or a whole small
image. If the sliding axis has a pass, the stages before it fill a ring with the slabs that it blends.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from stridewise._cpu.resize.across import Pixels, Rows
from stridewise._cpu.resize.along import Windows
from stridewise._cpu.resize.axes import Axis
from stridewise._cpu.resize.moves import Move, Sift
from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Taps, View
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Grid,
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    branch,
    clamp,
    i32,
    i64,
    kernel,
    local,
    loop,
    maximum,
    minimum,
    repeat,
    runs,
    select,
    unravel,
    when,
)

Stage: TypeAlias = "Rows | Pixels | Windows | Move | Sift"


_LEAD_BYTES = 8192  # how far ahead to prefetch: what memory delivers in the time that it takes to answer


@dataclass(frozen=True, eq=False)
class Form:
    """What is compiled in."""

    rank: int
    passes: tuple[tuple[int, Sum], ...]
    slide: int  # the axes before this one are the batch; the stages count theirs from it
    stages: tuple[Stage, ...]
    group: int  # the slabs that go through the chain together
    prefetches: bool


class Sink(Protocol):
    def write(self, slabs: View, y: Pointer, first: Value) -> None:
        """Store finished slabs, the first of which has this place on the sliding axis."""


def slab_pitch(size: Any) -> Any:
    """An odd number of cache lines, so that slabs do not crowd into the same sets of a cache."""
    return ((size + CACHE_LINE - 1) // CACHE_LINE | 1) * CACHE_LINE


def ring_slots(width: Any, group: int) -> Any:
    return (width + 2 * group - 2) // group * group


class _Link(NamedTuple):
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


def _link(
    stages: Sequence[Stage], taps: Sequence[Taps], memory: Sequence[tuple[Pointer, Pointer]]
) -> list[_Link]:
    links, shape = [], [each.axis.reads for each in taps]
    for stage, (table, buffer) in zip(stages, memory):
        before, shape, mine = shape, shape.copy(), None
        if not isinstance(stage, Move | Sift):
            mine = taps[stage.axis]
            shape[stage.axis] = mine.axis.writes
        links.append(_Link(stage, before, shape, mine, table, buffer))
    return links


def _chain(links: Sequence[_Link], source: View, result: View) -> None:
    for link in links:
        made = result if link is links[-1] else link.held(source.shape[0])
        link.stage.apply(source, made, link.taps, link.table)
        source = made


def _tile(axes: Sequence[Axis], index: Value) -> list[Taps]:
    """Tiles are all of one size: the last on an axis moves back, and writes some outputs again."""
    counts = [(axis.outputs + axis.writes - 1) // axis.writes for axis in axes[1:]]
    tile = [Taps(axes[0]._replace(reads=axes[0].inputs), 0, 0)]
    for axis, place in zip(axes[1:], unravel(index, counts)):
        first = low = minimum(place * axis.writes, axis.outputs - axis.writes)
        if axis.starts:
            low = clamp(axis.starts.item(i32, first).wrap(i64), 0, axis.inputs - axis.reads)
        tile.append(Taps(axis, first, low))
    return tile


class _Ring:
    """The slabs that the sliding pass still needs. Those that no output reads are never made."""

    def __init__(
        self, links: Sequence[_Link], taps: Taps, x: View, run: tuple[Value, Value], form: Form, lead: Value
    ) -> None:
        first, self.stop = run
        self.links, self.taps, self.x, self.group = links, taps, x, form.group
        self.lead = lead if form.prefetches else None
        self.slots = ring_slots(taps.axis.width, form.group)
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
        lead = None if self.lead is None else maximum(self.next_input.value - wanted.load(i64), self.lead)
        source = self.x.part(lambda slab: wanted.item(i64, slab), made, lead)
        _chain(self.links, source, self.links[-1].held(made, self.head.value))
        self.head.value = self._wrap(self.head.value + self.group)
        self.ready.value += made


def _lead(view: View, dtype: DType) -> Value:
    """In slabs."""
    return (_LEAD_BYTES - 1) // (view.run(1) * dtype.itemsize) + 1


def _slide(
    form: Form, links: list[_Link], taps: Taps, x: View, y: View, run: tuple[Value, Value], sink: Sink | None
) -> None:
    """Make a run of the slabs of one tile of one image."""
    group, (first, stop), axis = form.group, run, taps.axis
    x_lead, y_lead = _lead(x, form.passes[0][1].source), _lead(y, form.passes[-1][1].result)
    outputs_ahead = (x_lead * axis.outputs - 1) // axis.inputs + 1
    place = next((at for at, link in enumerate(links) if link.taps is taps), None)
    ring = _Ring(links[:place], taps, x, run, form, x_lead) if place else None
    for top in loop(first, stop, group):
        count = minimum(group, stop - top)
        result = y.part(
            lambda slab, top=top: top + slab, count, maximum(y_lead, group) if form.prefetches else None
        )
        result = result if sink is None else links[-1].held(count)
        if place is None:  # a table on this axis only picks slabs
            index, ahead = taps.start if axis.starts else lambda output: output, maximum(outputs_ahead, group)
            lead = taps.advance(top, ahead) if axis.starts else ahead
            _chain(
                links,
                x.part(
                    lambda slab, top=top, index=index: index(top + slab),
                    count,
                    lead if form.prefetches else None,
                ),
                result,
            )
        else:
            link, rest = links[place], links[place + 1 :]
            assert isinstance(link.stage, Rows)
            blended = link.held(count) if rest else result
            for slab in loop(count):
                output = top + slab
                if ring:
                    source, offset_of = links[place - 1].held(1), ring.advance(output)
                else:
                    source = x.part(
                        lambda slab: slab, 1, taps.advance(output, outputs_ahead) if form.prefetches else None
                    )
                    offset_of = link.stage.rows_of(x, taps, output)
                link.stage.blend(source, blended, taps, link.table, output, slab, offset_of)
            _chain(rest, blended, result)
        if sink is not None:
            sink.write(result, y.slab(0), top)


def _bounded(address: Value, size: Int) -> Pointer:
    return Pointer.at(address, (address, address + size))


def _read_numbers(numbers: Pointer, scratch: Pointer, form: Form) -> tuple[list[Axis], list[Pointer]]:
    """The axes, with pointers to their tables; and each stage's table and slabs, in turn."""
    fields, ends = len(Axis._fields), 2 * len(form.stages) + 1
    words = [numbers.item(i64, at) for at in range(ends + form.rank * fields)]
    areas = [_bounded(scratch.address + low, high - low) for low, high in itertools.pairwise(words[:ends])]
    axes = [Axis(*words[at : at + fields])._replace(starts=None) for at in range(ends, len(words), fields)]
    for place, sum in form.passes:
        axis = Axis(*words[ends + place * fields :][:fields])
        weights = _bounded(axis.weights, axis.outputs * axis.width * sum.weight.itemsize)
        axes[place] = axis._replace(starts=_bounded(axis.starts, 4 * axis.outputs), weights=weights)
    return axes, areas


@kernel
def resize(
    tasks: Tasks, x: Pointer, y: Pointer, numbers: Pointer, scratch: Pointer, sink: Sink | None, *, form: Form
) -> None:
    """A task is one output slab: by tile, then by image, then along the sliding axis."""
    every, areas = _read_numbers(numbers, scratch, form)
    outer, axes = every[: form.slide] or [Axis(1, 1, 1, 1, 0, 0)], every[form.slide :]
    lengths, _, _, _, *strides = list(zip(*outer))[:6]
    batch, prepared = Grid(lengths, tuple(strides)), [Var(-1) for _ in form.stages]
    for row, first, stop in runs(tasks.start, tasks.stop, axes[0].outputs):
        index, image = divmod(row, batch.size)
        tile = _tile(axes, index)
        links = _link(form.stages, tile, list(zip(areas[::2], areas[1::2])))
        for link, ready in zip(links, prepared):
            if isinstance(link.stage, Windows):
                with when(link.taps.first != ready.value):
                    ready.value = link.taps.first
                    link.stage.prepare(link.before, link.after, link.taps, link.table)
        x_offset, y_offset = batch.offsets(image)
        x_offset += sum(taps.low * taps.axis.x_stride for taps in tile)
        y_offset += sum(taps.first * taps.axis.y_stride for taps in tile)
        source = View.of(x + x_offset, [axis.reads for axis in axes], [axis.x_stride for axis in axes])
        result = View.of(y + y_offset, [axis.writes for axis in axes], [axis.y_stride for axis in axes])
        _slide(form, links, tile[0], source, result, (first, stop), sink)
