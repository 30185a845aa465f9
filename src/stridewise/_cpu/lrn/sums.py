"""Sums over the window, one axis at a time. A short side is summed afresh, from its lowest position up."""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._cpu.lrn.tiles import Box, Place, Sums, Taps, Terms, Tile, View, positions, with_axis
from stridewise._cpu.lrn.wide import wide_sums
from stridewise._jit import Value, Var, i32, loop, select, unrolled, when


def window_sums(tile: Tile, terms: Terms, box: Box, window: tuple[Taps, ...], spare: Sequence[View]) -> Sums:
    """Loop over `box`, with the sum of `terms` over each place's window. It may use two `spare` buffers."""
    sums = _each(tile, terms, tile.around(box, window))
    for done, taps in enumerate(window):
        wanted, buffer = tile.around(box, window[done + 1 :]), spare[done % 2]
        slides = taps.unrolls and taps.axis < len(box) - 1
        if done or not slides:
            for place, total in sums:
                place.store(buffer, total)
            terms = buffer.load
        if slides:
            sums = _over_rows(tile, terms, wanted, taps)
        else:
            sums = (_along_rows if taps.unrolls else wide_sums)(tile, buffer, wanted, taps)
    yield from sums


def _each(tile: Tile, terms: Terms, box: Box) -> Sums:
    return ((place, terms(place)) for place in tile.walk(box))


def _over_rows(tile: Tile, terms: Terms, box: Box, taps: Taps) -> Sums:
    """Down each column, with the sums that are not yet complete in registers."""
    axis, back, forward, *_ = taps
    (start, stop), held = box[axis], tile.around(box, (taps,))[axis]
    for column in tile.walk(with_axis(box, axis, (0, 1))):
        partial_sums = [Var(tile.nothing) for _ in range(back + forward)]
        for at in loop(held[0], stop + forward):
            term = Var(tile.nothing)
            with when(at < held[1]):
                term.value = terms(column.moved(axis, at))
            total = term.value
            for partial_sum in partial_sums:
                total, partial_sum.value = partial_sum.value + term.value, total
            with when(at - forward >= start):
                yield column.moved(axis, at - forward), total


def _along_rows(tile: Tile, terms: View, box: Box, taps: Taps) -> Sums:
    """By shifted loads, from rows that are padded, or masked if they are merged with the next."""
    tiling, (_, back, forward, step, period, phases) = tile.tiling, taps
    lanes, (start, stop) = tiling.lanes, tile.around(box, (taps,))[-1]
    if period is None:
        with when(tile.is_first | (tiling.keeps_padding == 0)):
            for row in positions(box[:-1]):
                for gap in unrolled((max(back, forward) * step + lanes - 1) // lanes):
                    for at in (start - (gap + 1) * lanes, stop + gap * lanes):
                        Place(tile, (*row, at)).store(terms, tile.nothing)
    else:
        phases -= start // period * period * i32.itemsize

    def term(place: Place, tap: int) -> Value:
        values = (place.pointer(terms) + tap * step * tiling.dtype.itemsize).load(tiling.dtype, lanes)
        if period is None or tap == 0:
            return values
        phase = (phases + place.at[-1] * i32.itemsize).load(i32, lanes)
        return select(phase >= -tap if tap < 0 else phase < (period - tap).wrap(i32), values, tile.nothing)

    for place in tile.walk(box):
        first, *rest = (term(place, tap) for tap in range(-back, forward + 1))
        yield place, sum(rest, first)
