"""Transposes proper, a block at a time, so that both arrays use whole cache lines.

The axes that run fastest in the target together number a block's *rows*, those that run fastest in the
source its *columns*. Each thread keeps tables of their offsets, so many short axes serve as one long one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from stridewise._cpu.transpose.move import Axis, Move, grid_of
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Grid,
    Int,
    Pointer,
    Scratch,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    cover,
    fitting_lanes,
    i64,
    kernel,
    known_if,
    loop,
    minimum,
    unravel,
    when,
)


class Side(NamedTuple):
    """The rows, or the columns: cut into `blocks` of `size`, the last moved back to be whole."""

    grid: Grid
    length: Any
    size: Any
    blocks: Any
    table: Any  # the offsets of one block, as pairs of (source, target)

    @staticmethod
    def of(axes: list[Axis], most: int, multiple: int = 1, extra: int = 0) -> Side:
        grid = grid_of(axes[::-1])
        blocks = max(round(grid.size / most), 1)
        size = min(-(-grid.size // (blocks * multiple)) * multiple, grid.size)
        return Side(grid, grid.size, size, -(-grid.size // size), Scratch(16 * (size + extra + multiple)))

    def offset(self, index: Int, array: int) -> Value:
        return self.table.item(i64, 2 * index + array)

    def tabulate(self, block: Value, held: Var, least: int, extra: Int = 0) -> tuple[Value, Value]:
        """Fill the table, unless it holds that block. Returns the first index in it, and how many it holds."""
        first = minimum(block * self.size, self.length - least)
        count, used = minimum(self.size + extra, self.length - first), Var(0)
        with when(held.value != block):
            for offsets in self.grid.walk(first, first + count):
                for array, offset in enumerate(offsets):
                    (self.table + used.value + 8 * array).store(offset)
                used.value += 16
            held.value = block
        return first, count


def each_block(tasks: Tasks, x: Pointer, y: Pointer, batch: Grid, rows: Side, columns: Side) -> Iterator[Any]:
    """Loop over the tasks: the two arrays at the task's place in the batch, and its block's two numbers."""
    for task in tasks:
        index, row_block, column_block = unravel(task, (batch.size, rows.blocks, columns.blocks))
        x_offset, y_offset = batch.offsets(index)
        yield x + x_offset, y + y_offset, row_block, column_block


@kernel
def _elements(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    rows: Side,
    columns: Side,
    run: Int,
    *,
    source: DType,
    target: DType,
    lanes: int,
) -> None:
    held_rows, held_columns = Var(-1), Var(-1)
    for x_block, y_block, row_block, column_block in each_block(tasks, x, y, batch, rows, columns):
        _, height = rows.tabulate(row_block, held_rows, 1)
        _, width = columns.tabulate(column_block, held_columns, 1)
        for j in loop(width):
            x_column, y_column = x_block + columns.offset(j, 0), y_block + columns.offset(j, 1)
            for i in loop(height):
                x_run, y_run = x_column + rows.offset(i, 0), y_column + rows.offset(i, 1)
                for at in cover(run, lanes):
                    (y_run + at * target.itemsize).store(
                        (x_run + at * source.itemsize).load(source, lanes), target
                    )


def share_axes(move: Move, enough: int, dense: bool) -> tuple[list[Axis], list[Axis], list[Axis]]:
    """Share out the axes, fastest first: the columns, the rows, and the rest in the source's order.

    The shorter side takes its next axis, until it has `enough` places. If `dense`, a side also stops
    at an axis that does not continue it without a gap.
    """
    free = sorted(move.axes, key=lambda axis: -abs(axis.source))
    sides: dict[int, list[Axis]] = {2: [], 1: []}  # by the field of Axis that holds the side's stride
    growing = [2, 1]
    while free and growing:
        field = min(growing, key=lambda field: math.prod(axis.length for axis in sides[field]))
        places = math.prod(axis.length for axis in sides[field])
        axis = min(free, key=lambda axis: abs(axis[field]) or math.inf)
        size = move.run * (move.source if field == 1 else move.target).itemsize
        if places >= enough or (dense and axis[field] != places * size):
            growing.remove(field)
        else:
            sides[field].append(axis)
            free.remove(axis)
    return sides[1], sides[2], free


def elements(move: Move) -> Step:
    """Applies to any move."""
    size = move.run * move.widest.itemsize
    most = max(min(1024 // size, 64), 8)
    across, down, rest = share_axes(move, most, dense=False)
    columns = Side.of(across, most)
    rows = Side.of(down, max(most, 256 // columns.size))
    batch, lanes = grid_of(rest), fitting_lanes(move.run, CACHE_LINE // move.widest.itemsize)
    work = Work(batch.size * rows.blocks * columns.blocks, move.cost * (1 + 16 // size))
    run = known_if(move.run, lanes, 2 * lanes, 3)
    return _elements(
        work, move.x, move.y, batch, rows, columns, run, source=move.source, target=move.target, lanes=lanes
    )
