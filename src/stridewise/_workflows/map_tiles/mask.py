"""Which tiles a mask wants, and which boxes those cover."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._geometry.spec import Region

NDArray: TypeAlias = "np.ndarray[Any, Any]"


def fetched(part: Any) -> NDArray:
    """A slice of a stored array, in memory. Under Dask's query planning, NumPy cannot compute one."""
    return np.asarray(part.compute() if hasattr(part, "__dask_graph__") else part)


def tiles_that_meet(mask: Any, spans: list[list[slice]]) -> NDArray:
    """For each tile, whether it meets a true element of the mask, stretched over the array."""
    rows, *others = (
        [(span.start * count // row[-1].stop, -(-span.stop * count // row[-1].stop)) for span in row]
        for row, count in zip(spans, mask.shape)
    )
    return np.array([_any_within(fetched(mask[start:stop]).any(0), others) for start, stop in rows])


def _any_within(values: Any, ranges: Sequence[Sequence[tuple[int, int]]]) -> NDArray:
    """For each box of these ranges, one on each axis, whether any value in it is true."""
    for row in ranges:
        values = np.stack([values[start:stop].any(0) for start, stop in row], -1)
    return values


class Coverage:
    """The ends of the spans cut the array into cells. A wanted tile covers a cell whole or not at all."""

    def __init__(self, wanted: NDArray, spans: list[list[slice]]) -> None:
        self._edges, tiles = [], []
        for row in spans:
            starts, stops = [span.start for span in row], [span.stop for span in row]
            self._edges.append(edges := sorted({*starts, *stops}))
            tiles.append([(bisect.bisect(stops, at), bisect.bisect(starts, at)) for at in edges[:-1]])
        self._cells = _any_within(wanted, tiles)

    def boxes(self, start: int, stop: int, is_covered: bool) -> Iterator[Region]:
        """Boxes that make up what is covered, or what is not, from `start` to `stop` on the first axis."""
        edges = self._edges[0]
        first, last = bisect.bisect(edges, start) - 1, bisect.bisect_left(edges, stop)
        clipped = [start, *edges[first + 1 : last], stop]
        return _boxes(self._cells[first:last] == is_covered, [clipped, *self._edges[1:]])


def _boxes(cells: NDArray, edges: list[list[int]]) -> Iterator[Region]:
    """Equal neighbours along the first axis share their boxes."""
    flat = cells.reshape(len(cells), -1)
    cuts = [0, *(np.flatnonzero((flat[1:] != flat[:-1]).any(1)) + 1), len(cells)]
    for first, last in itertools.pairwise(cuts):
        if flat[first].any():
            for box in _boxes(cells[first], edges[1:]) if cells.ndim > 1 else [()]:
                yield slice(edges[0][first], edges[0][last]), *box
