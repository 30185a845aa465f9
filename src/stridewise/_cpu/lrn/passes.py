"""The kernels: a few passes over a tile, through per-thread buffers.

One output takes a chain of dependent instructions too long for the processor to overlap with the next. So the
chain is cut after the square root, whose pass also hides the time that the window's sums take.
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
        roots, *spare = _buffers(tile, scratch)
        for place, squares in window_sums(tile, formula.square, tile.box, tiling.window, spare):
            place.store(roots, formula.root(formula.scale(place, squares)))
        for place in tile.walk(tile.box):
            formula.store_result(place, place.load(roots))


@kernel
def lrn_backward_passes(
    tasks: Tasks, tiling: Tiling, arrays: Arrays, constants: Constants, scratch: tuple[Pointer, ...]
) -> None:
    formula, mirrored = Formula(constants), tuple(taps.mirrored() for taps in tiling.window)

    def backward(tile: Tile, roots: View, scales: View, directs: View, *spare: View) -> None:
        def share(place: Place) -> Value:
            place.store(directs, direct := formula.direct(place, place.load(roots)))
            return formula.share(place, place.load(scales), direct)

        reached = tile.around(tile.box, mirrored)
        given = ((place, None) for place in tile.walk(reached))
        summed = window_sums(tile, formula.square, reached, tiling.window, spare)
        for place, squares in given if arrays.scale else summed:
            place.store(scales, scale := formula.scale(place, squares))
            place.store(roots, formula.root(scale))
        for place, shares in window_sums(tile, share, tile.box, mirrored, spare):
            formula.store_gradient(place, place.load(directs), shares)

    for tile in tiles(tasks, tiling, arrays):
        backward(tile, *_buffers(tile, scratch))


def _buffers(tile: Tile, scratch: tuple[Pointer, ...]) -> list[View]:
    """Scratch that holds the tile, its halo and its padding."""
    axes = tile.tiling.axes
    first = sum((start - axis.margin) * axis.pitch for (start, _), axis in zip(tile.box, axes))
    return [View(part - first, tile.tiling.dtype, tuple(axis.pitch for axis in axes)) for part in scratch]
