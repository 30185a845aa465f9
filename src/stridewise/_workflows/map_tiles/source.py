"""Cutting stacks out of `x`, so that each stored chunk is read once."""

from __future__ import annotations

import math
from operator import getitem
from typing import Any

import numpy as np

from stridewise._geometry.spec import Region, Shape, region_shape, whole_region
from stridewise._workflows.map_tiles.grid import ALL, Grid, Line, Run, along
from stridewise._workflows.map_tiles.host import Host
from stridewise._workflows.map_tiles.mask import Coverage, fetched
from stridewise._workflows.map_tiles.order import Order

READ_AHEAD_BYTES = 256 << 20  # to reach the end of a row of stored chunks


def chunk_shape(array: Any) -> Shape:
    """The unit in which a Zarr, HDF5 or Dask array is stored; single elements for any other."""
    found = (getattr(array, name, None) for name in ("chunksize", "shards", "chunks"))
    chunks = next(filter(None, found), (1,) * len(array.shape))
    return tuple([max(length) if isinstance(length, tuple) else length for length in chunks])


class Source:
    """For an `x` in memory."""

    def __init__(self, place: Host, x: Any, order: Order, stack_order: Order, grid: Grid) -> None:
        self._place, self._x, self._order, self._stack_order = place, x, order, stack_order
        self._lines, self._dtype = grid.lines, place.dtype_of(x)
        self._shape = order.working(x.shape)
        sizes = [line.size + 2 * line.margin for line in grid.lines]
        self._tile_shape = stack_order.own((0, self._shape[order.channel], *sizes))[1:]
        self._reads = [line.reads for line in grid.lines]
        self._rooms = [
            list(map(_room, [line] * len(line.starts), line.starts, line.reads)) for line in grid.lines
        ]
        self._zero = place.new((), self._dtype, zeroed=True)
        self._group: Region | None = None

    def blank(self, count: int) -> Any:
        return self._place.new((count, *self._tile_shape), self._dtype, zeroed=True)

    def stack(self, runs: list[Run]) -> Any:
        stack = self._place.new_stack((runs[-1].places.stop, *self._tile_shape), self._dtype)
        rooms = self._stack_order.working_view(stack)
        for run in runs:
            if run.group != self._group:
                self._start(run.group)
            inside = tuple(map(getitem, self._rooms, run.numbers))
            self._cut(run, rooms[run.places, :, *inside])
            if inside.count(ALL) < len(inside):
                self._pad(rooms[run.places], run, inside)
        return stack

    def _start(self, group: Region) -> None:
        self._group, self._items = group, self._order.working_view(self._x)[group]

    def _cut(self, run: Run, room: Any) -> None:
        self._place.cut(self._items[*run.item, :, *run.hull(self._reads)], room)

    def _pad(self, room: Any, run: Run, inside: Region) -> None:
        """Past the edges of `x` come its mirror image, as deep as the margin, and then zeros."""
        for axis, (line, number, held) in enumerate(zip(self._lines, run.numbers, inside), 2):
            if held is ALL:
                continue
            origin, period = line.starts[number] - line.margin, max(2 * line.length - 2, 1)
            end = min(held.stop + line.margin, room.shape[axis])
            for start, stop in ((0, held.start), (held.stop, end)):
                if start < stop:
                    turns = np.arange(origin + start, origin + stop) % period
                    mirrored = (np.minimum(turns, period - turns) - origin).tolist()
                    room[along(axis, start, stop)] = room[*[ALL] * axis, mirrored]
            room[along(axis, end, None)] = self._zero


def _room(line: Line, start: int, read: slice) -> slice:
    """Where in a tile its part of `x` goes."""
    first, count = read.start - start + line.margin, read.stop - read.start
    return ALL if count == line.size + 2 * line.margin else slice(first, first + count)


class StoredSource(Source):
    """For an `x` that is read in slices. It holds the rows that the current band reads."""

    def __init__(self, place: Host, x: Any, order: Order, stack_order: Order, grid: Grid) -> None:
        super().__init__(place, x, order, stack_order, grid)
        self._axis = order.channel + 1
        self._chunks = order.working(chunk_shape(x))[self._axis :]
        self._coverage = None
        if grid.wanted is not None:
            chunks = [
                [slice(read.start // n * n, min(-(-read.stop // n) * n, line.length)) for read in line.reads]
                for line, n in zip(grid.lines, self._chunks)
            ]
            self._coverage = Coverage(grid.wanted, chunks)

    def _start(self, group: Region) -> None:
        self._group = group
        self._blocks: list[tuple[int, int, Any]] = []  # first row, stop, and the rows

    def _cut(self, run: Run, room: Any) -> None:
        rows, *others = run.hull(self._reads)
        self._blocks = [held for held in self._blocks if held[1] > rows.start]
        end = self._blocks[-1][1] if self._blocks else rows.start
        if end < rows.stop:
            if self._blocks and self._blocks[0][0] < rows.start:
                self._trim(rows.start)
            self._blocks.append(self._read(run.group, end, rows.stop))
        for start, stop, block in self._blocks:
            part = block[*run.item, :, max(rows.start - start, 0) : rows.stop - start, *others]
            self._place.cut(part, room[:, :, max(start - rows.start, 0) : stop - rows.start])

    def _trim(self, row: int) -> None:
        """Let the rows before this one go, before more are read."""
        start, stop, block = self._blocks[0]
        self._blocks[0] = row, stop, block[along(self._axis, row - start, None)].copy("K")

    def _read(self, group: Region, start: int, stop: int) -> tuple[int, int, Any]:
        channels, rows, *others = whole_region(self._shape[len(group) :])
        ahead = min(-stop % self._chunks[0], rows.stop - stop)
        row_bytes = math.prod(region_shape((*group, channels, *others))) * self._dtype.itemsize
        stop += ahead if ahead * row_bytes <= READ_AHEAD_BYTES else 0
        box = (*group, channels, slice(start, stop), *others)
        if self._coverage is None:
            return start, stop, self._read_box(box)
        block = self._order.working_view(np.empty(self._order.own(region_shape(box)), self._dtype))
        for rows, *others in self._coverage.boxes(start, stop, is_covered=True):
            part = self._read_box((*group, channels, rows, *others))
            block[..., rows.start - start : rows.stop - start, *others] = part
        return start, stop, block

    def _read_box(self, box: Region) -> Any:
        box = self._order.own(box)
        is_view = isinstance(self._x, np.ndarray)  # of an x that is about to be overwritten
        part = fetched(self._x[box]).astype(self._x.dtype, copy=is_view)
        if part.shape != region_shape(box):
            raise ValueError(f"x gave shape {part.shape} for a box of shape {region_shape(box)}")
        return self._order.working_view(part)
