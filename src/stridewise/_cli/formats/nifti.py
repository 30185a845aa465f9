"""NIfTI 1 and 2, through nibabel. Stored values are resampled, and keep their slope and intercept."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from stridewise._cli.job import Job
from stridewise._cli.raster import MILLIMETRES, Raster
from stridewise._cli.stored import Mapped, loaded

KEEPS_SCALING = True
_UNITS = {"meter": "meter", "micron": "micrometer"}  # any other means millimetres
_TIME_UNITS = {"sec": "second", "msec": "millisecond", "usec": "microsecond"}

nibabel.imageglobals.logger.disabled = True


def read(path: Path) -> Raster:
    is_packed = path.suffix.lower() == ".gz"
    with gzip.open(path) if is_packed else path.open("rb") as file:
        is_second = file.read(8)[4:7] == b"n+2"
        file.seek(0)
        header: Any = (nibabel.Nifti2Header if is_second else nibabel.Nifti1Header).from_fileobj(file)
        shape, dtype, offset = header.get_data_shape(), header.get_data_dtype(), header.get_data_offset()
        offset = max(offset, header.single_vox_offset)  # some programs leave it at 0
        if not 2 <= len(shape) <= 5:
            raise ValueError(f"it has shape {shape}, and an image has 2 to 5 axes")
        shape += (1,) * (3 - len(shape))
        mapped = Mapped(path.absolute(), offset, shape, dtype, "F")
        if is_packed:
            file.seek(offset)
            values = file.read()  # to the end, where the checksum is
            if len(values) < mapped.end - offset:
                raise ValueError("it is cut short")
    data = np.ndarray(shape, dtype, values, order="F") if is_packed else loaded(path, mapped.whole())
    slope, intercept = header.get_slope_inter()
    space, time = header.get_xyzt_units()
    notes = {"nifti": header, "scaling": (slope or 1.0, intercept or 0.0)}
    if len(shape) > 3:
        notes["time"] = (float(header.get_zooms()[3]) or 1.0, _TIME_UNITS.get(time))
    unit = _UNITS.get(space, "millimeter")
    return Raster(data, "XYZTC"[: len(shape)], header.get_best_affine(), unit, notes=notes)


def write(path: Path, raster: Raster, job: Job) -> None:
    raster = raster.ordered("XYZTC")
    lengths = dict(zip(raster.layout or "", raster.data.shape))
    shape = [lengths.get(letter, 1) for letter in "XYZTC"[: 1 + max(map("XYZTC".index, lengths))]]
    data = job.in_memory(raster.data).reshape(shape)
    affine, known = np.eye(4), [*("XYZ".index(letter) for letter in raster.spacing), 3]
    affine[np.ix_(known, known)] = raster.grid
    if "nifti" in raster.notes:
        image = _like_the_source(data, affine, raster.notes["nifti"])
    else:
        affine[:3] *= MILLIMETRES.get(raster.unit or "", 1.0)
        data = data.astype(np.uint8) if data.dtype == bool else data
        image = (nibabel.Nifti2Image if max(shape) >= 2**15 else nibabel.Nifti1Image)(
            data, affine, dtype=data.dtype
        )
        step, unit = raster.notes.get("time", (1.0, None))
        time = next((short for short, name in _TIME_UNITS.items() if name == unit), None)
        image.header.set_xyzt_units("mm" if raster.unit in MILLIMETRES else None, time)
        image.header["pixdim"][4] = step
    image.header.set_slope_inter(*raster.notes.get("scaling", (1.0, 0.0)))
    image.to_filename(path)


def _like_the_source(data: Any, affine: Any, old: Any) -> Any:
    """With the source's header. Its two affines may differ, so each follows the voxels in its own world."""
    to_old_voxels = np.linalg.solve(old.get_best_affine(), affine)
    if len(old.get_data_shape()) == 2 and data.shape[2] == 1:
        data = data[..., 0]
    kind = nibabel.Nifti2Image if isinstance(old, nibabel.Nifti2Header) else nibabel.Nifti1Image
    image = kind(data, None, old, dtype=data.dtype)
    header: Any = image.header
    header["pixdim"][1:4] = old["pixdim"][1:4] * abs(np.diag(to_old_voxels)[:3])
    header["slice_code"] = header["slice_start"] = header["slice_end"] = 0  # these are no acquired slices
    if old["qform_code"]:
        header.set_qform(old.get_qform() @ to_old_voxels, int(old["qform_code"]))
    if old["sform_code"]:
        header.set_sform(old.get_sform() @ to_old_voxels, int(old["sform_code"]))
    return image
