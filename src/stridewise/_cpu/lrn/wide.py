"""Window sums of any width, in a time that grows only with the width's logarithm.

A *run* is the sum of some neighbouring terms. A pass over a line makes the run at each position from four
runs of the last pass and up to three more terms: 101 terms are runs of 6, of 25 and then of 101. Nothing is
subtracted, and the order of a sum depends only on the width, so a chunk gets the bits of the whole array.
The rounding errors grow with the passes and not with the terms, so these sums need no wider dtype.
"""

from __future__ import annotations

from collections.abc import Iterator

from stridewise._cpu.lrn.tiles import Bounds, Box, Place, Taps, Tile, View, positions, with_axis
from stridewise._jit import DType, Int, Pointer, Value, Var, constant, cover, loop, repeat, target, when

_VECTORS = 4  # in a turn of a pass


def line_bytes(length: int, size: int) -> int:
    """Of the scratch for a line. A pass runs on past its end."""
    return length * size + 2 * _VECTORS * target().vector_bytes


def sum_wide_windows(tile: Tile, terms: View, sums: View, held: Box, wanted: Bounds, taps: Taps) -> None:
    """Along one axis, from the box `held` in one buffer to the positions `wanted` in another."""
    (axis, back, forward, step, *_), (padded, runs) = taps, tile.tiling.lines
    lanes, dtype, is_in_lanes = tile.tiling.lanes, tile.tiling.dtype, taps.axis == len(held) - 1
    size = dtype.itemsize * (1 if is_in_lanes else lanes)  # of one position in a line
    first, stop = wanted[0] - back * step, wanted[1] + forward * step

    def along(bounds: Bounds) -> Iterator[Value]:
        if is_in_lanes and tile.tiling.block is None:
            return cover(bounds[1], lanes, bounds[0])
        return loop(*bounds, lanes if is_in_lanes else 1)  # blocks may hold fewer channels than a vector

    def pad(bounds: Bounds) -> None:
        for at in loop((bounds[0] - first) * size, (bounds[1] - first) * size, lanes * dtype.itemsize):
            (padded + at).store(tile.nothing)

    if is_in_lanes:
        origins = (Place(tile, (*row, 0)) for row in positions(held[:-1]))
    else:
        origins = tile.walk(with_axis(held, axis, (0, 1)))
    for origin in origins:
        pad((first, held[axis][0]))
        for at in along(held[axis]):
            (padded + (at - first) * size).store(origin.moved(axis, at).load(terms))
        pad((held[axis][1], stop))
        _sum_runs(padded, runs, (stop - first) * size, back + forward + 1, step * size, dtype)
        for at in along(wanted):
            origin.moved(axis, at).store(sums, (runs + (at - wanted[0]) * size).load(dtype, lanes))


def _sum_runs(terms: Pointer, runs: Pointer, size: Value, width: Value, pitch: Int, dtype: DType) -> None:
    """Every run of `width` terms, `pitch` bytes apart, that lies within `size` bytes."""
    vectors = range(0, _VECTORS * target().vector_bytes, target().vector_bytes)
    lanes, scale, done = target().lanes(dtype), Var(1), Var(0)
    for leave_if in repeat():
        leave_if(width < 8 * scale.value)
        scale.value *= 4
    for leave_if in repeat():
        leave_if(scale.value == 0)
        part, length = done.value, width // scale.value
        for at in loop(0, size - (length - 1) * pitch, vectors.stop):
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
