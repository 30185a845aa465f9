"""Copies lines of an image that is continued past its ends. It serves any cut, and is fast for long lines."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.patches.nest import Bounds, Loop, nest, tile_bounds
from stridewise._cpu.transpose.rows import stream_row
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
    maximum,
    minimum,
    repeat,
    select,
    target,
    u8,
    u64,
    unrolled,
    when,
)

_SHORT_BORDER = 2  # items; so few are written one by one, down the lines


class ImageAxis(NamedTuple):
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
    def of(slide: Slide, stride: int) -> ImageAxis:
        window, held, inflate = slide.window, slide.held, known_if(slide.inflate, 1, 2)
        rule = (slide.edge, slide.period)
        return ImageAxis(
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
    most_lines: Any = (
        1 << 30
    )  # that are copied before their padding is, and should be in the first cache then
    joins_lines: bool = (
        False  # they follow each other without a gap in the patches, and as closely in the image
    )
    prefetches: bool = False  # the lines that it is about to write
    fronts: Any = Const(1)  # parts of a row of patches that are written side by side
    apart: tuple[Int, Int] | None = None  # in a kernel: the bytes from one front to the next, in both arrays

    @staticmethod
    def of(line: Loop, axes: Sequence[ImageAxis], size: int, fill: bytes) -> Item:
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
    """Loops as `copy_box` takes them. It divides by their steps, so common ones are compiled in."""
    return [
        each.argument()._replace(image=known_if(each.image, 1, 2))
        if each.axis is not None
        else each.argument()
        for each in loops
    ]


def _copy_bytes(
    source: Pointer | None, into: Pointer, size: Int, item: Item, streams: bool, aligns: bool = False
) -> None:
    """A source of None is padding. For a long run, it pays if it `aligns` its stores."""
    vector = target().vector_bytes

    def move(at: Int, width: int) -> None:
        if item.prefetches and width >= vector and not streams:
            (into + at).will_write()
        start, place = source + at if source else item.fill + (at if isinstance(size, int) else 0), into + at
        for _ in range(item.fronts if item.apart else 1):
            (Pointer.stream if streams else Pointer.store)(place, start.load(u8, width))
            if item.apart:
                start, place = start + item.apart[0], place + item.apart[1]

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
            for part in range(0, item.grain, width := min(item.grain, CACHE_LINE)):
                move(at + part, width)
    else:
        for enough in branch(size >= vector):
            if enough:
                if aligns:
                    move(0, vector)
                for at in loop(into.gap_to(vector) if aligns else 0, size - vector, vector):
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


class _Lines(NamedTuple):
    """Lines that are evenly spaced in both arrays, and have their padding in the same places."""

    source: Pointer
    into: Pointer
    count: Int  # type: ignore[assignment]
    steps: tuple[Int, Int]

    def each(self, source: Int | None, into: Int) -> Iterator[tuple[Pointer | None, Pointer]]:
        """The places at these offsets in each line. A source of None is padding."""
        for line in unrolled(self.count):
            start = None if source is None else self.source + source + line * self.steps[0]
            yield start, self.into + into + line * self.steps[1]


def _copy_along(
    lines: _Lines, position: Value, count: Int, line: Loop, axis: ImageAxis, item: Item, streams: bool
) -> None:
    """`count` items of each line, from this position of a spatial axis."""
    steps = (line.image * axis.stride, line.patches)
    low, high = axis.interior(position, line.image, count)
    if not axis.has_holes:
        source, into = (position + low * line.image - axis.first) * axis.stride, low * line.patches
        if item.joins_lines:  # what lands on the padding is then overwritten
            with when(low < high):
                size = (lines.count - 1) * lines.steps[1] + (high - low) * item.size
                _copy_bytes(lines.source + source, lines.into + into, size, item, streams, aligns=True)
        else:
            for places in lines.each(source, into):
                _copy_items(*places, high - low, steps, item, streams)
    with when(high - low < count):
        for end in unrolled(1 if axis.has_holes else 2, 1):
            start, stop = select(end == 0, 0, high), select(end == 0, low, count)
            for is_short in branch(
                axis.edge != "constant" or axis.has_holes or stop - start <= _SHORT_BORDER
            ):
                if not is_short:
                    for places in lines.each(None, start * line.patches):
                        _copy_items(*places, stop - start, steps, item, streams)
                    continue
                for index in loop(start, stop):
                    offset, found = axis.locate(position + index * line.image)
                    for real in branch((axis.edge != "constant" or axis.has_holes) and found):
                        for places in lines.each(offset if real else None, index * line.patches):
                            _copy_bytes(*places, item.size, item, streams)


def _runs_of_lines(
    outer: Loop, line: Loop, axes: Sequence[ImageAxis], starts: Sequence[Value], count: Int, item: Item
) -> Iterator[tuple[Value, Int]]:
    """The turns of the loop around the line, in runs that make `_Lines`: the first turn, and how many."""
    if outer.axis is not None and (outer.axis == line.axis or axes[outer.axis].has_holes):
        yield from ((turn, 1) for turn in loop(count))
        return
    low, high = (
        (0, count)
        if outer.axis is None
        else axes[outer.axis].interior(starts[outer.axis], outer.image, count)
    )
    counter = Var(0)
    for leave_if in repeat():
        turn = counter.value
        leave_if(turn >= count)
        turns = select((low <= turn) & (turn < high), minimum(high - turn, item.most_lines), 1)
        yield turn, turns
        counter.value = turn + turns


def moved_by(
    x: Pointer, y: Pointer, axes: Sequence[ImageAxis], turns: Iterable[tuple[Loop, Int]]
) -> tuple[Pointer, Pointer, list[Value]]:
    """The arrays, and the position along each spatial axis, after so many turns of each loop."""
    starts = [axis.start for axis in axes]
    for each, index in turns:
        y += index * each.patches
        if each.axis is None:
            x += index * each.image
        else:
            starts[each.axis] += index * each.image
    return x, y, starts


def _source_step(each: Loop, axes: Sequence[ImageAxis]) -> Int:
    return each.image * (1 if each.axis is None else axes[each.axis].stride)


def copy_box(
    x: Pointer,
    y: Pointer,
    loops: Sequence[Loop],
    bounds: Bounds,
    axes: Sequence[ImageAxis],
    item: Item,
    streams: bool = False,
) -> None:
    """The last loop is the line. Turns of the loop around it go together, wherever their lines are alike."""
    outer, line = [Loop(1, 0, 0), *loops][-2:]
    (top, height), (first, count) = [(0, 1), *bounds][-2:]
    steps = (_source_step(outer, axes), outer.patches)
    for indices in nest(bounds[:-2]):
        origin, into, starts = moved_by(x, y, axes, zip([*loops[:-2], outer, line], [*indices, top, first]))
        for turn, turns in _runs_of_lines(outer, line, axes, starts, height, item):
            row, positions = origin + (turn * outer.image if outer.axis is None else 0), list(starts)
            if outer.axis is not None:
                positions[outer.axis] += turn * outer.image
            exists: Value | bool = True
            for number, (axis, position) in enumerate(zip(axes, positions)):
                if number != line.axis:
                    offset, found = axis.locate(position)
                    row, exists = row + offset, found & exists
            lines = _Lines(row, into + turn * outer.patches, turns, steps)
            for real in branch(exists):
                if real and line.axis is not None:
                    _copy_along(lines, positions[line.axis], count, line, axes[line.axis], item, streams)
                else:
                    for places in lines.each(0 if real else None, 0):
                        _copy_items(*places, count, (line.image, line.patches), item, streams)


def _copy_patches(
    x: Pointer,
    y: Pointer,
    loops: Sequence[Loop],
    bounds: Bounds,
    axes: Sequence[ImageAxis],
    item: Item,
    streams: bool,
) -> None:
    """`copy_box`, but along a row of the grid, the patches that hold no padding take no search."""
    at = max(at for at, each in enumerate(loops) if not at or (each.axis is not None and not each.window))
    grid, inner, line = loops[at], loops[at + 1 :], loops[-1]
    if not inner or grid.axis is None or any(axis.has_holes for axis in axes):
        return copy_box(x, y, loops, bounds, axes, item, streams)
    (_, count), *others = box = [(0, count) for _, count in bounds[at:]]
    tight = list(axes)  # each holds the positions at which a patch may start
    for each, (_, length) in zip(inner, others):
        if each.axis is not None:
            tight[each.axis] = tight[each.axis]._replace(
                held=tight[each.axis].held - (length - 1) * each.image
            )
    for indices in nest(bounds[:at]):
        origin, into, starts = moved_by(
            x, y, axes, zip(loops, [*indices, *(first for first, _ in bounds[at:])])
        )
        low, high = tight[grid.axis].interior(starts[grid.axis], grid.image, count)
        source, high = origin, maximum(low, high)
        for number, (axis, start) in enumerate(zip(tight, starts)):
            source += (start - axis.first) * axis.stride
            if number != grid.axis:
                high = select((axis.first <= start) & (start < axis.first + axis.held), high, low)
        moved = [axis._replace(start=start) for axis, start in zip(axes, starts)]
        part = (high - low) // item.fronts
        high = low + part * item.fronts
        abreast = item._replace(apart=(part * _source_step(grid, axes), part * grid.patches))
        for end in loop(2):
            first, stop = select(end == 0, 0, high), select(end == 0, low, count)
            with when(first < stop):
                copy_box(origin, into, loops[at:], [(first, stop - first), *others], moved, item, streams)
            for turns in nest([(low, select(end == 0, part, 0)), *box[1:-1]]):
                read = sum(turn * _source_step(each, axes) for turn, each in zip(turns, loops[at:]))
                written = sum(turn * each.patches for turn, each in zip(turns, loops[at:]))
                steps = _source_step(line, axes), line.patches
                _copy_items(source + read, into + written, box[-1][1], steps, abreast, streams)
    return None


@kernel
def copy_lines(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    loops: list[Loop],
    axes: list[ImageAxis],
    item: Item,
    streamed: Value | None,
    stage: Pointer | None,
) -> None:
    """The first `streamed` tasks write past the caches.

    With a `stage`, each writes one run of bytes, and puts that together there first. Without one, their items
    are whole cache lines if the first is.
    """
    for task in tasks:
        bounds = tile_bounds(task, loops)
        if stage is None or streamed is None:
            for streams in branch(streamed is not None and (task < streamed) & (y.gap_to(CACHE_LINE) == 0)):
                _copy_patches(x, y, loops, bounds, axes, item, streams)
            continue
        start = sum(first * each.patches for each, (first, _) in zip(loops, bounds))
        size = item.size + sum((count - 1) * each.patches for each, (_, count) in zip(loops, bounds))
        staged = stage + (y + start).address % CACHE_LINE
        _copy_patches(x, (staged - start).where(task < streamed, y), loops, bounds, axes, item, False)
        with when(task < streamed):
            stream_row(staged, y + start, 0, size, size)
