"""Transposes of small cells, a brick at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from stridewise._cpu.transpose.bricks import Brick, Cell, RowStarts, Store
from stridewise._cpu.transpose.move import Move, MoveAxis, grid_of
from stridewise._cpu.transpose.rows import stream_row
from stridewise._cpu.transpose.schedules import LONG_ROW, STREAMED_HEIGHT, schedule_for
from stridewise._cpu.transpose.tiles import MatrixSide, Tile, each_tile, share_axes
from stridewise._jit import (
    CACHE_LINE,
    Const,
    Grid,
    Int,
    Pointer,
    Scratch,
    Step,
    Tasks,
    Value,
    Work,
    branch,
    constant,
    cover,
    gcd,
    i64,
    kernel,
    known_if,
    loop,
    maximum,
    minimum,
    spans,
    u8,
    when,
)

_TILE_WIDTH = 4096  # bytes
_ROWS_AHEAD = 8  # of the one that is copied, to the one that is prefetched
_TASK_COST = 256 << 10  # tiles are narrowed to about this, but not into more than 64, for threads to share


class _Walk(NamedTuple):
    """A Schedule's numbers, as the kernel takes them."""

    strip: Any  # in cells
    band: Any
    source_ahead: Any  # None if there is no prefetch
    target_ahead: Any
    burst: Any


