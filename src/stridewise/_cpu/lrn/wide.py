"""Window sums of any width, in a time that grows only with the width's logarithm.

A *run* is the sum of some neighbouring terms. A pass over a line makes the run at each position from four
runs of the last pass and up to three more terms: 101 terms are runs of 6, of 25 and then of 101. Nothing is
subtracted, and the order of a sum depends only on the width, so a chunk gets the bits of the whole array.
The rounding errors grow with the passes and not with the terms, so these sums need no wider dtype.
"""

from __future__ import annotations

from stridewise._cpu.lrn.tiles import Bounds, Box, Place, Sums, Taps, Tile, View, positions, with_axis
from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    Var,
    constant,
    loop,
    maximum,
    minimum,
    repeat,
    target,
    when,
)

_VECTORS = 4  # in a turn of a pass


def line_bytes(length: int, size: int) -> int:
    """Of the scratch for a line. A pass runs on past its end."""
    return length * size + 2 * _VECTORS * target().vector_bytes


def wide_sums(tile: Tile, terms: View, box: Box, taps: Taps) -> Sums:
    """Along one axis, a line at a time."""
    (axis, back, forward, step, *_), (padded, runs) = taps, tile.tiling.lines
    lanes, dtype, block = tile.tiling.lanes, tile.tiling.dtype, tile.tiling.block
    held, (start, stop), is_in_lanes = tile.around(box, (taps,))[axis], box[axis], axis == len(box) - 1
    if block is not None:  # a walk takes whole blocks
        start, stop = start // block * block, (stop + block - 1) // block * block
    first, end = start - back * step, stop + forward * step
    advance, size = (lanes, dtype.itemsize) if is_in_lanes else (1, lanes * dtype.itemsize)

    def sum_line(origin: Place) -> None:
        """Each of the three parts may run on into the next."""
        for part in ((first, held[0]), held, (held[1], end)):
            for at in loop(part[0], part[1], advance):
                term = terms.load(origin.moved(axis, at)) if part is held else tile.nothing
                for line in (padded,) if part is held else (padded, runs):
                    (line + (at - first) * size).store(term)
        filled = (held[0] - first) * size, (held[1] - first) * size
        _sum_runs(padded, runs, (end - first) * size, filled, back + forward + 1, step * size, dtype)

    def total(place: Place) -> tuple[Place, Value]:
        return place, (runs + (place.at[axis] - start) * size).load(dtype, lanes)

    if is_in_lanes:
        for row in positions(box[:-1]):
            sum_line(Place(tile, (*row, 0)))
            yield from map(total, tile.walk((*((at, at + 1) for at in row), box[-1])))
    else:
        for column in tile.walk(with_axis(box, axis, (0, 1))):
            sum_line(column)
            yield from (total(column.moved(axis, at)) for at in loop(start, stop))


def _sum_runs(
    terms: Pointer, runs: Pointer, size: Value, filled: Bounds, width: Value, pitch: Int, dtype: DType
) -> None:
    """Every run of `width` terms, `pitch` bytes apart, that lies within `size` bytes.

    Outside the `filled` bytes, both lines hold nothing. A run that does not reach those is left so.
    """
    vectors = range(0, _VECTORS * target().vector_bytes, target().vector_bytes)
    lanes, scale, done = target().lanes(dtype), Var(1), Var(0)
    for leave_if in repeat():
        leave_if(width < 8 * scale.value)
        scale.value *= 4
    for leave_if in repeat():
        leave_if(scale.value == 0)
        part, length = done.value, width // scale.value
        span = (length - 1) * pitch
        first = maximum(filled[0] - span, 0) & -vectors.step
        for at in loop(first, minimum(filled[1], size - span), vectors.stop):
            totals = [Var(constant(-0.0, dtype, lanes)) for _ in vectors]
            for tap in loop(4 * part, length):
                for total, vector in zip(totals, vectors):
                    total.value += (terms + at + tap * pitch + vector).load(dtype, lanes)
            with when(part > 0):
                for total, vector in zip(totals, vectors):
                    a, b, c, d = (
                        (runs + at + n * part * pitch + vector).load(dtype, lanes) for n in range(4)
                    )
                    total.value += (a + b) + (c + d)
            for total, vector in zip(totals, vectors):
                (runs + at + vector).store(total.value)
        done.value, scale.value = length, scale.value >> 2
