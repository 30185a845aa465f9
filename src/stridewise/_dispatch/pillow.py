"""Pillow images. An operator says how to read one as a picture, or else takes its stored numbers."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stridewise._dispatch import numpy
from stridewise._dispatch.registry import apply_changed, kind_by_type
from stridewise._dispatch.request import Planner, Request
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape
from stridewise._runtime.builtin import python_api

spec_of, runs_kernels_here = numpy.spec_of, numpy.runs_kernels_here

# From `Imaging.h`: bands, xsize, ysize, image8, image32, image, pixelsize and linesize.
_IMAGING = struct.Struct("12x3i8x3q16x2i")
_fields = (ctypes.c_char * _IMAGING.size).from_address
_pointer = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
# The dtype, the bands, and the bytes from pixel to pixel and from band to band.
_MODES: dict[str, tuple[DType, int, int, int]] = {
    **dict.fromkeys(["L", "P"], (np.dtype("u1"), 1, 1, 0)),
    "RGB": (np.dtype("u1"), 3, 4, 1),
    "RGBA": (np.dtype("u1"), 4, 4, 1),
    "I;16": (np.dtype("<u2"), 1, 2, 0),
    "I": (np.dtype("i4"), 1, 4, 0),
    "F": (np.dtype("f4"), 1, 4, 0),
}


class Picture(NamedTuple):
    image: Any  # the Pillow image whose numbers the operator reads
    options: Mapping[str, Any] = {}  # those that change
    finish: Callable[[Any, Any], Any] | None = None  # from the operator's result and `out` to the caller's


class Pixels(NamedTuple):
    """A Pillow image's own memory. Its rows lie anywhere: `rows` is the address of a list of theirs."""

    shape: Shape
    strides: Shape
    dtype: DType
    rows: int
    owner: Any


def in_place(image: Any) -> Pixels | None:
    """None for a rare mode, or if the structure behind `getim` is not that of Pillow 12 and 13.

    Pillow's Arrow export would refuse an image of more than 16 MB, which it keeps in several blocks.
    """
    capsule, (width, height) = image.getim(), image.size  # this decodes a file, which may change the mode
    if (form := _MODES.get(image.mode)) is None:
        return None
    dtype, bands, pixel, step = form
    found = _IMAGING.unpack(_fields(_pointer(capsule, b"Pillow Imaging")))
    rows = found[3] or found[4]
    if found != (bands, width, height, found[3], found[4], rows, pixel, pixel * width):
        return None
    if bands == 1:
        return Pixels((height, width), (0, pixel), dtype, rows, image.im)
    return Pixels((height, width, bands), (0, pixel, step), dtype, rows, image.im)


def _read(request: Request, arrays: tuple[Any, ...]) -> tuple[Request, tuple[Any, ...], Any]:
    """The call with an array for each Pillow image, and its `finish`."""
    operator, changes, finish, plain = request.operator, {}, None, list(arrays)
    options = dict(zip(operator.positional, request.args)) | request.options
    for place, array in enumerate(arrays):
        if getattr(kind_by_type([array]), "Picture", None):
            if operator.read_picture:
                array, changes, finish = operator.read_picture(array, options)
            plain[place] = np.asarray(array)
    return request.changed(changes), tuple(plain), finish


def read(request: Request, arrays: tuple[Any, ...]) -> tuple[Request, tuple[Any, ...]]:
    return _read(request, arrays)[:2]


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    request, arrays, finish = _read(planner._request(), arrays)
    y = apply_changed(planner, request, arrays, None if finish else out)
    return finish(y, out) if finish else y
