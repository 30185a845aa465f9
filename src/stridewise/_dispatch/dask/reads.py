"""Which chunks of one Dask array each chunk of a result depends on.

A chunk of the result needs most of one chunk, and a thin layer of up to 26 others. If it depended on those
whole, a cross-section of the array would wait in memory, and a cluster would send each chunk many times. So
it depends on their rims. A rim is cut from a second reading of its chunk where that is possible and the
cross-section is large: then no chunk waits for any other.
"""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from stridewise._dispatch.dask.chunks import HELD_BYTES
from stridewise._dispatch.dask.pieces import Rim, Spans
from stridewise._dispatch.dask.reread import SecondReading, relabelled
from stridewise._geometry.spec import Region

RIM_BYTES = 1 << 20  # a smaller chunk is not worth a second task
_THIN = 1 / 8  # of a chunk's length


class _Run(NamedTuple):
    """The chunks along one axis that an interval meets."""

    numbers: tuple[int, ...]
    spans: tuple[tuple[int, int], ...]
    thin: tuple[bool, ...]


class Reads:
    def __init__(self, x: Any, rim_name: str, everything: Region, slabs: list[list[Region]]) -> None:
        """The result reads the box `everything`, and its chunks at i on axis a read `slabs[a][i]`."""
        self._x, self._rim_name = x, rim_name
        self._edges = [[0, *itertools.accumulate(map(int, lengths))] for lengths in x.chunks]
        self._chunk_bytes = math.prod(x.chunksize) * x.dtype.itemsize
        self._has_rims = self._chunk_bytes >= RIM_BYTES and not is_in_memory(x)
        self._depths = [[[0, 0] for _ in lengths] for lengths in x.chunks]  # of the rims, from each end
        self._rim_keys: set[tuple[Any, ...]] = set()
        self._runs: list[
            tuple[int | None, list[_Run]]
        ] = []  # for each axis, with the result's axis it follows
        for axis, whole in enumerate(everything):
            along = [a for a, row in enumerate(slabs) if any(box[axis] != whole for box in row)]
            assert len(along) <= 1, "an input axis follows one output axis"
            wanted = [box[axis] for box in slabs[along[0]]] if along else [whole]
            self._runs.append((along[0] if along else None, [self._run(axis, part) for part in wanted]))

    def _run(self, axis: int, part: slice) -> _Run:
        edges = self._edges[axis]
        met = range(bisect.bisect_right(edges, part.start) - 1, bisect.bisect_left(edges, part.stop))
        numbers = [n for n in met if max(edges[n], part.start) < min(edges[n + 1], part.stop)]
        thin = [False] * len(numbers)
        if self._has_rims and len(numbers) > 1:
            first, last = numbers[0], numbers[-1]
            for place, end, depth in (
                (0, 1, edges[first + 1] - part.start),
                (-1, 0, part.stop - edges[last]),
            ):
                if depth <= _THIN * self._x.chunks[axis][numbers[place]]:
                    depths = self._depths[axis][numbers[place]]
                    thin[place], depths[end] = True, max(depths[end], depth)
        return _Run(tuple(numbers), tuple((edges[n], edges[n + 1]) for n in numbers), tuple(thin))

    def at(self, place: tuple[int, ...]) -> tuple[Spans, list[Any]]:
        """The chunks that this chunk of the result reads: their spans on each axis, and their keys."""
        runs = [row[0 if along is None else place[along]] for along, row in self._runs]
        keys = list(itertools.product([self._x.name], *[run.numbers for run in runs]))
        if self._has_rims:
            for index, thin in enumerate(itertools.product(*[run.thin for run in runs])):
                if True in thin:
                    keys[index] = (self._rim_name, *keys[index][1:])
                    self._rim_keys.add(keys[index])
        return tuple([run.spans for run in runs]), keys

    @property
    def layers(self) -> list[str]:
        """The layers of the keys that `at` has given."""
        return [*self._x.__dask_layers__(), *[self._rim_name] * bool(self._rim_keys)]

    def graph(self) -> HighLevelGraph:
        x = self._x
        if not self._rim_keys:
            return x.dask
        counts = sorted(len(depths) for depths in self._depths if any(map(any, depths)))
        section = self._chunk_bytes * math.prod(counts[:-1])
        chunks = {key: (x.name, *key[1:]) for key in sorted(self._rim_keys)}
        label, rims = tokenize(self._rim_name), {}
        if (
            len(counts) > 1
            and section > HELD_BYTES
            and (copies := SecondReading(x).tasks(chunks.values(), label))
        ):
            rims, chunks = copies, {key: relabelled(chunk, label) for key, chunk in chunks.items()}
        below = [] if rims else [x]
        for key, chunk in chunks.items():
            shape = tuple([lengths[n] for lengths, n in zip(x.chunks, key[1:])])
            depths = [row[n] for row, n in zip(self._depths, key[1:])]
            rims[key] = (Rim(shape, x.dtype, depths), chunk)
        return HighLevelGraph.merge(x.dask, HighLevelGraph.from_collections(self._rim_name, rims, below))


def is_in_memory(x: Any) -> bool:
    layer = x.dask.layers.get(x.name)
    first = (x.name, *[0] * x.ndim)
    return layer is not None and layer.is_materialized() and isinstance(layer.get(first), np.ndarray)
