"""NumPy's `.npy`."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from stridewise._cli.formats.pages import stacked
from stridewise._images.dense import Dense
from stridewise._images.image import Image, Parts, whole
from stridewise._images.job import Job


def read(path: Path, job: Job) -> Parts:
    held = npy.open_memmap(path, "r")
    array = Dense(path.absolute(), held.offset, held.shape, held.dtype, "F" if np.isfortran(held) else "C")
    del held
    return whole(Image(array.loaded(path), ""))


def write(path: Path, pages: list[Image], job: Job) -> None:
    data = stacked(pages).data
    with path.open("wb") as file:
        npy.write_array_header_1_0(
            file, {"descr": data.dtype.str, "fortran_order": False, "shape": data.shape}
        )
    job.store(data, Dense(path, path.stat().st_size, data.shape, data.dtype).reserved())
