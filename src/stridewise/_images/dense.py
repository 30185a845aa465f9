"""A dense array in a file, as .npy, NIfTI and uncompressed TIFF hold one."""

from __future__ import annotations

import errno
import math
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from stridewise._images import blocks
from stridewise._images.blocks import Box, Shape


@dataclass(frozen=True)
class Dense:
    """Mapped only while a box is copied: pages then leave memory, and Windows lets the file be replaced."""

    path: Path
    offset: int
    shape: Shape
    dtype: np.dtype[Any]
    order: Literal["C", "F"] = "C"

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def loaded(self, name: object) -> Any:
        if (size := self.path.stat().st_size) < self.end:
            raise ValueError(f"it is cut short, at {size} of {self.end} bytes")
        return blocks.loaded(name, self.__getitem__, self.shape, self.dtype, 0 if self.order == "F" else -1)

    def reserved(self) -> Dense:
        """Writing through a mapping to a full disk would kill the process, so the room is taken first."""
        if (free := shutil.disk_usage(self.path.parent).free) < self.end - self.offset:
            raise OSError(
                errno.ENOSPC, f"shape {self.shape} takes {self.end} bytes, and the disk has {free} free"
            )
        with self.path.open("ab") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, self.end)
            elif file.tell() < self.end:
                file.truncate(self.end)
        return self

    def mapped(self, mode: Literal["r", "r+"] = "r") -> NDArray[Any]:
        return np.asarray(np.memmap(self.path, self.dtype, mode, self.offset, self.shape, self.order))

    def __getitem__(self, box: Box) -> NDArray[Any]:
        values = np.empty(blocks.shape_of(box), self.dtype.newbyteorder("="), self.order)
        for slab in self._slabs(box):
            values[slab] = self.mapped()[box][slab]
        return values

    def __setitem__(self, box: Box, values: NDArray[Any]) -> None:
        for slab in self._slabs(box):
            self.mapped("r+")[box][slab] = values[slab]

    def _slabs(self, box: Box) -> Iterator[Box]:
        """Parts of a box that each span little of the file. The system maps far more than is touched."""
        lengths = blocks.shape_of(box)
        slab, stride = list(lengths), self.dtype.itemsize
        for axis in range(len(box)) if self.order == "F" else reversed(range(len(box))):
            slab[axis] = max(blocks.BLOCK_BYTES // stride, 1)
            stride *= self.shape[axis]
        return blocks.boxes(lengths, tuple(slab))
