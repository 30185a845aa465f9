"""How the result of a call on Dask arrays is cut into chunks."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.utils import parse_bytes

from stridewise._geometry.spec import Region, Shape, region_shape, whole_region
from stridewise._problems.base import Problem

MAX_CHUNKS = 2**23
HELD_BYTES = 128 << 20  # of input that may wait in memory for its neighbours
_DRIFT = 1 / 32  # of a chunk: how far equal chunks of a large result may stray from the input's


class Merged(NamedTuple):
    """A caller's array, each of whose axes is some neighbouring axes of the problem's array.

    A box of such an axis can cut only the first of those axes.
    """

    shape: Shape
    inner: Shape
    groups: tuple[tuple[int, ...], ...]  # without the axes of length 1

    @staticmethod
    def of(shape: Shape, inner: Shape) -> Merged:
        left = (axis for axis, length in enumerate(inner) if length != 1)
        groups = []
        for length in shape:
            group: tuple[int, ...] = ()
            while 0 not in shape and math.prod([inner[axis] for axis in group]) < length:
                group += (next(left),)
            groups.append(group)
        return Merged(tuple(map(int, shape)), inner, tuple(groups))

    def leaders(self) -> list[tuple[int, int, int]]:
        """For each axis that can be cut: itself, its first inner axis, and its elements for each of those."""
        return [
            (axis, group[0], self.shape[axis] // self.inner[group[0]])
            for axis, group in enumerate(self.groups)
            if group
        ]

    def box(self, inner: Region) -> Region:
        """The smallest box that `inner_box` takes, and that holds this box of the problem's array."""
        if self.shape == self.inner:
            return inner
        box = list(whole_region(self.shape))
        for axis, leader, unit in self.leaders():
            box[axis] = slice(inner[leader].start * unit, inner[leader].stop * unit)
        return tuple(box)

    def inner_box(self, box: Region) -> Region:
        if self.shape == self.inner:
            return box
        inner = list(whole_region(self.inner))
        for axis, leader, unit in self.leaders():
            inner[leader] = slice(box[axis].start // unit, box[axis].stop // unit)
        return tuple(inner)


def output_edges(problem: Problem, output: Merged, x: Any, view: Merged) -> list[list[int]]:
    """For each axis of the result, where its chunks start, and its length. They follow the chunks of `x`."""
    used = problem.restrict(whole_region(output.inner))[1][0]
    cuts = {leader: np.cumsum(x.chunks[axis]) / unit for axis, leader, unit in view.leaders()}
    marks = {}
    for _, leader, _ in output.leaders():
        if (source := problem.sources[leader]) is not None:
            start, stop, length = used[source].start, used[source].stop, output.inner[leader]
            inside = [cut - start for cut in cuts.get(source, ()) if start < cut < stop]
            marks[leader] = np.unique([0, *(cut * length / (stop - start) for cut in inside), length])

    element = max(
        sum(result.dtype.itemsize for result in problem.outputs),
        math.prod(region_shape(used)) * x.dtype.itemsize / math.prod(output.inner),
    )
    limit = max(parse_bytes(dask.config.get("array.chunk-size")), math.prod(x.chunksize) * x.dtype.itemsize)
    splits = _splits(marks, output.inner, limit / element)
    count = math.prod(min((len(marks[a]) - 1) * splits[a], output.inner[a]) for a in marks)
    if count > max(MAX_CHUNKS, x.npartitions):
        raise MemoryError(
            f"a result of shape {output.shape} takes {count} chunks, and the limit is {MAX_CHUNKS}; "
            "raise Dask's setting array.chunk-size"
        )

    edges = [[0, length] for length in output.shape]
    for axis, leader, unit in output.leaders():
        if leader in marks:
            known = np.arange(len(marks[leader]))
            finer = np.interp(
                np.arange(known[-1] * splits[leader] + 1) / splits[leader], known, marks[leader]
            )
            edges[axis] = [
                edge * unit for edge in _whole_edges(finer, output.inner[leader], x.nbytes > HELD_BYTES)
            ]
    return edges


def _splits(marks: dict[int, Any], shape: Shape, most: float) -> dict[int, int]:
    """Into how many parts to cut each chunk along each axis, so that none holds more than `most` elements."""
    lengths = [np.diff(marks[axis]).max() if axis in marks else n for axis, n in enumerate(shape)]
    splits = dict.fromkeys(marks, 1)
    while math.prod(map(float, lengths)) > 1.25 * most and (free := [a for a in marks if lengths[a] >= 2]):
        axis = max(free, key=lengths.__getitem__)
        lengths[axis] /= 2
        splits[axis] *= 2
    return splits


def _whole_edges(marks: Any, length: int, is_large: bool) -> list[int]:
    """Equal chunks, which Zarr stores as they are, if the marks are evenly spaced; else the marks, rounded.

    Chunks that stray far from the marks share their inputs, which a large array cannot keep in memory.
    """
    gaps, step = np.diff(marks), max(round(marks[1]), 1)
    is_even = np.allclose(gaps[:-1], gaps[0]) and gaps[-1] <= gaps[0] * (1 + 1e-9)
    strays = abs(step - gaps[0]) * (len(gaps) - 1) > max(1, step * _DRIFT)
    if is_even and not (is_large and strays):
        return [*range(0, length, step), length]
    return sorted({*(int(mark + 0.5) for mark in marks[:-1]), length})
