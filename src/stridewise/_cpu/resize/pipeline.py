"""The kernel: it slides along one axis, and takes a few slabs at a time through a chain of stages.

A slab is a tile of the axes inside the sliding one: a row of an image, a plane of a volume, or a whole small
image. If the sliding axis has a pass, the stages before it fill a ring with the slabs that it blends.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from stridewise._cpu.resize.across import Move, Pixels, Rows
from stridewise._cpu.resize.along import Windows
from stridewise._cpu.resize.views import Axis, Taps, View
from stridewise._jit import (
    CACHE_LINE,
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

Stage: TypeAlias = "Rows | Pixels | Windows | Move"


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
        if not isinstance(stage, Move):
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
        if axis.starts is not None:
            low = clamp(axis.starts.item(i32, first).wrap(i64), 0, axis.inputs - axis.reads)
        tile.append(Taps(axis, first, low))
    return tile


class _Ring:
    """The slabs that the sliding pass still needs. Those that no output reads are never made."""

    def __init__(
        self, links: Sequence[_Link], taps: Taps, x: View, first: Value, stop: Value, group: int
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
        x, made = self.x, count.value
        lead = maximum(self.next_input.value - wanted.load(i64), x.lead) * x.strides[0]
        source = View(lambda slab: x.slab(wanted.item(i64, slab)), [made, *x.shape[1:]], x.strides, lead)
        _chain(self.links, source, self.links[-1].held(made, self.head.value))
        self.head.value = self._wrap(self.head.value + self.group)
        self.ready.value += made


def _slide(
    links: list[_Link], taps: Taps, x: View, y: View, first: Value, stop: Value, group: int, sink: Sink | None
) -> None:
    """Make the slabs `first` to `stop` of one tile of one image."""
    place = next((at for at, link in enumerate(links) if link.taps is taps), None)
    ring = _Ring(links[:place], taps, x, first, stop, group) if place else None
    ahead = (x.lead * taps.axis.outputs + taps.axis.inputs - 1) // taps.axis.inputs
    for top in loop(first, stop, group):
        count = minimum(group, stop - top)
        result = View(
            lambda slab, top=top: y.slab(top + slab),
            [count, *y.shape[1:]],
            y.strides,
            None if group > 4 else maximum(y.lead, group) * y.strides[0],
        )
        result = result if sink is None else links[-1].held(count)
        if place is None:  # a table here only picks slabs
            index = (lambda output: output) if taps.axis.starts is None else taps.start
            ahead = maximum(ahead, group)
            lead = ahead if taps.axis.starts is None else taps.advance(top, ahead)
            source = View(
                lambda slab, top=top: x.slab(index(top + slab)),
                [count, *x.shape[1:]],
                x.strides,
                None if group > 4 else lead * x.strides[0],
            )
            _chain(links, source, result)
        else:
            link, rest = links[place], links[place + 1 :]
            assert isinstance(link.stage, Rows)
            source, blended = links[place - 1].held(1) if ring else x, link.held(count) if rest else result
            for slab in loop(count):
                offset_of = ring.advance(top + slab) if ring else link.stage.rows_of(x, taps, top + slab)
                if not ring:
                    source = x._replace(lead=taps.advance(top + slab, ahead) * x.strides[0])
                link.stage.blend(source, blended, taps, link.table, top + slab, slab, offset_of)
            _chain(rest, blended, result)
        if sink is not None:
            sink.write(result, y.slab(0), top)


def _view(origin: Pointer, shape: list[Int], strides: list[Int], size, L) -> View:
    return View(
        lambda slab: origin + slab * strides[0], shape, strides, (L - 1) // (math.prod(shape[1:]) * size) + 1
    )


@kernel
def resize(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    axes: Sequence[Axis],
    memory: Sequence[tuple[Pointer, Pointer]],
    sink: Sink | None,
    *,
    stages: tuple[Stage, ...],
    group: int,
) -> None:
    """A task is one output slab: by tile, then by image, then along `axes[0]`."""
    prepared = [Var(-1) for _ in stages]
    for row, first, stop in runs(tasks.start, tasks.stop, axes[0].outputs):
        index, image = divmod(row, batch.size)
        tile = _tile(axes, index)
        links = _link(stages, tile, memory)
        for link, ready in zip(links, prepared):
            if isinstance(link.stage, Windows):
                with when(link.taps.first != ready.value):
                    ready.value = link.taps.first
                    link.stage.prepare(link.before, link.after, link.taps, link.table)
        x_offset, y_offset = batch.offsets(image)
        x_offset += sum(taps.low * taps.axis.x_stride for taps in tile)
        y_offset += sum(taps.first * taps.axis.y_stride for taps in tile)
        source = _view(
            x + x_offset,
            [axis.reads for axis in axes],
            [axis.x_stride for axis in axes],
            getattr(stages[0], "sum", stages[0]).source.itemsize,
            8192,
        )
        result = _view(
            y + y_offset,
            [axis.writes for axis in axes],
            [axis.y_stride for axis in axes],
            stages[-1].result.itemsize,
            8192,
        )
        _slide(links, tile[0], source, result, first, stop, group, sink)
