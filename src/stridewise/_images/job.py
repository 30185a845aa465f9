"""Running work block by block, here or on a cluster, with scratch files for what memory cannot hold."""

from __future__ import annotations

import math
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import stridewise as sw
from stridewise._images import blocks, graphs
from stridewise._images.blocks import Box, Shape
from stridewise._images.dense import Dense
from stridewise._images.errors import blaming

MOST_BLOCKS = 2**23
_BUFFER_BLOCKS = 8  # a larger buffer is a scratch file


@dataclass(frozen=True)
class Job:
    scratch: Path  # a folder that is removed afterwards
    client: Any = None  # of a cluster
    # Gets the name of a step and its number of tasks, and gives what to call after each.
    track: Callable[[str, int], Callable[[], None]] = lambda label, total: lambda: None
    open_files: ExitStack = field(default_factory=ExitStack)  # closed before the result takes its place

    def each_block(self, work: Callable[[Box], None], data: Any, block: Shape, label: str) -> None:
        """Fewer at a time if they are large, as shards are. Each then gets more threads."""
        room = 2 * blocks.BLOCK_BYTES * sw.get_num_threads() // (math.prod(block) * data.dtype.itemsize)
        self.run(work, blocks.boxes(data.shape, block), blocks.count(data.shape, block), label, room)

    def run(
        self,
        work: Callable[[Any], None],
        tasks: Iterable[Any],
        count: int,
        label: str,
        most: float = math.inf,
    ) -> None:
        """On other threads, which end their tasks even after a signal: none writes into a removed folder."""
        if count > MOST_BLOCKS:
            raise ValueError(f"an array of this shape takes {count} blocks, and the limit is {MOST_BLOCKS}")
        advance, waiting = self.track(label, count), iter(tasks)
        lock, ended = threading.Lock(), threading.Event()
        workers = int(max(min(sw.get_num_threads(), count, most), 1))
        threads = sw.get_num_threads() // workers

        def take() -> Any:
            with lock:
                return None if ended.is_set() else next(waiting, None)

        def serve() -> None:
            try:
                with sw.threads(threads):
                    for task in iter(take, None):
                        work(task)
                        advance()
            finally:
                ended.set()

        with ThreadPoolExecutor(workers) as pool:
            try:
                futures = [pool.submit(serve) for _ in range(workers)]
                while wait(futures, 0.1).not_done:  # on Windows, Ctrl-C does not end a wait
                    pass
            finally:
                ended.set()
        for future in futures:
            future.result()

    def store(self, data: Any, target: Any, unit: Shape | None = None, label: str = "writing") -> None:
        """`target[...] = data`. `unit` is the target's chunk or shard, which no two tasks may share."""
        data = self.in_whole_units(data, unit or (1,) * data.ndim)
        if blocks.is_dask(data) or self.client is not None:
            graphs.store(blocks.as_dask(data), target, self.client, lambda total: self.track(label, total))
            return

        def copy(box: Box) -> None:
            target[box] = data[box]

        self.each_block(copy, data, blocks.block_of(data), label)

    def in_whole_units(self, data: Any, unit: Shape) -> Any:
        """A Lazy whose chunks are whole units, or a Dask array whose blocks are.

        Where the two grids cut across each other, as planes and cubes do, a layer of the array would wait
        in memory. Such an array passes through a scratch file.
        """
        data, unit = blocks.as_lazy(data), tuple(map(min, unit, data.shape))
        if blocks.is_dask(data):
            common = graphs.common_blocks(data, unit)
            chunk, covering = data.chunksize, tuple(map(max, common))
        else:
            chunk = data.chunks
            covering = tuple(min(-(-n // step) * step, end) for n, step, end in zip(chunk, unit, data.shape))
        most = 2 * max(blocks.BLOCK_BYTES / data.dtype.itemsize, math.prod(unit), math.prod(chunk))
        if math.prod(covering) <= most:
            return data.rechunk(common) if blocks.is_dask(data) else replace(data, chunks=covering)
        if not blocks.is_dask(data) and data.access == "dense":
            return replace(data, chunks=unit)
        if self.has_room(data.nbytes):
            return self.in_whole_units(self.computed(data), unit)
        return blocks.as_dask(data).rechunk(blocks.grown(unit, data.shape, most / 2))

    def in_memory(self, data: Any) -> Any:
        if isinstance(data, np.ndarray):
            return data
        whole = np.empty(data.shape, data.dtype)
        self.store(data, whole, label="computing")
        return whole

    def computed(self, data: Any) -> Any:
        """A copy of which any box is cheap to read."""
        copy = self.buffer(data.shape, data.dtype)
        self.store(data, copy, label="computing")
        return self.finished(copy)

    def whole(self, data: Any) -> Any:
        """A NumPy array, which may be mapped from a scratch file."""
        copy = self.buffer(data.shape, data.dtype)
        self.store(data, copy, label="computing")
        return copy.mapped() if isinstance(copy, Dense) else copy

    def buffer(self, shape: Shape, dtype: np.dtype[Any], at_once: int = 1) -> Any:
        """In memory, if `at_once` of its size fit there."""
        if blocks.fits(at_once * math.prod(shape) * dtype.itemsize, _BUFFER_BLOCKS):
            return np.empty(shape, dtype)
        with blaming(f"a scratch file in {self.scratch.parent}", "write"):
            return Dense(self.scratch_file(), 0, shape, dtype).reserved()

    def finished(self, buffer: Any) -> Any:
        return buffer.loaded(buffer.path) if isinstance(buffer, Dense) else buffer

    def has_room(self, nbytes: float) -> bool:
        """For a buffer. A cluster's workers share none."""
        if self.client is not None:
            return False
        return blocks.fits(nbytes, _BUFFER_BLOCKS) or 3 * nbytes < shutil.disk_usage(self.scratch).free

    def scratch_file(self) -> Path:
        return self.scratch / uuid.uuid4().hex
