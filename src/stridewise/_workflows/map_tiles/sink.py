"""Storing finished rows, so that each stored chunk is written once."""

from __future__ import annotations

from typing import Any

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, region_shape
from stridewise._workflows.map_tiles.grid import along
from stridewise._workflows.map_tiles.host import Host, is_torch
from stridewise._workflows.map_tiles.source import chunk_shape


class Sink:
    """Takes finished rows in order, and stores them a whole row of chunks at a time."""

    def __init__(self, place: Host, out: Any, axis: int) -> None:
        """The rows come from `place`."""
        self._out, self._axis, self._step = out, axis, chunk_shape(out)[axis]
        self._place = place if is_torch(out) or type(place) is Host else Host()
        self._waiting: Any = None

    def store(self, box: Region, rows: Any) -> None:
        axis, step, length = self._axis, self._step, self._out.shape[self._axis]
        rows, first = self._place.take("a band", rows), box[axis].start
        given, dtype = self._place.dtype_of(rows), self._place.dtype_of(self._out)
        _check_cast(rows, given, dtype)
        if is_torch(self._out) or (isinstance(self._out, np.ndarray) and given == dtype):
            self._place.copy(rows, self._out[box])
            return
        rows = rows.astype(dtype, copy=False)
        if step == 1:
            self._out[box] = rows
            return
        for top in range(first - first % step, box[axis].stop, step):
            bottom = min(top + step, length)
            start, stop = max(first, top), min(box[axis].stop, bottom)
            whole = (*box[:axis], slice(top, bottom), *box[axis + 1 :])
            part = rows[along(axis, start - first, stop - first)]
            if (start, stop) == (top, bottom):
                self._out[whole] = part
                continue
            if start == top:
                self._waiting = np.empty(region_shape(whole), dtype)
            self._waiting[along(axis, start - top, stop - top)] = part
            if stop == bottom:
                self._out[whole], self._waiting = self._waiting, None


def _check_cast(rows: Any, given: DType, dtype: DType) -> None:
    """No more than the last bits of floats may be lost."""
    if given.kind in "iu" and dtype.kind in "iu":
        if not np.can_cast(given, dtype):
            least, most = int(rows.min()), int(rows.max())
            if least < np.iinfo(dtype).min or most > np.iinfo(dtype).max:
                raise ValueError(f"out has dtype {dtype}, but the result runs from {least} to {most}")
    elif not np.can_cast(given, dtype, "same_kind"):
        raise TypeError(f"out has dtype {dtype}; the result has dtype {given}. Convert it in finish=")
