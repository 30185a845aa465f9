"""Results whose chunks each read a box anywhere in an input, as a rotation's do.

A box is joined from the parts of chunks that it meets, each cut out by a task of its own. Dask's order would
leave most parts of a large array waiting in memory, so there each box has its own reading where that is safe:
straight from a stored array, or else of its chunks.
"""

from __future__ import annotations

import bisect
import itertools
import math
import pickle
from collections.abc import Iterable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import dask
import numpy as np
from dask.array.core import Array, from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from stridewise._dispatch.dask.chunks import HELD_BYTES, MAX_CHUNKS
from stridewise._dispatch.dask.pieces import Pieces, Spans, as_declared, part_of
from stridewise._dispatch.dask.reads import is_in_memory
from stridewise._dispatch.dask.reread import SecondReading, relabelled
from stridewise._dispatch.numpy import NDArray, runner_for
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Shape, nbytes, region_shape, whole_region
from stridewise._problems.guided import Guided
from stridewise._runtime.threads import threads

Chunks = tuple[Shape, ...]

_CHUNKS_A_TASK = 6  # what it may hold: a rotation's box is three or four
_WORTH_HALVING = 0.8  # of the memory that a task holds


@dataclass(frozen=True)
class _Cut:
    dtype: DType
    held: Region
    part: Region

    def __call__(self, chunk: Any) -> NDArray:
        return part_of(as_declared(chunk, region_shape(self.held), self.dtype), self.part, self.held).copy()


@dataclass(frozen=True)
class _Join:
    dtype: DType
    spans: Spans
    box: Region

    def __call__(self, *parts: Any) -> NDArray:
        if not parts:
            return np.empty(region_shape(self.box), self.dtype)
        return Pieces(self.dtype, self.spans, parts).read(self.box)


@dataclass(frozen=True)
class _Run:
    problem: Guided
    narrows: bool  # the guide was not at hand before

    def __call__(self, *arrays: NDArray) -> NDArray:
        problem = self.problem
        arrays = tuple([as_declared(x, *wanted[:2]) for x, wanted in zip(arrays, problem.inputs)])
        if self.narrows and problem.guide is not None:
            whole = whole_region(problem.outputs[0].shape)
            problem, needs = problem.restrict_knowing(whole, arrays[problem.guide])
            arrays = tuple([array[need] for array, need in zip(arrays, needs)])
        with threads(1):  # Dask has a thread for each core already
            return runner_for(problem)(*arrays)


def lazy_result(label: str, problem: Guided, inputs: list[Any], given: list[Any]) -> Any:
    """Of a problem with one output. `given` has each of the inputs that came as a NumPy array, else None."""
    (result,) = problem.outputs
    meta = np.empty((0,) * len(result.shape), result.dtype)
    if 0 in result.shape:
        return from_array(np.empty(result.shape, result.dtype), -1)
    guide = None if problem.guide is None else given[problem.guide]

    def restricted(box: Region) -> Any:
        return problem.restrict(box) if guide is None else problem.restrict_knowing(box, guide)

    lazy = {place: x for place, x in enumerate(inputs) if given[place] is None}
    largest = max([math.prod(x.chunksize) * x.dtype.itemsize for x in lazy.values()], default=0)
    limit = max(parse_bytes(dask.config.get("array.chunk-size")), _CHUNKS_A_TASK * largest)
    chunks: Chunks = ()
    finer = _followed_chunks(problem, lazy)
    while finer != chunks:
        chunks, boxes = finer, _boxes(finer)
        parts, needs = zip(*map(restricted, boxes))
        _, worst = max(zip(parts, boxes), key=lambda pair: _held_bytes(pair[0]))
        finer = _finer_chunks(problem, chunks, worst, limit, restricted)

    name = f"{label}-{tokenize(pickle.dumps((problem, chunks)), *(x.name for x in inputs))}"
    tasks: dict[Any, Any] = {}
    keys = [_read(x, own, f"{n}-{name}", tasks) for n, (x, own) in enumerate(zip(inputs, zip(*needs)))]
    for place, part, *own in zip(np.ndindex(*map(len, chunks)), parts, *keys):
        tasks[name, *place] = (_Run(part, guide is None), *own)
    return Array(HighLevelGraph.from_collections(name, tasks, inputs), name, chunks, meta=meta)


