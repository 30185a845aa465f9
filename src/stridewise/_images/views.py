"""Views of a NumPy array, a Lazy or a Dask array. What is large is not read until a block of it is needed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stridewise._images.blocks import Box, Lazy, as_dask, as_lazy, boxes, fits, grown, is_dask

_PART = 1 << 18  # elements that are changed at a time, so that NumPy's temporary arrays are small


def with_axis(data: Any, axis: int) -> Any:
    """With a new axis of length 1, whose number is `axis`."""
    new = (*[slice(None)] * axis, None)
    if not isinstance(data, Lazy):
        return data[new]
    shape, chunks = ((*lengths[:axis], 1, *lengths[axis:]) for lengths in (data.shape, data.chunks))
    return replace(data, read=lambda box: data[box[:axis] + box[axis + 1 :]][new], shape=shape, chunks=chunks)


def picked(data: Any, indices: dict[int, int]) -> Any:
    """What lies at one index on each of these axes."""
    if not isinstance(data, Lazy):
        return data[*(indices.get(axis, slice(None)) for axis in range(data.ndim))]
    kept = [axis for axis in range(data.ndim) if axis not in indices]

    def read(box: Box) -> NDArray[Any]:
        parts = dict(zip(kept, box)) | {axis: slice(at, at + 1) for axis, at in indices.items()}
        return data[*(parts[axis] for axis in range(data.ndim))].squeeze(tuple(indices))

    shape, chunks = (tuple(lengths[axis] for axis in kept) for lengths in (data.shape, data.chunks))
    return replace(data, read=read, shape=shape, chunks=chunks)


def mirrored(data: Any, axes: Collection[int]) -> Any:
    backwards = tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(data.ndim))
    if not isinstance(data, Lazy):
        return data[backwards]

    def read(box: Box) -> NDArray[Any]:
        opposite = [slice(n - span.stop, n - span.start) for span, n in zip(box, data.shape)]
        return data[*(opposite[axis] if axis in axes else span for axis, span in enumerate(box))][backwards]

    return replace(data, read=read)


def joined(parts: Sequence[Any], axis: int) -> Any:
    """`np.concatenate`, of parts with one dtype."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts, axis)
    if any(map(is_dask, parts)):
        from dask.array.core import concatenate

        return concatenate(list(map(as_dask, parts)), axis)
    sources = list(map(as_lazy, parts))
    edges = [0, *itertools.accumulate(source.shape[axis] for source in sources)]

    def read(box: Box) -> NDArray[Any]:
        wanted, found = box[axis], []
        for source, (start, stop) in zip(sources, itertools.pairwise(edges)):
            own = slice(max(wanted.start - start, 0), min(wanted.stop, stop) - start)
            if own.start < own.stop:
                found.append(source[*box[:axis], own, *box[axis + 1 :]])
        return np.concatenate(found, axis)

    shape = (*sources[0].shape[:axis], edges[-1], *sources[0].shape[axis + 1 :])
    chunks = tuple(map(max, zip(*(source.chunks for source in sources))))
    is_dense = all(source.access == "dense" for source in sources)
    return Lazy(read, shape, sources[0].dtype, chunks, "dense" if is_dense else "chunks")


def stack(parts: Sequence[Any]) -> Any:
    return joined([with_axis(part, 0) for part in parts], 0)


def pixelwise(data: Any, change: Callable[[NDArray[Any]], NDArray[Any]], channel: int | None = None) -> Any:
    """`change(data)`, block by block if need be.

    With a `channel` axis, `change` gets all of it as the last axis, and may alter its length.
    """

    def apply(block: NDArray[Any]) -> NDArray[Any]:
        if channel is None:
            return change(block)
        return np.moveaxis(change(np.moveaxis(block, channel, -1)), -1, channel)

    def with_channel(values: Sequence[Any], value: Any) -> Any:
        return tuple(value if axis == channel else old for axis, old in enumerate(values))

    before = data.shape[channel or 0]
    sample = apply(np.zeros(with_channel([1] * data.ndim, before), data.dtype))
    after = sample.shape[channel or 0]

    def apply_in_parts(block: NDArray[Any]) -> NDArray[Any]:
        result = np.empty_like(block, sample.dtype, shape=with_channel(block.shape, after))
        for box in boxes(block.shape, grown(with_channel(as_lazy(block).chunks, before), block.shape, _PART)):
            result[with_channel(box, slice(None))] = apply(block[box])
        return result

    if is_dask(data):
        data = data.rechunk(with_channel(data.chunks, -1))
        return data.map_blocks(apply, chunks=with_channel(data.chunks, (after,)), meta=sample[:0])
    shape = with_channel(data.shape, after)
    if isinstance(data, np.ndarray) and fits(math.prod(shape) * sample.itemsize, 4):
        return apply_in_parts(data)
    source = as_lazy(data)

    def read(box: Box) -> NDArray[Any]:
        pixels = apply_in_parts(source[with_channel(box, slice(0, before))])
        return pixels if channel is None else pixels[*[slice(None)] * channel, box[channel]]

    chunks = with_channel(source.chunks, after)
    return replace(source, read=read, shape=shape, dtype=sample.dtype, chunks=chunks)
