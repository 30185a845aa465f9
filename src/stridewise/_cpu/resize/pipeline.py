"""The kernel: it slides along one axis, and takes a few slabs at a time through a chain of stages.

A slab is a tile of the axes inside the sliding one: a row of an image, a plane of a volume, or a whole small
image. If the sliding axis has a pass, the stages before it fill a ring with the slabs that it blends.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.resize.across import Rows
from stridewise._cpu.resize.along import Windows
from stridewise._cpu.resize.axes import Axis
from stridewise._cpu.resize.chain import Link, Ring, Stage, linked, run_chain
from stridewise._cpu.resize.columns import Columns
from stridewise._cpu.resize.stream import Stream
from stridewise._cpu.resize.sums import Passes
from stridewise._cpu.resize.views import Taps, Tile, View
from stridewise._cpu.resize.window_table import lay_out
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    clamp,
    i32,
    i64,
    kernel,
    loop,
    maximum,
    minimum,
    runs,
    unravel,
    when,
)


class Variant(NamedTuple):
    """What is compiled in."""

    passes: Passes
    slide: int  # the axes before this one are the batch; the stages count theirs from it
    stages: tuple[Stage, ...]
    group: int  # the slabs that go through the chain together
    prefetches: tuple[bool, bool]  # what it reads, and what it writes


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


def _image_offsets(outer: Sequence[Axis], image: Value) -> tuple[Int, Int]:
    """In the input and the output. A table on one of these axes only picks."""
    outputs = unravel(image, [axis.outputs for axis in outer])
    inputs = [axis.starts.item(i32, o).wrap(i64) if axis.starts else o for axis, o in zip(outer, outputs)]
    x_offset = sum(place * axis.x_stride for axis, place in zip(outer, inputs))
    return x_offset, sum(place * axis.y_stride for axis, place in zip(outer, outputs))


class _Slider:
    """Makes the slabs `first` to `stop` of one tile, a group at a time."""

    def __init__(self, links: list[Link], taps: Taps, x: Tile, first: Value, stop: Value, group: int) -> None:
        self.links, self.taps, self.x, self.group = links, taps, x, group
        self.outputs_ahead = (x.slabs_ahead * taps.axis.outputs - 1) // taps.axis.inputs + 1
        self.place = next((at for at, link in enumerate(links) if link.taps is taps), None)
        self.ring = Ring(links[: self.place], taps, x, first, stop, group) if self.place else None

    def make(self, top: Value, result: View) -> None:
        if self.place is None:
            run_chain(self.links, self._picked(top, result.shape[0]), result)
            return
        link, rest = self.links[self.place], self.links[self.place + 1 :]
        assert isinstance(link.stage, Rows)
        blended = link.held(result.shape[0]) if rest else result
        for slab in loop(result.shape[0]):
            output = top + slab
            if self.ring:
                source, offset_of = self.links[self.place - 1].held(1), self.ring.advance(output)
            else:
                source = self.x.part(lambda _: 0, 1, self.taps.advance(output, self.outputs_ahead))
                offset_of = link.stage.rows_of(source, self.taps, output)
            link.stage.blend(source, blended, self.taps, link.table, output, slab, offset_of)
        run_chain(rest, blended, result)

    def _picked(self, top: Value, count: Int) -> View:
        """Without a stage of its own, a table on the sliding axis only picks slabs."""
        ahead = maximum(self.outputs_ahead, self.group)
        if self.taps.axis.starts:
            return self.x.part(lambda slab: self.taps.start(top + slab), count, self.taps.advance(top, ahead))
        return self.x.part(top.__add__, count, ahead)


def _prepare(links: Sequence[Link], prepared: Sequence[Var]) -> None:
    """Lay out the stages' tables, but for those that the last tile left as this one needs them."""
    for link, first in zip(links, prepared):
        if isinstance(link.stage, Windows | Columns):
            with when(link.taps.first != first.value):
                first.value = link.taps.first
                if isinstance(link.stage, Columns):
                    link.stage.lay_out(link.after[link.stage.axis], link.taps, link.table)
                else:
                    lay_out(link.stage, link.before, link.after, link.taps, link.table)


@kernel
def resize(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    every: list[Axis],
    memory: list[tuple[Pointer, Pointer]],
    band: Value,
    *,
    variant: Variant,
) -> None:
    """A task is `band` output slabs: by tile, then by image, then along the sliding axis."""
    outer, axes = every[: variant.slide] or [Axis(1, 1, 1, 1, 0, 0)], every[variant.slide :]
    _, _, reads, writes, x_strides, y_strides, *_ = zip(*axes)
    images, prepared = math.prod([axis.outputs for axis in outer]), [Var(-1) for _ in variant.stages]
    if isinstance(last := variant.stages[-1], Stream):
        last.begin(memory[-1][0])
    for row, first_band, stop_band in runs(tasks.start, tasks.stop, (axes[0].outputs + band - 1) // band):
        first, stop = first_band * band, minimum(stop_band * band, axes[0].outputs)
        index, image = divmod(row, images)
        tile = _tile(axes, index)
        links = linked(variant.stages, tile, memory)
        _prepare(links, prepared)
        x_offset, y_offset = _image_offsets(outer, image)
        x_offset += sum(taps.low * stride for taps, stride in zip(tile, x_strides))
        y_offset += sum(taps.first * stride for taps, stride in zip(tile, y_strides))
        source = Tile(x + x_offset, reads, x_strides, variant.passes[0][1].source, variant.prefetches[0])
        result = Tile(y + y_offset, writes, y_strides, variant.passes[-1][1].result, variant.prefetches[1])
        slider = _Slider(links, tile[0], source, first, stop, variant.group)
        for top in loop(first, stop, variant.group):
            count = minimum(variant.group, stop - top)
            slider.make(top, result.part(top.__add__, count, maximum(result.slabs_ahead, variant.group)))
    if isinstance(last, Stream):
        last.finish(memory[-1][0])
