"""Nested loops, and the tiles of them that are a kernel's tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._jit import Const, Int, Value, loop, maximum, merge_axes, minimum, unravel

Bounds: TypeAlias = "list[tuple[Int, Int]]"  # each loop's first index and count

TASK_BYTES = 96 << 10  # enough to hide a task's set-up, and few enough to share a small job


class Loop(NamedTuple):
    """One loop over an image and its patches. Strides count bytes."""

    length: Any
    image: Any  # along a spatial axis, a kernel that cuts patches counts positions here
    patches: Any
    axis: Any = None  # the number of the spatial axis that it runs along
    window: Any = False  # it runs over the places in a window, not over the grid
    pieces: Any = 1  # how many tiles share it

    @property
    def tile(self) -> int:
        return -(-self.length // self.pieces)

    def argument(self) -> Loop:
        """As a kernel takes it."""
        return self._replace(axis=Const(self.axis))


def merged(loops: Iterable[Loop]) -> list[Loop]:
    """Without loops of one turn, and with neighbours joined unless they are spatial or strides forbid it."""
    turning = [each for each in loops if each.length != 1]
    kept = merge_axes(turning, lambda each: (each.length, each[1:3]) if each.axis is None else None)
    return [each if length is None else each._replace(length=length) for each, length in kept]


def tiled(
    loops: Sequence[Loop], least: Sequence[int], *limits: tuple[Callable[[list[int]], int], int]
) -> list[Loop]:
    """Grow a tile from the `least` lengths, innermost loop first, for as long as it is within the limits.

    Each is a measure of a tile, which grows evenly with each of its lengths, and the most that it may be.
    """
    tile = list(least)
    for at in reversed(range(len(loops))):
        longer, turns = [*tile[:at], tile[at] + 1, *tile[at + 1 :]], loops[at].length
        for measure, most in limits:
            spare = (most - measure(tile)) // maximum(measure(longer) - measure(tile), 1)
            turns = minimum(turns, tile[at] + maximum(spare, 0))
        tile[at] = turns
        if at and turns < loops[at].length:
            break
    return [
        each._replace(pieces=minimum(-(-each.length // size), each.length // floor))
        for each, size, floor in zip(loops, tile, least)
    ]


def tile_bounds(task: Value, loops: Sequence[Loop]) -> Bounds:
    """A task's part of each loop. Parts differ in length by one at most."""
    bounds: Bounds = []
    for piece, each in zip(unravel(task, [each.pieces for each in loops]), loops):
        size, longer = divmod(each.length, each.pieces)
        bounds.append((piece * size + minimum(piece, longer), size + (piece < longer).wrap(size.dtype)))
    return bounds


def nest(bounds: Bounds) -> Iterator[list[Value]]:
    """A loop in the kernel for each pair of bounds. It yields their indices."""
    if not bounds:
        yield []
        return
    first, count = bounds[0]
    for index in loop(first, first + count):
        for inner in nest(bounds[1:]):
            yield [index, *inner]
