"""The pixels of a series, and what they mean."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from stridewise._cli.formats.picture.reading import pixels_of
from stridewise._cli.formats.tiff.geo import NODATA
from stridewise._cli.formats.tiff.segments import Segments, series_of
from stridewise._images import blocks, values, views
from stridewise._images.dense import Dense
from stridewise._images.image import Image

_COLOURS = {PHOTOMETRIC.RGB: "RGB", PHOTOMETRIC.YCBCR: "RGB", PHOTOMETRIC.SEPARATED: "CMYK"}
_DIRECT = (*_COLOURS, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.PALETTE)
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.APERIO_JP2000_YCBC)
_ALPHAS = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))


def by_pillow(path: Path, series: Any) -> Image | None:
    """A picture whose numbers are not yet grey or RGB, upright. None for what tifffile is to read."""
    page, file = series.keyframe, series.parent
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _DECODED_TO_RGB
    needs_pillow = is_ycbcr or page.photometric not in _DIRECT
    is_indexed = page.photometric == PHOTOMETRIC.PALETTE or np.max(page.bitspersample) < 8
    is_data = _holds_values(file) or page.is_geotiff or NODATA in page.tags or _masks(series)
    if not needs_pillow and (is_data or not is_indexed or not blocks.fits(series.nbytes, 8)):
        return None
    planes = []
    try:
        with path.open("rb") as stream, Pillow.open(stream, formats=["TIFF"]) as picture:
            for each in series:
                picture.seek(each.index)
                plane, meaning = pixels_of(picture)
                planes.append(plane)
    except (OSError, ValueError, SyntaxError):
        if not needs_pillow:
            return None
        kind = getattr(page.photometric, "name", page.photometric)
        raise ValueError(f"stridewise does not read this kind of {kind} TIFF; convert it to RGB") from None
    layout = "YXC"[: plane.ndim]
    return (
        Image(plane, layout, meaning) if len(planes) == 1 else Image(np.stack(planes), "Z" + layout, meaning)
    )


def stored(path: Path, series: Any) -> Any:
    page, file, shape = series.keyframe, series.parent, series.shape
    if page.dtype is None:
        raise ValueError(f"stridewise does not read its samples of {page.bitspersample} bits; convert it")
    if series.kind == "pages" and len({each.hash for each in series}) > 1:  # they are compressed differently
        return views.stack([stored(path, series_of([each])) for each in series])
    if blocks.fits(series.nbytes):
        return blocks.loaded(path, lambda _: series.asarray(), shape, series.dtype, shape)
    if series.dataoffset is not None and series.transform is None and not series.is_multifile:
        dtype = series.dtype.newbyteorder(file.byteorder)
        return Dense(path.absolute(), series.dataoffset, shape, dtype).loaded(path)
    array = Segments(path.absolute(), series)
    return blocks.loaded(path, array.read, shape, series.dtype, array.chunks)


def _holds_values(file: Any) -> bool:
    """Whether the numbers are the data, however they are to be shown."""
    return file.is_imagej or file.is_shaped or file.is_ome or file.is_lsm


def interpreted(series: Any, image: Image) -> Image:
    """With the meaning of its stored values, of which what only TIFF knows is applied."""
    page, file, dtype = series.keyframe, series.parent, image.data.dtype
    if dtype.kind == "b" and page.samplesperpixel > 1:
        image = image.meaning_now(views.pixelwise(image.data, lambda bits: bits * np.uint8(255)))
        dtype = image.data.dtype
    elif (
        dtype.kind == "u" and isinstance(page.bitspersample, int) and page.bitspersample < 8 * dtype.itemsize
    ):
        image = image.meaning_now(image.data, bits=page.bitspersample)
    colour = _COLOURS.get(page.photometric, "L") + "A" * (tuple(page.extrasamples) in _ALPHAS)
    if "S" in series.axes and image.layout and len(colour) == page.samplesperpixel:
        image = image.meaning_now(image.data, colour=colour).ordered("TZYXC")
        if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
            image = values.changed(image, values.weighing_by_alpha(dtype, values.white(image))[1])
    elif "S" in series.axes and image.layout and page.extrasamples[-1:] == (EXTRASAMPLE.UNASSALPHA,):
        image = image.meaning_now(image.data, ends_in_alpha=True)
    if page.photometric == PHOTOMETRIC.PALETTE:
        image = _with_palette(image, page)
    elif dtype.kind in "ub" and not _holds_values(file):
        image = _inverted(image) if page.photometric == PHOTOMETRIC.MINISWHITE else image
        image = image.meaning_now(image.data, colour="L") if dtype.kind == "b" else image
    return image


def _with_palette(image: Image, page: Any) -> Image:
    # Some writers store bytes where TIFF wants 16 bits.
    palette = (page.colormap.T >> 8 * int(page.colormap.max() > 255)).astype(np.uint8)
    if page.parent.is_imagej or page.parent.is_ome or page.parent.is_lsm:
        return image.meaning_now(image.data, lut=palette if image.data.dtype == np.uint8 else None)
    if not image.meaning.has_alpha:
        return image.meaning_now(image.data, palette=palette, bits=None)
    return values.changed(
        image, lambda p: np.concatenate([palette[p[..., 0]], p[..., 1:]], -1), colour="RGBA"
    )


def _inverted(image: Image) -> Image:
    white = image.data.dtype.type(values.white(image))
    if image.meaning.has_alpha:
        return values.changed(image, lambda pixels: pixels ^ np.array([white, 0], pixels.dtype))
    return replace(image, data=views.pixelwise(image.data, lambda grey: grey ^ white))


def _masks(series: Any) -> list[Any]:
    """The pages that say where it is transparent, as GDAL writes them."""
    page = series.keyframe
    if page.parent.is_ome or series.size > page.size:
        return []
    size = (page.imagelength, page.imagewidth)
    return [each for each in page.parent.series if each.keyframe.is_mask and each.shape == size]


def masked(path: Path, series: Any, image: Image) -> Image:
    """A mask becomes the alpha of a picture. What it hides of other data becomes no-data."""
    masks, meaning, dtype = _masks(series), image.meaning, image.data.dtype
    if not masks or set(image.layout) - set("C") != set("YX") or meaning.has_alpha:
        return image
    is_picture = dtype.name in ("bool", "uint8", "uint16") and (meaning.colour or "C" not in image.layout)
    becomes_alpha = is_picture and meaning.nodata is None and meaning.scaling is None
    layout, image = image.layout, values.without_palette(image) if becomes_alpha else image
    image = values.with_channels(image).ordered("YXC")
    opaque = image.data.dtype.type(values.white(image) if becomes_alpha else 1)
    alpha = views.pixelwise(views.with_axis(stored(path, masks[0]), 2), lambda shown: (shown > 0) * opaque)
    data = views.joined([image.data, alpha], 2)
    if becomes_alpha:
        return image.meaning_now(data, colour=(image.meaning.colour or "L") + "A")
    marker = np.float32(np.nan) if meaning.nodata is None else dtype.type(meaning.nodata)
    data = views.pixelwise(data, lambda pixels: np.where(pixels[..., -1:], pixels[..., :-1], marker), 2)
    data = data if "C" in layout else views.picked(data, {2: 0})
    bits = meaning.bits if data.dtype == dtype else None
    image = replace(image, layout="YXC"[: data.ndim]).meaning_now(data, nodata=marker.item(), bits=bits)
    return image.ordered(layout)
