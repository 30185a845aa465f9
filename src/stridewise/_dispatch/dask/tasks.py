"""The task that gives one chunk of a result."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise._dispatch.dask.chunks import Merged
from stridewise._dispatch.dask.pieces import Pieces, Spans, part_of
from stridewise._dispatch.numpy import NDArray, runner_for
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Shape, nbytes, region_shape
from stridewise._problems.base import Problem
from stridewise._runtime.memory import aligned_empty, allocator
from stridewise._runtime.threads import threads

CORE_BYTES = 4 << 20  # less input than this is joined sooner than its shell is planned
_HUGE_PAGE = 2 << 20


@dataclass(frozen=True)
class Chunk:
    """Computes one box of the results, from the chunks or rims of each input in turn."""

    problem: Problem
    output: Merged
    box: Region
    views: tuple[Merged, ...]
    spans: tuple[Spans, ...]

    def __call__(self, *chunks: Any) -> Any:
        inputs = []
        for whole, spans in zip(self.problem.inputs, self.spans):
            count = math.prod(map(len, spans))
            inputs.append(Pieces(whole.dtype, spans, chunks[:count]))
            chunks = chunks[count:]
        box = self.output.inner_box(self.box)
        results = [_empty(region_shape(box), whole.dtype) for whole in self.problem.outputs]
        with threads(1):  # Dask has a thread for each core already
            for region in _around(self._core(box, inputs[0]), box):
                part, needs = self.problem.restrict(region)
                arrays = map(_read, inputs, self.views, needs, [whole.dtype for whole in part.inputs])
                out = tuple([part_of(result, region, box) for result in results])
                runner_for(part)(*arrays, out=out if len(out) > 1 else out[0])
        shaped = tuple([result.reshape(region_shape(self.box)) for result in results])
        return shaped if len(shaped) > 1 else shaped[0]

    def _core(self, box: Region, x: Pieces) -> Region:
        """Most of the box, if that reads a single chunk. Joining chunks costs as much as an operator does."""
        if x.whole is not None:
            return box
        part, (need, *_) = self.problem.restrict(box)
        if nbytes(part.inputs[0]) < CORE_BYTES:
            return box
        view, core = self.views[0], list(box)
        spans = [
            max(row, key=lambda s: min(s[1], p.stop) - max(s[0], p.start))
            for row, p in zip(x.spans, view.box(need))
        ]
        held = view.inner_box(tuple([slice(*span) for span in spans]))
        for _ in range(3):  # each round takes off as many outputs as the inputs that stick out stand for
            for axis, source in enumerate(self.problem.sources):
                if source is not None and need[source].start < need[source].stop:
                    (start, stop), read = (core[axis].start, core[axis].stop), need[source]
                    ratio = (stop - start) / (read.stop - read.start)
                    start += math.ceil(max(held[source].start - read.start, 0) * ratio)
                    stop -= math.ceil(max(read.stop - held[source].stop, 0) * ratio)
                    core[axis] = slice(start, max(start, stop))
            if 2 * math.prod(region_shape(tuple(core))) < math.prod(region_shape(box)):
                break
            need = self.problem.restrict(tuple(core))[1][0]
            if all(have.start <= read.start and read.stop <= have.stop for have, read in zip(held, need)):
                return tuple(core)
        return box


def _empty(shape: Shape, dtype: DType) -> NDArray:
    """A large result starts on a huge page, or it would take hundreds of faults for small ones."""
    size = math.prod(shape) * dtype.itemsize
    return allocator(shape, dtype)() if size < _HUGE_PAGE else aligned_empty(shape, dtype, size, _HUGE_PAGE)


def _around(core: Region, box: Region) -> Iterator[Region]:
    """`core`, then slabs that fill the rest of the box."""
    yield core
    for axis, (inner, outer) in enumerate(zip(core, box)):
        for start, stop in ((outer.start, inner.start), (inner.stop, outer.stop)):
            if start < stop:
                yield (*core[:axis], slice(start, stop), *box[axis + 1 :])


def _read(x: Pieces, view: Merged, need: Region, dtype: DType) -> NDArray:
    """A box of one of the problem's inputs."""
    if 0 in region_shape(need):
        return np.empty(region_shape(need), dtype)
    box = view.box(need)
    hull = view.inner_box(box)
    return part_of(x.read(box).reshape(region_shape(hull)), need, hull)
