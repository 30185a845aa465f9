"""Finding the series or the pages in a TIFF."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from stridewise._cli.formats import exif
from stridewise._cli.formats.tiff import geo, imagej, ome, pixels, tags
from stridewise._cli.formats.tiff.segments import series_of
from stridewise._images import views
from stridewise._images.image import Image, Parts
from stridewise._images.job import Job

_DAMAGE = re.compile(r"page offset|corrupted (file|tag)|is missing (?!required)|failed to re(ad \d|shape)")
_BESIDE_A_SLIDE = ("thumbnail", "label", "macro", "overview", "map", "probability")
_CAMERA_RAW = (".arw", ".cr2", ".dng", ".nef", ".pef", ".srw")
_PLAIN = ("generic", "uniform", "shaped")  # kinds of series, in tifffile's words


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile only logs that pages are lost, and then gives fewer, or zeros."""

    def refuse(record: logging.LogRecord) -> bool:
        if "OME series failed to read" in record.getMessage():
            raise ValueError(f"a file of its set is missing: {record.getMessage()}")
        if _DAMAGE.search(record.getMessage()):
            raise ValueError(f"it is damaged or incomplete: {record.getMessage()}")
        return False

    tifffile.logger().addFilter(refuse)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(refuse)


def read(path: Path, job: Job) -> Parts:
    job.open_files.enter_context(_refusing_damage())
    file = job.open_files.enter_context(tifffile.TiffFile(path))
    if not file.pages:
        raise ValueError("it is cut short")
    if path.suffix.lower() in _CAMERA_RAW or file.is_dng:
        raise ValueError("stridewise does not read a camera's raw files; develop it into a TIFF first")
    if file.is_ome:
        ome.check_complete(file.ome_metadata or "")
    series, kind = _main_series(file), file.series[0].kind
    has_stacks = kind == "shaped" and any(each.size > each.keyframe.size for each in series)
    if kind in _PLAIN and len(file.pages) > 1 and (not has_stacks or _is_marked(file.pages.first)):
        pages = _main_pages(file)
        if len(pages) > 1 and (len(set(map(_kind_of, pages))) > 1 or any(map(_is_marked, pages))):
            return Parts(lambda n: _image(path, series_of([pages[n]])), len(pages), "pages")
        series = [series_of(pages)]
    return _series_parts(path, series)


def read_slice(path: Path) -> Image:
    """The one plane of a file, whatever set of files it belongs to."""
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        pages = _main_pages(file)
        if len(pages) > 1 or (file.imagej_metadata or {}).get("images", 1) > 1:
            raise ValueError("it holds several pages, and a slice has one; give that file by itself")
        return _image(path, series_of(pages))


def _main_series(file: Any) -> list[Any]:
    """Without previews, masks, and the photographs of a slide's label."""
    beside = () if file.series[0].kind in (*_PLAIN, "ome") else _BESIDE_A_SLIDE
    found = [each for each in file.series if _is_main(each.keyframe) and each.name.lower() not in beside]
    return found or file.series[:1]


def _main_pages(file: Any) -> list[Any]:
    """Tiled pages that shrink one after the other are the levels of a pyramid."""
    file.pages.useframes = False
    pages = list(filter(_is_main, (page.aspage() for page in file.pages))) or [file.pages.first]
    shrink = all(a.is_tiled and a.imagewidth > 1.5 * b.imagewidth for a, b in itertools.pairwise(pages))
    return pages[:1] if shrink and not pages[0].is_multipage else pages


def _is_main(page: Any) -> bool:
    return not (page.is_reduced or page.is_mask)


def _is_marked(page: Any) -> bool:
    """Whether it says that it is a page of a document."""
    return bool(page.is_multipage) or "PageNumber" in page.tags


def _kind_of(page: Any) -> Any:
    palette = page.colormap.tobytes() if page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
    return page.shape, page.dtype, page.photometric, page.bitspersample, palette


def _series_parts(path: Path, series: list[Any]) -> Parts:
    places, names, files = [], [], set()
    for each in series:
        strange = _strange(each.axes)
        for indices in np.ndindex(*(each.shape[axis] for axis in strange)):
            places.append((each, dict(zip(strange, indices))))
            along = [f"{each.dims[axis]} {index}" for axis, index in zip(strange, indices)]
            names.append(" ".join([each.name, *along]).strip() or str(each.shape))
        if each.is_multifile:
            files |= {Path(page.parent.filehandle.path).resolve() for page in each if page}
    together = (lambda: _image(path, series[0])) if len(series) == 1 else None
    return Parts(lambda n: _image(path, *places[n]), len(places), "series", names, together, files)


def _strange(axes: str) -> list[int]:
    """The axes that we have no letter for, such as stage positions. Each index on them is a series."""
    return [n for n, letter in enumerate(axes) if letter not in "TZYXSQI" and (letter != "C" or "S" in axes)]


def _image(path: Path, series: Any, indices: dict[int, int] | None = None) -> Image:
    page, file = series.keyframe, series.parent
    axes = "".join(letter for axis, letter in enumerate(series.axes) if axis not in (indices or ()))
    letters = re.sub("[QI]", "Z", axes.replace("S", "C"))  # pages that the file does not name are a stack
    layout = letters if len(set(letters) & set("TCZYX")) == len(letters) else ""
    is_turnable = {"Y", "X"} <= set(layout) and not page.is_geotiff
    orientation = page.tags.valueof("Orientation") if is_turnable else None
    if (image := pixels.by_pillow(path, series)) is not None:
        return exif.turned(tags.described(image, page), orientation, image.data)
    data = pixels.stored(path, series)
    image = pixels.interpreted(series, Image(views.picked(data, indices) if indices else data, layout))
    image = pixels.masked(path, series, geo.read(tags.described(image, page), page))
    if file.is_ome:
        number = next((n for n, each in enumerate(file.series) if each is series), 0)
        image = ome.read(image, file.ome_metadata, number, is_whole=not indices)
    elif file.is_imagej:
        image = imagej.read(image, file.imagej_metadata or {}, page)
    return exif.turned(image, orientation, exif.upright_pixels(image, orientation))
