"""Resizing a source that is read once, a block at a time.

Most outputs read a single block, and are computed as it passes. The others lie on a *seam* between blocks.
Each block leaves the few layers that those read, and the last block to reach a seam computes its outputs.
"""

from __future__ import annotations

import bisect
import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stridewise._images import blocks
from stridewise._images.blocks import Box, Lazy, Shape
from stridewise._images.job import Job
from stridewise._images.windows import Windows


class _Seam:
    """A slab of the result, and the slab of the source that it reads."""

    def __init__(self, outputs: Box, inputs: Box, allocate: Callable[[Shape], Any]) -> None:
        self.outputs, self._inputs, self._allocate = outputs, inputs, allocate
        self._missing, self._lock = math.prod(blocks.shape_of(inputs)), threading.Lock()
        self._layers: Any = None

    def take(self, box: Box, block: NDArray[Any]) -> bool:
        """Keeps its part of a block. Tells whether that was the last."""
        part = blocks.shared(box, self._inputs)
        if min(blocks.shape_of(part)) <= 0:
            return False
        with self._lock:
            if self._layers is None:
                self._layers = self._allocate(blocks.shape_of(self._inputs))
        self._layers[blocks.within(part, self._inputs)] = block[blocks.within(part, box)]
        with self._lock:
            self._missing -= math.prod(blocks.shape_of(part))
            return self._missing == 0

    def finish(self, windows: Windows, result: Any) -> None:
        layers, self._layers = self._layers, None
        shape = blocks.shape_of(self.outputs)
        for_each = np.maximum(np.divide(layers.shape, shape), 1).prod() * layers.dtype.itemsize
        for box in blocks.pieces(
            self.outputs, blocks.grown([1] * len(shape), shape, blocks.BLOCK_BYTES / for_each)
        ):
            result[box] = windows.compute(box, lambda need: layers[blocks.within(need, self._inputs)])
        if not isinstance(layers, np.ndarray):
            layers.path.unlink()


def swept(source: Lazy, windows: Windows, block: Shape, job: Job) -> Any:
    """The result, in memory or in a scratch file. `block` is whole chunks."""
    inner, seams = [], list[_Seam]()
    for axis, (length, step) in enumerate(zip(source.shape, block)):
        inner.append(
            {at: _within(windows, axis, at, min(at + step, length)) for at in range(0, length, step)}
        )
        seams += _seams(source, windows, axis, list(inner[axis].values()), job, is_outermost=not seams)
    result = job.buffer(windows.shape, windows.dtype)

    def visit(box: Box) -> None:
        values, outputs = source[box], tuple(row[span.start] for row, span in zip(inner, box))
        if min(blocks.shape_of(outputs)) > 0:
            result[outputs] = windows.compute(outputs, lambda need: values[blocks.within(need, box)])
        for seam in seams:
            if seam.take(box, values):
                seam.finish(windows, result)

    job.each_block(visit, source, block, "resizing")
    return job.finished(result)


def _within(windows: Windows, axis: int, start: int, stop: int) -> slice:
    """The outputs along an axis that read only the inputs from `start` to `stop`."""
    reads, outputs = functools.partial(windows.reads, axis), range(windows.shape[axis])
    first = bisect.bisect_left(outputs, start, key=lambda at: reads(slice(at, at + 1)).start)
    last = bisect.bisect_right(outputs, stop, first, key=lambda at: reads(slice(at, at + 1)).stop)
    # An output that skips taps of weight 0 may read less far than the one before it.
    while first < last and reads(slice(first, last)).start < start:
        first += 1
    while first < last and reads(slice(first, last)).stop > stop:
        last -= 1
    return slice(first, last)


def _seams(
    source: Lazy, windows: Windows, axis: int, inner: list[slice], job: Job, is_outermost: bool
) -> list[_Seam]:
    """The gaps between the blocks' own outputs. Those of the outermost axis that is cut end one by one."""
    found = [span for span in inner if span.start < span.stop]
    ends = zip([0, *(span.stop for span in found)], [*(span.start for span in found), windows.shape[axis]])
    # Where blocks are too thin to have outputs of their own, a gap is cut into several seams.
    most = max(-(-windows.shape[axis] // len(inner)), 4)
    gaps = [gap for start, stop in ends for (gap,) in blocks.pieces((slice(start, stop),), (most,))]
    allocate = functools.partial(job.buffer, dtype=source.dtype, at_once=3 if is_outermost else 3 * len(gaps))

    def slab(shape: Shape, span: slice) -> Box:
        return tuple(span if a == axis else slice(0, length) for a, length in enumerate(shape))

    return [
        _Seam(slab(windows.shape, gap), slab(source.shape, windows.reads(axis, gap)), allocate)
        for gap in gaps
    ]
