"""Dask arrays: a lazy result, each of whose chunks is the problem restricted to that chunk."""

from __future__ import annotations

import functools
import itertools
import math
import pickle
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import Array, from_array
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from stridewise._dispatch.call import Call, pack
from stridewise._dispatch.dask.boxes import lazy_result
from stridewise._dispatch.dask.chunks import Merged, output_edges
from stridewise._dispatch.dask.expressions import as_expression, as_graph
from stridewise._dispatch.dask.ranges import lazy_range, read_again
from stridewise._dispatch.dask.reads import Reads
from stridewise._dispatch.dask.tasks import Chunk
from stridewise._dispatch.numpy import as_ndarray
from stridewise._dispatch.request import Planner
from stridewise._geometry.spec import Spec, spec, whole_region
from stridewise._problems.clip import Range
from stridewise._problems.clipped import Clipped
from stridewise._problems.guided import Guided
from stridewise._problems.stages import Stage

_LAZY = (Array, da.Array)  # two classes under `array.query-planning`


def spec_of(name: str, array: Any) -> Spec:
    if not isinstance(array, _LAZY):
        array = as_ndarray(name, array)
    elif isinstance(array._meta, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array, and its mask would be lost; use da.ma.filled({name})")
    elif any(map(math.isnan, array.shape)):
        raise ValueError(
            f"{name} has the unknown shape {array.shape}; call {name}.compute_chunk_sizes() first"
        )
    return spec(tuple(map(int, array.shape)), array.dtype)


def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return False


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    if out is not None:
        raise TypeError("out is given with a Dask array, whose result is lazy; use da.store(result, out)")
    specs, request = tuple(map(spec_of, planner._names, arrays)), planner._request()
    planner._job([x.shape for x in specs], tuple([x.dtype for x in specs]))  # a plan refuses other shapes
    call = request.call(specs)
    results = call.results
    if 0 in results[0].shape and not isinstance(call.problem, Guided):
        return pack(call.pair, [da.zeros(shape, dtype=dtype, chunks=-1) for shape, dtype, _ in results])
    model = next(array for array in arrays if isinstance(array, _LAZY))
    inputs = [as_graph(x) if isinstance(x, _LAZY) else _as_dask(np.asarray(x), model) for x in arrays]
    if isinstance(call.problem, Guided):
        given = [None if isinstance(x, _LAZY) else np.asarray(x) for x in arrays]
        lazy = [
            lazy_result(
                request.operator.name, problem, [inputs[at] for at in places], [given[at] for at in places]
            )
            for problem, places in call.problem.apart()
        ]
    elif isinstance(call.problem, Clipped):
        lazy = [_lazy_stages(request.operator.name, call.problem.stages, inputs[0])]
    else:
        lazy = _lazy_results(request.operator.name, call, inputs)
    return pack(call.pair, lazy if isinstance(model, Array) else list(map(as_expression, lazy)))


def _as_dask(array: np.ndarray[Any, Any], model: Any) -> Any:
    chunks = model.chunks if array.shape == model.shape else "auto" if array.size else -1
    return from_array(array, chunks, name=False)


def _lazy_stages(label: str, stages: list[Stage], x: Any) -> Any:
    """Each stage is a Dask array of its own. Those that lead to a range start from a second reading."""

    @functools.cache
    def array(place: int, for_range: bool) -> Any:
        if not place:
            return read_again(x) if for_range else x
        problem, reads = stages[place - 1]
        if isinstance(problem, Range):
            return lazy_range(problem, array(reads[0], True))
        return _lazy_results(label, Call(problem), [array(read, for_range) for read in reads])[0]

    return array(len(stages), False)


def _lazy_results(label: str, call: Call, inputs: list[Any]) -> list[Any]:
    problem, results = call.problem, call.results
    output = Merged.of(results[0].shape, problem.outputs[0].shape)
    views = tuple(Merged.of(x.shape, inner.shape) for x, inner in zip(inputs, problem.inputs))
    edges = output_edges(problem, output, inputs[0], views[0])
    parts = [list(itertools.starmap(slice, itertools.pairwise(marks))) for marks in edges]
    name = f"{label}-{tokenize(pickle.dumps((problem, output, edges)), *(x.name for x in inputs))}"

    # What a chunk reads along an axis depends on its place along one axis, so one restriction serves a slab.
    whole = whole_region(output.shape)
    slabs = [
        [problem.restrict(output.inner_box((*whole[:axis], part, *whole[axis + 1 :])))[1] for part in row]
        for axis, row in enumerate(parts)
    ]
    everything = problem.restrict(output.inner_box(whole))[1]
    reads = [
        Reads(x, f"rim{n}-{name}", view.box(everything[n]), [[view.box(s[n]) for s in row] for row in slabs])
        for n, (x, view) in enumerate(zip(inputs, views))
    ]

    places = list(itertools.product(*(range(len(row)) for row in parts)))
    tasks = {}
    for place, box in zip(places, itertools.product(*parts)):
        spans, keys = zip(*[read.at(place) for read in reads])
        tasks[name, *place] = (Chunk(problem, output, box, views, spans), *itertools.chain(*keys))

    graph = HighLevelGraph.merge(*(read.graph() for read in reads))
    below = {layer for read in reads for layer in read.layers}
    graph = _with_layer(graph, name, tasks, below)
    chunks = tuple(tuple(part.stop - part.start for part in row) for row in parts)
    if len(results) == 1:
        return [Array(graph, name, chunks, meta=_meta(results[0]))]
    arrays = []
    for number, result in enumerate(results):
        own = f"{label}{number}-{name.rpartition('-')[2]}"
        picks = {(own, *place): (getitem, (name, *place), number) for place in places}
        arrays.append(Array(_with_layer(graph, own, picks, {name}), own, chunks, meta=_meta(result)))
    return arrays


def _with_layer(graph: HighLevelGraph, name: str, tasks: dict[Any, Any], below: set[str]) -> HighLevelGraph:
    return HighLevelGraph({**graph.layers, name: tasks}, {**graph.dependencies, name: below})


def _meta(result: Spec) -> np.ndarray[Any, Any]:
    return np.empty((0,) * len(result.shape), result.dtype)
