"""NumPy's `.npy`."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap

from stridewise._cli.job import Job
from stridewise._cli.raster import Raster
from stridewise._cli.stored import Mapped, loaded


def read(path: Path) -> Raster:
    held = open_memmap(path, "r")
    array = Mapped(path.absolute(), held.offset, held.shape, held.dtype, "F" if np.isfortran(held) else "C")
    return Raster(loaded(path, array), None)


def write(path: Path, raster: Raster, job: Job) -> None:
    shape, dtype = raster.data.shape, raster.data.dtype
    offset = open_memmap(path, "w+", dtype, shape).offset
    job.store(raster.data, Mapped(path, offset, shape, dtype).reserved())
