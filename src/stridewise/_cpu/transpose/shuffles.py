"""Copies that only reorder a few neighbours: channels split or merged, flips, and small steps."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.transpose.move import Move, MoveAxis, plus_zero
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Grid,
    Int,
    Pointer,
    Step,
    Tasks,
    Value,
    Work,
    concat,
    constant,
    cover,
    fitting_lanes,
    kernel,
    minimum,
    opaque,
    pick,
    split,
    target,
)
from stridewise._runtime.tuning import choose

MOST_ELEMENTS, _LONGEST_STEP = 12, 16  # in a pixel, and from one pixel to the next
_SHORTEST_ROW = 8  # elements; fewer are moved one by one
_LONG_ROW = 512  # bytes; what follows a shorter one may not be the next to be moved
_PIECE = 1 << 10  # pixels in one task


class PixelLayout(NamedTuple):
    """Where one array keeps the elements of a pixel: each in some plane, at some element from its start."""

    dtype: DType
    step: int  # elements from pixel to pixel
    places: tuple[tuple[int, int], ...]


def _load(
    planes: Sequence[Pointer], side: PixelLayout, lanes: int, group: int
) -> tuple[list[Value], dict[tuple[int, int], int]]:
    """Vectors whose each `group` lanes hold that many pixels, and the place of each (plane, element)."""
    vectors: list[Value] = []
    found: dict[tuple[int, int], int] = {}
    for plane, start in enumerate(planes):
        wanted = [at + pixel * side.step for p, at in side.places if p == plane for pixel in range(group)]
        for first in range(min(wanted), max(wanted) + 1, group):
            first = min(first, max(wanted) + 1 - group)
            found |= {(plane, first + lane): len(vectors) * group + lane for lane in range(group)}
            firsts = [first + pixel * side.step for pixel in range(0, lanes, group)]
            width, firsts = (lanes, firsts[:1]) if side.step == 1 else (group, firsts)
            parts = [(start + at * side.dtype.itemsize).load(side.dtype, width) for at in firsts]
            vectors.append(concat(parts) if group == lanes else opaque(concat(parts)))
    return vectors, found


def _halved(picks: Sequence[Sequence[int]], vectors: int, group: int) -> list[list[list[int]]] | None:
    """What each pair of results takes from each half of the vectors, if that is always one vector's worth.

    Shuffling by way of those takes a step for each factor of two, and not one for each vector.
    """
    if vectors < 4 or vectors % 2 or len(picks) != vectors:
        return None
    middle, pairs = vectors * group // 2, [[*a, *b] for a, b in zip(picks[::2], picks[1::2])]
    halves = [
        [[at for at in pair if (at >= middle) == is_second] for pair in pairs] for is_second in (False, True)
    ]
    return halves if all(len(each) == group for each in halves[0]) else None


def _pick_in_groups(vectors: Sequence[Value], picks: Sequence[Sequence[int]], group: int) -> list[Value]:
    """A vector for each of the `picks`, which every `group` lanes of it make alike."""
    lanes = vectors[0].lanes

    def picked(sources: Sequence[Value], places: Sequence[int]) -> Value:
        starts = range(0, lanes, group)
        return pick(sources, [at // group * lanes + start + at % group for start in starts for at in places])

    if halves := _halved(picks, len(vectors), group):
        count, made = len(vectors) // 2, []
        firsts, seconds = (
            _pick_in_groups(
                vectors[start : start + count], [[at - start * group for at in each] for each in half], group
            )
            for start, half in zip((0, count), halves)
        )
        for number, each in enumerate(picks):
            held = [*halves[0][number // 2], *halves[1][number // 2]]
            made.append(
                picked(
                    [opaque(firsts[number // 2]), opaque(seconds[number // 2])], list(map(held.index, each))
                )
            )
        return made
    if group == lanes or len(vectors) < 3:
        return [picked(vectors, each) for each in picks]
    # With an odd number of channels, a shuffle for each vector will do, and the rest is blending.
    if all(len({at % group for at in each}) == group for each in picks):
        blends = [opaque(picked(vectors, sorted(each, key=lambda at: at % group))) for each in picks]
        return [picked([blend], [at % group for at in each]) for blend, each in zip(blends, picks)]
    moved = {(at // group, lane): at for each in picks for lane, at in enumerate(each)}
    if len(moved) == len(picks) * group == len(vectors) * group:
        ready = [
            opaque(picked(vectors, [moved[n, lane] for lane in range(group)])) for n in range(len(vectors))
        ]
        return [picked(ready, [at - at % group + lane for lane, at in enumerate(each)]) for each in picks]
    return [opaque(picked(vectors, each)) for each in picks]


def _group(source: DType, lanes: int) -> int:
    """The lanes that one instruction can shuffle at will: a register's, or else those in 16 bytes."""
    here, size = target(), source.itemsize
    is_free = size >= 4 or (here.has_masks and (size == 2 or "avx512vbmi" in here.features))
    return lanes if is_free or source.kind == "b" else min(lanes, 16 // size)


@kernel
def _shuffles(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    grid: Grid,
    length: Int,
    x_planes: Sequence[Int],
    y_planes: Sequence[Int],
    *,
    source: PixelLayout,
    result: PixelLayout,
    lanes: int,
    adds_zero: bool,
    is_far: bool,
) -> None:
    x_step, y_step = source.step * source.dtype.itemsize, result.step * result.dtype.itemsize
    origin, group = dict(zip(result.places, source.places)), _group(source.dtype, lanes)
    for x_offset, y_offset, first in grid.walk(tasks.start, tasks.stop):
        x_row, y_row = x + x_offset, y + y_offset
        for at in cover(minimum(first + _PIECE, length), lanes, first):
            pixels = x_row + at * x_step
            if is_far:
                for plane in x_planes:
                    (pixels + plane).will_read(lanes * x_step)
                for plane in y_planes:
                    (y_row + plane + at * y_step).will_write(lanes * y_step)
            vectors, found = _load([pixels + plane for plane in x_planes], source, lanes, group)
            places = [origin.get((plane, i)) for plane in range(len(y_planes)) for i in range(result.step)]
            picks = [
                found[place[0], place[1] + pixel * source.step] if place else len(vectors) * group
                for first in range(0, len(places), result.step)
                for pixel in range(group)
                for place in places[first : first + result.step]
            ]
            vectors += [constant(0, vectors[0].dtype, lanes)] * (None in places)
            made = _pick_in_groups(
                vectors, [picks[i : i + group] for i in range(0, len(picks), group)], group
            )
            for plane, start in enumerate(y_planes):
                groups = [
                    split(each, group) for each in made[plane * result.step : (plane + 1) * result.step]
                ]
                parts, count = [part for turn in zip(*groups) for part in turn], lanes // group
                for i in range(result.step):
                    vector = y_row + start + (at * result.step + i * lanes) * result.dtype.itemsize
                    vector.store(
                        plus_zero(concat(parts[i * count : (i + 1) * count]), adds_zero), result.dtype
                    )


def _places(
    lengths: Sequence[int], strides: Sequence[int], step: int, dtype: DType
) -> tuple[PixelLayout, list[int]]:
    """Strides shorter than the step are compiled in; the others make planes, whose offsets are returned."""
    size, step = dtype.itemsize, int(step)
    near = [abs(stride) < abs(step) and stride % size == 0 for stride in strides]
    planes: dict[tuple[int, ...], int] = {}
    places = []
    for index in itertools.product(*map(range, lengths)):
        far = tuple(0 if is_near else i for i, is_near in zip(index, near))
        within = sum(i * stride for i, stride, is_near in zip(index, strides, near) if is_near)
        places.append((planes.setdefault(far, len(planes)), int(within) // size))
    return PixelLayout(dtype, step // size, tuple(places)), [
        sum(map(operator.mul, far, strides)) for far in planes
    ]


def shuffles(move: Move, zeroed_block: int = 0, most: int = MOST_ELEMENTS) -> Step | None:
    """Applies if some long axis takes short steps in both arrays, and leaves no gaps in the target.

    If the target's pixels are the first lanes of dense blocks, `zeroed_block` bytes long, the rest is zeroed.
    """
    sizes = move.source.itemsize, move.target.itemsize
    close = [
        axis
        for axis in move.axes
        if all(
            0 < abs(step) <= _LONGEST_STEP * size and step % size == 0 for step, size in zip(axis[1:], sizes)
        )
    ]
    along = max(close, key=lambda axis: axis.length, default=None)
    if along is None or along.length < 4 or (zeroed_block and along.target != zeroed_block):
        return None
    lanes = fitting_lanes(along.length, target().lanes(move.widest))
    inner = [
        axis for axis in move.axes if axis.target < along.target or 0 < abs(axis.source) < abs(along.source)
    ]
    elements = math.prod(axis.length for axis in inner) * move.run
    if elements > most or (elements * along.length < _SHORTEST_ROW and not zeroed_block):
        return None
    lengths, x_strides, y_strides = zip(*inner, MoveAxis(move.run, *sizes))
    source, x_planes = _places(lengths, x_strides, along.source, move.source)
    result, y_planes = _places(lengths, y_strides, along.target, move.target)
    dense = set(itertools.product(range(len(y_planes)), range(result.step)))
    if not (set(result.places) <= dense if zeroed_block else set(result.places) == dense):
        return None
    outer = [axis for axis in move.axes if axis is not along and axis not in inner]
    pieces = (-(-along.length // _PIECE), 0, 0, _PIECE)  # a third "array" counts pixels
    grid = Grid.of(*zip(*[(*axis, 0) for axis in outer], pieces))
    work = Work(grid.size, move.cost)
    is_far = move.is_far and along.length * along.target >= _LONG_ROW
    guess = move.streams or target().vector_bytes == CACHE_LINE
    is_far = is_far and choose("shuffles", (guess, not guess), move.cost, source, result)
    return _shuffles(
        work,
        move.x,
        move.y,
        grid,
        along.length,
        x_planes,
        y_planes,
        source=source,
        result=result,
        lanes=lanes,
        adds_zero=move.adds_zero,
        is_far=is_far,
    )
