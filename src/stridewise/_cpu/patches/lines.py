"""Copies lines of an image that is continued past its ends. It serves any cut, and is fast for long lines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.patches.nest import Bounds, Loop, nest, tile_bounds
from stridewise._geometry.slide import Slide
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    branch,
    clamp,
    cover,
    fitting_lanes,
    kernel,
    known_if,
    loop,
    minimum,
    repeat,
    select,
    target,
    u8,
    u64,
    when,
)


class Axis(NamedTuple):
    """A `Slide`, as a kernel takes it."""

    stride: Any  # of the image, in bytes
    start: Any  # the position of the first patch's first tap
    first: Any  # element held
    held: Any  # how many are
    length: Any
    inflate: Any
    edge: str
    period: Any
    mirror: Any

    @staticmethod
    def of(slide: Slide, stride: int) -> Axis:
        window, held, inflate = slide.window, slide.held, known_if(slide.inflate, 1, 2)
        rule = (slide.edge, slide.period, slide.mirror)
        return Axis(
            stride, window.start(slide.grid.start), held.start, len(held), window.length, inflate, *rule
        )

    @property
    def has_holes(self) -> bool:
        return isinstance(self.inflate, Value) or self.inflate > 1

    def locate(self, position: Value) -> tuple[Value, Value]:
        """The offset of the element that a position reads, and whether there is one."""
        if self.edge == "edge":
            position = clamp(position, 0, self.length - 1)
        elif self.edge != "constant":
            inside = Var(position)
            with when(~_below(position, self.length)):
                phase = position % self.period
                inside.value = phase if self.edge == "wrap" else minimum(phase, self.mirror - phase)
            position = inside.value
        element, hole = divmod(position, self.inflate)
        element -= self.first
        return element * self.stride, _below(element, self.held) & (hole == 0)

    def alike(self, position: Value, step: Int, most: Value) -> Int:
        """How many positions, `step` apart, all read evenly spaced elements or all read none."""
        if self.has_holes:
            return 1
        into = position - self.first
        inside = (self.held - into + step - 1) // step
        outside = select(into < 0, (step - 1 - into) // step, most) if self.edge == "constant" else 1
        return minimum(select(_below(into, self.held), inside, outside), most)


def _below(index: Value, limit: Value) -> Value:
    """`0 <= index < limit`."""
    return index.view(u64) < limit.view(u64)


class Item(NamedTuple):
    """The bytes that lie together in both arrays at each place of a line."""

    size: Any
    grain: Any  # a power of two that divides `size`
    joins: bool  # so do a line's items
    fill: Any  # an item of padding if its size is compiled in, and at least a cache line of it


def _copy_bytes(source: Pointer, moves: Value, into: Pointer, size: Int, grain: int, streams: bool) -> None:
    """`moves` is -1, or 0 to read the same bytes over and over."""
    width = target().vector_bytes
    if streams:
        for at in loop(0, size, CACHE_LINE):
            (into + at).stream((source + (at & moves)).load(u8, CACHE_LINE))
    elif isinstance(size, int):
        width = fitting_lanes(size, width)
        for at in cover(size, width):
            (into + at).store((source + at).load(u8, width))
    else:
        for wide in branch(size >= width) if grain < width else (True,):
            if wide:
                for at in cover(size, width):
                    (into + at).store((source + (at & moves)).load(u8, width))
            else:
                _copy_few_bytes(source, moves, into, size, grain, width // 2)


def _copy_few_bytes(
    source: Pointer, moves: Value, into: Pointer, size: Value, grain: int, width: int
) -> None:
    """Fewer than two of `width`."""
    for wide in branch(width == grain or size >= width):
        if wide:
            for at in (0, size - width)[: 1 + (width > grain)]:
                (into + at).store((source + (at & moves)).load(u8, width))
        else:
            _copy_few_bytes(source, moves, into, size, grain, width // 2)


def _copy_items(
    source: Pointer, real: Value, into: Pointer, count: Int, steps: tuple[Int, Int], item: Item, streams: bool
) -> None:
    source, moves = source.where(real, item.fill), -real.wrap(steps[1].dtype)
    if item.joins:
        _copy_bytes(source, moves, into, count * item.size, item.grain, streams)
        return
    step = steps[0] & moves
    for index in loop(count):
        _copy_bytes(source + index * step, moves, into + index * steps[1], item.size, item.grain, streams)


def copy_box(
    x: Pointer,
    y: Pointer,
    loops: Sequence[Loop],
    bounds: Bounds,
    axes: Sequence[Axis],
    item: Item,
    streams: bool = False,
) -> None:
    """The last loop is the line. It is copied in runs: all of them inside the image, or all padding."""
    line, (first, count) = loops[-1], bounds[-1]
    for indices in nest(bounds[:-1]):
        source, into, positions = x, y, [axis.start for axis in axes]
        for each, index in zip(loops, [*indices, first]):
            into += index * each.patches
            if each.axis is None:
                source += index * each.image
            else:
                positions[each.axis] += index * each.image
        real = count > 0
        for number, (axis, position) in enumerate(zip(axes, positions)):
            if number != line.axis:
                offset, found = axis.locate(position)
                source, real = source + offset, real & found
        if line.axis is None:
            _copy_items(source, real, into, count, (line.image, line.patches), item, streams)
            continue
        axis, done = axes[line.axis], Var(0)
        steps = (line.image * axis.stride, line.patches)
        for leave_if in repeat():
            position = positions[line.axis] + done.value * line.image
            offset, found = axis.locate(position)
            run = axis.alike(position, line.image, count - done.value)
            _copy_items(
                source + offset, real & found, into + done.value * line.patches, run, steps, item, streams
            )
            done.value += run
            leave_if(done.value >= count)


@kernel
def copy_lines(
    tasks: Tasks, x: Pointer, y: Pointer, loops: list[Loop], axes: list[Axis], item: Item, *, streams: bool
) -> None:
    """With `streams`, every item of `y` is whole cache lines if the first is."""
    for aligned in branch(streams and y.gap_to(CACHE_LINE) == 0):
        for task in tasks:
            copy_box(x, y, loops, tile_bounds(task, loops), axes, item, aligned)
