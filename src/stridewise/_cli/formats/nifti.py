"""NIfTI 1 and 2, with nibabel's headers. Stored values are resampled, and keep their slope and intercept."""

from __future__ import annotations

import gzip
import shutil
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from stridewise._cli.formats import is_gzip
from stridewise._cli.formats.pages import stacked
from stridewise._images import units, values
from stridewise._images.dense import Dense
from stridewise._images.geometry import Axis, Geometry, World
from stridewise._images.image import COLOURS, Description, Image, Meaning, Parts, whole
from stridewise._images.job import Job

_LENGTHS = {1: "meter", 2: "millimeter", 3: "micrometer"}  # by their codes
_TIMES = {8: "second", 16: "millisecond", 24: "microsecond"}
_LABEL_INTENTS = (1002, 1003)
_FORMS = ("qform", "sform")

nibabel.imageglobals.logger.disabled = True


def read(path: Path, job: Job) -> Parts:
    plain = path.absolute()
    if is_gzip(path):
        with gzip.open(path) as packed, (plain := job.scratch_file()).open("wb") as file:
            shutil.copyfileobj(packed, file, 1 << 20)
    with plain.open("rb") as file:
        kind: Any = nibabel.Nifti2Header if file.read(8)[4:7] == b"n+2" else nibabel.Nifti1Header
        file.seek(0)
        header = kind.from_fileobj(file, check=False)
    zooms = abs(header["pixdim"][1:5]).tolist()  # before nibabel turns 0, which is unknown, into 1
    header.check_fix()
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if not 2 <= len(shape) <= 5 or (dtype.names and len(shape) == 5):
        raise ValueError(f"it has shape {shape}, and an image has 2 to 5 axes")
    is_flat, shape = len(shape) == 2, shape + (1,) * (3 - len(shape))
    layout, offset = "XYZTC"[: len(shape)], max(header.get_data_offset(), header.single_vox_offset)
    slope, intercept = header.get_slope_inter()
    scaling = None if dtype.names or (slope or 1, intercept or 0) == (1, 0) else (slope, intercept or 0.0)
    meaning = Meaning(scaling=scaling, is_labels=header["intent_code"] in _LABEL_INTENTS)
    if dtype.names:
        shape, layout, meaning = (len(dtype), *shape), "C" + layout, Meaning(COLOURS[len(dtype)])
    data = Dense(plain, offset, shape, np.dtype("u1") if dtype.names else dtype, "F").loaded(path)
    geometry = _geometry(header, zooms, layout)
    if is_flat:  # what the header has for Z is a default
        geometry.axes.pop("Z", None)
    image = Image(data, layout, meaning, geometry, Description(native={"nifti": header}))
    return whole(image.ordered("XYZTC"))


def _geometry(header: Any, zooms: list[float], layout: str) -> Geometry:
    code = int(header["xyzt_units"])
    unit = _LENGTHS.get(code & 7, "millimeter")
    to_millimetres = np.diag([*[units.ratio(unit, "millimeter")] * 3, 1])
    stated = {form: getattr(header, f"get_{form}")() for form in _FORMS if header[f"{form}_code"]}
    stated = {form: affine for form, affine in stated.items() if abs(np.linalg.det(affine)) > 0}
    worlds = {
        form: World(to_millimetres @ affine, int(header[f"{form}_code"])) for form, affine in stated.items()
    }
    steps, origins = zooms[:3], [0.0] * 3
    if stated:
        best = list(stated.values())[-1]
        steps = np.linalg.norm(best[:3, :3], axis=0).tolist()
        if np.allclose(np.diag(steps), best[:3, :3], atol=0):
            origins = best[:3, 3].tolist()
    axes = {
        a: Axis(step, unit, origin) for a, step, origin in zip("XYZ", steps, origins) if 0 < step < np.inf
    }
    if not stated and not code & 7 and set(steps) == {1}:  # a header's defaults
        axes = {}
    if "T" in layout and 0 < zooms[3] < np.inf and (code & 56 or zooms[3] != 1):
        axes["T"] = Axis(zooms[3], _TIMES.get(code & 56), float(header["toffset"]))
    return Geometry(axes, worlds, is_placed=any(origins))


