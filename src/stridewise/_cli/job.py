"""Computing lazy results, here or on a cluster, behind a progress bar."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

import stridewise as sw


@dataclass(frozen=True)
class Job:
    bars: Progress
    client: Any = None  # of a cluster

    def store(self, data: Any, target: Any, label: str = "writing") -> None:
        """`target[...] = data`. No chunk of `target` may span two chunks of a Dask array."""
        if isinstance(data, np.ndarray) and self.client is None:
            target[...] = data
            return
        import dask.array as da
        from dask.core import flatten
        from dask.highlevelgraph import HighLevelGraph

        data = da.from_array(data, -1, name=False) if isinstance(data, np.ndarray) else data
        boxes = da.core.slices_from_chunks(data.chunks)
        name = f"store-{uuid.uuid4().hex}"
        tasks: dict[Any, Any] = {
            (name, number): (_Store(target, box), key)
            for number, (box, key) in enumerate(zip(boxes, flatten(data.__dask_keys__())))
        }
        graph = HighLevelGraph.from_collections(name, tasks, [data])
        stores = da.Array(graph, name, ((1,) * len(boxes),), dtype=bool)
        bar = self.bars.add_task(label, total=len(boxes))
        run = _run_here if self.client is None else self._run_on_cluster
        run(stores, lambda: self.bars.advance(bar))

    def in_memory(self, data: Any) -> Any:
        if isinstance(data, np.ndarray):
            return data
        whole = np.empty(data.shape, data.dtype)
        self.store(data, whole, "computing")
        return whole

    def _run_on_cluster(self, stores: Any, advance: Callable[[], None]) -> None:
        import distributed

        futures = distributed.futures_of(self.client.persist(stores))
        try:
            for future in distributed.as_completed(futures, loop=self.client.loop):
                future.result()
                advance()
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise OSError(f"the cluster gave up: {error}") from None
        finally:
            self.client.cancel(futures)


@dataclass(frozen=True)
class _Store:
    target: Any
    box: tuple[slice, ...]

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


@contextmanager
def started(scheduler: str | None = None) -> Iterator[Job]:
    console = Console(stderr=True)
    with ExitStack() as stack:
        client = None
        if scheduler is not None:
            from distributed import Client

            client = stack.enter_context(Client(scheduler, set_as_default=False))
        bars = stack.enter_context(Progress(console=console, transient=True, disable=not console.is_terminal))
        yield Job(bars, client)
