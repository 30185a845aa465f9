"""The orders in which bricks may cover a matrix, and the first guess among them."""

from __future__ import annotations

import math
from typing import NamedTuple

from stridewise._cpu.transpose.bricks import Brick, Cell
from stridewise._cpu.transpose.move import Move, MoveAxis
from stridewise._jit import CACHE_LINE, gcd, maximum, target
from stridewise._runtime import machine
from stridewise._runtime.tuning import choose

_WHOLE = 1 << 14  # bytes; more than any tile has on a side
STREAMED_HEIGHT = 512  # bytes
LONG_ROW = 2048  # bytes; beside so many, the two lines that a row shares with its neighbours cost little
_LOW = 96  # rows
_AHEAD = 2 * CACHE_LINE


class Schedule(NamedTuple):
    """A tile is cut into strips, and a strip into bands. A band is moved a column of bricks at a time.

    Heights are bytes of the target's rows, and widths bytes of the source's.
    """

    square_bytes: int  # the width of a square brick, or 0 for a narrow one
    tile_height: int
    strip_width: int
    band_height: int
    source_ahead: int  # bytes to the line that is worth a prefetch, or 0
    target_ahead: int
    looks_across: bool = (
        False  # `target_ahead` counts bytes of the source's row, and so leads to later columns
    )
    burst: int = 1  # lines of a source row that are asked for together; memory serves neighbours faster
    streams: bool = False
    copied_width: int = 0  # if not 0, tiles are this wide, and are first copied to rows that are not crowded
    brick_rows: int = CACHE_LINE  # at most


class _Matrix(NamedTuple):
    """What the choice of a schedule depends on."""

    size: int  # of a padded cell
    height: int
    width: int
    stride: int  # of the source's rows
    held: int  # so many rows fill half of the sets of the first cache that their lines fall into
    brick_rows: int
    is_aligned: bool
    is_plain: bool  # its cells take few shuffles, so a square of 32 bytes is as cheap as a narrow brick

    @property
    def is_spread(self) -> bool:
        return self.held >= 64

    @property
    def is_crowded(self) -> bool:
        return 2 * self.held <= self.brick_rows


