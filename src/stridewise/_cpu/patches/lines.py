"""Copies lines of an image that is continued past its ends. It serves any cut, and is fast for long lines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.patches.nest import Bounds, Loop, nest, tile_bounds
from stridewise._geometry.edges import bring_inside
from stridewise._geometry.slide import Slide
from stridewise._jit import (
    CACHE_LINE,
    Const,
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    branch,
    clamp,
    cover,
    fitting_lanes,
    gcd,
    kernel,
    known_if,
    loop,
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

    @staticmethod
    def of(slide: Slide, stride: int) -> Axis:
        window, held, inflate = slide.window, slide.held, known_if(slide.inflate, 1, 2)
        rule = (slide.edge, slide.period)
        return Axis(
            stride, window.start(slide.grid.start), held.start, held.length, window.length, inflate, *rule
        )

    @property
    def has_holes(self) -> bool:
        return isinstance(self.inflate, Value) or self.inflate > 1

    def locate(self, position: Value) -> tuple[Value, Value]:
        """The offset of the element that a position reads, and whether there is one."""
        if self.edge in ("constant", "edge"):
            position = bring_inside(self.edge, position, self.length, self.period)
        else:
            inside = Var(position)
            with when(~_below(position, self.length)):  # to spare the division
                inside.value = bring_inside(self.edge, position, self.length, self.period)
            position = inside.value
        element, hole = divmod(position, self.inflate)
        element -= self.first
        return element * self.stride, _below(element, self.held) & (hole == 0)

    def interior(self, position: Value, step: Int, count: Int) -> tuple[Int, Int]:
        """Of `count` positions, `step` apart, the run that reads evenly spaced elements."""
        if self.has_holes:
            return count, count
        into = position - self.first
        low, high = (clamp((end - into + step - 1) // step, 0, count) for end in (0, self.held))
        return low, high


def _below(index: Value, limit: Value) -> Value:
    """`0 <= index < limit`."""
    return index.view(u64) < limit.view(u64)


class Item(NamedTuple):
    """The bytes that lie together in both arrays at each place of a line."""

    size: Any
    grain: Any  # a power of two that divides `size`
    joins: bool  # a line's items lie together too
    fill: Any  # padding: at least a cache line of it, and a whole item if that size is compiled in
    is_far: bool = False  # it goes to memory that is not in the second cache

    @staticmethod
    def of(line: Loop, axes: Sequence[Axis], size: int, fill: bytes) -> Item:
        """`size` is one element's, unless a loop that `joins` has been taken into it."""
        axis = None if line.axis is None else axes[line.axis]
        repeats = 16 % len(fill) == 0 or len(set(fill)) == 1  # any one vector of padding serves for all
        step = line.image * (axis.stride if axis else 1)
        joins = repeats and step == line.patches == size and (axis is None or axis.inflate == Const(1))
        singly = not joins or axes[0].edge != "constant"
        known = size == len(fill) or (singly and size <= CACHE_LINE)
        padding = np.frombuffer(fill * -(-CACHE_LINE // len(fill)), np.uint8)
        return Item(Const(size) if known else size, Const(gcd(size, 2 * CACHE_LINE)), joins, padding)


def line_arguments(loops: Sequence[Loop]) -> list[Loop]:
    """Loops as `copy_box` takes them. It divides by the line's step, so a common one is compiled in."""
    *outer, line = [each.argument() for each in loops]
    return [*outer, line if loops[-1].axis is None else line._replace(image=known_if(line.image, 1, 2))]


def _copy_bytes(source: Pointer | None, into: Pointer, size: Int, item: Item, streams: bool) -> None:
    """A source of None is padding."""
    vector = target().vector_bytes

    def move(at: Int, width: int, starts_line: bool = True) -> None:
        if item.is_far and starts_line and width == vector and not streams:
            (into + at).will_write()
        start = source + at if source else item.fill + (at if isinstance(size, int) else 0)
        (Pointer.stream if streams else Pointer.store)(into + at, start.load(u8, width))

    def move_few(width: int) -> None:
        """Fewer than two of `width`, and maybe none."""
        for enough in branch(size >= width):
            if enough:
                for at in (0, size - width)[: 1 + (width > item.grain)]:
                    move(at, width)
            elif width > item.grain:
                move_few(width // 2)

    if isinstance(size, int):
        for at in cover(size, width := fitting_lanes(size, vector)):
            move(at, width)
    elif item.grain >= vector:
        for at in loop(0, size, item.grain):
            for part in range(0, item.grain, vector):
                move(at + part, vector, part % CACHE_LINE == 0)
    else:
        for enough in branch(size >= vector):
            if enough:
                for at in loop(0, size - vector, vector):
                    move(at, vector)
                move(size - vector, vector)
            else:
                move_few(vector // 2)


def _copy_items(
    source: Pointer | None, into: Pointer, count: Int, steps: tuple[Int, Int], item: Item, streams: bool
) -> None:
    if item.joins:
        _copy_bytes(source, into, count * item.size, item, streams)
        return
    for index in loop(count):
        _copy_bytes(source and source + index * steps[0], into + index * steps[1], item.size, item, streams)


def _copy_line(
    row: Pointer,
    into: Pointer,
    position: Value,
    count: Int,
    line: Loop,
    axis: Axis,
    item: Item,
    streams: bool,
) -> None:
    steps = (line.image * axis.stride, line.patches)
    low, high = axis.interior(position, line.image, count)

    def border(start: Int, stop: Int) -> None:
        if axis.edge == "constant" and not axis.has_holes:
            with when(start < stop):
                _copy_items(None, into + start * line.patches, stop - start, steps, item, streams)
            return
        for index in loop(start, stop):
            offset, found = axis.locate(position + index * line.image)
            for real in branch(found):
                _copy_bytes(
                    row + offset if real else None, into + index * line.patches, item.size, item, streams
                )

    border(0, low)
    if not axis.has_holes:
        source = row + (position + low * line.image - axis.first) * axis.stride
        _copy_items(source, into + low * line.patches, high - low, steps, item, streams)
        border(high, count)


def copy_box(
    x: Pointer,
    y: Pointer,
    loops: Sequence[Loop],
    bounds: Bounds,
    axes: Sequence[Axis],
    item: Item,
    streams: bool = False,
) -> None:
    """The last loop is the line."""
    line, (first, count) = loops[-1], bounds[-1]
    for indices in nest(bounds[:-1]):
        row, into, positions = x, y, [axis.start for axis in axes]
        for each, index in zip(loops, [*indices, first]):
            into += index * each.patches
            if each.axis is None:
                row += index * each.image
            else:
                positions[each.axis] += index * each.image
        exists: Value | bool = True
        for number, (axis, position) in enumerate(zip(axes, positions)):
            if number != line.axis:
                offset, found = axis.locate(position)
                row, exists = row + offset, found & exists
        for real in branch(exists):
            if real and line.axis is not None:
                _copy_line(row, into, positions[line.axis], count, line, axes[line.axis], item, streams)
            else:
                _copy_items(row if real else None, into, count, (line.image, line.patches), item, streams)


@kernel
def copy_lines(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    loops: list[Loop],
    axes: list[Axis],
    item: Item,
    streamed: Value | None,
) -> None:
    """The first `streamed` tasks write past the caches. Their items are whole cache lines if the first is."""
    for task in tasks:
        bounds = tile_bounds(task, loops)
        for streams in branch(streamed is not None and (task < streamed) & (y.gap_to(CACHE_LINE) == 0)):
            copy_box(x, y, loops, bounds, axes, item, streams)
