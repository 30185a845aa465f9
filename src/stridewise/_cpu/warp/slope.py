"""The gradient of the mapping: for each output, the slopes of all its planes, weighed by their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from stridewise._cpu.warp.blocks import FILLS, Block
from stridewise._cpu.warp.entries import load_entries, store_entries
from stridewise._cpu.warp.language import add_in_memory
from stridewise._cpu.warp.reads import (
    Loads,
    Planes,
    interpolated,
    plan_loads,
    plan_reading_walk,
    plane_grid,
    readers,
)
from stridewise._cpu.warp.tiles import Tiles
from stridewise._cpu.warp.walks import (
    Placed,
    Style,
    Walk,
    cost_of,
    count_tiles,
    place_mapping,
    place_x,
)
from stridewise._cpu.workspace import Workspace
from stridewise._geometry.sums import Sums, Total, corrected, sums_for
from stridewise._geometry.warps.coordinates import add_to_matrix_gradient
from stridewise._geometry.warps.jets import Jet, Term, direction_terms, jets_of, parts_of
from stridewise._geometry.warps.sampling import Taps
from stridewise._jit import (
    Operand,
    Pointer,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    constant,
    f64,
    i64,
    iota,
    kernel,
    loop,
    runs,
    when,
)
from stridewise._problems.warp import Warp


def slope(
    problem: Warp, x: Operand, dy: Operand, mappings: Sequence[Operand], result: Operand, workspace: Workspace
) -> list[Step]:
    grid = plane_grid(problem, x, dy, dy.dtype.itemsize, in_order=True)
    planes, loads = plan_loads(problem, x, dy, grid, dy.dtype.itemsize)
    walk, style = plan_reading_walk(problem, x, dy, mappings, loads, fills=bool(problem.fill), slopes=True)
    samples, tiles = math.prod(walk.samples), count_tiles(walk, style)
    work, placed = Work(samples * tiles, cost_of(problem, dy)), place_mapping(problem, result, style.along)
    arguments = (walk, place_x(problem, x), problem.fills, planes)
    constants = {"style": style, "loads": loads, "sums": sums_for(grid.size, problem.sums)}
    if not style.rows:
        return [_slope_of_points(work, *arguments, placed, **constants)]
    shares = workspace.empty((samples, tiles, _count_parts(walk, style)), f64)
    return [
        _slope_of_matrix(work, *arguments, shares, **constants),
        _add_shares(Work(samples, 8 * shares.nbytes), walk, shares, placed, style=style),
    ]


def _terms(walk: Walk) -> list[Term]:
    return direction_terms(len(walk.mappings) - 1)


def _count_parts(walk: Walk, style: Style) -> int:
    return style.rows * (len(style.spans) + 1) * len(_terms(walk))


def _slopes(
    tiles: Tiles, tile: Value, x: Placed, fill: Pointer, planes: Planes, loads: Loads, sums: Sums
) -> Iterator[tuple[Block, list[Value], list[Jet]]]:
    """For each block of a tile, its index and the gradient of each of its coordinates."""
    walk, style, language = tiles.walk, tiles.style, tiles.language
    names = [(axis, term) for axis in range(len(style.spans)) for term in _terms(walk)]
    zeros = constant(0, sums.dtype, style.lanes << sums.compensated)
    tiles.locate(tile, [(f"slope {name}", zeros) for name in names])

    count, dy = len(loads.channels), walk.y
    next_x, next_dy, _ = (strides[-1] for strides in planes.grid.strides)
    for in_x, in_dy, in_fill in planes.grid.walk(0, planes.grid.size):
        source, gradient = x.at(tiles.sample) + in_x, dy.at(tiles.sample) + in_dy
        fills = [(fill + in_fill + channel * planes.fill_step).load(dy.dtype) for channel in range(count)]
        for block in tiles.blocks:
            tiles.prefetch(block, source, gradient, next_x, next_dy)
            with when(block.get("kind") != FILLS):
                start = gradient + block.get("y")
                given = load_entries(
                    start, dy.dtype, count, style.lanes, planes.y_step, dy.targets[style.along]
                )
                for read in readers(tiles, block, source, x.dtype, loads):
                    _add_slopes(tiles, block, read, fills, given, x, sums)

    def summed(block: Block, name: tuple[int, Term]) -> Value:
        both = block.get(f"slope {name}")
        return corrected(both[: style.lanes], both[style.lanes :]) if sums.compensated else both

    for block in tiles.blocks:
        index = [block.get(f"index {axis}") for axis in range(len(walk.shape))]
        axes = range(len(style.spans))
        yield (
            block,
            index,
            [Jet(language, {term: summed(block, (a, term)) for term in _terms(walk)}) for a in axes],
        )


def _add_slopes(
    tiles: Tiles,
    block: Block,
    read: Callable[[Taps], list[Value]],
    fills: Sequence[Value],
    dys: Sequence[Value],
    x: Placed,
    sums: Sums,
) -> None:
    """Those of a group of planes."""
    for total, dy in zip(interpolated(tiles, block, None, read, fills, x, tiles.style.lanes), dys):
        weighed = Jet(total.language, {}).plus_product(total, total.language.jet(dy.to(tiles.style.sums)))
        for axis in range(len(tiles.style.spans)):
            for term, part in weighed.slope(axis).parts.items():
                add_in_memory(block.place(f"slope {axis, term}"), part.to(sums.dtype), sums.compensated)


@kernel
def _slope_of_points(
    tasks: Tasks,
    walk: Walk,
    x: Placed,
    fill: Pointer,
    planes: Planes,
    result: Placed,
    *,
    style: Style,
    loads: Loads,
    sums: Sums,
) -> None:
    for sample, first, stop in runs(tasks.start, tasks.stop, count_tiles(walk, style)):
        tiles = Tiles(walk, style, sample)
        for tile in loop(first, stop):
            for _, index, slopes in _slopes(tiles, tile, x, fill, planes, loads, sums):
                values = [each.derivative(len(walk.mappings) - 1, sums.dtype) for each in slopes]
                steps = result.entries[0], result.targets[style.along]
                store_entries(result.at(tiles.sample, index), result.dtype, values, *steps)


@kernel
def _slope_of_matrix(
    tasks: Tasks,
    walk: Walk,
    x: Placed,
    fill: Pointer,
    planes: Planes,
    shares: Pointer,
    *,
    style: Style,
    loads: Loads,
    sums: Sums,
) -> None:
    """Each tile's share of the gradient of the matrix in pixels."""
    count, tile_count = _count_parts(walk, style), count_tiles(walk, style)
    for sample, first, stop in runs(tasks.start, tasks.stop, tile_count):
        tiles = Tiles(walk, style, sample)
        for tile in loop(first, stop):
            totals = [Var(constant(0, f64, style.lanes)) for _ in range(count)]
            for block, index, slopes in _slopes(tiles, tile, x, fill, planes, loads, sums):
                is_new = iota(style.lanes, i64) >= block.get("repeats")
                before = jets_of(tiles.language, _terms(walk), [total.value for total in totals])
                own = [each.where(is_new).to(f64) for each in slopes]
                after = add_to_matrix_gradient(before, tiles.matrix, tiles.whole_index(index), own)
                parts = parts_of(after, _terms(walk), f64)
                for total, part in zip(totals, parts):
                    total.value = part
            for place, total in enumerate(totals):
                value = total.value
                while value.lanes > 1:
                    value = value[: value.lanes // 2] + value[value.lanes // 2 :]
                (shares + 8 * ((sample * tile_count + tile) * count + place)).store(value)


@kernel
def _add_shares(tasks: Tasks, walk: Walk, shares: Pointer, result: Placed, *, style: Style) -> None:
    count, tile_count = _count_parts(walk, style), count_tiles(walk, style)
    for sample in tasks:
        tiles, total = Tiles(walk, style, sample), Total(constant(0, f64, count), compensated=True)
        for tile in loop(tile_count):
            total.add((shares + 8 * count * (sample * tile_count + tile)).load(f64, count))
        in_pixels = jets_of(tiles.language, _terms(walk), list(total.value))
        gradient = style.coordinates.matrix_gradient(tiles.given, tiles.lengths, tiles.sizes, in_pixels)
        for i, row in enumerate(gradient):
            for j, entry in enumerate(row[: style.columns]):
                place = result.at(tiles.sample) + i * result.entries[0] + j * result.entries[1]
                place.store(entry.derivative(len(walk.mappings) - 1, f64), result.dtype)
