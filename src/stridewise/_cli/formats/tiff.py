"""TIFF pictures and stacks, plain, ImageJ or OME, through tifffile."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from stridewise._cli import alpha
from stridewise._cli.formats.photo import upright
from stridewise._cli.job import Job
from stridewise._cli.raster import MILLIMETRES, Raster, grid_affine
from stridewise._cli.stored import BLOCK_BYTES, Mapped, loaded
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape

_SYMBOLS = {"nanometer": "nm", "micrometer": "µm", "millimeter": "mm", "centimeter": "cm", "meter": "m"}
_UNITS = {symbol: unit for unit, symbol in _SYMBOLS.items()}
_UNITS |= dict.fromkeys(("um", "micron", "microns", "\u03bcm", "\\u00B5m"), "micrometer")
_PHOTOMETRIC = {"RGB": "rgb", "RGBA": "rgb", "CMYK": "separated", "P": "palette"}
_DAMAGE = re.compile("page offset|corrupted|missing|failed to re")


def _refuse_damage(record: logging.LogRecord) -> bool:
    """tifffile only logs that pages are lost, and then gives fewer, or zeros."""
    if _DAMAGE.search(record.getMessage()):
        raise ValueError(f"it is damaged: {record.getMessage()}")
    return False


@dataclass(frozen=True)
class _Compressed:
    """Decodes only the strips or tiles of a box."""

    path: Path
    options: dict[str, Any]
    shape: Shape
    dtype: DType
    chunks: Shape

    def __getitem__(self, box: Any) -> Any:
        return tifffile.imread(self.path, series=0, level=0, selection=box, maxworkers=1, **self.options)


def read(path: Path, **options: Any) -> Raster:
    tifffile.logger().addFilter(_refuse_damage)
    try:
        with tifffile.TiffFile(path, **options) as file:
            if file.is_shaped and len(file.series) > 1:  # written page by page, yet one stack
                return read(path, is_shaped=False)
            series = file.series[0]
            raster = Raster(_data(path, series, options), _layout(series.axes))
            return _with_colour(_with_spacing(raster, file), series)
    finally:
        tifffile.logger().removeFilter(_refuse_damage)


def _data(path: Path, series: Any, options: dict[str, Any]) -> Any:
    if series.nbytes <= BLOCK_BYTES:
        return series.asarray()
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(series.parent.byteorder)
        return loaded(path, Mapped(path.absolute(), series.dataoffset, series.shape, dtype).whole())
    chunks = (*[1] * series.ndim, *series.keyframe.chunks)[-series.ndim :]
    if series.keyframe.axes[0] == "S":
        chunks = (*[1] * series.ndim, *series.keyframe.chunks[-2:])[-series.ndim :]
    return loaded(path, _Compressed(path.absolute(), options, series.shape, series.dtype, chunks))


def _layout(axes: str) -> str | None:
    """Samples are channels, and pages that the file does not name are a stack along Z."""
    letters = re.sub("[QI]", "Z", axes.replace("S", "C"))
    return letters if len(set(letters) & set("TCZYX")) == len(letters) else None


def _with_spacing(raster: Raster, file: Any) -> Raster:
    page, steps, unit, notes = file.pages.first, {}, None, {}
    if file.is_ome:
        images = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        pixels, notes = (images[0] if isinstance(images, list) else images)["Pixels"], {"tiff": "ome"}
        units = {
            a: _UNITS.get(pixels.get(f"PhysicalSize{a}Unit", "µm"))
            for a in "ZYX"
            if f"PhysicalSize{a}" in pixels
        }
        if (unit := units.get("X")) and all(units.values()):
            steps = {
                a: pixels[f"PhysicalSize{a}"] * (MILLIMETRES[u or ""] / MILLIMETRES[unit])
                for a, u in units.items()
            }
    elif file.is_imagej or page.resolutionunit == RESUNIT.CENTIMETER:  # inches are for printing
        imagej = file.imagej_metadata or {"unit": "cm"}
        steps = {"Z": imagej.get("spacing", 1.0)} | {
            a: 1 / (count or 1) for a, count in zip("XY", page.resolution)
        }
        unit, notes = _UNITS.get(imagej.get("unit", "")), {"tiff": "imagej"}
        if "finterval" in imagej:
            notes["time"] = (imagej["finterval"], "second")  # type: ignore[assignment]
    if not steps or raster.layout is None:
        return replace(raster, notes=notes)
    return replace(
        raster, affine=grid_affine([steps.get(a, 1.0) for a in raster.spacing]), unit=unit, notes=notes
    )


def _with_colour(raster: Raster, series: Any) -> Raster:
    page, data, notes = series.keyframe, raster.data, dict(raster.notes)
    if page.iccprofile:
        notes["icc_profile"] = page.iccprofile
    is_picture = not (series.parent.is_imagej or series.parent.is_shaped)  # those hold values, however shown
    if page.photometric == PHOTOMETRIC.MINISWHITE and data.dtype.kind in "ub" and is_picture:
        data = data ^ data.dtype.type(2**page.bitspersample - 1)
    raster = replace(raster, data=data, notes=notes)
    if page.photometric == PHOTOMETRIC.PALETTE and series.axes == "YX" and not series.parent.is_imagej:
        notes["palette"] = (page.colormap.T >> 8 * (page.colormap.max() > 255)).astype(np.uint8)
        raster = replace(raster, colour="P")
    elif "S" in series.axes and raster.layout:
        has_alpha = tuple(page.extrasamples) in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        kinds = {PHOTOMETRIC.RGB: "RGB", PHOTOMETRIC.YCBCR: "RGB", PHOTOMETRIC.SEPARATED: "CMYK"}
        colour = kinds.get(page.photometric, "L") + "A" * has_alpha
        if len(colour) == page.samplesperpixel and colour != "CMYKA":
            raster = replace(raster, colour=colour).ordered("TZYXC")
            if page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):
                raster = replace(
                    raster, data=alpha.divided(raster.data, -1, data.dtype, alpha.opaque(data.dtype))
                )
    if raster.layout in ("YX", "YXC"):
        orientation, affine = page.tags.valueof("Orientation"), raster.affine
        if affine is not None and orientation in (5, 6, 7, 8):  # rows become columns
            affine = grid_affine(reversed(raster.spacing.values()))
        raster = replace(raster, data=upright(raster.data, orientation), affine=affine)
    return raster


def write(path: Path, raster: Raster, job: Job) -> None:
    has_samples = raster.colour is not None and "C" in (raster.layout or "")
    if raster.layout == "YXC" and raster.data.shape[-1] == 3:
        raster, has_samples = replace(raster, colour="RGB"), True
    raster = raster.ordered("TZYXC" if has_samples else "TZCYX")
    data, axes, colour = (
        raster.data,
        (raster.layout or "").replace("C", "CS"[has_samples]),
        raster.colour or "",
    )
    options = _described(raster, axes, path.name.endswith((".ome.tif", ".ome.tiff")))
    options.update(
        photometric=_PHOTOMETRIC.get(colour, "minisblack"), iccprofile=raster.notes.get("icc_profile")
    )
    if has_samples:
        options.update(planarconfig="contig", extrasamples=["unassalpha"] if colour[-1] == "A" else None)
    if colour == "P":
        palette = raster.notes["palette"][:, :3].T.astype(np.uint16) * 257
        options["colormap"] = np.pad(palette, ((0, 0), (0, 256**data.dtype.itemsize - palette.shape[1])))
    if isinstance(data, np.ndarray) or data.dtype == bool:
        tifffile.imwrite(path, job.in_memory(data), **options)
        return
    dtype, is_big = np.dtype(data.dtype.name), data.nbytes > 2**32 - 2**25 and not options.get("imagej")
    place: Any = tifffile.imwrite(
        path, shape=data.shape, dtype=dtype, bigtiff=is_big, returnoffset=True, **options
    )
    job.store(data, Mapped(path, place[0], data.shape, dtype).reserved())


def _described(raster: Raster, axes: str, is_named_ome: bool) -> dict[str, Any]:
    """tifffile's options for the axes and the spacing, in the source's dialect where that can hold them."""
    dialect, metadata = raster.notes.get("tiff"), dict[str, Any](axes=axes)
    steps, symbol = {} if raster.affine is None else raster.spacing, _SYMBOLS.get(raster.unit or "")
    fits_imagej = raster.data.dtype.name in (
        ("uint8",) if "S" in axes else ("uint8", "uint16", "int16", "float32")
    )
    if is_named_ome or dialect == "ome" or (steps and not (fits_imagej and raster.colour in (None, "RGB"))):
        for letter, step in steps.items():
            metadata |= {f"PhysicalSize{letter}": step, f"PhysicalSize{letter}Unit": symbol or "pixel"}
        return {"ome": True, "metadata": metadata}
    if not steps:
        return {"metadata": metadata}
    metadata |= {"spacing": steps.get("Z", 1.0), "unit": (symbol or "pixel").replace("µ", "u")}
    if raster.notes.get("time", (0, None))[1] == "second":
        metadata["finterval"] = raster.notes["time"][0]
    return {"imagej": True, "metadata": metadata, "resolution": (1 / steps["X"], 1 / steps.get("Y", 1.0))}
