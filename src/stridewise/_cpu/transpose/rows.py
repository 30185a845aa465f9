"""Copies whose rows lie side by side in both arrays, and zeros."""

from __future__ import annotations

from stridewise._cpu.transpose.move import Move, grid_of, plus_zero
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Grid,
    Int,
    Operand,
    Pointer,
    Step,
    Tasks,
    Value,
    Work,
    branch,
    constant,
    cover,
    i64,
    kernel,
    loop,
    minimum,
    select,
    spans,
    u8,
    when,
)
from stridewise._runtime.tuning import choose

_LONG_ROW, _STREAMED_ROW = 2048, 512  # bytes; shorter rows are moved as elements, in tiles
_PIECE = 1 << 13  # elements of a row in one task
_ZEROED_PIECE = 1 << 16  # bytes


def copy_part(
    x: Pointer,
    y: Pointer,
    start: Int,
    stop: Int,
    source: DType = u8,
    target: DType = u8,
    adds_zero: bool = False,
) -> None:
    """Less than a cache line, and not a byte around it."""
    for span in spans(stop, 32 // target.itemsize, start):
        span.store(y, plus_zero(span.load(x, source), adds_zero), target)


def stream_row(x: Pointer, y: Pointer, start: Int, stop: Value, total: Value) -> None:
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
def _rows(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    grid: Grid,
    length: Int,
    *,
    source: DType,
    target: DType,
    adds_zero: bool,
    is_far: bool,
    streams: bool,
) -> None:
    lanes, pieces = CACHE_LINE // target.itemsize, (length + _PIECE - 1) // _PIECE

    def move(row: Pointer, result: Pointer, at: Int, stream: bool = False) -> None:
        values, place = (row + at * source.itemsize).load(source, lanes), result + at * target.itemsize
        if is_far and not stream:
            place.will_write()
        (place.stream if stream else place.store)(plus_zero(values, adds_zero), target)

    for task in tasks:
        index, piece = divmod(task, pieces)
        row, result = (array + offset for array, offset in zip((x, y), grid.offsets(index)))
        head = result.gap_to(CACHE_LINE) // target.itemsize
        tail = length - (length - head) % lanes
        for stream in branch(streams and result.gap_to(target.itemsize) == 0):
            for at in loop(head + piece * _PIECE, minimum(head + (piece + 1) * _PIECE, tail), lanes):
                move(row, result, at, stream)
        copy_part(row, result, 0, select(piece == 0, head, 0), source, target, adds_zero)
        copy_part(row, result, tail, select(piece == pieces - 1, length, tail), source, target, adds_zero)


def long_rows(move: Move) -> Step | None:
    size = move.run * move.target.itemsize
    streams = move.streams and size >= _STREAMED_ROW and choose("rows", (True, False), move.cost)
    if size < _LONG_ROW and not streams:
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
        adds_zero=move.adds_zero,
        is_far=move.is_far,
        streams=streams,
    )


@kernel
def _zeros(tasks: Tasks, y: Pointer, grid: Grid, size: Value) -> None:
    for width in (64, 32, 16, 8, 4, 2, 1):
        with when(minimum(size, CACHE_LINE) // width == 1):
            for offset, first in grid.walk(tasks.start, tasks.stop):
                for at in cover(minimum(first + _ZEROED_PIECE, size), width, first):
                    (y + offset + at).store(constant(0, u8, width))


def zeros(y: Operand) -> Step:
    in_order = sorted(zip(y.shape, y.strides), key=lambda axis: -abs(axis[1]))
    merged = Grid.of(*zip(*in_order, (y.dtype.itemsize, 1)))
    *axes, (size, step) = zip(merged.shape, *merged.strides)
    axes, size = (axes, size) if step == 1 else ([*axes, (size, step)], 1)
    pieces = (-(-size // _ZEROED_PIECE), 0, _ZEROED_PIECE)  # a second "array" counts the bytes of a row
    grid = Grid.of(*zip(*[(*axis, 0) for axis in axes], pieces))
    return _zeros(Work(grid.size, y.nbytes + grid.size * CACHE_LINE), y, grid, size)
