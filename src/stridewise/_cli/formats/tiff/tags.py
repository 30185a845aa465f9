"""What the tags of a plain TIFF say: its resolution and its description."""

from __future__ import annotations

import json
import re
import struct
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tifffile
from PIL import Image as Pillow
from PIL.ExifTags import IFD
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from tifffile import PHOTOMETRIC

from stridewise._cli.formats import exif
from stridewise._images.geometry import Axis, Geometry
from stridewise._images.image import Description, Image

_UNITS = {2: "inch", 3: "centimeter", 4: "millimeter", 5: "micrometer"}
_DESCRIPTION, _SOFTWARE, _XMP, _IPTC = 270, 305, 700, 33723
_TEXTS = (269, _DESCRIPTION, 271, 272, 285, _SOFTWARE, 306, 315, 316, 33432)  # which EXIF shares with TIFF
_KEYWORDS = {"Title": 269, "Description": _DESCRIPTION, "Author": 315, "Copyright": 33432}  # of a PNG
_DIRECTORIES = (IFD.Exif, IFD.GPSInfo)
# Their descriptions say how to read the file, and would mislead a reader of the result.
_DIALECTS = {"imagej", "ome", "shaped", "svs", "scn", "philips", "qpi", "scanimage", "fluoview"}
_DAMAGE = (SyntaxError, OSError, ValueError, TypeError, KeyError, AttributeError, struct.error)  # of EXIF


class Plain(NamedTuple):
    """What a TIFF keeps of a TIFF, beyond the image's meaning."""

    is_inverted: bool = False  # zero is shown as white
    samples: int = 1
    is_planar: bool = False
    is_rgb: bool = False  # the first three samples are
    extras: tuple[int, ...] = ()  # what the further ones are
    iptc: bytes | None = None


def described(image: Image, page: Any) -> Image:
    file = page.parent
    keeps_values = image.data.dtype.kind not in "ub" or file.is_imagej
    plain = Plain(
        page.photometric == PHOTOMETRIC.MINISWHITE and keeps_values,
        page.samplesperpixel,
        page.planarconfig == tifffile.PLANARCONFIG.SEPARATE,
        page.photometric == PHOTOMETRIC.RGB,
        tuple(page.extrasamples),
        _raw(page, _IPTC),
    )
    shaped = json.loads(page.shaped_description) if (page.shaped_description or "").startswith("{") else {}
    attributes = {key: value for key, value in shaped.items() if key not in ("shape", "axes", "truncated")}
    description = Description(
        exif=_exif(page), xmp=_raw(page, _XMP), attributes=attributes, native={"tiff": plain}
    )
    profile = None if page.photometric == PHOTOMETRIC.CIELAB else page.iccprofile  # Lab has become sRGB
    image = image.meaning_now(image.data, profile=profile)
    return replace(image, geometry=_geometry(file, page), description=description)


def _raw(page: Any, code: int) -> bytes | None:
    if (tag := page.tags.get(code)) is None:
        return None
    page.parent.filehandle.seek(tag.valueoffset)
    return page.parent.filehandle.read(tag.valuebytecount) or None


def _geometry(file: Any, page: Any) -> Geometry:
    if found := re.search(r"\|\s*MPP = (\d+[.,]?\d*)", page.description):  # an Aperio slide
        return Geometry(dict.fromkeys("YX", Axis(float(found[1].replace(",", ".")), "micrometer")))
    if lsm := file.lsm_metadata:
        axes = {letter: Axis(lsm[f"VoxelSize{letter}"] * 1e6, "micrometer") for letter in "ZYX"}
        axes["T"] = Axis(lsm.get("TimeIntervall", 0), "second")
        return Geometry({letter: axis for letter, axis in axes.items() if axis.step > 0})
    if "XResolution" not in page.tags or page.resolution == (1, 1):  # some writers' default
        return Geometry()
    return Geometry.of_resolution(page.resolution, _UNITS.get(page.resolutionunit))


