"""Reading a picture, or the frames of an animation."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow
from PIL import UnidentifiedImageError
from PIL.ExifTags import Base

from stridewise._cli.formats import exif
from stridewise._cli.formats.picture import png
from stridewise._images import units
from stridewise._images.geometry import Geometry
from stridewise._images.image import COLOURS, Description, Image, Meaning, Parts
from stridewise._images.job import Job

# Pillow opens these, but gives no pixels or wrong ones.
_NOT_READ = ("BUFR", "EPS", "FITS", "GRIB", "HDF5", "MPEG", "WMF")
_LOOKED_INTO = ("AVIF", "JPEG2000", "PNG", "PPM", "SGI", "WEBP")
_NOT_TEXT = ("XML:com.adobe.xmp", "Raw profile type exif")
_READ = "it reads pictures, TIFF, NIfTI (.nii or .nii.gz), .npy and Zarr, so convert it to one of those"


def read(path: Path, job: Job) -> Parts:
    named = Pillow.registered_extensions().get(path.suffix.lower())
    try:
        picture: Any = Pillow.open(job.open_files.enter_context(path.open("rb")))
    except UnidentifiedImageError:
        if named and named not in _NOT_READ:
            raise ValueError(f"it is cut short, or is no {named} of a kind that stridewise reads") from None
        picture = None
    if picture is None or picture.format in _NOT_READ:
        raise ValueError(f"stridewise does not read this format; {_READ}")
    count, has_pages = getattr(picture, "n_frames", 1), picture.format in ("DCX", "MPO")
    if picture.format == "MPO":  # the views of a stereo pair are pages; previews and gain maps are not
        views = ("Multi-Frame", "Undefined") if named == "MPO" else ("Multi-Frame",)
        count = 1 + sum(
            entry["Attribute"]["MPType"].startswith(views) for entry in picture.mpinfo[0xB002][1:]
        )
    elif picture.format == "PSD":  # its frames are layers, which the picture already has
        count = 1
    data = path.read_bytes() if picture.format in _LOOKED_INTO else b""

    def part(number: int) -> Image:
        if count > 1:
            picture.seek(number)
        return _image(picture, data, count > 1 and not has_pages)

    return Parts(part, count, "pages" if has_pages else "frames")


def pixels_of(picture: Pillow.Image) -> tuple[Any, Meaning]:
    """As grey, RGB or CMYK, or as indices with their palette."""
    if picture.mode == "P":
        picture.load()
        entries = picture.crop((0, 0, 256, 1))
        entries.putdata(range(256))
        palette = np.asarray(entries.convert("RGBA" if picture.has_transparency_data else "RGB"))[0]
        return np.asarray(picture), Meaning(palette=palette)
    if picture.mode[0] in "1IF" and not picture.has_transparency_data:
        pixels = np.asarray(picture)
        if picture.mode == "1":
            return pixels.view(np.uint8) > 0, Meaning("L")  # Pillow's true is 255
        is_grey = picture.format == "PPM" and picture.mode == "I"
        return pixels.astype(np.uint16 if is_grey else pixels.dtype.name, copy=False), Meaning("L")
    plain = "CMYK" if picture.mode == "CMYK" else "L" if picture.mode in ("1", "L", "LA") else "RGB"
    colour = plain + "A" * picture.has_transparency_data
    return np.asarray(picture if picture.mode == colour else picture.convert(colour)), Meaning(colour)


def _image(picture: Any, data: bytes, is_frame: bool) -> Image:
    """`data` are the file's bytes, for what Pillow does not tell."""
    deep = _deep_pixels(picture, data)
    if deep is None:
        pixels, meaning = pixels_of(picture)
    elif is_frame:
        raise ValueError("stridewise reads animations of 8 bits only; save its frames as a TIFF stack")
    else:
        pixels, meaning = deep, Meaning(COLOURS[deep.shape[2] if deep.ndim == 3 else 1])
    profile = None if picture.mode == "LAB" else picture.info.get("icc_profile") or None
    meaning = replace(meaning, profile=profile, tone=_tone(picture, data))
    description = _description(picture, data, is_frame)
    tags = exif.Numbers(description.exif)
    image = Image(pixels, "YXC"[: pixels.ndim], meaning, _geometry(picture, tags), description)
    in_xmp = re.search(rb'tiff:Orientation(?:="|>)(\d)', description.xmp or b"")
    orientation = tags.get(Base.Orientation) or (in_xmp and int(in_xmp[1]))
    return exif.turned(image, orientation, exif.upright_pixels(image, orientation))


