"""Writing a picture, a stack or a document, uncompressed, in the dialect that holds the most of it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stridewise._cli.formats.pages import stacked
from stridewise._cli.formats.picture.colours import with_tone_as_profile
from stridewise._cli.formats.tiff import geo, imagej, ome, tags
from stridewise._images import values
from stridewise._images.dense import Dense
from stridewise._images.image import Image
from stridewise._images.job import Job

_PHOTOMETRIC = {"RGB": "rgb", "CMYK": "separated"}
_PAGE_NUMBER = 297
_STRIP_BYTES = 1 << 20


def _is_named_ome(path: Path) -> bool:
    return path.stem.lower().endswith(".ome")


def carries_scaling(image: Image, path: Path) -> bool:
    if _is_named_ome(path):
        return False
    return "gdal" in image.description.native or (
        "imagej" in image.description.native and imagej.can_hold(image)
    )


def write(path: Path, pages: list[Image], job: Job) -> None:
    if _is_named_ome(path) or pages[0].description.duration is not None:
        pages = [stacked(pages)]
    pages = list(map(_suited, pages))
    dialect = "ome" if _is_named_ome(path) else _dialect(pages[0]) if len(pages) == 1 else "plain"
    is_big = sum(page.data.nbytes for page in pages) > 2**32 - 2**25 and dialect != "imagej"
    waiting = []
    with tifffile.TiffWriter(
        path, byteorder="<", bigtiff=is_big, imagej=dialect == "imagej", ome=False
    ) as file:
        for number, page in enumerate(pages):
            data, options = _laid_out(page, dialect)
            if len(pages) > 1:
                options["extratags"].append((_PAGE_NUMBER, "H", 2, (number, len(pages)), True))
                options |= {"subfiletype": tifffile.FILETYPE.PAGE, "metadata": None}
            if data.dtype == bool or "bitspersample" in options:  # packed, so it cannot be written by blocks
                file.write(job.whole(data), **options)
            else:
                dtype = data.dtype.newbyteorder("<")
                place: Any = file.write(shape=data.shape, dtype=dtype, returnoffset=True, **options)
                waiting.append((data, Dense(path, place[0], data.shape, dtype)))
    for data, target in waiting:
        job.store(data, target.reserved())
    tags.append_exif(path, pages)


def _suited(image: Image) -> Image:
    palette, native = image.meaning.palette, image.description.native
    if palette is not None and (palette[:, 3:] < 255).any() and not image.meaning.is_labels:
        image = values.without_palette(image)  # a TIFF's palette is opaque
    if image.layout == "YXC" and image.lengths["C"] == 3 and "tiff" not in native:
        image = image.meaning_now(image.data, colour="RGB")
    return with_tone_as_profile(image)


def _dialect(image: Image) -> str:
    """The source's, or else the plainest that has a place for the steps and the channels' names."""
    native, meaning = image.description.native, image.meaning
    if "geotiff" in image.geometry.worlds or "gdal" in native:
        return "plain"
    if "imagej" in native and imagej.can_hold(image):
        return "imagej"
    has_names = any(channel.name for channel in image.description.channels) and not meaning.colour
    if ("ome" in native or has_names) and ome.can_hold(image):
        return "ome"
    measured = {a for a, axis in image.geometry.measured().axes.items() if axis.unit and a in image.layout}
    if not (measured - {"Y", "X"} if meaning.colour or "tiff" in native else measured):
        return "plain"
    return "imagej" if imagej.can_hold(image) else "ome" if ome.can_hold(image) else "plain"


def _laid_out(image: Image, dialect: str) -> tuple[Any, dict[str, Any]]:
    """The values in the file's order of axes, and tifffile's options."""
    meaning, count = image.meaning, image.lengths.get("C", 1)
    plain, is_map = image.description.native.get("tiff", tags.Plain()), "geotiff" in image.geometry.worlds
    has_samples = count > 1 and bool(
        meaning.colour or (dialect == "plain" and (plain.samples == count or is_map))
    )
    is_planar = has_samples and plain.is_planar and not meaning.colour
    image = image.ordered("TZYXC" if has_samples and not is_planar else "TZCYX")
    axes = image.layout.replace("C", "S") if has_samples else image.layout

    options = tags.description_options(image) | _colour_options(image, plain, has_samples)
    options["extratags"] += geo.extratags(image)
    options["iccprofile"] = meaning.profile
    options["planarconfig"] = ("separate" if is_planar else "contig") if has_samples else None
    options["rowsperstrip"] = max(_STRIP_BYTES // (image.lengths["X"] * count * image.data.dtype.itemsize), 1)
    if dialect == "imagej":
        return image.data, options | imagej.options(image, axes)
    options |= {} if is_map else tags.resolution_options(image.geometry)
    if dialect == "ome":
        return image.data, options | ome.options(image, has_samples)
    options |= {"bitspersample": meaning.bits} if meaning.bits else {}
    is_mask = image.data.dtype == bool and not meaning.colour  # only its description tells it from a scan
    is_described = axes not in ("YX", "YXS", "SYX") or image.description.attributes or is_mask
    return image.data, options | {
        "metadata": image.description.attributes | {"axes": axes} if is_described else None
    }


def _colour_options(image: Image, plain: tags.Plain, has_samples: bool) -> dict[str, Any]:
    meaning = image.meaning
    palette = meaning.lut if meaning.palette is None else meaning.palette
    if palette is not None and not has_samples:
        padding = ((0, 0), (0, 256**image.data.dtype.itemsize - len(palette)))
        return {"photometric": "palette", "colormap": np.pad(palette[:, :3].T * np.uint16(257), padding)}
    grey = "miniswhite" if plain.is_inverted else "minisblack"
    if not has_samples:
        return {"photometric": grey}
    if meaning.colour:
        photometric = _PHOTOMETRIC.get(meaning.colour.removesuffix("A"), grey)
        return {"photometric": photometric, "extrasamples": ["unassalpha"] if meaning.has_alpha else None}
    is_complete = len(plain.extras) + (3 if plain.is_rgb else 1) == image.lengths["C"]
    return {
        "photometric": "rgb" if plain.is_rgb else grey,
        "extrasamples": plain.extras if is_complete else None,
    }