def _followed_chunks(problem: Guided, lazy: dict[int, Any]) -> Chunks:
    """Along each axis, as many as a lazy input has."""
    chunks = []
    for axis, length in enumerate(problem.outputs[0].shape):
        sources = [(x, problem.sources_in(place)[axis]) for place, x in lazy.items()]
        model = max([x.chunks[at] for x, at in sources if at is not None], key=len, default=(length,))
        is_kept = sum(model) == length and 0 not in model
        chunks.append(model if is_kept else _even(length, -(-max(model) * length // sum(model))))
    return tuple(chunks)


def _boxes(chunks: Chunks) -> list[Region]:
    if (count := math.prod(map(len, chunks))) > MAX_CHUNKS:
        raise MemoryError(
            f"a result of shape {tuple(map(sum, chunks))} takes {count} chunks, "
            f"and the limit is {MAX_CHUNKS}; raise Dask's setting array.chunk-size"
        )
    edges = [itertools.pairwise([0, *itertools.accumulate(row)]) for row in chunks]
    return list(itertools.product(*[itertools.starmap(slice, row) for row in edges]))


def _held_bytes(part: Guided) -> int:
    """A result that is stored is copied on its way."""
    return sum(map(nbytes, (*part.inputs, *part.outputs, *part.outputs)))


def _finer_chunks(problem: Guided, chunks: Chunks, box: Region, limit: int, restricted: Any) -> Chunks:
    """Halved until the task of this box holds no more than the limit, or until halving does not help."""
    finer, free = list(chunks), [axis for axis, source in enumerate(problem.sources) if source is not None]
    while (size := _held_bytes(restricted(box)[0])) > limit:
        trials = []
        for axis in free:
            start, stop = box[axis].start, box[axis].stop
            if (middle := (start + stop + 1) // 2) < stop:
                halves = [
                    (*box[:axis], slice(*ends), *box[axis + 1 :])
                    for ends in ((start, middle), (middle, stop))
                ]
                held, worse = max(
                    [(_held_bytes(restricted(half)[0]), half) for half in halves], key=itemgetter(0)
                )
                trials.append((held, start - stop, axis, worse))
        if not trials or min(trials)[0] > _WORTH_HALVING * size:
            break
        _, _, axis, box = min(trials)
        finer[axis] = _even(sum(chunks[axis]), -(-max(finer[axis]) // 2))
    return tuple(finer)


def _even(length: int, side: int) -> Shape:
    return (side,) * (length // side) + (length % side,) * bool(length % side)


def _read(x: Any, boxes: tuple[Region, ...], name: str, tasks: dict[Any, Any]) -> list[Any]:
    """Add the tasks that give these boxes of `x`, and return the key of each."""
    edges = [[0, *itertools.accumulate(map(int, lengths))] for lengths in x.chunks]
    ends = [tuple([(part.start, part.stop) for part in box]) for box in boxes]
    keys = {own: (f"box{name}", number) for number, own in enumerate(dict.fromkeys(ends))}
    is_cut = not is_in_memory(x)
    again = SecondReading(x) if is_cut and x.nbytes > HELD_BYTES else None
    for own, key in keys.items():
        numbers, box = list(map(_chunks_met, edges, own)), _region(own)
        spans = [[(marks[n], marks[n + 1]) for n in row] for marks, row in zip(edges, numbers)]
        parts: list[Any] = [(x.name, *place) for place in itertools.product(*numbers)]
        wholes = list(itertools.product(*spans))
        if again and parts:
            if direct := again.box_tasks(dict(zip(parts, map(_region, wholes))), box, key):
                tasks.update(direct)
                continue
            if copies := again.tasks(parts, label := tokenize(key)):
                tasks.update(copies)
                parts = [relabelled(part, label) for part in parts]
        if is_cut:
            spans = [[(max(a, low), min(b, high)) for a, b in row] for row, (low, high) in zip(spans, own)]
            for at, (whole, kept) in enumerate(zip(wholes, itertools.product(*spans))):
                if kept != whole:
                    cut = _Cut(x.dtype, _region(whole), _region(kept))
                    tasks[f"part{name}", key[1], at] = (cut, parts[at])
                    parts[at] = (f"part{name}", key[1], at)
        tasks[key] = (_Join(x.dtype, tuple(map(tuple, spans)), box), *parts)
    return [keys[own] for own in ends]


def _region(ends: Iterable[tuple[int, int]]) -> Region:
    return tuple(itertools.starmap(slice, ends))


def _chunks_met(edges: list[int], part: tuple[int, int]) -> list[int]:
    start, stop = part
    near = range(bisect.bisect_right(edges, start) - 1, bisect.bisect_left(edges, stop))
    return [n for n in near if max(edges[n], start) < min(edges[n + 1], stop)]
