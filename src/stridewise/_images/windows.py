"""Any box of a resize's result, from just the box of the source that it reads, with the whole call's bits.

The public interface offers this only through Dask, whose import and second reading of each chunk would take
a third of a pyramid's time. So this one file uses a problem's `restrict`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import stridewise as sw
from stridewise._dispatch.numpy import runner_for
from stridewise._images.blocks import Box, Shape, everything


class Windows:
    def __init__(self, shape: Shape, dtype: Any, extra: Shape, options: dict[str, Any]) -> None:
        """Of `sw.resize(source, **options)`, with each axis's last element repeated `extra` times."""
        plan = sw.plan(sw.resize, sw.Spec(tuple(np.add(shape, extra).tolist()), dtype), **options)
        self._problem, self._lengths = plan._problem, shape
        self.shape: Shape = plan.output.shape
        self.dtype: np.dtype[Any] = plan.output.dtype

    def reads(self, axis: int, outputs: slice) -> slice:
        """The inputs along `axis` that these outputs read."""
        whole = everything(self.shape)
        return self._clipped(self._problem.restrict((*whole[:axis], outputs, *whole[axis + 1 :]))[1][0])[axis]

    def compute(self, box: Box, read: Callable[[Box], NDArray[Any]]) -> NDArray[Any]:
        part, (need,) = self._problem.restrict(box)
        inputs = read(there := self._clipped(need))
        if there != need:
            extra = [(0, wanted.stop - found.stop) for wanted, found in zip(need, there)]
            starts = [slice(wanted.start - found.start, None) for wanted, found in zip(need, there)]
            inputs = np.pad(inputs, extra, "edge")[*starts]
        return runner_for(part)(inputs)

    def _clipped(self, need: Box) -> Box:
        return tuple(slice(min(part.start, n - 1), min(part.stop, n)) for part, n in zip(need, self._lengths))
