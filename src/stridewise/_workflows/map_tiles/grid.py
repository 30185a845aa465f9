"""Where tiles lie, and the order in which they are visited."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry import arguments
from stridewise._geometry.spec import Region, Shape
from stridewise._workflows.map_tiles.mask import NDArray, tiles_that_meet

ALL = slice(None)


def along(axis: int, start: int | None, stop: int | None) -> Region:
    return (*[ALL] * axis, slice(start, stop))


@dataclass(frozen=True)
class Line:
    """The tiles along one spatial axis. Their `size` and `starts` leave out the margin."""

    length: int
    size: int
    margin: int
    starts: tuple[int, ...]

    @staticmethod
    def of(length: int, size: int, overlap: Any, margin: int) -> Line:
        if 2 * margin >= size:
            raise ValueError(f"margin is {margin} on each side, which leaves nothing of a tile of {size}")
        size -= 2 * margin
        if isinstance(overlap, float | np.floating) and 0 <= overlap < 1:
            step = max(math.floor(size * (1 - float(overlap)) + 1e-9), 1)
        elif isinstance(overlap, float | np.floating):
            raise ValueError(f"overlap is {overlap}; give a whole number, or a fraction from 0 to below 1")
        else:
            step = size - arguments.whole("overlap", overlap, 0, size - 1)
        last = max(length - size, 0)
        return Line(length, size, margin, (*range(0, last, step), last))

    @functools.cached_property
    def spans(self) -> list[slice]:
        """What each tile covers."""
        return [slice(start, min(start + self.size, self.length)) for start in self.starts]

    @functools.cached_property
    def reads(self) -> list[slice]:
        """What each tile reads."""
        margin = self.margin
        return [slice(max(s.start - margin, 0), min(s.stop + margin, self.length)) for s in self.spans]

    @property
    def depth(self) -> int:
        """The most tiles that cover one element."""
        starts = np.array(self.starts)
        return int((np.searchsorted(starts, starts + self.size) - np.arange(len(starts))).max())

    def stride_of(self, answer: int) -> int:
        """By how much a model whose answers have this length divides lengths; 1 if it multiplies them."""
        if answer % self.size and self.size % answer:
            given, cut = self.size + 2 * self.margin, f", {self.size} without its margin," * bool(self.margin)
            raise ValueError(
                f"fn turned a tile's length {given}{cut} into {answer}. If it cuts a border, give that as "
                "margin=; it may also multiply or divide the length by a whole number, which must divide it"
            )
        return max(self.size // answer, 1)

    def aligned(self, stride: int) -> Line:
        """With every start at a multiple of `stride`. The last tile may then reach past the end."""
        if len(self.starts) == 1:
            return self
        last = -(-self.starts[-1] // stride) * stride
        step = max(self.starts[1] // stride, 1) * stride if len(self.starts) > 2 else last
        return replace(self, starts=(*range(0, last, step), last))

    def answered(self, size: int) -> Line:
        """The same tiles in the result, where each is `size` long."""
        starts = tuple([start * size // self.size for start in self.starts])
        return Line(-(-self.length * size // self.size), size, 0, starts)


class Tile(NamedTuple):
    group: Region  # the items of the batch axes that go through the bands together
    item: tuple[int, ...]  # this tile's, within the group
    numbers: tuple[int, ...]  # its place on each line


class Run(NamedTuple):
    """Tiles of one stack that follow each other along the last line, evenly spaced and with no padding."""

    group: Region
    item: tuple[int, ...]
    numbers: tuple[int, ...]  # of the first
    places: slice  # in the stack

    def hull(self, spans: list[list[slice]]) -> list[slice]:
        """The box around the tiles, given the spans of those on each line."""
        box = list(map(getitem, spans, self.numbers))
        if more := self.places.stop - self.places.start - 1:
            box[-1] = slice(box[-1].start, spans[-1][self.numbers[-1] + more].stop)
        return box


class Grid:
    def __init__(self, lines: Sequence[Line], items: Shape, together: Shape, mask: Any) -> None:
        """`together` of the `items` of each batch axis make a group."""
        self.lines, self.items, self._together, self._mask = tuple(lines), items, together, mask
        self.wanted: NDArray | None = None  # for each tile, if some are not
        if mask is not None:
            wanted = tiles_that_meet(mask, [line.spans for line in lines])
            self.wanted = None if wanted.all() else wanted

    def aligned(self, strides: Sequence[int]) -> Grid:
        lines = tuple(map(Line.aligned, self.lines, strides))
        return self if lines == self.lines else Grid(lines, self.items, self._together, self._mask)

    def __len__(self) -> int:
        each = (
            math.prod(len(line.starts) for line in self.lines) if self.wanted is None else self.wanted.sum()
        )
        return math.prod(self.items) * int(each)

    def groups(self) -> Iterator[Region]:
        rows = zip(self.items, self._together)
        return itertools.product(
            *[[slice(at, min(at + n, stop)) for at in range(0, stop, n)] for stop, n in rows]
        )

    def tiles(self) -> Iterator[Tile]:
        """Group by group, band by band, item by item, and then in row-major order."""
        others = list(itertools.product(*[range(len(line.starts)) for line in self.lines[1:]]))
        for group in self.groups():
            items = list(itertools.product(*[range(part.stop - part.start) for part in group]))
            for band in range(len(self.lines[0].starts)):
                places = (
                    others if self.wanted is None else [*itertools.compress(others, self.wanted[band].flat)]
                )
                for item, place in itertools.product(items, places):
                    yield Tile(group, item, (band, *place))

    def runs(self, stack: list[Tile]) -> list[Run]:
        if len(stack) == 1:
            return [Run(*stack[0], slice(0, 1))]
        runs, first, following = [], 0, self._following
        for place in range(1, len(stack) + 1):
            group, item, numbers = stack[place - 1]
            if place == len(stack) or stack[place] != (group, item, (*numbers[:-1], following[numbers[-1]])):
                runs.append(Run(*stack[first], slice(first, place)))
                first = place
        return runs

    @functools.cached_property
    def _following(self) -> list[int | None]:
        """For each tile on the last line, the next one if the two may share a run. A run lies in one band."""
        *outer, line = self.lines
        inner = [read.stop - read.start == line.size + 2 * line.margin for read in line.reads] + [False]
        starts = line.starts
        return [
            n + 1 if outer and inner[n] and inner[n + 1] and starts[n + 1] - starts[n] == starts[1] else None
            for n in range(len(starts))
        ]

    def starts_of(self, tile: Tile) -> tuple[Any, ...]:
        """What tells a tile from those of any other grid."""
        return tile.group, tile.item, [line.starts[n] for line, n in zip(self.lines, tile.numbers)]
