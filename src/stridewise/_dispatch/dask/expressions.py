"""Under Dask's `array.query-planning` an array is an expression, and we work on the graph that it gives."""

from __future__ import annotations

from typing import Any

from dask.array.core import Array
from dask.base import tokenize
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.utils import ensure_dict, key_split


def as_graph(x: Any) -> Any:
    if isinstance(x, Array):
        return x
    x = x.optimize()  # which changes its name, and may change its chunks
    return Array(HighLevelGraph.from_collections(x.name, x.dask), x.name, x.chunks, meta=x._meta)


def as_expression(x: Any) -> Any:
    from dask._collections import new_collection
    from dask.array._array_expr._io import FromGraph

    graph, keys = ensure_dict(x.dask), list(flatten(x.__dask_keys__()))
    # With no token, Dask would hash every chunk that is in memory.
    return new_collection(
        FromGraph(graph, x._meta, x.chunks, keys, key_split(x.name), _determ_token=tokenize(x.name))
    )
