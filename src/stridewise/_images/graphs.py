"""Storing a Dask array, on threads or on a cluster."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

import stridewise as sw
from stridewise._images.blocks import Box, Shape


def common_blocks(data: Any, unit: Shape) -> tuple[Shape, ...]:
    """The smallest blocks that are whole blocks of `data` and whole units too."""
    edges = [[0, *itertools.accumulate(lengths)] for lengths in data.chunks]
    shared = [{edge for edge in row if edge % step == 0 or edge == row[-1]} for row, step in zip(edges, unit)]
    return tuple(tuple(np.diff(sorted(row)).tolist()) for row in shared)


def store(data: Any, target: Any, client: Any, track: Callable[[int], Callable[[], None]]) -> None:
    from dask.array.core import Array, slices_from_chunks
    from dask.core import flatten
    from dask.highlevelgraph import HighLevelGraph

    boxes = slices_from_chunks(data.chunks)
    name = f"store-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {
        (name, number): (_Store(target, box), key)
        for number, (box, key) in enumerate(zip(boxes, flatten(data.__dask_keys__())))
    }
    graph = HighLevelGraph.from_collections(name, tasks, [data])
    stores = Array(graph, name, ((1,) * len(boxes),), dtype=bool)
    if client is None:
        _run_here(stores, track(len(boxes)))
    else:
        _run_on_cluster(client, stores, track(len(boxes)))


@dataclass(frozen=True)
class _Store:
    target: Any
    box: Box

    def __call__(self, block: Any) -> Any:
        self.target[self.box] = block
        return np.ones(1, bool)


def _run_here(stores: Any, advance: Callable[[], None]) -> None:
    from dask.callbacks import Callback

    def count(key: Any, *_: Any) -> None:
        if key[0] == stores.name:
            advance()

    # Leaving the pool waits for its tasks, so that none writes into a folder that is being removed.
    with ThreadPoolExecutor(sw.get_num_threads()) as pool, Callback(posttask=count):
        # Under `compute` Dask would leave the array's outer chunks for last, and hold their neighbours' rims.
        stores.persist(scheduler="threads", pool=pool)


def _run_on_cluster(client: Any, stores: Any, advance: Callable[[], None]) -> None:
    import distributed

    futures = distributed.futures_of(client.persist(stores))
    try:
        for future in distributed.as_completed(futures, loop=client.loop):
            future.result()
            advance()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise OSError(f"the cluster gave up: {error}") from None
    finally:
        client.cancel(futures)
