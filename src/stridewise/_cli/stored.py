"""Arrays that stay on disk, read and written a block at a time."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from stridewise._cli.errors import blaming
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape, whole_region

BLOCK_BYTES = 32 << 20  # of one of Dask's tasks
_RUN = 4096  # elements of a row that are read together, at the least


@dataclass(frozen=True)
class Mapped:
    """A dense array in a file. Each box gets a mapping of its own, so its pages leave memory with it."""

    path: Path
    offset: int
    shape: Shape
    dtype: DType
    order: Literal["C", "F"] = "C"

    @property
    def chunks(self) -> Shape:
        fastest = len(self.shape) - 1 if self.order == "C" else 0
        return tuple(min(length, _RUN) if axis == fastest else 1 for axis, length in enumerate(self.shape))

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def whole(self) -> Mapped:
        if (size := self.path.stat().st_size) < self.end:
            raise ValueError(f"it is cut short, at {size} of {self.end} bytes")
        return self

    def reserved(self) -> Mapped:
        """Writing through a mapping to a full disk would kill the process, so the room is taken first."""
        if hasattr(os, "posix_fallocate"):
            with self.path.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, self.end)
        return self

    def __getitem__(self, box: Any) -> Any:
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)[box])

    def __setitem__(self, box: Any, values: Any) -> None:
        np.memmap(self.path, self.dtype, "r+", self.offset, self.shape, self.order)[box] = values


@dataclass(frozen=True)
class _Blamed:
    """Reads `array`; if that fails, however much later, the error names the file."""

    path: Path
    array: Any
    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, box: Any) -> Any:
        with blaming(self.path, "read"):
            return self.array[box]


def loaded(path: Path, array: Any) -> Any:
    """A stored array as a NumPy array if it is small, and else as a Dask array."""
    shape, dtype = tuple(array.shape), np.dtype(array.dtype)
    if not shape or 0 in shape:
        raise ValueError(f"it holds no image, but an array of shape {shape}")
    if math.prod(shape) * dtype.itemsize <= BLOCK_BYTES:
        return np.asarray(array[whole_region(shape)])
    import dask.array as da

    blocks = grown(array.chunks, shape, dtype, BLOCK_BYTES)
    source = _Blamed(path, array, shape, dtype)
    return da.from_array(source, blocks, name=False, meta=np.empty((0,) * len(shape), dtype))


def grown(chunk: Shape, shape: Shape, dtype: DType, most_bytes: int) -> Shape:
    """Whole chunks, joined along their shortest side for as long as they fit."""
    block = list(map(min, chunk, shape))
    while free := [axis for axis in reversed(range(len(shape))) if block[axis] < shape[axis]]:
        if 2 * math.prod(block) * dtype.itemsize > most_bytes:
            break
        axis = min(free, key=block.__getitem__)
        block[axis] = min(2 * block[axis], shape[axis])
    return tuple(block)
