"""Reading and writing bands of rows, so that each stored chunk is touched once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stridewise._cpu.tiles import cut
from stridewise._dispatch.runner import NDArray
from stridewise._geometry.spec import Region, Shape, region_shape
from stridewise._runtime.program import Programs
from stridewise._workflows.map_tiles.grid import Line, Tile

READ_AHEAD_BYTES = 256 << 20  # to reach the end of a row of stored chunks


def along(axis: int, start: int | None, stop: int | None) -> Region:
    return (*[slice(None)] * axis, slice(start, stop))


def chunk_shape(array: Any) -> Shape:
    """The unit in which a Zarr, HDF5 or Dask array is stored; single elements for any other."""
    found = (getattr(array, name, None) for name in ("chunksize", "shards", "chunks"))
    return next(filter(None, found), (1,) * len(array.shape))


class Source:
    """Holds the rows of `x` that the current band of tiles reads."""

    def __init__(self, x: Any, lines: list[Line], place: int) -> None:
        """`place` is the axis of a tile along which the bands advance."""
        self._x, self._lines, self._place = x, lines, place
        self._group: Region = ()
        self._cut = Programs(cut)
        self._blocks: list[tuple[int, int, NDArray]] = []  # first row, stop, and the rows

    def copy(self, tile: Tile, into: NDArray) -> None:
        rows = self._lines[0].span(tile.numbers[0])
        self._blocks = [held for held in self._blocks if tile.group == self._group and held[1] > rows.start]
        self._group, end = tile.group, self._blocks[-1][1] if self._blocks else rows.start
        if end < rows.stop:
            if self._blocks and self._blocks[0][0] < rows.start:
                self._trim(rows.start)
            self._blocks.append(self._read(end, rows.stop))
        for start, stop, block in self._blocks:
            share = along(self._place, max(start - rows.start, 0), stop - rows.start)
            self._cut(block[tile.box(self._lines, start)], into[share])

    def _trim(self, row: int) -> None:
        """Let the rows before this one go, before more are read."""
        start, stop, block = self._blocks[0]
        self._blocks[0] = row, stop, block[along(self._lines[0].axis, row - start, None)].copy()

    def _read(self, start: int, stop: int) -> tuple[int, int, NDArray]:
        axis, length = self._lines[0][:2]
        box, ahead = list(self._group), min(-stop % chunk_shape(self._x)[axis], length - stop)
        row_bytes = math.prod(region_shape(self._group)) // length * self._x.dtype.itemsize
        if isinstance(self._x, np.ndarray):
            stop = length  # a view costs nothing
        elif ahead * row_bytes <= READ_AHEAD_BYTES:
            stop += ahead
        box[axis] = slice(start, stop)
        rows, shape = np.asarray(self._x[tuple(box)], self._x.dtype), region_shape(tuple(box))
        if rows.shape != shape:
            raise ValueError(f"x gave shape {rows.shape} for a box of shape {shape}")
        return start, stop, rows


class Sink:
    """Takes finished rows in order, and stores them a whole row of chunks at a time."""

    def __init__(self, out: Any, axis: int) -> None:
        self._out, self._axis, self._step = out, axis, chunk_shape(out)[axis]
        self._waiting: Any = None

    def store(self, box: Region, rows: NDArray) -> None:
        axis, step, length = self._axis, self._step, self._out.shape[self._axis]
        rows, first = _fitted(rows, np.dtype(self._out.dtype)), box[axis].start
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
                self._waiting = np.empty(region_shape(whole), self._out.dtype)
            self._waiting[along(axis, start - top, stop - top)] = part
            if stop == bottom:
                self._out[whole], self._waiting = self._waiting, None


def _fitted(rows: NDArray, dtype: np.dtype[Any]) -> NDArray:
    """`rows` as `dtype`, if no more than the last bits of floats are lost."""
    if rows.dtype.kind in "iu" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not np.can_cast(rows.dtype, dtype) and (rows.min() < limits.min or rows.max() > limits.max):
            raise ValueError(f"out has dtype {dtype}, but the result runs from {rows.min()} to {rows.max()}")
    elif not np.can_cast(rows.dtype, dtype, "same_kind"):
        raise TypeError(f"out has dtype {dtype}; the result has dtype {rows.dtype}. Convert it in finish=")
    return rows.astype(dtype, copy=False)