def schedule_for(move: Move, cell: Cell, down: list[MoveAxis], width: int, is_aligned: bool) -> Schedule:
    """`down` are the axes that number the rows. If `is_aligned`, the target's rows are whole cache lines."""
    size, height, stride = cell.padded_bytes, math.prod(axis.length for axis in down), down[0].source
    held = (machine.FIRST_CACHE_BYTES // 2) // int(maximum(gcd(stride, machine.PAGE), 4 * CACHE_LINE))
    has_line_vectors = target().vector_bytes == CACHE_LINE
    is_plain = cell.target_bytes == size >= 4 and not has_line_vectors
    matrix = _Matrix(size, height, width, stride, held, Brick.rows_of(cell), is_aligned, is_plain)
    options = (_for_line_vectors if has_line_vectors else _for_short_vectors)(move, matrix)
    streams = move.streams or (is_plain and 2 * move.cost > machine.LAST_CACHE_BYTES)
    if streams and (is_aligned or height * size >= LONG_ROW):
        options = [*_streamed(matrix), options[0]]
    return choose("matrices", options, move.cost, cell, is_aligned)


def _bands(lines: int, source_ahead: int = 0, target_ahead: int = 0) -> Schedule:
    return Schedule(0, 1024, _WHOLE, lines * CACHE_LINE, source_ahead, target_ahead)


def _columns(square_bytes: int, source_ahead: int = 0, target_ahead: int = 0) -> Schedule:
    return Schedule(square_bytes, 1024, CACHE_LINE, _WHOLE, source_ahead, target_ahead)


def _with_other_prefetches(*options: Schedule) -> list[Schedule]:
    first = options[0]
    return [*options, first._replace(source_ahead=_AHEAD, target_ahead=_AHEAD * (not first.target_ahead))]


def _for_line_vectors(move: Move, matrix: _Matrix) -> list[Schedule]:
    """Through the caches, where a register holds a cache line."""
    ahead = (_AHEAD * move.is_far,) * 2
    bands = _bands(1 + (matrix.held * matrix.size > CACHE_LINE), *ahead)
    squares, strips = _columns(CACHE_LINE, *ahead), _bands(1, *ahead)._replace(strip_width=CACHE_LINE)
    other = _bands(4, *ahead) if matrix.is_spread else strips
    if matrix.is_crowded or (matrix.is_aligned and not move.is_far and matrix.stride % CACHE_LINE == 0):
        return _with_other_prefetches(squares, bands, strips)
    if matrix.is_spread and move.is_far and matrix.height <= _LOW:
        whole = Schedule(0, 1024, _WHOLE, _WHOLE, 4 * CACHE_LINE, 32 * CACHE_LINE)
        return _with_other_prefetches(whole, other, _bands(1))
    if matrix.size >= 4 and (move.is_far or matrix.is_aligned):
        return _with_other_prefetches(squares, other, bands)
    return _with_other_prefetches(bands, squares, other)


def _for_short_vectors(move: Move, matrix: _Matrix) -> list[Schedule]:
    """Through the caches, with vectors of 16 or 32 bytes."""
    size, square = matrix.size, 32 * matrix.is_plain
    # Narrow cells take so many shuffles that the hardware has time to fetch the target's lines by itself.
    ahead = _AHEAD * move.is_far, _AHEAD * (move.is_far and size >= 3)
    thin, strips = _bands(1, *ahead), _bands(1, *ahead)._replace(strip_width=CACHE_LINE)
    bursts = _columns(0, _AHEAD, 32)._replace(looks_across=True, burst=4)
    is_cold = machine.is_cold(move.cost)

    if matrix.is_plain and matrix.height <= matrix.brick_rows and (matrix.is_crowded or move.is_far):
        return _with_other_prefetches(
            _bands(1), _bands(1)._replace(square_bytes=square), _columns(CACHE_LINE)
        )
    if matrix.is_crowded:
        copied = _columns(0)._replace(tile_height=256, copied_width=256)
        options = [copied, _columns(CACHE_LINE, *ahead), thin, strips]
        return options if move.is_far else _with_other_prefetches(*options[1:])
    if not move.is_far:
        rows = 16 if size == 2 else CACHE_LINE  # a higher brick of those spills from the registers
        options = [thin, _bands(2), _columns(square) if matrix.is_spread else strips, _bands(1, _AHEAD)]
        return [each._replace(brick_rows=rows) for each in options]
    # Thin bands write many rows at once, which pays only once the caches hold the target. A contest's calls
    # find it there, and so would favour them: they are not offered where others are nearly as fast.
    if matrix.is_spread and matrix.height <= _LOW:  # the target is one stream
        options = [thin, bursts, _bands(4, *ahead), _bands(1)]
        return options[1:3] if is_cold and not matrix.is_aligned else options
    if not is_cold:
        return _with_other_prefetches(thin, _bands(1), _bands(4, *ahead) if matrix.is_spread else strips)
    options = [bursts._replace(source_ahead=2 * _AHEAD, burst=1)]
    if matrix.is_plain:
        options.insert(0, _columns(square, _AHEAD)._replace(tile_height=2048))
    is_one_stream = matrix.stride <= 8 * CACHE_LINE  # the source
    return [_bands(1, _AHEAD, _AHEAD), *options] if is_one_stream or not matrix.is_plain else options


def _streamed(matrix: _Matrix) -> list[Schedule]:
    """A lower tile reads fewer rows at once. But unless the target is aligned, it moves more lines twice."""
    size, is_aligned = matrix.size, matrix.is_aligned
    is_square = matrix.is_crowded or not (matrix.is_spread or matrix.is_plain)
    high = _columns(CACHE_LINE * is_square, _AHEAD)._replace(tile_height=STREAMED_HEIGHT, streams=True)
    low, lowest = (high._replace(tile_height=lines * CACHE_LINE) for lines in (4, 2))
    copied = _columns(0)._replace(tile_height=STREAMED_HEIGHT, streams=True, copied_width=512)
    if matrix.is_plain and matrix.width * size >= machine.PAGE:
        if is_aligned:
            return [lowest, low, copied if is_square else high]
        return [*(each._replace(source_ahead=4 * _AHEAD, burst=2) for each in (low, lowest)), high]
    high = high if is_aligned or size > 3 else high._replace(tile_height=1024)
    low = lowest if is_aligned and size < 4 else low
    if not is_square:
        return [high, low, high._replace(square_bytes=CACHE_LINE)]
    copies_first = matrix.is_crowded and target().vector_bytes < CACHE_LINE
    return [copied, high, low] if copies_first else [high, low, copied]
