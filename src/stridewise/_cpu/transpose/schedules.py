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

    is_square: bool  # the brick
    tile_height: int
    strip_width: int
    band_height: int
    source_ahead: int  # bytes to the line that is worth a prefetch, or 0
    target_ahead: int
    streams: bool = False


def schedule_for(move: Move, cell: Cell, down: list[MoveAxis], is_aligned: bool) -> Schedule:
    """`down` are the axes that number the rows. If `is_aligned`, the target's rows are whole cache lines."""
    size, height, stride = cell.padded_bytes, math.prod(axis.length for axis in down), down[0].source
    # So many rows fill half of the sets of the first cache that their lines fall into.
    held = (machine.FIRST_CACHE_BYTES // 2) // int(maximum(gcd(stride, machine.PAGE), 4 * CACHE_LINE))
    is_spread, is_crowded = held >= 64, 2 * held <= Brick.rows_of(cell)
    has_line_vectors = target().vector_bytes == CACHE_LINE

    # Narrow cells take so many shuffles that the hardware has time to fetch the target's lines by itself.
    ahead = _AHEAD * move.is_far, _AHEAD * (move.is_far and (size >= 3 or has_line_vectors))
    bands = Schedule(False, 1024, _WHOLE, min(max(held * size, CACHE_LINE), 2 * CACHE_LINE), *ahead)
    thin_bands, high_bands = (bands._replace(band_height=lines * CACHE_LINE) for lines in (1, 4))
    unaided = thin_bands._replace(source_ahead=0, target_ahead=0)
    strips = Schedule(False, 1024, CACHE_LINE, CACHE_LINE, *ahead)
    squares = Schedule(True, 1024, CACHE_LINE, _WHOLE, *ahead)
    is_low = is_spread and move.is_far and height <= _LOW  # the target is one stream

    if is_crowded or (has_line_vectors and is_aligned and not move.is_far and stride % CACHE_LINE == 0):
        options = [squares, bands, strips]
    elif is_low and has_line_vectors:
        options = [
            Schedule(False, 1024, _WHOLE, _WHOLE, 4 * CACHE_LINE, 32 * CACHE_LINE),
            high_bands,
            unaided,
        ]
    elif is_low:
        options = [high_bands, thin_bands, strips]
    elif size >= 4 and has_line_vectors and (move.is_far or is_aligned):
        options = [squares, high_bands if is_spread else strips, bands]
    elif 3 * move.cost > machine.LAST_CACHE_BYTES and not has_line_vectors:
        # Some of this comes from memory, where no schedule does without prefetches.
        columns = Schedule(False, 1024, (1 + is_spread) * CACHE_LINE, _WHOLE, _AHEAD, _AHEAD)
        options = [thin_bands._replace(target_ahead=_AHEAD), columns]
    elif move.is_far and not has_line_vectors:
        options = [thin_bands, unaided, high_bands if is_spread else strips]
    else:
        options = [bands, squares, high_bands if is_spread else strips]

    if move.streams and (is_aligned or height * size >= LONG_ROW):
        streamed = Schedule(not is_spread, STREAMED_HEIGHT, CACHE_LINE, _WHOLE, _AHEAD, 0, True)
        streamed = streamed if is_aligned or size > 3 else streamed._replace(tile_height=1024)
        low = streamed._replace(tile_height=max(32 * size, 2 * CACHE_LINE))
        other = Schedule(False, STREAMED_HEIGHT, 4 * CACHE_LINE, CACHE_LINE, _AHEAD, 0, True)
        options = [streamed, low, streamed._replace(is_square=True) if is_spread else other, options[0]]
    else:
        options.append(
            options[0]._replace(source_ahead=_AHEAD, target_ahead=_AHEAD * (not options[0].target_ahead))
        )
    return choose("matrices", options, move.cost, cell, is_aligned)
