"""Plans `copy_bricks`: the brick, and the padded tile of the image that each task holds."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stridewise._cpu.patches.bricks import (
    MOST_ROWS,
    MOST_VECTORS,
    SLACK,
    BrickSide,
    Phases,
    best_bricks,
    copy_bricks,
)
from stridewise._cpu.patches.lines import ImageAxis, Item, line_arguments
from stridewise._cpu.patches.nest import TASK_BYTES, Loop, tiled
from stridewise._jit import (
    CACHE_LINE,
    Const,
    Operand,
    Scratch,
    Step,
    Work,
    fitting_lanes,
    maximum,
    minimum,
    pinned,
    target,
)
from stridewise._runtime.machine import FIRST_CACHE_BYTES, NEAR_BYTES, SECOND_CACHE_BYTES, is_cold
from stridewise._runtime.tuning import choose

TILE_BYTES = FIRST_CACHE_BYTES * 3 // 4
MOST_TILE_BYTES = SECOND_CACHE_BYTES // 2
FEW_CHANNELS = 4  # so few are compiled into a brick
SHORT_ROW = 16  # patches; so few do not fill a vector, and a brick takes several rows of them


class _Tile:
    """The axes of a tile, each named by a loop: a spatial axis by its last one.

    They keep the loops' order, but for the spatial axes, which lie together where the last of them stands.
    """

    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops, self.phases = loops, 1
        self.named = {each.axis: at for at, each in enumerate(loops) if each.axis is not None}
        self.spatial = sorted(self.named.values())
        self.early = [at for at in range(self.spatial[-1]) if loops[at].axis is None]
        self.late = list(range(self.spatial[-1] + 1, len(loops)))

    def lengths(self, turns: Sequence[int]) -> dict[int, int]:
        """Of the tile that so many turns of each loop read."""
        lengths = {at: 1 if at in self.spatial else turns[at] for at in self.early + self.spatial + self.late}
        for each, count in zip(self.loops, turns):
            if each.axis is not None:
                lengths[self.named[each.axis]] += (count - 1) * each.image
        lengths[self.spatial[-1]] += -lengths[self.spatial[-1]] % self.phases
        return lengths

    def items(self, turns: Sequence[int]) -> int:
        return math.prod(self.lengths(turns).values())

    def strides(self, turns: Sequence[int], size: int) -> dict[int, int]:
        strides = {}
        for at, length in reversed(self.lengths(turns).items()):
            strides[at], size = size, size * length
        return strides


def by_bricks(
    x: Operand, y: Operand, loops: list[Loop], axes: list[ImageAxis], size: int, fill: bytes, cost: int
) -> Step | None:
    """None if a tile would be too large, or mostly unread. An item has `size` bytes."""
    if all(each.axis is None for each in loops):
        return None
    tile, size = _Tile(loops), int(size)
    unit = math.gcd(size, 8)
    sides = _sides(tile, size, unit)
    if (window := _window_across_phases(tile, sides)) is not None:
        tile.phases = int(loops[-1].image)
        sides = (*sides[:-2], sides[-2]._replace(step=1), sides[-1])
    first, *others = best_bricks(unit, sides, target())
    fronts = 4 if is_cold(cost) else 1
    options = [
        (first, False, 1, fronts),
        (first, False, 4, 2),
        *[(other, False, 1, fronts) for other in others[:1]],
    ]
    if cost > NEAR_BYTES:
        options.insert(int(target().vector_bytes < CACHE_LINE), (first, True, 1, 1))
    brick, prefetches, growth, fronts = choose("bricks", options, cost)
    line = len(loops) + 1 - len(brick.sides)  # the loop around the brick
    whole_from = min(line, tile.spatial[-1]) + 1
    least = [each.length if each.window or at >= whole_from else 1 for at, each in enumerate(loops)]
    least[line] = maximum(least[line], brick.sides[0].length)
    room = minimum(maximum(growth * TILE_BYTES, 2 * tile.items(least) * size), MOST_TILE_BYTES) // size
    loops = tiled(loops, least, (tile.items, room), (math.prod, growth * 4 * TASK_BYTES // size))
    turns = [each.tile for each in loops]
    if tile.items(turns) > minimum(MOST_TILE_BYTES // size, 4 * math.prod(turns)):
        return None

    strides = tile.strides(turns, size)
    pitches = [
        strides[at] if each.axis is None else strides[tile.named[each.axis]] * each.image
        for at, each in enumerate(loops)
    ]
    held, phases = tile.items(turns) * size, None
    if window is not None:
        pitches = [pitch if at == window else pitch // tile.phases for at, pitch in enumerate(pitches)]
        room = -(-held // (tile.phases * SLACK)) * SLACK
        phases = Phases(Scratch(room * tile.phases + 2 * SLACK), room, Const(tile.phases), Const(window))
        held = room * tile.phases
    passing = tile.early + tile.late
    staging = [Loop(0, loops[at].image, strides[at]) for at in passing]
    staging += [Loop(0, 1, strides[at], loops[at].axis) for at in tile.spatial]
    return copy_bricks(
        Work(math.prod(each.pieces for each in loops), cost),
        x,
        y,
        Scratch(held + 2 * SLACK),
        phases,
        [each.argument() for each in (*loops, Loop(size // unit, 0, unit))],
        [*pitches, unit],
        line_arguments(staging),
        axes,
        Item.of(staging[-1], axes, size, fill),
        passing=tuple(passing),
        brick=brick,
        prefetches=prefetches,
        fronts=fronts,
    )


def _window_across_phases(tile: _Tile, sides: tuple[BrickSide, ...]) -> int | None:
    """If the tile is worth sorting into phases, the number of the window's loop along its rows.

    It is where bricks would pick every few items of a row, and each item would be picked several times.
    """
    *outer, row = tile.loops
    if row.axis is None or row.window or sides[-1].length > 1 or sides[-2].step not in (2, 3, 4):
        return None
    windows = [at for at, each in enumerate(outer) if each.axis == row.axis]
    if not windows or windows[0] > len(tile.loops) - len(sides):
        return None
    places = math.prod(each.length for each in outer if each.window)
    strides = math.prod(each.image for each in tile.loops if each.axis is not None and not each.window)
    return windows[0] if 2 * places >= 5 * strides else None


def _sides(tile: _Tile, size: int, unit: int) -> tuple[BrickSide, ...]:
    """The most turns of the loop around the brick, the innermost loops that form it, and an item's units."""
    along = tile.loops[tile.spatial[-1]].axis
    pixel = size * math.prod(tile.loops[at].length for at in tile.late)
    sides, dense, rows = [BrickSide(size // unit, 1)], size, 1
    for at, each in reversed(list(enumerate(tile.loops))):
        if each.patches != dense:
            return (BrickSide(1, None), *sides)
        # A step is compiled in where one loaded vector can serve several turns.
        near = each.axis == along and pixel <= CACHE_LINE and each.image * pixel <= 16 * max(dense, 16)
        step = dense // unit if at in tile.late else each.image * pixel // unit if near else None
        dense, rows = dense * each.length, rows * (each.length if step is None else 1)
        short = SHORT_ROW if len(sides) == 1 else 0
        few = each.window or each.length <= (FEW_CHANNELS if each.axis is None else short)
        if not (at and few and rows <= MOST_ROWS and dense <= MOST_VECTORS * target().vector_bytes // 2):
            break
        sides.insert(0, BrickSide(int(each.length), pinned(step)))
    return (BrickSide(_most_turns(each.length, target().vector_bytes // each.patches), pinned(step)), *sides)


def _most_turns(length: int, least: int) -> int:
    """The last brick overlaps the one before. Past the `least` that fill a vector, that must cost little."""
    turns, least = fitting_lanes(length, 64), fitting_lanes(length, fitting_lanes(least, 64))
    while turns > least and -length % turns > -length % least + length // 7:
        turns //= 2
    return turns
