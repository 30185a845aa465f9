"""Small bricks of patches, put together in registers from a padded tile of the image."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.patches.lines import ImageAxis, Item, copy_box
from stridewise._cpu.patches.nest import Loop, nest, tile_bounds
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Value,
    cover,
    deinterleave,
    fitting_lanes,
    kernel,
    loop,
    pick,
    target,
    unsigned,
)
from stridewise._jit.barrier import anchored
from stridewise._jit.targets import Target

SLACK = 64  # bytes on either side of the tile, for vectors that start or end outside it
MOST_VECTORS = 40  # in a brick; more only take longer to compile
MOST_ROWS = 48  # of the tile, that a brick reads

Place = tuple[tuple[int, ...], int]  # in the tile: an index for each side that crosses rows, and an offset


class BrickSide(NamedTuple):
    length: int
    step: int | None  # in units; None if it crosses the tile's rows, whose pitch is known only at run time


class Brick(NamedTuple):
    """A dense box of the patches. Its first side takes several turns of the innermost loop at once."""

    unit: int  # bytes in a lane
    sides: tuple[BrickSide, ...]
    lanes: int
    blends: bool  # each run is loaded into the very lanes where it goes, so that nothing is shuffled

    def vectors(self) -> Iterator[tuple[int, list[Place]]]:
        """Where each stored vector starts, and where its lanes come from. The last may overlap."""
        places = [
            (
                tuple([at for at, side in zip(index, self.sides) if side.step is None]),
                sum([at * (side.step or 0) for at, side in zip(index, self.sides)]),
            )
            for index in itertools.product(*[range(side.length) for side in self.sides])
        ]
        for start in range(0, len(places), self.lanes):
            start = min(start, len(places) - self.lanes)
            yield start, places[start : start + self.lanes]

    def loads(self, places: list[Place]) -> list[Place]:
        """For each lane, where the loaded vector that holds it starts."""
        return [
            (row, at - (lane if self.blends else at % self.lanes)) for lane, (row, at) in enumerate(places)
        ]

    def cycles(self, machine: Target) -> float:
        """A rough time for each turn of the innermost loop."""
        size = self.lanes * self.unit
        access = {64: 2.0, 32: 1.1}.get(size, 0.9)  # the wider, the more often it crosses a cache line
        if self.blends or (machine.has_masks and (self.unit > 1 or "avx512vbmi" in machine.features)):
            merge = 0.5
        else:
            merge = 1.0 if size <= 16 else 1.5 if self.unit >= 4 else 4.0
        sources = [set(self.loads(places)) for _, places in self.vectors()]
        loads = len(set().union(*sources))
        merges = sum(len(each) - (self.blends or machine.has_masks) for each in sources)
        return (1 + access * (loads / 2 + len(sources)) + merge * merges) / self.sides[0].length

    def write(self, source: Pointer, pitches: Sequence[Int], into: Pointer) -> None:
        dtype, source = unsigned(self.unit), anchored(source)

        @functools.cache
        def load(place: Place) -> Value:
            row = source + sum(index * pitch for index, pitch in zip(place[0], pitches) if index)
            return (row + place[1] * self.unit).load(dtype, self.lanes)

        for start, places in self.vectors():
            starts = self.loads(places)
            used = list(dict.fromkeys(starts))
            picks = [used.index(first) * self.lanes + at - first[1] for first, (_, at) in zip(starts, places)]
            (into + start * self.unit).store(pick([load(first) for first in used], picks))


class Phases(NamedTuple):
    """The tile once more, with every `count`th item together, so that a strided row lies side by side."""

    scratch: Any
    size: Any  # of one phase, in bytes
    count: Any
    window: Any  # the number of the loop whose turns move from phase to phase

    def sort(self, tile: Pointer, unit: int) -> Pointer:
        dtype, vector, into = unsigned(unit), target().vector_bytes, self.scratch + SLACK
        for at in loop(0, self.size, vector):
            parts = [
                (tile + at * self.count + n * vector).load(dtype, vector // unit) for n in range(self.count)
            ]
            for phase, values in enumerate(deinterleave(parts)):
                (into + phase * self.size + at).store(values)
        return into

    def offset(self, in_tile: Value, unit: int) -> Value:
        index, phase = divmod(in_tile // unit, self.count)
        return phase * self.size + index * unit


@functools.lru_cache(256)
def best_bricks(unit: int, sides: tuple[BrickSide, ...], machine: Target) -> list[Brick]:
    """With these sides, the first of which may be shortened: the best of each kind, the fastest first."""
    inner = math.prod(side.length for side in sides[1:])
    rows = math.prod(side.length for side in sides[1:] if side.step is None)
    bricks = [
        Brick(unit, (sides[0]._replace(length=turns), *sides[1:]), lanes, blends)
        for turns in (1 << power for power in range(sides[0].length.bit_length()))
        for lanes in sorted(
            {
                fitting_lanes(turns * inner, size // unit)
                for size in (16, 32, 64)
                if size <= machine.vector_bytes
            }
        )
        for blends in (True, False)
        if turns == 1 or turns * inner <= MOST_VECTORS * lanes
        if turns == 1 or sides[0].step is not None or turns * rows <= MOST_ROWS
    ]
    cycles, ranked = {brick: brick.cycles(machine) for brick in bricks}, []
    while cycles:
        ranked.append(
            best := next(brick for brick, time in cycles.items() if time <= 1.05 * min(cycles.values()))
        )
        cycles = {brick: time for brick, time in cycles.items() if brick[2:] != best[2:]}
    return ranked


def _brick_places(counts: Sequence[Int], turns: int, fronts: int) -> Iterator[list[Any]]:
    """Loop over bricks, each `turns` of the last count. The `fronts` share out the count before it."""
    if fronts == 1 or len(counts) == 1:
        for indices in nest([(0, count) for count in counts[:-1]]):
            yield from ([*indices, turn] for turn in cover(counts[-1], turns))
        return
    part = -(-counts[-2] // fronts)
    for *indices, first in nest([(0, count) for count in (*counts[:-2], part)]):
        for turn in cover(counts[-1], turns):
            yield from ([*indices, row, turn] for row in loop(first, counts[-2], part))


@kernel
def copy_bricks(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    scratch: Pointer,
    phases: Phases | None,
    loops: list[Loop],
    pitches: list[Value],
    staging: list[Loop],
    axes: list[ImageAxis],
    item: Item,
    *,
    passing: tuple[int, ...],
    brick: Brick,
    prefetches: bool,
    fronts: int,
) -> None:
    """Each task copies its part of the padded image into scratch, then writes bricks from there.

    `loops` run over the patches, the last ones over the brick's sides; `pitches` are their strides in the
    tile. `staging` runs over the tile: along the `passing` ones among `loops`, then along the spatial axes.
    """
    tile, line = scratch + SLACK, len(loops) - len(brick.sides)
    rows = [pitch for pitch, side in zip(pitches[line:], brick.sides) if side.step is None]
    walk: list[tuple[Int, Int]] = [(pitch, each.patches) for pitch, each in zip(pitches, loops)]
    if (turns := brick.sides[0]).length > 1 and turns.step is not None:
        walk[line] = turns.step * brick.unit, math.prod(side.length for side in brick.sides[1:]) * brick.unit
    for task in tasks:
        firsts, counts = zip(*tile_bounds(task, loops))
        source, into, starts, spans = x, y, [axis.start for axis in axes], [1] * len(axes)
        for each, first, count in zip(loops, firsts, counts):
            into += first * each.patches
            if each.axis is None:
                source += first * each.image
            else:
                starts[each.axis] += first * each.image
                spans[each.axis] += (count - 1) * each.image
        shape = [counts[at] for at in passing] + [spans[each.axis] for each in staging[len(passing) :]]
        moved = [axis._replace(start=start) for axis, start in zip(axes, starts)]
        copy_box(source, tile, staging, [(0, length) for length in shape], moved, item)
        ready = phases.sort(tile, brick.unit) if phases else tile

        for indices in _brick_places(counts[: line + 1], brick.sides[0].length, fronts):
            origin, start = ready, into
            for number, (index, (pitch, stride)) in enumerate(zip(indices, walk)):
                crosses = phases and number == phases.window
                origin += phases.offset(index * pitch, brick.unit) if phases and crosses else index * pitch
                start += index * stride
            if prefetches:
                start.will_write(math.prod(side.length for side in brick.sides) * brick.unit)
            brick.write(origin, rows, start)
