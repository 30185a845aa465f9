"""Copies whose rows lie side by side in both arrays, and zeros."""

from __future__ import annotations

from stridewise._cpu.transpose.move import Move, grid_of
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Grid,
    Int,
    Pointer,
    Step,
    Tasks,
    Work,
    branch,
    constant,
    cover,
    fitting_lanes,
    kernel,
    loop,
    minimum,
    select,
    spans,
    u8,
)

_LONG_ROW = 512  # bytes; shorter rows are moved as elements, in blocks
_PIECE = 1 << 13  # elements of a row in one task


def copy_part(x: Pointer, y: Pointer, start: Int, stop: Int, source: DType = u8, target: DType = u8) -> None:
    """Less than a cache line, and not a byte around it."""
    for span in spans(stop, 32 // target.itemsize, start):
        span.store(y, span.load(x, source), target)


@kernel
def _rows(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    grid: Grid,
    length: Int,
    *,
    source: DType,
    target: DType,
    is_far: bool,
    streams: bool,
) -> None:
    lanes, pieces = CACHE_LINE // target.itemsize, (length + _PIECE - 1) // _PIECE

    def move(row: Pointer, result: Pointer, at: Int, stream: bool = False) -> None:
        values, place = (row + at * source.itemsize).load(source, lanes), result + at * target.itemsize
        if is_far and not stream:
            place.will_write()
        (place.stream if stream else place.store)(values, target)

    for task in tasks:
        index, piece = divmod(task, pieces)
        row, result = (array + offset for array, offset in zip((x, y), grid.offsets(index)))
        head = result.gap_to(CACHE_LINE) // target.itemsize
        tail = length - (length - head) % lanes
        for stream in branch(streams and result.gap_to(target.itemsize) == 0):
            for at in loop(head + piece * _PIECE, minimum(head + (piece + 1) * _PIECE, tail), lanes):
                move(row, result, at, stream)
        copy_part(row, result, 0, select(piece == 0, head, 0), source, target)
        copy_part(row, result, tail, select(piece == pieces - 1, length, tail), source, target)


def long_rows(move: Move) -> Step | None:
    if move.run * move.target.itemsize < _LONG_ROW:
        return None
    grid = grid_of(move.axes)
    work = Work(grid.size * -(-move.run // _PIECE), move.cost)
    return _rows(
        work,
        move.x,
        move.y,
        grid,
        move.run,
        source=move.source,
        target=move.target,
        is_far=move.is_far,
        streams=move.streams_rows,
    )


@kernel
def _zeros(tasks: Tasks, y: Pointer, grid: Grid, size: Int, *, width: int) -> None:
    for _, offset in grid.walk(tasks.start, tasks.stop):
        for at in cover(size, width):
            (y + offset + at).store(constant(0, u8, width))


def zeros(move: Move) -> Step:
    grid, size = grid_of(move.axes), move.run * move.target.itemsize
    return _zeros(Work(grid.size, move.cost), move.y, grid, size, width=fitting_lanes(size, CACHE_LINE))
