"""Transposes of small elements, in squares whose rows are cache lines."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from stridewise._cpu.transpose.blocks import Block, Side, each_block, share_axes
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
    Work,
    branch,
    cover,
    fitting_lanes,
    gcd,
    i64,
    kernel,
    loop,
    maximum,
    minimum,
    when,
)
from stridewise._runtime import machine

# Bytes that a block takes of each row of the target, and of the source. The source lines of one strip
# of squares are prefetched while the strip before is moved, so they must fit the second cache.
_BLOCK_HEIGHT, _STREAMED_HEIGHT, _BLOCK_WIDTH = 1024, 512, 4096
_ROWS_APART = 2048  # bytes; a prefetcher follows each of such rows by itself
_LOW = 64  # rows; a strip of so few is soon done, so prefetches must reach several strips on
_AHEAD, _AHEAD_IF_LOW = (128, 128), (512, 4096)
_TASK_COST = 256 << 10  # blocks are narrowed to about this, but not into more than 64, for threads to share


class Square(NamedTuple):
    cell: Cell
    side: int
    ahead: tuple[int, int] | None  # bytes to the line worth a prefetch, in the source and in the target

    def move(self, block: Block, rows: Side, i: Int, j: Int, write: Callable[[Int, Value], None]) -> None:
        def source(row: Int) -> Pointer:
            place = block.x + j * self.cell.source_bytes + rows.offset(i + row, 0)
            if self.ahead:
                (place + self.ahead[0] - 1).prefetch(2)
            return place

        transpose_cells(source, write, self.cell, self.side)


def _direct(block: Block, rows: Side, columns: Side, square: Square, streams: bool) -> None:
    cell, side, ahead = square

    def write(i: Int, j: Int, column: Int, values: Value) -> None:
        place = block.y + i * cell.target_bytes + columns.offset(j + column, 1)
        if streams:
            return place.stream(values, cell.target)
        if ahead:
            (place + ahead[1]).prefetch(write=True)
        cell.store(place, values)

    for j in cover(block.width, side):
        for i in cover(block.height, side):
            square.move(block, rows, i, j, partial(write, i, j))


def _staged(block: Block, rows: Side, columns: Side, square: Square, stage: Pointer, pitch: Int) -> None:
    """Stream to rows of any alignment: gather a strip, a line longer than its share; cut it into lines."""
    cell, side, size = square.cell, square.side, square.cell.target_bytes
    start, total, top = block.number * rows.size * size, rows.length * size, block.top * size
    stop = minimum(start + rows.size * size, total)

    def write(i: Int, column: Int, values: Value) -> None:
        cell.store(stage + column * pitch + i * size, values)

    for j in cover(block.width, side):
        for i in cover(block.height, side):
            square.move(block, rows, i, j, partial(write, i))
        for k in loop(side):
            _stream_row(stage + k * pitch - top, block.y + columns.offset(j + k, 1) - top, start, stop, total)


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
    square: Square,
    whole_lines: bool,
    extra_rows: int,
) -> None:
    for streams in branch(whole_lines and y.gap_to(CACHE_LINE) == 0):
        extra = 0 if streams else extra_rows
        for block in each_block(tasks, x, y, batch, rows, columns, extra):
            if extra:
                _staged(block, rows, columns, square, stage, pitch)
            else:
                _direct(block, rows, columns, square, streams)


def squares(move: Move) -> Step | None:
    """Applies to small elements, if both the rows and the columns lie side by side."""
    if move.run * move.target.itemsize > 16:
        return None
    cell = Cell(move.source, move.target, int(move.run))
    move, size = move.forwards_in_source(), cell.target_bytes
    across, down, rest = share_axes(move, _STREAMED_HEIGHT // size, dense=True)
    height, width = (math.prod(axis.length for axis in axes) for axes in (down, across))
    side = fitting_lanes(minimum(height, width), CACHE_LINE // cell.padded_bytes)
    if side < 4:
        return None
    staged = move.streams and height * size >= _STREAMED_HEIGHT
    extra = -(-CACHE_LINE // (side * size)) * side if staged else 0
    offsets = (side * size, height * size, *(axis.target for axis in (*across, *rest)))
    whole_lines = move.streams and gcd(CACHE_LINE, *offsets) == CACHE_LINE
    most = (_STREAMED_HEIGHT if whole_lines else _BLOCK_HEIGHT) // cell.padded_bytes
    rows, followed = (
        Side.of(down, most, side, extra),
        (machine.followed_rows() or 0) - (0 if whole_lines else extra),
    )
    is_apart = move.streams and abs(down[0].source) >= _ROWS_APART
    if is_apart and side <= followed < rows.size:
        rows = Side.of(down, followed, side, extra, math.ceil)
    whole_lines &= rows.size % side == 0
    batch = grid_of(rest)
    narrow = maximum(width * rows.blocks * batch.size // minimum(move.cost // _TASK_COST + 1, 64), 2 * side)
    columns = Side.of(across, minimum(_BLOCK_WIDTH // cell.padded_bytes, narrow), side)
    pitch = (-(-(rows.size + extra) * size // CACHE_LINE) | 1) * CACHE_LINE  # odd, to spread over cache sets
    work = Work(batch.size * rows.blocks * columns.blocks, move.cost * 3 // 2)
    arguments = (move.x, move.y, batch, rows, columns, Scratch(pitch * side * staged), pitch)
    ahead = _AHEAD_IF_LOW if height <= _LOW and across[0].target == height * size else _AHEAD
    straddles = (
        move.cost > 2 * machine.FIRST_CACHE_BYTES and across[0].target % CACHE_LINE
    )  # such stores wait for two lines
    square = Square(cell, side, ahead if move.is_far or straddles else None)
    return _squares(work, *arguments, square=square, whole_lines=whole_lines, extra_rows=extra)