def carries_scaling(image: Image, path: Path) -> bool:
    return not image.meaning.is_curved and np.ndim((image.meaning.scaling or [1])[0]) == 0


def write(path: Path, pages: list[Image], job: Job) -> None:
    image = stacked(pages)
    image = image if image.meaning.is_labels else values.without_palette(image)
    data, lengths, old = image.data, image.lengths, image.description.native.get("nifti")
    stored = {"bool": "uint8", "float16": "float32"}.get(data.dtype.name, data.dtype.name)
    is_colour = image.meaning.colour in ("RGB", "RGBA") and stored == "uint8"
    letters = "XYZT" if is_colour else "XYZTC"
    shape = [lengths.get(a, 1) for a in letters[: 1 + max(map(letters.find, lengths))]]
    if old is not None and len(old.get_data_shape()) == 2 and shape[2:] == [1]:
        shape.pop()
    header = _header(
        old, shape, np.dtype([(a, "u1") for a in image.meaning.colour or ""] if is_colour else stored)
    )
    _set_geometry(header, image.geometry.measured(), old is not None)
    header.set_slope_inter(*image.meaning.scaling or (1.0, 0.0))
    if old is None and image.meaning.is_labels:
        header.set_intent("label")
    elif header["intent_code"] in _LABEL_INTENTS and not image.meaning.is_labels:
        header.set_intent("none")

    plain = job.scratch_file() if path.suffix == ".gz" else path
    with plain.open("wb") as file:
        header.write_to(file)
    data, dtype = image.ordered("CXYZT" if is_colour else "XYZTC").data, np.dtype(stored)
    place = Dense(plain, header.get_data_offset(), data.shape, dtype.newbyteorder(header.endianness), "F")
    job.store(data, place.reserved())
    if plain != path:
        with plain.open("rb") as file, path.open("wb") as out, gzip.GzipFile("", "wb", 1, out, 0) as packed:
            shutil.copyfileobj(file, packed, 1 << 20)


def _header(old: Any, shape: list[int], dtype: np.dtype[Any]) -> Any:
    """The source's where there is one, with its extensions."""
    is_second = isinstance(old, nibabel.Nifti2Header) or max(shape) >= 2**15
    header: Any = (nibabel.Nifti2Header if is_second else nibabel.Nifti1Header).from_header(old)
    if old is not None and tuple(shape[:3]) != old.get_data_shape()[:3]:  # these are no acquired slices
        header["slice_code"] = header["slice_start"] = header["slice_end"] = 0
    header.set_data_dtype(dtype)
    header.set_data_shape(shape)
    header["magic"], header["vox_offset"] = header.single_magic, 0
    return header


def _set_geometry(header: Any, geometry: Geometry, is_from_nifti: bool) -> None:
    """Without a world, both codes are 0: the orientation is unknown. A step of 0 is unknown too."""
    axes, code = geometry.axes, int(header["xyzt_units"])
    unit = _LENGTHS.get(code & 7, "millimeter")
    if steps := geometry.steps(unit):
        code |= 0 if code & 7 or (is_from_nifti and geometry.worlds) else 2
        header["pixdim"][1:4] = [steps.get(a, 0 if a in axes or header["dim"][0] > 2 else 1) for a in "XYZ"]
    else:
        header["pixdim"][1:4] = [abs(axes[a].step) if a in axes else 1 for a in "XYZ"]
    from_millimetres = np.diag([*[units.ratio("millimeter", unit)] * 3, 1])
    for form in _FORMS:
        world = geometry.worlds.get(form)
        getattr(header, f"set_{form}")(world and from_millimetres @ world.affine, world.code if world else 0)
    if time := axes.get("T"):
        if time.unit in units.TIMES:
            time = time if time.unit in _TIMES.values() else time.converted("second")
            code = code & 7 | next(number for number, name in _TIMES.items() if name == time.unit)
        header["pixdim"][4], header["toffset"] = time.step, time.origin
    header["xyzt_units"] = code
