"""Transposes of small elements, in squares whose rows are cache lines."""

from __future__ import annotations

import math
from collections.abc import Iterator

from stridewise._cpu.transpose.blocks import Side, each_block, share_axes
from stridewise._cpu.transpose.cells import Cell, transpose_cells
from stridewise._cpu.transpose.move import Move, grid_of
from stridewise._cpu.transpose.rows import copy_part
from stridewise._jit import (
    CACHE_LINE,
    Grid,
    Int,
    Pointer,
    Scratch,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    branch,
    cover,
    fitting_lanes,
    i64,
    kernel,
    loop,
    minimum,
    when,
)

# Bytes that a block takes of each row of the target, and of the source. The source lines of one strip
# of squares are prefetched while the strip before is moved, so they must fit the second cache.
_BLOCK_HEIGHT, _STREAMED_HEIGHT, _BLOCK_WIDTH = 1024, 512, 4096
_TASK_COST = 256 << 10  # blocks are narrowed to about this, but not into more than 64, for threads to share


def _strips(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    rows: Side,
    columns: Side,
    cell: Cell,
    side: int,
    extra: int,
) -> Iterator[tuple[Pointer, Pointer, Value, Value, Value, Value]]:
    """Loop over strips, `side` columns wide, that start at column `j` and row `top` of a block."""
    held_rows, held_columns = Var(-1), Var(-1)
    for x_block, y_block, row_block, column_block in each_block(tasks, x, y, batch, rows, columns):
        top, height = rows.tabulate(row_block, held_rows, side, extra)
        left, width = columns.tabulate(column_block, held_columns, side)
        for j in cover(width, side):
            yield x_block + (left + j) * cell.source_bytes, y_block, j, top, height, row_block


def _source(strip: Pointer, rows: Side, row: Int) -> Pointer:
    place = strip + rows.offset(row, 0)
    (place + 2 * CACHE_LINE - 1).prefetch(2)
    return place


def _direct(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    rows: Side,
    columns: Side,
    cell: Cell,
    side: int,
    streams: bool,
) -> None:
    def square(x_strip: Pointer, y_square: Pointer, i: Value, j: Value) -> None:
        def write(column: Int, values: Value) -> None:
            place = y_square + columns.offset(j + column, 1)
            if streams:
                place.stream(values, cell.target)
            else:
                (place + 2 * CACHE_LINE).prefetch(write=True)
                cell.store(place, values)

        transpose_cells(lambda row: _source(x_strip, rows, i + row), write, cell, side)

    for x_strip, y_block, j, top, height, _ in _strips(tasks, x, y, batch, rows, columns, cell, side, 0):
        for i in cover(height, side):
            square(x_strip, y_block + (top + i) * cell.target_bytes, i, j)


def _staged(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    rows: Side,
    columns: Side,
    cell: Cell,
    side: int,
    stage: Pointer,
    pitch: Int,
) -> None:
    """Stream to rows of any alignment: gather a strip, a line longer than its share, then cut it into lines."""
    size, extra = cell.target_bytes, _rows_in_a_line(cell, side)

    def square(x_strip: Pointer, i: Value) -> None:
        def write(column: Int, values: Value) -> None:
            cell.store(stage + column * pitch + i * size, values)

        transpose_cells(lambda row: _source(x_strip, rows, i + row), write, cell, side)

    for x_strip, y_block, j, top, height, block in _strips(
        tasks, x, y, batch, rows, columns, cell, side, extra
    ):
        for i in cover(height, side):
            square(x_strip, i)
        start, total = block * rows.size * size, rows.length * size
        stop = minimum(start + rows.size * size, total)
        for k in loop(side):
            _stream_row(
                stage + k * pitch - top * size, y_block + columns.offset(j + k, 1), start, stop, total
            )


def _stream_row(x: Pointer, y: Pointer, start: Value, stop: Value, total: Value) -> None:
    """Of a row of `total` bytes, write the cache lines that begin between `start` and `stop`."""
    first = start + (y + start).gap_to(CACHE_LINE)
    tail = total - (y + total).address % CACHE_LINE
    with when(start == 0):
        copy_part(x, y, 0, first)
    for at in loop(first, minimum(stop, tail), CACHE_LINE):
        (y + at).stream((x + at).load(i64, CACHE_LINE // 8))
    with when((start <= tail) & (tail < stop)):
        copy_part(x, y, tail, total)


def _rows_in_a_line(cell: Cell, side: int) -> int:
    return -(-CACHE_LINE // (side * cell.target_bytes)) * side


@kernel
def _squares(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    rows: Side,
    columns: Side,
    stage: Pointer,
    pitch: Int,
    *,
    cell: Cell,
    side: int,
    whole_lines: bool,
    staged: bool,
) -> None:
    for streams in branch(whole_lines and y.gap_to(CACHE_LINE) == 0):
        if staged and not streams:
            _staged(tasks, x, y, batch, rows, columns, cell, side, stage, pitch)
        else:
            _direct(tasks, x, y, batch, rows, columns, cell, side, streams)


def squares(move: Move) -> Step | None:
    """Applies to small elements, if both the rows and the columns lie side by side."""
    cell = Cell(move.source, move.target, move.run)
    if cell.padded_bytes > 16:
        return None
    move, size = move.forwards_in_source(), cell.target_bytes
    across, down, rest = share_axes(move, _STREAMED_HEIGHT // size, dense=True)
    height, width = (math.prod(axis.length for axis in axes) for axes in (down, across))
    side = fitting_lanes(min(height, width), CACHE_LINE // cell.padded_bytes)
    if side < 4:
        return None
    offsets = (side * size, height * size, *(axis.target for axis in (*across, *rest)))
    whole_lines = move.streams and math.gcd(CACHE_LINE, *offsets) == CACHE_LINE
    staged = move.streams and height * size >= _STREAMED_HEIGHT
    extra = _rows_in_a_line(cell, side)
    rows = Side.of(
        down, (_STREAMED_HEIGHT if whole_lines else _BLOCK_HEIGHT) // cell.padded_bytes, side, extra
    )
    batch = grid_of(rest)
    narrow = max(width * rows.blocks * batch.size // min(move.cost // _TASK_COST + 1, 64), 2 * side)
    columns = Side.of(across, min(_BLOCK_WIDTH // cell.padded_bytes, narrow), side)
    pitch = (
        -(-(rows.size + extra) * size // CACHE_LINE) | 1
    ) * CACHE_LINE  # odd, so rows miss each other's sets
    work = Work(batch.size * rows.blocks * columns.blocks, move.cost * 3 // 2)
    arguments = (move.x, move.y, batch, rows, columns, Scratch(pitch * side * staged), pitch)
    return _squares(work, *arguments, cell=cell, side=side, whole_lines=whole_lines, staged=staged)
