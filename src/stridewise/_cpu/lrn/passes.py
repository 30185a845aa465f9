"""Kernels for any window: passes over a tile, through per-thread scratch."""

from __future__ import annotations

from collections.abc import Callable

from stridewise._cpu.lrn.formula import Constants, Formula
from stridewise._cpu.lrn.sliding import Delay, SumOverRows
from stridewise._cpu.lrn.tiles import (
    Arrays,
    Box,
    Place,
    Taps,
    Tile,
    Tiling,
    View,
    is_between,
    positions,
    tiles,
    with_axis,
)
from stridewise._cpu.lrn.wide import sum_wide_windows
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    i32,
    kernel,
    loop,
    select,
    target,
    unrolled,
    when,
)

Terms = Callable[[Place], Value]
Stages = tuple[Callable[..., Value], ...]  # each takes a place, and all but the first the last one's value


@kernel
def lrn_passes(
    tasks: Tasks, tiling: Tiling, arrays: Arrays, constants: Constants, scratch: tuple[Pointer, ...]
) -> None:
    formula = Formula(constants)
    for tile in tiles(tasks, tiling, arrays):
        squares = _window_sums(tile, (formula.square,), tile.box, tiling.window, _buffers(tile, scratch))
        for place in tile.walk(tile.box):
            formula.store_result(place, formula.scale(squares(place)))


@kernel
def lrn_backward_passes(
    tasks: Tasks, tiling: Tiling, arrays: Arrays, constants: Constants, scratch: tuple[Pointer, ...]
) -> None:
    formula, mirrored = Formula(constants), tuple(taps.mirrored() for taps in tiling.window)

    def backward(tile: Tile, directs: View, *buffers: View) -> None:
        free, reached = list(buffers), tile.around(tile.box, mirrored)
        squares = (
            None if arrays.scale else _window_sums(tile, (formula.square,), reached, tiling.window, free)
        )

        def scale_at(place: Place) -> Value:
            return formula.scale(squares(place)) if squares else formula.given_scale(place)

        def share(place: Place, scale: Value) -> Value:
            direct = formula.direct(place, scale)
            place.store(directs, direct)
            return formula.share(place, scale, direct)

        shares = _window_sums(tile, (scale_at, share), tile.box, mirrored, free[::-1])
        for place in tile.walk(tile.box):
            formula.store_gradient(place, place.load(directs), shares(place))

    for tile in tiles(tasks, tiling, arrays):
        backward(tile, *_buffers(tile, scratch))


def _buffers(tile: Tile, scratch: tuple[Pointer, ...]) -> list[View]:
    """Scratch that holds the tile, its halo and its padding."""
    axes = tile.tiling.axes
    first = sum((start - axis.margin) * axis.pitch for (start, _), axis in zip(tile.box, axes))
    return [View(part - first, tile.tiling.dtype, tuple(axis.pitch for axis in axes)) for part in scratch]


def _window_sums(
    tile: Tile, stages: Stages, box: Box, window: tuple[Taps, ...], buffers: list[View]
) -> Terms:
    """The function that sums what the stages make over the window of any place in `box`.

    All axes but the last are summed now. The two buffers trade places as they go; the second ends up free.
    """
    if len(window) > 1 and window[0].unrolls and window[0].axis < len(box) - 1:
        first, window = window[0], window[1:]
        _slide(tile, stages, tile.around(box, window), first, buffers[0])
    else:
        for place in tile.walk(tile.around(box, window)):
            term = stages[0](place)
            for stage in stages[1:]:
                term = stage(place, term)
            place.store(buffers[0], term)
    for done, taps in enumerate(window, 1):
        held = tile.around(box, window[done - 1 :])
        if taps.unrolls:
            sums = _axis_sums(tile, buffers[0], held, box, taps)
            if done == len(window):
                return sums
            for place in tile.walk(tile.around(box, window[done:])):
                place.store(buffers[1], sums(place))
        else:
            sum_wide_windows(tile, buffers[0], buffers[1], held, box[taps.axis], taps)
        buffers.reverse()
    alone = buffers[0]
    return lambda place: place.load(alone)


def _slide(tile: Tile, stages: Stages, box: Box, taps: Taps, sums: View) -> None:
    """Sum along one axis as the terms are made, which saves a pass. Several stages form a pipeline."""
    axis, lag = taps.axis, target().registers // 16 if len(stages) > 1 else 0
    (start, stop), terms = box[axis], tile.around(box, (taps,))[axis]
    for column in tile.walk(with_axis(box, axis, (0, 1))):
        window, pauses = SumOverRows(taps, [tile.nothing]), [Delay(lag, [tile.nothing]) for _ in stages]
        for at in loop(terms[0], stop + lag * len(stages) + window.lag):
            carried: list[Value] = []
            for stage, pause in zip(stages, pauses):
                made = Var(tile.nothing)
                with when(is_between(at, terms)):
                    made.value = stage(column.moved(axis, at), *carried)
                carried, at = pause.push([made.value]), at - lag
            (total,), at = window.push(carried), at - window.lag
            with when(at >= start):
                column.moved(axis, at).store(sums, total)


def _axis_sums(tile: Tile, terms: View, held: Box, wanted: Box, taps: Taps) -> Terms:
    """The function that sums along one axis at any place in `wanted`, from `held` in a buffer."""
    tiling, (axis, back, forward, step, period, phases) = tile.tiling, taps
    if period is None:
        with when(tile.is_first | (tiling.keeps_padding == 0)):
            _pad(tile, terms, held, wanted, taps)
    else:
        phases -= held[-1][0] // period * period * i32.itemsize

    def term(place: Place, tap: Int) -> Value:
        values = (place.pointer(terms) + tap * (step * terms.strides[axis])).load(tiling.dtype, tiling.lanes)
        if period is None or tap == 0:
            return values
        phase = (phases + place.at[-1] * i32.itemsize).load(i32, tiling.lanes)
        return select(phase >= -tap if tap < 0 else phase < (period - tap).wrap(i32), values, tile.nothing)

    def total(place: Place) -> Value:
        first, *rest = (term(place, tap) for tap in range(-back, forward + 1))
        return sum(rest, first)

    return total


def _pad(tile: Tile, terms: View, held: Box, wanted: Box, taps: Taps) -> None:
    """Fill the places past `held` that the sums for `wanted` read."""
    lanes, (axis, back, forward, step, *_) = tile.tiling.lanes, taps
    start, stop = held[axis]
    if axis == len(held) - 1:
        width = max(back, forward) * step
        for row in positions(held[:-1]):
            for gap in unrolled((width + lanes - 1) // lanes):
                for at in (start - (gap + 1) * lanes, stop + gap * lanes):
                    Place(tile, (*row, at)).store(terms, tile.nothing)
    else:
        for outside in ((wanted[axis][0] - back, start), (stop, wanted[axis][1] + forward)):
            for place in tile.walk(with_axis(held, axis, outside)):
                place.store(terms, tile.nothing)
