"""The bytes of a picture, with its description and its timing.

They are made in memory: given a file, Pillow's encoders miss a full disk, or hang on one.
"""

from __future__ import annotations

import io
import math
import struct
from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL.PngImagePlugin import PngInfo

from stridewise._cli.formats import exif
from stridewise._cli.formats.picture import png
from stridewise._cli.formats.picture.colours import as_pillow
from stridewise._images.image import Image

_JPEG = ("JPEG", "MPO")
_SEGMENT = 65500  # the most bytes in a part of a JPEG's description
_CODESTREAMS = (".j2k", ".j2c", ".jpc")
_DURATION = 100  # milliseconds, for a frame that has none


def encoded(pictures: list[Image], kind: str, suffix: str) -> bytes:
    """The pictures hold only what the format does."""
    first, options = pictures[0], _described(pictures[0], kind) | _compression(pictures[0], kind)
    if first.data.dtype == np.uint16:
        data = _deep(first, kind, suffix, options)
    else:
        made = [_with_clear_index(each) if kind == "GIF" else as_pillow(each) for each in pictures]
        if len(made) > 1:
            options |= {"save_all": True, "append_images": made[1:], **_timing(pictures, kind)}
        data = _saved(made[0], kind, options | {"no_jp2": suffix in _CODESTREAMS})
    # Pillow writes a pixel's shape only along with its size.
    across, down = Fraction(first.geometry.aspect()).limit_denominator(1000).as_integer_ratio()
    has_shape = "dpi" not in options and across != down and 0 < across < 2**16
    if kind == "PNG":
        shape = {"pHYs": struct.pack(">IIB", across, down, 0)} if has_shape else {}
        return png.with_chunks(data, (first.meaning.tone | shape).items())
    if kind == "JPEG" and has_shape and data[6:10] == b"JFIF":
        return data[:14] + struct.pack(">HH", across, down) + data[18:]
    return data


def _with_clear_index(picture: Image) -> Pillow.Image:
    made, palette = as_pillow(picture), picture.meaning.palette
    if palette is not None and (palette[:, 3:] < 128).any():
        made.putpalette(palette[:, :3].tobytes())
        made.info["transparency"] = int(palette[:, 3].argmin())
    return made


def _saved(made: Pillow.Image, kind: str, options: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    made.save(file, kind, **options)
    return file.getvalue()


def _described(picture: Image, kind: str) -> dict[str, Any]:
    description = picture.description
    notes = {
        "exif": exif.current_exif(picture),
        "xmp": exif.current_xmp(picture),
        "comment": description.text.get("Comment", "").encode(),
    }
    options: dict[str, Any] = {
        name: note for name, note in notes.items() if note and (kind not in _JPEG or len(note) <= _SEGMENT)
    }
    if picture.meaning.profile:
        options["icc_profile"] = picture.meaning.profile
    if dpi := picture.geometry.resolution("inch"):
        is_whole = kind in (*_JPEG, "PCX")
        if is_whole and math.isclose(*dpi, rel_tol=0.01):  # rounding must not skew the pixels
            dpi = (dpi[0], dpi[0])
        if min(dpi) > 0.5 and max(dpi) < (2**16 - 1 if is_whole else 5e7):
            options["dpi"] = dpi
    if kind == "JPEG":
        options["extra"] = description.native.get("jpeg", b"")
    if kind == "ICO":
        options["sizes"] = [picture.data.shape[1::-1]]
    if kind == "PNG":
        options["pnginfo"] = text = PngInfo()
        for key, value in description.text.items():
            text.add_text(key, value)
        if "xmp" in options:
            text.add_itxt("XML:com.adobe.xmp", options["xmp"])
    return options


def _compression(picture: Image, kind: str) -> dict[str, Any]:
    if kind == "WEBP" and (picture.meaning.is_labels or picture.description.native.get("lossless")):
        return {"lossless": True, "exact": True}
    if kind == "GIF":
        return {"optimize": not picture.meaning.is_labels}  # it would renumber them
    is_lossy = kind in (*_JPEG, "AVIF", "WEBP") or (kind == "PDF" and picture.data.dtype != bool)
    return {"quality": 95} if is_lossy else {}


def _timing(pictures: list[Image], kind: str) -> dict[str, Any]:
    native = pictures[0].description.native
    plays, has_still = native.get("plays", 0), kind == "PNG" and native.get("default_image", False)
    durations = [_DURATION if (own := each.description.duration) is None else own for each in pictures]
    options: dict[str, Any] = {
        "duration": [ms if kind == "PNG" else round(ms) for ms in durations[has_still:]]
    }
    if kind != "GIF":
        return options | {"loop": plays, "default_image": has_still}
    if plays != 1:
        options["loop"] = max(plays - 1, 0)
    if any((palette := each.meaning.palette) is not None and palette.shape[1] == 4 for each in pictures):
        options["disposal"] = 2  # else a frame would show through the next
    return options


def _deep(picture: Image, kind: str, suffix: str, options: dict[str, Any]) -> bytes:
    """Pillow writes 16 bits only for grey."""
    import imagecodecs

    pixels = np.ascontiguousarray(picture.data)
    if kind == "PNG":
        described = _saved(Pillow.new("L", (1, 1)), kind, options)
        return png.with_chunks(bytes(imagecodecs.png_encode(pixels)), png.chunks(described))
    if kind == "JPEG2000":
        container = "j2k" if suffix in _CODESTREAMS else "jp2"
        return bytes(imagecodecs.jpeg2k_encode(pixels, codecformat=container, reversible=True))
    if kind == "AVIF":
        colours: Any = dict(zip(("primaries", "transfer"), picture.meaning.tone["cICP"]))
        return bytes(imagecodecs.avif_encode(pixels >> 6, 95, bitspersample=10, **colours))
    return b"P%d %d %d 65535\n" % (3 + pixels.ndim, *pixels.shape[1::-1]) + pixels.astype(">u2").tobytes()