def _exif(page: Any) -> bytes | None:
    texts = {code: page.tags.valueof(code) for code in _TEXTS}
    if page.flags & _DIALECTS:
        texts[_DESCRIPTION] = texts[_SOFTWARE] = None
    found = Pillow.Exif()
    found.update({code: text.encode() for code, text in texts.items() if isinstance(text, str) and text})
    if found.get(_SOFTWARE) == b"tifffile.py":
        del found[_SOFTWARE]
    with suppress(*_DAMAGE):
        if any(code in page.tags for code in _DIRECTORIES):
            with open(page.parent.filehandle.path, "rb") as stream:
                stored = Pillow.Exif()
                stored.bigtiff, stored.endian = page.parent.is_bigtiff, page.parent.byteorder
                stored.load_from_fp(stream, page.offset)
                found.update(
                    {code: _writable(stored.get_ifd(code)) for code in _DIRECTORIES if code in stored}
                )
        return found.tobytes() if found else None
    return None


def _writable(directory: Any) -> dict[int, Any]:
    """Text as the bytes that Pillow took for Latin-1, and no pointer into the old file."""
    return {
        tag: value.encode("latin-1") if isinstance(value, str) and not value.isascii() else value
        for tag, value in directory.items()
        if tag != IFD.Interop
    }


def _exif_of(image: Image) -> tuple[dict[int, bytes], dict[int, Any]]:
    """Its texts, and its further directories. Nothing if it is damaged."""
    found = Pillow.Exif()
    with suppress(*_DAMAGE):
        found.load(exif.current_exif(image) or b"")
        found.tobytes()
        texts = {code: found[code].encode("latin-1") for code in _TEXTS if isinstance(found.get(code), str)}
        return texts, {code: _writable(found.get_ifd(code)) for code in _DIRECTORIES if code in found}
    return {}, {}


def resolution_options(geometry: Geometry) -> dict[str, Any]:
    unit = "inch" if geometry.is_printed and geometry.axes["X"].unit == "inch" else "centimeter"
    if (resolution := geometry.resolution(unit)) and max(resolution) < 2**32 and min(resolution) > 2**-24:
        return {"resolution": resolution, "resolutionunit": unit}
    return {"resolution": (geometry.aspect(), 1), "resolutionunit": "none"}


def description_options(image: Image) -> dict[str, Any]:
    """tifffile won't write EXIF's directories, so a stand-in holds the place of each for `append_exif`."""
    (texts, directories), text = _exif_of(image), image.description.text
    texts = {code: text[key].encode() for key, code in _KEYWORDS.items() if key in text} | texts
    options = {"description": texts.pop(_DESCRIPTION, None), "software": texts.pop(_SOFTWARE, None)}
    extra: list[Any] = [(code, "s", 0, value, True) for code, value in texts.items()]
    blobs = {_XMP: exif.current_xmp(image), _IPTC: image.description.native.get("tiff", Plain()).iptc}
    extra += [(code, 1 if code == _XMP else 7, len(blob), blob, True) for code, blob in blobs.items() if blob]
    return options | {"extratags": extra + [(code - 1, "I", 1, 0, True) for code in directories]}


def append_exif(path: Path, pages: list[Image]) -> None:
    """Writes the directories at the end of the file, and turns their stand-ins into pointers to them."""
    with tifffile.TiffFile(path) as file, path.open("r+b") as stream:
        header, entry, pointer = (b"II+\0", "<HHQQ", 16) if file.is_bigtiff else (b"II*\0", "<HHII", 4)
        for page, image in zip(file.pages, pages):
            for code, entries in _exif_of(image)[1].items():
                directory = ImageFileDirectory_v2(header + bytes(12 if file.is_bigtiff else 4), group=code)
                directory.update(entries)
                start = stream.seek(stream.seek(0, 2) % 2, 2)
                stream.write(directory.tobytes(start))
                stream.seek(page.aspage().tags[code - 1].offset)
                stream.write(struct.pack(entry, code, pointer, 1, start))
