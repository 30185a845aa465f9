"""Zarr arrays: reading them, choosing their chunks and writing them."""

from __future__ import annotations

import functools
import importlib
import math
import threading
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numcodecs
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from stridewise._images import blocks
from stridewise._images.blocks import Box, Shape
from stridewise._images.image import Image
from stridewise._images.job import Job

CHUNK_BYTES = 4 << 20
_ZARRS = {
    "codec_pipeline.path": "zarrs.ZarrsCodecPipeline",
    # Our threads each have a block. More chunks at a time would only take more memory.
    "codec_pipeline.chunk_concurrent_minimum": 1,
    "codec_pipeline.chunk_concurrent_maximum": 1,
}
_OPENING = threading.Lock()  # Zarr's settings belong to the whole process


class Storage(NamedTuple):
    """How arrays are written. Lengths are by letter, and an axis that is left out has 1."""

    chunks: dict[str, int] | None = None
    shards: dict[str, int] | None = None
    zarr_format: Any = 3

    def renamed(self, layout: str) -> Storage:
        chunks, shards = (lengths and dict(zip(layout, lengths.values())) for lengths in self[:2])
        return self._replace(chunks=chunks, shards=shards)


class Stored:
    """A stored array, through the zarrs pipeline where that works: it encodes in a third of the time.

    A worker opens the array for itself, and so fails if it does not see the same folder.
    """

    def __init__(self, array: Any) -> None:
        self._store, self._path, self._unit = array.store, array.path, array.shards or array.chunks
        is_plain = array.dtype.isnative and array.order == "C"
        self._is_fast = is_plain and isinstance(array.store, zarr.storage.LocalStore)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_array"}

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return self._array[box]

    def __setitem__(self, box: Box, values: NDArray[Any]) -> None:
        self._array[box] = values

    def store(self, data: Any, job: Job) -> None:
        job.store(data, self, self._unit, f"writing {self._path}")

    def passing(self, data: Any, job: Job, can_sweep: bool) -> Any:
        """The values of `data`, which are stored here: now, or for a sweep while each block is read."""
        source = job.in_whole_units(data, self._unit)
        if not can_sweep or blocks.is_dask(source) or blocks.fits(data.nbytes):
            self.store(source, job)
            return loaded(self._path, zarr.open_array(self._store, path=self._path, mode="r"))

        def read(box: Box) -> NDArray[Any]:
            self[box] = values = source[box]
            return values

        return replace(source, read=read, access="once")

    @functools.cached_property
    def _array(self) -> Any:
        pipeline = _ZARRS if self._is_fast and _has_zarrs() else {}
        mode: Any = "r" if self._store.read_only else "r+"
        with _OPENING, zarr.config.set(pipeline), warnings.catch_warnings(action="ignore"):
            return zarr.open_array(self._store, path=self._path, mode=mode)


@functools.cache
def _has_zarrs() -> bool:
    try:
        importlib.import_module("zarrs")
    except ImportError:
        return False
    return True


def loaded(name: object, array: Any) -> Any:
    return blocks.loaded(name, Stored(array).__getitem__, array.shape, array.dtype, array.chunks)


def storage_of(array: Any, layout: str) -> Storage:
    """Until the axes are named, their numbers stand for their letters."""
    keys = layout or "".join(map(str, range(array.ndim)))
    return Storage(dict(zip(keys, array.chunks)), dict(zip(keys, array.shards or ())) or None)


def default_chunks(image: Image, shards: dict[str, int] | None = None) -> dict[str, int]:
    """About CHUNK_BYTES of one channel and time, in a shape that divides the blocks and the shards."""
    data, layout = image.data, image.layout
    most = CHUNK_BYTES / data.dtype.itemsize
    shape = tuple(1 if a in "TC" and a != layout[-1] else n for a, n in image.lengths.items())
    if shards:
        block = tuple(shards.get(letter, 1) for letter in layout)
        return dict(zip(layout, blocks.halved(block, most, lambda axis, n: n % 2 == 0)))
    if blocks.is_dask(data):
        block = blocks.grown(data.chunksize, shape, most)
    elif isinstance(data, blocks.Lazy) and data.access != "dense":
        block = blocks.grown(data.chunks, shape, blocks.BLOCK_BYTES / data.dtype.itemsize)
    else:
        block = blocks.grown([1] * data.ndim, shape, most)
    return dict(zip(layout, blocks.halved(block, most, lambda a, n: n % 2 == 0 or block[a] == shape[a])))


def created(store: Any, name: str, image: Image, storage: Storage, **options: Any) -> Stored:
    """An empty array for the values of `image`."""
    data, layout = image.data, image.layout
    chunk = tuple((storage.chunks or default_chunks(image, storage.shards)).get(a, 1) for a in layout)
    chunk = _clipped(chunk, data, [1] * data.ndim)
    if storage.zarr_format == 2:
        options["chunk_key_encoding"] = {"name": "v2", "separator": "/"}
    else:
        options["dimension_names"] = list(layout.lower())
    if storage.shards:
        shard = [-(-storage.shards.get(a, 1) // step) * step for a, step in zip(layout, chunk)]
        options["shards"] = _clipped(tuple(shard), data, chunk)
    # On noisy images LZ4 packs as tightly as Zarr's default, and ten times as fast.
    lz4 = {2: numcodecs.Blosc("lz4", 5, 1), 3: BloscCodec(cname="lz4", shuffle="shuffle")}
    array = zarr.create_array(
        store,
        name=name,
        shape=data.shape,
        dtype=data.dtype.name,
        chunks=chunk,
        compressors=lz4[storage.zarr_format],
        fill_value=image.meaning.nodata or 0,
        zarr_format=storage.zarr_format,
        **options,
    )
    return Stored(array)


def _clipped(unit: Shape, data: Any, steps: Any) -> Shape:
    """A large chunk or shard reaches no further past the array than it must: all of it is held in memory."""
    if blocks.fits(math.prod(unit) * data.dtype.itemsize):
        return unit
    return tuple(min(n, -(-length // step) * step) for n, length, step in zip(unit, data.shape, steps))
