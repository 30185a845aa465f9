"""The kernels: a few passes over a tile, through per-thread buffers.

One output takes a chain of dependent instructions too long for the processor to overlap with the next. So the
chain is cut after the square root, whose pass also hides the time that the window's sums take. The tile of a
window with several axes outgrows the first cache, where one more pass would cost more than that gains.
"""

from __future__ import annotations

from stridewise._cpu.lrn.formula import Constants, Formula
from stridewise._cpu.lrn.sums import window_sums
from stridewise._cpu.lrn.tiles import Arrays, Place, Tile, Tiling, View, tiles
from stridewise._jit import Pointer, Tasks, Value, kernel


@kernel
def lrn_passes(
    tasks: Tasks, tiling: Tiling, arrays: Arrays, constants: Constants, scratch: tuple[Pointer, ...]
) -> None:
    formula = Formula(constants)
    for tile in tiles(tasks, tiling, arrays):
        buffer, *spare = _buffers(tile, scratch)
        sums = window_sums(tile, formula.square, tile.box, tiling.window, spare)
        roots = ((place, formula.root(formula.scale(place, squares))) for place, squares in sums)
        if len(tiling.window) <= 1:
            for place, root in roots:
                place.store(buffer, root)
            roots = ((place, place.load(buffer)) for place in tile.walk(tile.box))
        for place, root in roots:
            formula.store_result(place, root)


@kernel
def lrn_backward_passes(
    tasks: Tasks, tiling: Tiling, arrays: Arrays, constants: Constants, scratch: tuple[Pointer, ...]
) -> None:
    formula, mirrored = Formula(constants), tuple(taps.mirrored() for taps in tiling.window)

    def backward(tile: Tile, directs: View, first: View, second: View, *spare: View) -> None:
        def share(place: Place, scale: Value, root: Value) -> Value:
            place.store(directs, direct := formula.direct(place, root))
            return formula.share(place, scale, direct)

        def share_from_buffers(place: Place) -> Value:
            return share(place, place.load(first), place.load(second))

        reached, is_cut = tile.around(tile.box, mirrored), len(tiling.window) <= 1
        given = ((place, None) for place in tile.walk(reached))
        sums = window_sums(tile, formula.square, reached, tiling.window, spare)
        for place, squares in given if arrays.scale else sums:
            scale = formula.scale(place, squares)
            if is_cut:
                place.store(first, scale)
                place.store(second, formula.root(scale))
            else:
                place.store(first, share(place, scale, formula.root(scale)))
        terms = share_from_buffers if is_cut else first.load
        for place, shares in window_sums(tile, terms, tile.box, mirrored, spare):
            formula.store_gradient(place, place.load(directs), shares)

    for tile in tiles(tasks, tiling, arrays):
        backward(tile, *_buffers(tile, scratch))


def _buffers(tile: Tile, scratch: tuple[Pointer, ...]) -> list[View]:
    """Scratch that holds the tile, its halo and its padding."""
    axes = tile.tiling.axes
    first = sum((start - axis.margin) * axis.pitch for (start, _), axis in zip(tile.box, axes))
    return [View(part - first, tile.tiling.dtype, tuple(axis.pitch for axis in axes)) for part in scratch]
