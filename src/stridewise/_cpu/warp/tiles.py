"""Finding the windows of each block of a tile."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from stridewise._cpu.warp import fixed_point
from stridewise._cpu.warp.blocks import EDGE, FILLS, INTERIOR, WRAPS, Block, Records
from stridewise._cpu.warp.entries import load_entries
from stridewise._cpu.warp.language import language_of
from stridewise._cpu.warp.stretches import EDGES, FILLED, INSIDE, Lines
from stridewise._cpu.warp.walks import Placed, Style, Walk, dot
from stridewise._geometry.warps import windows
from stridewise._geometry.warps.coordinates import Matrix, project
from stridewise._geometry.warps.jets import Jet, moving
from stridewise._geometry.warps.windows import Extent, Interior, Window
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    Var,
    any_of,
    as_value,
    branch,
    clamp,
    constant,
    f64,
    i32,
    i64,
    loop,
    minimum,
    select,
    shuffle,
    unravel,
)

_ROWS_AHEAD, _PLANES_AHEAD = 16, 4


class Tiles:
    """In a kernel, the tiles of one sample of the batch.

    A block's record has its "kind"; the offset in "y" and each "index" of its first output; the lanes that
    it "repeats" of the block before, which a row's last does; and unless it only fills, its "offsets" in x,
    the weights, and the weight of the "fill".
    """

    def __init__(self, walk: Walk, style: Style, sample: Value, band: Extent | None = None) -> None:
        """A `band` is the only part of the first spatial axis of x whose taps count."""
        self.walk, self.style, self._is_banded = walk, style, band is not None
        self.sample = unravel(sample, walk.samples) if walk.samples else []
        self.language = language_of(style.lanes)
        extents = [band or walk.extents[0], *walk.extents[1:]]
        self.extents = [Extent._make(as_value(n).wrap(style.indices) for n in extent) for extent in extents]
        is_plain = bool(style.rows) and len(walk.mappings) == 1
        self._is_fixed = is_plain and fixed_point.serves(style.rule, style.sums)
        self._order = fixed_point.lane_order(style.lanes) if self._is_fixed else range(style.lanes)
        self.lengths = self._jets([extent.length for extent in walk.extents], style.points)
        if style.rows:
            self.sizes = self._jets(walk.sizes, f64)
            self.given = [[self._entry(i, j) for j in range(len(extents) + 1)] for i in range(style.rows)]
            self.matrix: Matrix = style.coordinates.pixel_matrix(self.given, self.lengths, self.sizes)
        if style.stretches:
            self._lines = Lines(self.matrix, [size.value for size in self.sizes], self.extents, style)

    def _jets(self, numbers: Sequence[Value], dtype: DType) -> list[Jet]:
        return [self.language.jet(number.to(dtype)) for number in numbers]

    def _entry(self, row: int, column: int) -> Jet:
        if column == self.style.columns:
            return self.language.jet(constant(0, f64))
        places = [each.at(self.sample) + dot((row, column), each.entries) for each in self.walk.mappings]
        return moving(
            self.language, [at.load(each.dtype).to(f64) for at, each in zip(places, self.walk.mappings)]
        )

    def locate(self, tile: Value, fields: Sequence[tuple[str, Value]] = ()) -> None:
        """Write the records of a tile's `blocks`. Each also has these `fields` of the caller's.

        With stretches, those are only the blocks near an edge, and the others are `inside` or `filled`.
        """
        walk, style, along = self.walk, self.style, self.style.along
        self._corner = [
            n * side for n, side in zip(unravel(tile, style.tile_counts(walk.shape)), style.sides)
        ]
        self._width = minimum(walk.shape[along] - self._corner[along], style.sides[along])
        if style.stretches:
            self._lines.cut([at + start for at, start in zip(self._corner, walk.origin)], self._width)
        last = walk.shape[along] - style.lanes
        last_lanes = self.whole_index([last] * len(walk.shape), self._order)[along].value
        self.blocks = Records(walk.records, style, len(walk.mappings) - 1)
        for row, whole in self._blocks_of(EDGES):
            wanted, row[along] = row[along], minimum(row[along], last)
            whole[along] = self.language.jet(minimum(whole[along].value, last_lanes))
            with self.blocks.another() as block:
                block.put("y", dot(row, walk.y.targets))
                block.put("repeats", wanted - row[along])
                self._find_windows(block, row, whole)
                for axis, at in enumerate(row if style.slopes else ()):
                    block.put(f"index {axis}", at)
                for name, value in fields:
                    block.put(name, value)
        if style.stretches:
            self._inside = Records(self.blocks.end, style, 0)
            for row, whole in self._blocks_of(INSIDE):
                with self._inside.another() as block:
                    self._find_inside(block, row, whole)
                    block.put("y", dot(row, walk.y.targets))

    def inside(self, x: Pointer, y: Pointer) -> Iterator[tuple[Block, Pointer]]:
        """Each block in a stretch of the interior, and its place in y.

        It asks for the lines of the tile below. In a volume, the plane before has fetched those, so it asks
        for that tile a few planes on.
        """
        style = self.style
        outer = [axis for axis in range(style.targets) if axis not in (style.along, style.across)]
        moves = {style.across: style.height} | dict.fromkeys(outer[-1:], _PLANES_AHEAD)
        shift = self._lines.shift([moves.get(axis, 0) for axis in range(style.targets)])
        ahead = x + dot(shift, self.walk.strides)
        for block in self._inside:
            (ahead + block.get("offsets", 0).wrap(i64)).prefetch(2)
            self.prefetch_below(result := y + block.get("y"), self.walk.y)
            yield block, result

    def filled(self, y: Pointer) -> Iterator[Pointer]:
        """The place in y of each block in a stretch that only fills."""
        along = self.style.along
        for row, _ in self._blocks_of(FILLED):
            row[along] = minimum(row[along], self.walk.shape[along] - self.style.lanes)
            yield y + dot(row, self.walk.y.targets)

    def _blocks_of(self, stretches: range) -> Iterator[tuple[list[Value], list[Jet]]]:
        """The index of each block's first output, and that of its lanes in the whole result."""
        corner, along, across, lanes = self._corner, self.style.along, self.style.across, self.style.lanes
        height = 1 if across is None else minimum(self.walk.shape[across] - corner[across], self.style.height)
        for down in loop(height):
            row = [at + down if axis == across else at for axis, at in enumerate(corner)]
            parts = self._lines.stretches(down, stretches) if self.style.stretches else [(0, self._width)]
            for start, stop in parts:
                row[along] = corner[along] + start
                whole = self.whole_index(row, self._order)
                next_lanes = Var(whole[along].value)
                for at in loop(row[along], corner[along] + stop, lanes):
                    row[along], whole[along] = at, self.language.jet(next_lanes.value)
                    next_lanes.value += float(lanes)
                    yield row, whole

    def whole_index(self, index: Sequence[Value], order: Sequence[int] = ()) -> list[Jet]:
        """Of each lane, in the whole result. With an `order`, that of these lanes."""
        found = self._jets([at + start for at, start in zip(index, self.walk.origin)], f64)
        found[self.style.along] += self.language.jet(constant(order or range(self.style.lanes), f64))
        return found

    def _given_point(self, index: Sequence[Value]) -> list[Jet]:
        style, vectors = self.style, []
        for points in self.walk.mappings:
            start, steps = points.at(self.sample, index), (points.entries[0], points.targets[style.along])
            for line in range(0, style.lanes * len(self.extents) * points.dtype.itemsize, CACHE_LINE):
                self.prefetch_below(start + line, points)
            entries = load_entries(start, points.dtype, len(self.extents), style.lanes, *steps)
            vectors.append([entry.to(style.points) for entry in entries])
        return [moving(self.language, entries) for entries in zip(*vectors)]

    def _unknowns(self, point: list[Jet]) -> list[Jet]:
        return [at.as_unknown(place) for place, at in enumerate(point)] if self.style.slopes else point

    def _point(self, index: Sequence[Value], whole: Sequence[Jet]) -> tuple[list[Jet], list[Interior]]:
        """The point of each lane, and what holds along each axis if it is in the interior."""
        style, rule, extents = self.style, self.style.rule, self.extents
        if self._is_fixed:
            biased = [shuffle(at, self._order) for at in fixed_point.project(self.matrix, whole)]
            point = self._unknowns([self.language.jet(fixed_point.point_of(at)) for at in biased])
            return point, [fixed_point.interior(rule, *axis) for axis in zip(point, biased, extents)]
        if style.rows:
            point = self._unknowns(project(self.matrix, whole)[0])
        else:
            point = style.coordinates.pixel_point(self._unknowns(self._given_point(index)), self.lengths)
        interior = (
            fixed_point.nearest if style.rows and fixed_point.serves_nearest(rule) else windows.interior
        )
        return point, [interior(rule, at, extent, style.sums) for at, extent in zip(point, extents)]

    def _find_inside(self, block: Block, index: Sequence[Value], whole: Sequence[Jet]) -> None:
        style = self.style
        if not style.weighs and style.indices == i32:
            pixel = [windows.rounded(style.rule, at).value for at in project(self.matrix, whole)[0]]
            if style.clamps:
                ends = [(low.to(f64), (low + held - 1).to(f64)) for _, low, held in self.extents]
                pixel = [clamp(at, *pair) for at, pair in zip(pixel, ends)]
            block.put("offsets", fixed_point.offsets_of(pixel, self.extents, self.walk.strides))
            return
        found = [axis.window for axis in self._point(index, whole)[1]]
        block.put("offsets", self._offsets(found))
        for axis, (window, span) in enumerate(zip(found, style.spans) if style.weighs else ()):
            block.put_jet(f"weight {axis} {span.width - 1}", window.weights[span.width - 1])

    def _find_windows(self, block: Block, index: Sequence[Value], whole: Sequence[Jet]) -> None:
        style, rule, extents = self.style, self.style.rule, self.extents
        point, interior = self._point(index, whole)
        for meets_edge in branch(any_of(~_all([axis.holds for axis in interior]))):
            if not meets_edge:
                self._keep(block, [axis.window for axis in interior])
                continue
            settled = [windows.settle(rule, *axis) for axis in zip(point, extents)]
            reads = _all([mask for _, mask in settled] + [extent.held > 0 for extent in extents])
            if self._is_banded:
                (length, low, held), at = extents[0], settled[0][0].value
                at = clamp(at, 0, length.to(at.dtype))
                reads &= (at > (low - rule.taps).to(at.dtype)) & (at < (low + held + rule.taps).to(at.dtype))
            for reads_any in branch(any_of(reads)):
                if reads_any:
                    found = [
                        windows.edge_window(rule, at, mask, extent, span, style.sums)
                        for (at, mask), extent, span in zip(settled, extents, style.spans)
                    ]
                    self._keep(block, found)
                else:
                    block.put("kind", as_value(FILLS))

    def _offsets(self, found: list[Window]) -> Value:
        strides = [as_value(stride).wrap(self.style.indices) for stride in self.walk.strides]
        return dot([window.start for window in found], strides)

    def _keep(self, block: Block, found: list[Window]) -> None:
        style = self.style
        block.put("offsets", self._offsets(found))
        wraps = []
        for axis, (window, extent, span) in enumerate(zip(found, self.extents, style.spans)):
            for tap, weight in enumerate(window.weights if style.weighs else ()):
                block.put_jet(f"weight {axis} {tap}", weight)
            if span.wraps:
                block.put(f"start {axis}", window.start)
                wraps.append(window.start + span.width > extent.held)
        kind = as_value(EDGE if found[0].lost else INTERIOR)
        if style.fills and (found[0].lost or not style.copies):
            block.put_jet("fill", windows.fill_weight(found) if found[0].lost else Jet(self.language, {}))
        if wraps and found[0].lost:
            kind = select(any_of(functools.reduce(operator.or_, wraps)), WRAPS, kind)
        block.put("kind", kind)

    def prefetch_below(self, place: Pointer, array: Placed) -> None:
        """The same place a tile further down. A tile's rows are too short for the processor to foresee."""
        if (axis := self.style.across) is not None:
            (place + self.style.sides[axis] * array.targets[axis]).prefetch(2)

    def prefetch(self, block: Block, x: Pointer, y: Pointer, next_x: Int, next_y: Int) -> None:
        """This block of the next plane, and what later tiles use of this one if it stays about upright."""
        strides, y = self.walk.strides, y + block.get("y")
        first, middle = (x + block.get("offsets", lane).wrap(i64) for lane in (0, self.style.lanes // 2))
        (first + next_x).prefetch()
        (y + next_y).prefetch()
        self.prefetch_below(y, self.walk.y)
        for place in (first, middle):
            (place + strides[0] * (_PLANES_AHEAD if len(strides) > 2 else _ROWS_AHEAD)).prefetch(2)

    @property
    def wraps(self) -> bool:
        return any(span.wraps for span in self.style.spans)

    def tap_offset(
        self, block: Block, taps: Sequence[Int], lane: Int | None = None, wraps: bool = True
    ) -> Any:
        """From the first tap of a lane's windows to this one. Unless some window `wraps`, all lanes agree."""
        offset: Any = 0
        for axis, (tap, extent, span) in enumerate(zip(taps, self.extents, self.style.spans)):
            steps = tap.wrap(self.style.indices) if isinstance(tap, Value) else tap
            if span.wraps and wraps:
                start = block.get(f"start {axis}", lane)
                steps = windows.tap_index(self.language, start, steps, extent, span) - start
            offset += (steps.wrap(i64) if isinstance(steps, Value) else steps) * self.walk.strides[axis]
        return offset


def _all(masks: Sequence[Value]) -> Value:
    return functools.reduce(operator.and_, masks)
