"""Where tiles lie, and the order in which they are visited."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry import arguments
from stridewise._geometry.spec import Region, Shape, whole_region


class Line(NamedTuple):
    """The tiles along one spatial axis."""

    axis: int
    length: int
    size: int
    starts: tuple[int, ...]

    @staticmethod
    def of(axis: int, length: int, size: int, overlap: Any) -> Line:
        if isinstance(overlap, float | np.floating) and 0 <= overlap < 1:
            step = max(math.floor(size * (1 - float(overlap)) + 1e-9), 1)
        elif isinstance(overlap, float | np.floating):
            raise ValueError(f"overlap is {overlap}; give a whole number, or a fraction from 0 to below 1")
        else:
            step = size - arguments.whole("overlap", overlap, 0, size - 1)
        last = max(length - size, 0)
        return Line(axis, length, size, (*range(0, last, step), last))

    @property
    def kept(self) -> int:
        """A tile's length without its padding."""
        return min(self.size, self.length)

    def span(self, number: int) -> slice:
        return slice(self.starts[number], self.starts[number] + self.kept)

    def answered(self, size: int) -> Line:
        """The same tiles in the result, where each is `size` long."""
        factor = Fraction(size, self.size)
        places = [place * factor for place in (self.length, *self.starts)]
        if not size or 1 not in factor.as_integer_ratio() or any(place.denominator > 1 for place in places):
            raise ValueError(
                f"fn turned a tile's length {self.size} into {size}; it must multiply it by a whole number, "
                f"or divide it by one that also divides the step between tiles and the length {self.length}"
            )
        return Line(self.axis, int(places[0]), size, tuple(map(int, places[1:])))


class Tile(NamedTuple):
    group: Region  # the items of the batch axes that go through the bands together, and all of other axes
    item: tuple[Any, ...]  # this tile's item within the group: an index on batch axes, else a whole slice
    numbers: tuple[int, ...]  # its place on each line

    def box(self, lines: list[Line], origin: int) -> tuple[Any, ...]:
        """Its index in an array of the group's rows from `origin`. Rows before that one are left out."""
        box = list(self.item)
        for line, number in zip(lines, self.numbers):
            box[line.axis] = line.span(number)
        rows = box[lines[0].axis]
        box[lines[0].axis] = slice(max(rows.start - origin, 0), rows.stop - origin)
        return tuple(box)


def tiles(shape: Shape, lines: list[Line], together: dict[int, int]) -> Iterator[Tile]:
    """Band by band along the first line, for `together[axis]` items of each batch axis at a time."""
    groups = [[part] for part in whole_region(shape)]
    for axis, count in together.items():
        groups[axis] = [slice(at, min(at + count, shape[axis])) for at in range(0, shape[axis], count)]
    for group in itertools.product(*groups):
        items: list[Any] = [
            range(part.stop - part.start) if axis in together else [slice(None)]
            for axis, part in enumerate(group)
        ]
        for band in range(len(lines[0].starts)):
            for item in itertools.product(*items):
                for others in itertools.product(*(range(len(line.starts)) for line in lines[1:])):
                    yield Tile(group, item, (band, *others))
