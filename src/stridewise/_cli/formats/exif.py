"""EXIF and XMP: turning a picture upright, and keeping what they say of its size true.

EXIF is changed in place. Written anew, it would lose the maker's notes, which point into it.
"""

from __future__ import annotations

import re
import struct
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

from PIL.ExifTags import IFD, Base

from stridewise._images.image import Image
from stridewise._images.views import mirrored

# For each orientation: whether to swap the axes, and then the steps down and across.
_TURNS = {
    **{2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1)},
    **{5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1)},
}
_SIZES = (Base.ExifImageWidth, Base.ExifImageHeight)
_FOCAL_PLANE = (Base.FocalPlaneXResolution, Base.FocalPlaneYResolution)
_SHORT, _LONG, _RATIONAL = 3, 4, 5
_PREFIX = b"Exif\0\0"


class Numbers:
    """The tags that hold one number. What is damaged is passed over: it is no reason to give up a picture."""

    def __init__(self, exif: bytes | None) -> None:
        self._data = bytearray((exif or b"").removeprefix(_PREFIX))
        self._order = ">" if self._data[:2] == b"MM" else "<"
        self._entries: dict[int, int] = {}  # where each tag's entry starts
        self._links: list[int] = []  # where each directory points to the next
        with suppress(struct.error):
            self._find(self._at(4, "I"))
            if start := self.get(IFD.Exif):
                self._find(int(start))

    def get(self, tag: int) -> Any:
        if (at := self._entries.get(tag)) is None:
            return None
        if (kind := self._at(at + 2, "H")) != _RATIONAL:
            return self._at(at + 8, "H" if kind == _SHORT else "I")
        start = self._at(at + 8, "I")
        return self._at(start, "I") / (self._at(start + 4, "I") or 1)

    def update(self, tag: int, value: float) -> None:
        """If the tag is there."""
        if (at := self._entries.get(tag)) is None:
            return
        if self._at(at + 2, "H") == _RATIONAL:
            parts = Fraction(min(value, 2**31)).limit_denominator(int(2**31 / max(value, 1)) or 1)
            struct.pack_into(self._order + "II", self._data, self._at(at + 8, "I"), *parts.as_integer_ratio())
        else:
            form, kind = ("HIH2x", _SHORT) if round(value) < 2**16 else ("HII", _LONG)
            struct.pack_into(self._order + form, self._data, at + 2, kind, 1, round(value))

    def drop_thumbnail(self) -> None:
        for link in self._links[:1]:
            self._data[link : link + 4] = bytes(4)

    def exif(self) -> bytes | None:
        return _PREFIX + self._data if self._links else None

    def _find(self, start: int) -> None:
        end = start + 2 + 12 * self._at(start, "H")
        for at in range(start + 2, end, 12):
            tag, kind, count, value = struct.unpack_from(self._order + "HHII", self._data, at)
            if count == 1 and (
                kind in (_SHORT, _LONG) or (kind == _RATIONAL and value + 8 <= len(self._data))
            ):
                self._entries[tag] = at
        self._links.append(end)

    def _at(self, offset: int, form: str) -> int:
        return struct.unpack_from(self._order + form, self._data, offset)[0]


def upright_pixels(image: Image, orientation: Any) -> Any:
    if orientation not in _TURNS:
        return image.data
    swap, down, across = _TURNS[orientation]
    data = image.ordered(image.layout.translate(str.maketrans("XY", "YX"))).data if swap else image.data
    return mirrored(data, [image.layout.index(a) for a, step in zip("YX", (down, across)) if step < 0])


def turned(image: Image, orientation: Any, upright: Any) -> Image:
    """With the pixels `upright`, and all that is said of rows and columns turned as they were."""
    if orientation not in _TURNS:
        return image
    numbers, axes = Numbers(image.description.exif), image.geometry.axes
    numbers.update(Base.Orientation, 1)
    numbers.drop_thumbnail()  # which is not turned
    if _TURNS[orientation][0]:
        axes = {{"X": "Y", "Y": "X"}.get(letter, letter): axis for letter, axis in axes.items()}
        for pair in (_SIZES, _FOCAL_PLANE):
            if all(old := [numbers.get(tag) for tag in pair]):
                numbers.update(pair[0], old[1])
                numbers.update(pair[1], old[0])
    description = replace(image.description, exif=numbers.exif())
    return replace(image, data=upright, geometry=replace(image.geometry, axes=axes), description=description)


def current_exif(image: Image) -> bytes | None:
    numbers, size = Numbers(image.description.exif), (image.lengths["X"], image.lengths.get("Y", 1))
    new: dict[int, float] = dict(zip((Base.ImageWidth, Base.ImageLength, *_SIZES), size * 2))
    if dpi := image.geometry.resolution("inch"):
        new |= {Base.XResolution: dpi[0], Base.YResolution: dpi[1], Base.ResolutionUnit: 2}
    for tag, focal, length in zip(_SIZES, _FOCAL_PLANE, size):
        if numbers.get(tag) and numbers.get(focal):
            new[focal] = numbers.get(focal) * length / numbers.get(tag)
    for code, value in new.items():
        numbers.update(code, value)
    return numbers.exif()


def current_xmp(image: Image) -> bytes | None:
    xmp, width, height = image.description.xmp, image.lengths["X"], image.lengths.get("Y", 1)
    fields = {"tiff:Orientation": 1, "tiff:ImageWidth|exif:PixelXDimension": width}
    for names, value in (fields | {"tiff:ImageLength|exif:PixelYDimension": height}).items():
        xmp = xmp and re.sub(rf"""((?:{names})(?:>|\s*=\s*["']))\d+""".encode(), rb"\g<1>%d" % value, xmp)
    return xmp