def _deep_pixels(picture: Any, data: bytes) -> Any:
    """Those of a file whose low bits or transparent grey Pillow would drop, else None."""
    if not data:
        return None
    import imagecodecs

    kind, is_grey = picture.format, picture.mode in ("1", "L", "I;16")
    if kind == "PNG" and (picture.has_transparency_data if is_grey else data[24] == 16) and data[24] != 8:
        picture.load()  # for the chunks after the pixels
        return imagecodecs.png_decode(data)
    if (
        kind == "JPEG2000"
        and (bits := data[data.index(b"\xff\x4f\xff\x51") + 42] + 1) != 8
        and picture.mode != "P"
    ):
        pixels = imagecodecs.jpeg2k_decode(data)
        return _widened(pixels, 2**bits - 1) if bits < 16 else pixels
    if kind == "AVIF" and (
        found := re.search(rb"av1C\x81.([\x40-\x7f\xc0-\xff])", data.partition(b"mdat")[0], re.S)
    ):
        return _widened(imagecodecs.avif_decode(data, 0), 4095 if found[1][0] & 0x20 else 1023)
    if kind == "PPM" and picture.mode == "RGB" and picture.tile[0].codec_name != "raw":
        codec, _, offset, (_, most) = picture.tile[0]
        if most > 255:
            count = picture.height * picture.width * 3
            words = re.sub(rb"#.*", b"", data[offset:]).split()[:count] if codec == "ppm_plain" else None
            values = np.array(words, np.uint16) if words else np.frombuffer(data, ">u2", count, offset)
            return _widened(values.reshape(picture.height, picture.width, 3), most)
    if kind == "SGI" and data[3] == 2:
        raise ValueError("stridewise does not read SGI files of 16 bits; convert it to PNG or TIFF")
    return None


def _widened(pixels: Any, white: int) -> Any:
    """With white at the top of 8 or 16 bits."""
    dtype = np.uint8 if white < 256 else np.uint16
    return ((pixels.astype(np.uint32) * np.iinfo(dtype).max + white // 2) // white).astype(dtype)


def _tone(picture: Any, data: bytes) -> dict[str, bytes]:
    if picture.format == "PNG":
        return {name: content for name, content in png.chunks(data) if name in png.TONE}
    found = picture.format == "AVIF" and re.search(rb"colrnclx\0(.)\0(.)", data, re.S)
    if not found or (found[1] in b"\1\2" and found[2] in b"\1\2\6\x0d"):  # sRGB, or near it, or unstated
        return {}
    return {"cICP": found[1] + found[2] + b"\0\1"}


def _geometry(picture: Any, tags: exif.Numbers) -> Geometry:
    """Where a JPEG's header has no resolution, Pillow makes one up."""
    info, unit = picture.info, {2: "inch", 3: "centimeter"}.get(tags.get(Base.ResolutionUnit) or 2)
    if "dpi" in info and (picture.format not in ("JPEG", "MPO") or info.get("jfif_unit")):
        return Geometry.of_resolution(info["dpi"], "inch")
    if unit and all(counts := [tags.get(Base.XResolution), tags.get(Base.YResolution)]):
        return Geometry.of_resolution(np.multiply(counts, units.ratio("inch", unit)), "inch")
    return Geometry.of_resolution(info.get("aspect", info.get("jfif_density", (1, 1))), None)


def _description(picture: Any, data: bytes, is_frame: bool) -> Description:
    info, native = picture.info, dict[str, Any]()
    text = {key: value for key, value in info.items() if isinstance(value, str) and key not in _NOT_TEXT}
    text = text if picture.format == "PNG" else {}
    if isinstance(comment := info.get("comment"), bytes) and comment:
        text["Comment"] = comment.decode(errors="replace")
    raw = picture.getexif().tobytes() if "Raw profile type exif" in info else info.get("exif")
    if is_frame:  # a GIF counts the repeats, and the others the plays
        loop = info.get("loop")
        native["plays"] = 1 if loop is None else loop + (picture.format == "GIF" and loop > 0)
        native["default_image"] = info.get("default_image", False)
    if picture.format == "WEBP":
        native["lossless"] = (found := re.search(b"VP8[ L]", data)) and found[0] == b"VP8L"
    iptc = [content for name, content in getattr(picture, "applist", ()) if name == "APP13"]
    native["jpeg"] = b"".join(b"\xff\xed" + (len(content) + 2).to_bytes(2) + content for content in iptc)
    xmp = info.get("xmp")
    xmp = xmp.encode() if isinstance(xmp, str) else xmp
    duration = info.get("duration") if is_frame else None
    return Description(exif=raw or None, xmp=xmp or None, text=text, duration=duration, native=native)