class _Stage(NamedTuple):
    memory: Any
    pitch: Any
    extra_rows: Any  # that a tile takes beyond its share

    @staticmethod
    def of(rows: int, row_bytes: int, extra_rows: int = 0) -> _Stage:
        pitch = (-(-row_bytes // CACHE_LINE) | 1) * CACHE_LINE  # odd, to spread over the caches' sets
        return _Stage(Scratch(pitch * rows), pitch, Const(extra_rows))


def _bricks_of_band(top: Value, band: Int, height: Value, step: int) -> Iterator[Value]:
    """A band of a brick or two is compiled in, since a loop would cost as much as they do."""
    if isinstance(band, Value):
        yield from cover(minimum(top + band, height), step, top)
        return
    yield minimum(top, height - step)
    for at in range(step, band, step):
        with when(top + at < height):
            yield minimum(top + at, height - step)


def _move_strip(
    tile: Tile,
    strip: tuple[Value, Value],
    rows: MatrixSide,
    columns: MatrixSide,
    walk: _Walk,
    brick: Brick,
    store: Store,
) -> None:
    cell, (left, right) = brick.cell, strip
    # The bricks that share lines of either array share the asking for the next ones.
    wide = brick.width * cell.padded_run * cell.source.itemsize
    readers = min(max(walk.burst * CACHE_LINE // wide, 1), brick.height)
    writers = min(CACHE_LINE // (brick.height * cell.padded_bytes), brick.width) if brick.is_square else 1
    read, written = brick.height // readers, brick.width // writers
    for top in loop(0, tile.height, walk.band):
        for j in cover(right, brick.width, left):
            for i in _bricks_of_band(top, walk.band, tile.height, brick.height):
                x, y = tile.x + j * cell.source_bytes, tile.y + i * cell.target_bytes
                if walk.source_ahead is not None and readers > 1:
                    for place in rows.places(x, 0, i + (tile.left + j) // brick.width % readers * read, read):
                        _ask_for(place + walk.source_ahead, readers * wide)
                if walk.target_ahead is not None and writers > 1:
                    for place in columns.places(y, 1, j + i // brick.height % writers * written, written):
                        (place + walk.target_ahead).prefetch(write=True)
                sources = _places(rows, x, 0, i, walk.source_ahead if readers == 1 else None)
                targets = _places(columns, y, 1, j, walk.target_ahead if writers == 1 else None)
                brick.move(sources, targets, store, tile.left + j)


def _ask_for(place: Pointer, size: int) -> None:
    for line in range(0, size, CACHE_LINE):
        (place + line).prefetch(2)


def _places(side: MatrixSide, start: Pointer, array: int, origin: Int, ahead: Int | None) -> RowStarts:
    def places(first: Int, count: int) -> Iterator[Pointer]:
        for place in side.places(start, array, origin + first, count):
            if ahead is not None:
                (place + ahead).prefetch(2 - array, write=array == 1)
            yield place

    return places


def _stream_strip(
    tile: Tile,
    strip: tuple[Value, Value],
    rows: MatrixSide,
    columns: MatrixSide,
    walk: _Walk,
    brick: Brick,
    stage: _Stage,
) -> None:
    """To rows of any alignment: gather the strip, a line longer than its share, and cut that into lines."""
    size, (left, right) = brick.cell.target_bytes, strip
    staged = tile._replace(y=stage.memory - left * stage.pitch)
    pitched = columns._replace(strides=(0, stage.pitch), tables=None)
    _move_strip(staged, strip, rows, pitched, walk._replace(source_ahead=None), brick, brick.cell.store)
    start, total, top = tile.number * rows.size * size, rows.length * size, tile.top * size
    stop, share = minimum(start + rows.size * size, total), -(-tile.height // ((right - left) * walk.burst))
    for j in loop(left, right):
        if walk.source_ahead is not None:
            # The memory is kept busiest when later strips' lines are asked for among the stores.
            later = tile.x + left * brick.cell.source_bytes + walk.source_ahead
            first = ((tile.left + left) // walk.strip % walk.burst * (right - left) + j - left) * share
            for i in loop(first, minimum(first + share, tile.height)):
                _ask_for(later + rows.offset(i, 0), walk.burst * CACHE_LINE)
        stream_row(staged.y + j * stage.pitch - top, tile.y + columns.offset(j, 1) - top, start, stop, total)


def _copy_tile(tile: Tile, rows: MatrixSide, cell: Cell, copy: _Stage) -> tuple[Tile, MatrixSide]:
    """The tile and its rows, after copying them to where they do not push each other out of the caches."""
    for i in loop(tile.height):
        row, later = (tile.x + rows.offset(at, 0) for at in (i, minimum(i + _ROWS_AHEAD, tile.height - 1)))
        for span in spans(tile.width * cell.source_bytes, CACHE_LINE):
            (later + span.at).prefetch(2)
            span.store(copy.memory + i * copy.pitch, span.load(row, u8), u8)
    copied = tile._replace(x=copy.memory, left=constant(0, i64))
    return copied, rows._replace(strides=(copy.pitch, 0), tables=None)


@kernel
def _matrices(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    batch: Grid,
    rows: MatrixSide,
    columns: MatrixSide,
    walk: _Walk,
    stage: _Stage | None,
    copy: _Stage | None,
    *,
    brick: Brick,
    whole_lines: bool,
) -> None:
    """Bricks that write `whole_lines` stream them. Others stream by way of the `stage`, if there is one."""
    for streams in branch(whole_lines and y.gap_to(CACHE_LINE) == 0):
        used = None if streams else stage
        for tile in each_tile(tasks, x, y, batch, rows, columns, used.extra_rows if used else 0):
            tile, read = _copy_tile(tile, rows, brick.cell, copy) if copy else (tile, rows)
            for left in loop(0, tile.width, walk.strip):
                strip = minimum(left, tile.width - brick.width), minimum(left + walk.strip, tile.width)
                if used:
                    _stream_strip(tile, strip, read, columns, walk, brick, used)
                else:
                    _move_strip(
                        tile,
                        strip,
                        read,
                        columns,
                        walk,
                        brick,
                        brick.cell.stream if streams else brick.cell.store,
                    )


def _is_aligned(down: list[MoveAxis], size: int, others: list[MoveAxis]) -> bool:
    """Whether the target's rows are whole cache lines, if the first starts on one."""
    row = size * math.prod(axis.length for axis in down)
    return gcd(CACHE_LINE, row, *(axis.target for axis in others)) == CACHE_LINE


def matrices(move: Move) -> Step | None:
    """Applies to small cells, if both the rows and the columns lie side by side."""
    if move.run * move.target.itemsize > 16:
        return None
    cell = Cell(move.source, move.target, int(move.run), move.adds_zero)
    move, size = move.forwards_in_source(), cell.target_bytes
    enough = STREAMED_HEIGHT // size
    across, down, rest = share_axes(move, enough, enough, dense=True)
    if move.streams and not _is_aligned(down, size, across + rest):
        across, down, rest = share_axes(move, enough, LONG_ROW // size, dense=True)
    height, width = (math.prod(axis.length for axis in axes) for axes in (down, across))
    if minimum(height, width) < 4:
        return None
    is_aligned = _is_aligned(down, size, across + rest)
    schedule = schedule_for(move, cell, down, width, is_aligned)
    brick = Brick.of(cell, minimum(height, schedule.brick_rows), width, schedule.square_bytes)
    staged = schedule.streams and height * size >= STREAMED_HEIGHT
    extra = -(-CACHE_LINE // (brick.height * size)) * brick.height if staged else 0
    rows = MatrixSide.of(down, schedule.tile_height // cell.padded_bytes, brick.height, extra)
    whole_lines = schedule.streams and is_aligned and brick.height * size % CACHE_LINE == 0
    whole_lines = whole_lines and rows.size % brick.height == 0 and not (staged and schedule.copied_width)
    batch, line = grid_of(rest), max(CACHE_LINE // cell.padded_bytes, brick.width)
    narrow = maximum(width * rows.tiles * batch.size // minimum(move.cost // _TASK_COST + 1, 64), 2 * line)
    columns = MatrixSide.of(
        across,
        minimum((schedule.copied_width or _TILE_WIDTH) // cell.padded_bytes, narrow),
        minimum(line, width),
    )
    strip = max(schedule.strip_width // cell.padded_bytes, brick.width)
    ahead: list[Any] = [
        Const(each - 1 if each else None) for each in (schedule.source_ahead, schedule.target_ahead)
    ]
    if schedule.looks_across:
        ahead[1] = schedule.target_ahead // cell.padded_bytes * across[0].target
    band = minimum(schedule.band_height // cell.padded_bytes, -(-height // brick.height) * brick.height)
    few = [] if brick.is_square else [brick.height, 2 * brick.height][: 1 + (brick.height <= 16)]
    walk = _Walk(strip, known_if(band, *few), ahead[0], ahead[1], Const(schedule.burst))
    work = Work(batch.size * rows.tiles * columns.tiles, move.cost * 3 // 2, move.longest)
    stage = _Stage.of(strip, (rows.size + extra) * size, extra) if staged else None
    copy = _Stage.of(rows.size + extra, columns.size * cell.source_bytes) if schedule.copied_width else None
    return _matrices(
        work, move.x, move.y, batch, rows, columns, walk, stage, copy, brick=brick, whole_lines=whole_lines
    )
