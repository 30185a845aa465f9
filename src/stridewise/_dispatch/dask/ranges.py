"""The range of a Dask array, as a lazy reduction."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.array.core import Array
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph

from stridewise._dispatch.dask.chunks import HELD_BYTES
from stridewise._dispatch.dask.pieces import as_declared
from stridewise._dispatch.dask.reads import is_in_memory
from stridewise._dispatch.dask.reread import SecondReading, relabelled
from stridewise._dispatch.numpy import NDArray, runner_for
from stridewise._geometry.spec import spec
from stridewise._problems.clip import Range
from stridewise._runtime.threads import threads


@dataclass(frozen=True)
class _ChunkRange:
    problem: Range

    def __call__(self, chunk: Any) -> NDArray:
        with threads(1):  # Dask has a thread for each core already
            return runner_for(self.problem)(as_declared(chunk, *self.problem.x[:2]))


def _joined(*parts: NDArray) -> NDArray:
    limits = np.stack(parts)
    return np.stack([limits[..., 0].min(0), limits[..., 1].max(0)], -1)


def lazy_range(problem: Range, x: Any) -> Any:
    label, ((shape, dtype, _),) = tokenize(problem.axes, x.name), problem.outputs
    tasks, groups = dict[Any, Any](), dict[Any, list[Any]]()
    for place, lengths in zip(np.ndindex(x.numblocks), itertools.product(*x.chunks)):
        if all(lengths[axis] for axis in problem.axes):
            part = replace(problem, x=spec(tuple(map(int, lengths)), x.dtype))
            tasks[key := (f"chunk-range-{label}", *place)] = (_ChunkRange(part), (x.name, *place))
            sample = [0 if axis in problem.axes else at for axis, at in enumerate(place)]
            groups.setdefault((f"range-{label}", *sample, 0), []).append(key)
    tasks |= {key: (_joined, *parts) for key, parts in groups.items()}
    chunks = [(1,) if axis in problem.axes else row for axis, row in enumerate(x.chunks)]
    graph = HighLevelGraph.from_collections(f"range-{label}", tasks, [x])
    return Array(graph, f"range-{label}", (*chunks, (2,)), meta=np.empty((0,) * len(shape), dtype))


def read_again(x: Any) -> Any:
    """`x` under other keys, if it is large and that is safe. Otherwise all of it would wait for its range."""
    label, keys = tokenize("again", x.name), flatten(x.__dask_keys__())
    if x.nbytes <= HELD_BYTES or is_in_memory(x) or not (tasks := SecondReading(x).tasks(keys, label)):
        return x
    name = relabelled(x.name, label)
    return Array(HighLevelGraph.from_collections(name, tasks), name, x.chunks, meta=x._meta)
