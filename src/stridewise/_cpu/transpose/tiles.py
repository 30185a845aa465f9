"""Transposes proper, a tile at a time, so that both arrays use whole cache lines.

The axes that run fastest in the target together number a tile's *rows*, those that run fastest in the
source its *columns*. Tables give their offsets within a tile, so many short axes serve as one long one.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.transpose.move import Move, MoveAxis, grid_of, plus_zero
from stridewise._jit import (
    CACHE_LINE,
    Const,
    DType,
    Grid,
    Int,
    Pointer,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    builder,
    clamp,
    cover,
    fitting_lanes,
    gcd,
    i64,
    kernel,
    known_if,
    loop,
    maximum,
    minimum,
    unravel,
)
from stridewise._jit.barrier import anchored
from stridewise._runtime.tuning import choose

_WIDE = 16  # bytes


@builder
def _list_offsets(source: Pointer, target: Pointer, count: Value, axes: Sequence[MoveAxis]) -> int:
    """Of the first `count` places of these axes, the fastest of which comes first."""
    lengths, *strides = zip(*axes[::-1])
    at = Var(0)
    for offsets in Grid(lengths, tuple(strides)).walk(0, count):
        for table, offset in zip((source, target), offsets):
            (table + at.value).store(offset)
        at.value += 8
    return 0


class MatrixSide(NamedTuple):
    """The rows, or the columns, cut into `tiles` of `size` along their slowest axis."""

    length: Any
    size: Any
    tiles: Any
    last: Any  # where the last tile starts: further back, if it would be too short
    period: Any  # the places that the other axes make
    strides: tuple[Any, Any]  # of the slowest axis, in the source and the target
    tables: Any  # with several axes: each place's offset from the start of its tile, in both arrays

    @staticmethod
    def of(
        axes: list[MoveAxis],
        most: int,
        multiple: int = 1,
        extra: int = 0,
        rounding: Callable[[float], int] = round,
    ) -> MatrixSide:
        """Tiles of about `most` places, and no fewer than `multiple`; the tables go `extra` further."""
        *inner, slowest = axes or [MoveAxis(1, 0, 0)]
        period = math.prod(axis.length for axis in inner)
        length, least = period * slowest.length, -(-multiple // period) * period
        common = period * multiple // gcd(period, multiple)
        unit = common if common <= 2 * most else least
        size = minimum(-(-length // (maximum(rounding(length / most), 1) * unit)) * unit, length)
        tiles = -(-length // size)
        last = minimum((tiles - 1) * size, length - least)
        if not inner:
            return MatrixSide(length, size, tiles, last, Const(1), slowest[1:], None)
        count = -(-(size + extra) // period) * period
        _, *tables = _list_offsets([8 * count] * 2, count, axes)
        return MatrixSide(length, size, tiles, last, period, slowest[1:], tuple(tables))

    def offset(self, index: Int, array: int) -> Value:
        return self.tables[array].item(i64, index) if self.tables else index * self.strides[array]

    def places(self, start: Pointer, array: int, first: Int, count: int) -> Iterator[Pointer]:
        """`start` plus each of these offsets."""
        if self.tables:
            table = anchored(self.tables[array] + 8 * first)
            yield from (start + table.item(i64, index) for index in range(count))
            return
        place = start + self.offset(first, array)
        for index in range(count):
            yield (place := place if index % 4 else anchored(place))  # or LLVM keeps an offset for each row
            place += self.strides[array]


class Tile(NamedTuple):
    x: Pointer  # at the tile's first row and column
    y: Pointer
    number: Value  # among the tiles of rows
    top: Value
    left: Value
    height: Value
    width: Value


def each_tile(
    tasks: Tasks, x: Pointer, y: Pointer, batch: Grid, rows: MatrixSide, columns: MatrixSide, extra: int = 0
) -> Iterator[Tile]:
    """Loop over the tasks' tiles, each up to `extra` rows higher than its share."""
    for task in tasks:
        index, down, across = unravel(task, (batch.size, rows.tiles, columns.tiles))
        top, left = minimum(down * rows.size, rows.last), minimum(across * columns.size, columns.last)
        i, j = top // rows.period, left // columns.period
        starts = zip((x, y), batch.offsets(index), rows.strides, columns.strides)
        x_tile, y_tile = (array + offset + i * row + j * column for array, offset, row, column in starts)
        height, width = (
            minimum(rows.size + extra, rows.length - top),
            minimum(columns.size, columns.length - left),
        )
        yield Tile(x_tile, y_tile, down, top, left, height, width)


