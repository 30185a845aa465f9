"""Reading a box of a large TIFF from just the strips or tiles that it meets.

tifffile's Zarr store would do this, but from Zarr 3.5 it fails on a part of a tile.
"""

from __future__ import annotations

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from stridewise._images import blocks
from stridewise._images.blocks import Box


def series_of(pages: list[Any]) -> Any:
    first, is_stack = pages[0], len(pages) > 1
    shape, axes = (len(pages),) * is_stack + first.shape, "I" * is_stack + first.axes
    return tifffile.TiffPageSeries(pages, shape, first.dtype, axes, kind="pages")


class Segments:
    """tifffile gives each page five axes: planes, depth, length, width and samples."""

    def __init__(self, path: Path, series: Any) -> None:
        page = self._model = series.keyframe
        self._path, self._series, self._pages, self._decode = path, series, list(series), page.decode
        tile = (page.tiledepth, page.tilelength, page.tilewidth)
        self._segment = (
            1,
            *(tile if page.is_tiled else (1, page.rowsperstrip, page.imagewidth)),
            page.shaped[4],
        )
        # The series' last axes are those of a page, less some of length 1. The others count pages.
        shape = series.shape
        split = next(n for n in reversed(range(len(shape))) if math.prod(shape[n:]) == page.size)
        own = (axis for axis in range(split, len(shape)) if shape[axis] > 1)
        self._axes = dict(zip(own, (axis for axis, length in enumerate(page.shaped) if length > 1)))
        self._numbers = np.arange(len(self._pages)).reshape(shape[:split])
        self.chunks = tuple(self._segment[self._axes[a]] if a in self._axes else 1 for a in range(len(shape)))

    def read(self, box: Box) -> NDArray[Any]:
        spans = {place: box[axis] for axis, place in self._axes.items()}
        inner = tuple(spans.get(place, slice(0, 1)) for place in range(5))
        numbers = np.ravel(self._numbers[box[: self._numbers.ndim]])
        found = np.empty((len(numbers), *blocks.shape_of(inner)), self._model.dtype)
        for number, out in zip(numbers, found):
            self._read_page(self._pages[number], inner, out)
        found = found.reshape(blocks.shape_of(box))
        return found if self._series.transform is None else self._series.transform(found)

    def _read_page(self, page: Any, box: Box, out: NDArray[Any]) -> None:
        counts = [-(-length // step) for length, step in zip(self._model.shaped, self._segment)]
        met = [range(span.start // step, -(-span.stop // step)) for span, step in zip(box, self._segment)]
        with open(page.parent.filehandle.path, "rb") as file:
            for place in itertools.product(*met):
                index = int(np.ravel_multi_index(place, counts))
                segment = tuple(slice(n * step, (n + 1) * step) for n, step in zip(place, self._segment))
                part = blocks.shared(box, segment)
                file.seek(page.dataoffsets[index])
                data = file.read(page.databytecounts[index]) if page.databytecounts[index] else None
                pixels = self._decode(
                    data, index, jpegtables=page.jpegtables, jpegheader=self._model.jpegheader
                )[0]
                is_left_out = pixels is None  # of a sparse file
                out[blocks.within(part, box)] = (
                    self._model.nodata if is_left_out else pixels[None][blocks.within(part, segment)]
                )

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker of a cluster opens the file again."""
        series = self._series
        where = (
            [page.index for page in series] if series.kind == "pages" else series.parent.series.index(series)
        )
        return _reopened, (self._path, where)


def _reopened(path: Path, where: int | list[int]) -> Segments:
    with tifffile.TiffFile(path) as file:
        series = file.series[where] if isinstance(where, int) else series_of([file.pages[n] for n in where])
        return Segments(path, series)
