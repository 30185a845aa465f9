"""Moves between two strided views, with a cast on the way."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from stridewise._gpu.cells import Cell, compute, vector_lanes
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import FIRST, SECOND, Whole, coordinates, lanes, program
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, read, write
from stridewise._gpu.language.values import Value, constant, select
from stridewise._gpu.language.views import VECTOR_BYTES, View, merged
from stridewise._jit import minimum
from stridewise._problems.transpose import Piece, Reblock, Side, Transpose

TILE_BYTES = 2**14
_LONG_BYTES = 256  # a run of memory this long is read or written at full speed
_MOST_IN_CELL = 64


def lower(job: Job, problem: Transpose | Reblock, x: View, y: View) -> None:
    if isinstance(problem, Transpose):
        return copy(job, x.permuted(problem.axes), y)
    rank = len(problem.shape)
    target = y.permuted([*map(problem.axes.index, range(rank)), *range(rank, len(y.shape))])
    for piece in problem.pieces():
        copy(
            job,
            _piece(x, problem.source, problem.channel, piece),
            _piece(target, problem.target, problem.channel, piece),
        )
    if problem.unused:
        fill(job, y.cut(problem.unused))


def _piece(view: View, side: Side, channel: int, piece: Piece) -> View:
    """The view with the piece's three axes in place of its channels and lanes."""
    rank = len(view.shape) - bool(side.block)
    first, strides = side.offsets(piece, view.strides[channel], view.strides[-1])
    return view._replace(
        shape=(*view.shape[:channel], *piece.shape, *view.shape[channel + 1 : rank]),
        strides=(*view.strides[:channel], *strides, *view.strides[channel + 1 : rank]),
        offset=view.offset + first,
    )


def copy(job: Job, x: View, y: View) -> None:
    if x.dtype == y.dtype:
        x, y = x.as_bits(), y.as_bits()
    y, x = merged([y, x])
    kernel = job.kernel("copy")
    move(kernel, y, x, lambda point: convert(read(kernel, x, point), y.dtype))


def fill(job: Job, y: View, element: bytes | None = None) -> None:
    """With zeros by default."""
    element = element or bytes(y.dtype.itemsize)
    (y,) = merged([y.as_bits()], kept=[len(y.shape)] if y.dtype.itemsize > 8 else [])
    kernel = job.kernel("fill")
    move(kernel, y, y, lambda point: bits_of(kernel, element, y, point[-1]))


def bits_of(kernel: Kernel, element: bytes, bits: View, part: Whole) -> Value:
    """An element as a view `as_bits` holds it, at this place along that view's last axis."""
    first, *rest = np.frombuffer(element, bits.dtype)
    value = constant(kernel, first, bits.dtype)
    return select(part < 1, value, rest[0]) if rest else value


def move(kernel: Kernel, out: View, source: View, formula: Callable[[Point], Value]) -> None:
    """Store `formula(point)` at every point, where it reads memory much as `source` at that point would."""
    if kernel.tailored and (cell := _short_axes(out, source)):
        return compute(kernel, [out], cell, lambda point: [formula(point)])
    columns, rows, transposes = _groups(out, source)
    batch = [axis for axis in out.fastest_first() if axis not in columns + rows]
    width, height = (math.prod(out.shape[axis] for axis in group) for group in (columns, rows))
    elements = TILE_BYTES // max(out.dtype.itemsize, source.dtype.itemsize, 2)
    # A transposing tile is square, unless rows start within sectors: then long rows waste less.
    widest = (
        512
        if not transposes
        else 64
        if not kernel.tailored or width * out.dtype.itemsize % VECTOR_BYTES == 0
        else 256
    )
    elements = min(elements, 4096) if widest == 256 else elements
    kernel.tile = high, wide = _tile_sides(height, width, elements, widest, kernel.tailored)
    counts = [-(-width // wide), -(-height // high), *(out.shape[axis] for axis in batch)]
    kernel.programs, kernel.threads = math.prod(counts), 256 if high * wide >= 4096 else 128
    column, row, *outer = coordinates(kernel, program(kernel), counts, "tiles", 0)

    def point(row_dimension: int, column_dimension: int) -> Point:
        at = dict(zip(batch, outer))
        for group, index in (
            (rows, row * high + lanes(kernel, high, row_dimension)),
            (columns, column * wide + lanes(kernel, wide, column_dimension)),
        ):
            at |= zip(group, coordinates(kernel, index, [out.shape[a] for a in group], tuple(group)))
        return tuple(at.get(axis, 0) for axis in range(len(out.shape)))

    if transposes:  # neighbouring threads run along the second dimension, unless Triton knows better
        value = formula(point(SECOND, FIRST))
        value = value.like(f"tl.trans(tl.broadcast_to({value}, {(wide, high)}))")
    else:
        value = formula(point(FIRST, SECOND))
    write(kernel, out, [(point(FIRST, SECOND), value)])


def _groups(out: View, source: View) -> tuple[list[int], list[int], bool]:
    """The axes of a tile's columns and of its rows, fastest first, and whether reads run along the rows."""
    writes = out.fastest_first()
    reads = sorted(writes, key=lambda axis: (source.strides[axis] or math.inf, writes.index(axis)))
    transposes = bool(writes) and source.strides[writes[0]] > 2 * source.strides[reads[0]] > 0

    def run(axes: list[int], taken: list[int], enough: int) -> list[int]:
        group: list[int] = []
        for axis in axes:
            if axis in taken or math.prod(out.shape[a] for a in group) * out.dtype.itemsize >= enough:
                break
            group.append(axis)
        return group

    if not transposes:
        columns = run(writes, [], 4 * _LONG_BYTES)
        return columns, writes[len(columns) :], False
    reads = [axis for axis in reads if axis != writes[0]]
    first = max(reads, key=lambda axis: (-(source.strides[axis] or math.inf), out.shape[axis]))
    columns = run(writes, [first], _LONG_BYTES)
    rest = [axis for axis in reads if axis not in columns and axis != first]
    return columns, run([first, *rest], [], _LONG_BYTES), True


def _tile_sides(height: int, width: int, elements: int, widest: int, tailored: bool) -> tuple[int, int]:
    """Powers of two; where sizes are fixed, with little past the ends."""

    def fit(length: int, most: int) -> int:
        side = int(minimum(1 << (length - 1).bit_length(), most))
        while tailored and side > 32 and -length % side > length // 4:
            side //= 2
        return side

    wide = fit(width, widest)
    high = fit(height, elements // wide)
    return high, max(wide, fit(width, elements // high))


def _short_axes(out: View, source: View) -> Cell | None:
    """A cell that holds the short fastest axes of both sides, and a vector of the long axis after them."""
    sides, longs = {}, set()
    for view in (out, source):
        for axis in view.fastest_first():
            if out.shape[axis] > 4:
                longs.add(axis)
                break
            sides[axis] = out.shape[axis]
    if not sides or len(longs) != 1 or vector_lanes([out, source], out.fastest_first()[0]) > 1:
        return None
    (axis,) = longs
    sides[axis] = math.gcd(VECTOR_BYTES // out.dtype.itemsize, out.shape[axis])
    return Cell(sides) if math.prod(sides.values()) <= _MOST_IN_CELL else None
