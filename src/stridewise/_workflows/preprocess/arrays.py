"""The direct way for NumPy arrays and Pillow images."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stridewise._cpu import preprocess as cpu
from stridewise._dispatch import pillow
from stridewise._dispatch.mappings import map_one_file
from stridewise._dispatch.numpy import as_ndarray
from stridewise._dispatch.out import check_out
from stridewise._dispatch.registry import kind_by_type, public
from stridewise._geometry.framing import Record
from stridewise._geometry.spec import Shape, Spec, dense_strides
from stridewise._jit import Operand
from stridewise._jit.steps import address_of
from stridewise._ops import pictures
from stridewise._problems.preprocess import Batch, Image
from stridewise._runtime.each import Rows
from stridewise._runtime.memory import empty
from stridewise._workflows.preprocess.shapes import Place


def reaches_of(images: Rows) -> Rows:
    """The bytes from the first to the last element along each axis of each Image."""
    return (images[:, :5] - 1) * images[:, -5:]


def overlaps(images: Rows, y: np.ndarray[Any, Any]) -> bool:
    """Whether `y` may share a byte with one of the images, which have no lists of rows."""
    own, reaches = Image._make(images.T), reaches_of(images)
    lows, highs = (own.address + pick(reaches, 0).sum(1) for pick in (np.minimum, np.maximum))
    low, high = np.lib.array_utils.byte_bounds(y)
    return bool(((lows < high) & (low < highs + 8)).any())


def inner_strides(batch: Batch, y: np.ndarray[Any, Any]) -> Shape:
    """Along `batch.target`."""
    if y.flags.c_contiguous:
        return dense_strides(batch.shape, y.itemsize)
    return Operand.of(0, y).split(batch.shape).strides


class Arrays:
    """The images of a call, kept alive while the kernels read their addresses."""

    def __init__(self, names: Sequence[str], images: Sequence[Any], options: Mapping[str, Any]) -> None:
        self._options, self._weighed, self._is_mapped = options, dict[int, Any](), False
        self._picture_types = set[type]()
        self._held: list[Any] = [
            x if type(x) is np.ndarray else self._read(place, names[place], x)
            for place, x in enumerate(images)
        ]
        self.dtypes = [x.dtype for x in self._held]
        self.places: list[Place] = [
            (x.shape, x.strides, address_of(x), 0)
            if type(x) is np.ndarray
            else (x.shape, x.strides, 0, x.rows)
            for x in self._held
        ]

    def _read(self, place: int, name: str, image: Any) -> Any:
        if type(image) not in self._picture_types:
            if kind_by_type([image]) is not pillow:
                return as_ndarray(name, image)
            self._picture_types.add(type(image))
        if image.mode not in ("RGB", "L"):
            image = pictures.for_preprocess(image, self._options).image
            if pictures.weighs_by_alpha(image, self._options):
                self._weighed[place] = image
        pixels = pillow.in_place(image) if self._options["layout"] in ("HWC", "HW") else None
        self._is_mapped |= bool(image.readonly)  # its memory is another object's
        return np.asarray(image) if pixels is None else pixels

    def run(self, batch: Batch, images: Rows, records: Rows, result: Spec, out: Any, varies: bool) -> Any:
        if "torch" in sys.modules and isinstance(out, sys.modules["torch"].Tensor):
            from stridewise._workflows.preprocess.torch import host_view

            self.run(batch, images, records, result, host_view(out, result), varies)
            return out
        y = None if out is None else np.asarray(check_out(out, [result])[0])
        if y is None or self._may_share(images, y):
            y = empty(result.shape, result.dtype)
        if y.size:
            if self._weighed:
                images, records = self._resize_by_alpha(batch, images, records)
            cpu.run(batch, images, records, address_of(y), inner_strides(batch, y), varies)
        if out is not None and address_of(y) != address_of(out):
            out[...] = y
        return y if out is None else out

    def _may_share(self, images: Rows, y: np.ndarray[Any, Any]) -> bool:
        arrays = [x for x in self._held if type(x) is np.ndarray and x.size] if y.base is not None else []
        return self._is_mapped or overlaps(images, y) or any([map_one_file(x, y) for x in arrays if y.size])

    def _resize_by_alpha(self, batch: Batch, images: Rows, records: Rows) -> tuple[Rows, Rows]:
        """Pillow premultiplies such an image, resizes it and divides again. `resize` does that first."""
        own, is_lone = batch.resizer, len(images) == 1
        options = {"method": own.methods, "antialias": own.antialias, "like": own.like}  # type: ignore[attr-defined]
        images, records = np.repeat(images, len(records) if is_lone else 1, 0), records.copy()
        for number, (rows, columns, flip) in enumerate(map(Record.of, records.tolist())):
            if (image := self._weighed.get(0 if is_lone else number)) is not None:
                box = columns.start, rows.start, columns.start + columns.length, rows.start + rows.length
                x = public("resize")(image.crop(box), (rows.size, columns.size), **options)[None, None]
                self._held.append(x)
                images[number] = Image.of("NTHWC", x.shape, x.strides, address_of(x))
                rows, columns = (side._replace(start=0, length=side.size) for side in (rows, columns))
                records[number] = *rows, *columns, flip
        return images, records