@kernel
def _elements(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    rows: MatrixSide,
    columns: MatrixSide,
    run: Int,
    *,
    source: DType,
    target: DType,
    lanes: int,
    adds_zero: bool,
    ahead: int,
) -> None:
    for tile in each_tile(tasks, x, y, batch, rows, columns):
        for j in loop(tile.width):
            x_column, y_column = tile.x + columns.offset(j, 0), tile.y + columns.offset(j, 1)
            for i in loop(tile.height):
                x_run, y_run = x_column + rows.offset(i, 0), y_column + rows.offset(i, 1)
                for at in cover(run, lanes):
                    if ahead:
                        (x_run + at * source.itemsize + ahead).prefetch()
                        (y_run + at * target.itemsize + ahead).prefetch(write=True)
                    (y_run + at * target.itemsize).store(
                        plus_zero((x_run + at * source.itemsize).load(source, lanes), adds_zero), target
                    )


def share_axes(
    move: Move, columns: int, rows: int, dense: bool
) -> tuple[list[MoveAxis], list[MoveAxis], list[MoveAxis]]:
    """Share out the axes, fastest first: the columns, the rows, and the rest in the source's order.

    The side that is further from the places that it wants takes its next axis, until it has them. If `dense`,
    a side also stops at an axis that does not continue it without a gap.
    """
    free = sorted(move.axes, key=lambda axis: -abs(axis.source))
    sides: dict[int, list[MoveAxis]] = {2: [], 1: []}  # by the field of MoveAxis that holds the side's stride
    wanted, places = {2: rows, 1: columns}, {2: 1, 1: 1}
    while free and wanted:
        field = min(wanted, key=lambda field: bool(sides[field]) * places[field] * (rows, columns)[field - 1])
        axis = min(free, key=lambda axis: abs(axis[field]) or math.inf)
        size = move.run * (move.source if field == 1 else move.target).itemsize
        if places[field] >= wanted[field] or (dense and axis[field] != places[field] * size):
            del wanted[field]
        else:
            sides[field].append(axis)
            places[field] *= axis.length
            free.remove(axis)
    return sides[1], sides[2], free


def elements(move: Move) -> Step:
    """Applies to any move."""
    size = move.run * move.widest.itemsize
    most, places = clamp(1024 // size, 8, 64), minimum(256, (32 << 10) // size)
    across, down, rest = share_axes(move, most, most, dense=False)
    columns = MatrixSide.of(across, most)
    rows = MatrixSide.of(down, maximum(most, places // columns.size))
    ahead = 0
    if size >= _WIDE and across and down:  # a few streams on one side, and one long one on the other
        few, many = sorted((across, down), key=lambda axes: math.prod(axis.length for axis in axes))
        options = [(4, 512), (4, 0), (1, 0), (16, 0)]  # how many, and the bytes ahead of each to prefetch
        options = options if move.streams else [(2, 0), (4, 0), (1, 0), (4, 512)]
        streams, ahead = choose("elements", options, move.cost, int(size.bit_length()), few is down)
        rows, columns = MatrixSide.of(few, streams), MatrixSide.of(many, places)
    batch, lanes = grid_of(rest), fitting_lanes(move.run, CACHE_LINE // move.widest.itemsize)
    work = Work(batch.size * rows.tiles * columns.tiles, move.cost * (1 + 16 // size), move.longest)
    run = known_if(move.run, lanes, 2 * lanes, 3)
    return _elements(
        work,
        move.x,
        move.y,
        batch,
        rows,
        columns,
        run,
        source=move.source,
        target=move.target,
        lanes=lanes,
        adds_zero=move.adds_zero,
        ahead=ahead,
    )
