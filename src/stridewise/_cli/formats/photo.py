"""Photographs, through Pillow."""

from __future__ import annotations

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from stridewise._cli.errors import blaming
from stridewise._cli.job import Job
from stridewise._cli.raster import Raster

Image.MAX_IMAGE_PIXELS = 2**28  # Pillow refuses twice this; its own default refuses some phones' pictures
COLOURS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_WITHOUT_ALPHA = ("JPEG", "BMP", "PPM", "PDF", "EPS", "PCX")
_WITH_PALETTE = ("PNG", "GIF")
# For each EXIF orientation: whether to swap the axes, and then the steps down and across.
_TURNS = {
    2: (0, 1, -1),
    3: (0, -1, -1),
    4: (0, -1, 1),
    5: (1, 1, 1),
    6: (1, 1, -1),
    7: (1, -1, -1),
    8: (1, -1, 1),
}


def read_photograph(path: Path) -> NDArray[np.uint8]:
    """The picture as a viewer shows it: upright, on white, as (height, width, 3) bytes."""
    with blaming(path, "read"):
        photo = read(path)
        if photo.data.dtype.kind in "if":  # such a file does not say what white is
            values = np.nan_to_num(photo.data.astype(np.float32), posinf=0, neginf=0)
            photo = replace(photo, data=np.uint8((values - values.min()) * (255 / (np.ptp(values) or 1))))
        photo = _on_white(_as_bytes(without_palette(_without_inks(photo))))
        return np.asarray(_image(photo).convert("RGB"))


def read(path: Path) -> Raster:
    try:
        image = Image.open(path)
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or not a picture") from None
    with image:
        if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # an MPO's others are previews
            raise ValueError(f"it holds {image.n_frames} frames, and only one picture can be used here")  # type: ignore[attr-defined]
        deep = image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        ImageOps.exif_transpose(image, in_place=True)
        notes = {name: image.info[name] for name in ("icc_profile", "exif") if image.info.get(name)}
        pixels, colour = _pixels(image, notes)
    if deep:  # Pillow keeps only the high bytes of these
        from imagecodecs import png_decode

        pixels = upright(png_decode(path.read_bytes()), orientation)
        colour = COLOURS[pixels.shape[2]]
    return Raster(pixels, "YXC"[: pixels.ndim], colour=colour, notes=notes)


def upright(pixels: NDArray[Any], orientation: Any) -> NDArray[Any]:
    swap, down, across = _TURNS.get(orientation, (0, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]


def _pixels(image: Image.Image, notes: dict[str, Any]) -> tuple[NDArray[Any], str]:
    if image.mode == "P":
        entries = image.crop((0, 0, 256, 1))
        entries.putdata(range(256))
        notes["palette"] = np.asarray(entries.convert("RGBA" if image.has_transparency_data else "RGB"))[0]
        return np.asarray(image), "P"
    if image.mode[0] in "IF":
        pixels = np.asarray(image)
        return pixels.astype(np.uint16) if image.format == "PPM" and image.mode == "I" else pixels, "L"
    if image.mode == "LAB":
        notes.pop("icc_profile", None)
    plain = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    colour = plain + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == colour else image.convert(colour)), colour


def without_palette(photo: Raster) -> Raster:
    if photo.colour != "P":
        return photo
    palette, data = photo.notes["palette"], photo.data
    if isinstance(data, np.ndarray):
        pixels = palette[data]
    else:
        pixels = data.map_blocks(
            palette.__getitem__, new_axis=2, chunks=(*data.chunks, palette.shape[1:]), dtype="u1"
        )
    return replace(photo, data=pixels, layout=f"{photo.layout}C", colour=COLOURS[pixels.shape[2]])


def kind_of(suffix: str) -> str | None:
    """Pillow's name for the format, if it can write it."""
    kind = Image.registered_extensions().get(suffix.lower())
    return kind if kind in Image.SAVE else None


def write(path: Path, raster: Raster, job: Job) -> None:
    kind = kind_of(path.suffix)
    photo = _as_photo(raster, job)
    if kind not in _WITH_PALETTE:
        photo = without_palette(photo)
    if kind != "JPEG":
        photo = _without_inks(photo)
    if kind != "PNG":
        photo = _as_bytes(photo)
    if kind in _WITHOUT_ALPHA:
        photo = _on_white(photo)
    carried = {name: photo.notes[name] for name in ("icc_profile", "exif") if name in photo.notes}
    if photo.data.itemsize == 2 and photo.data.ndim == 3:
        _write_deep_png(path, photo.data, **carried)
    else:
        _image(photo).save(path, kind, quality=95, **carried)


def _as_photo(raster: Raster, job: Job) -> Raster:
    raster = raster.ordered("TZYXC")
    shape, layout, dtype = raster.data.shape, raster.layout or "", raster.data.dtype
    lengths = {"Y": 1, "X": 1, "C": 1} | dict(zip(layout, shape))
    if lengths.get("T", 1) * lengths.get("Z", 1) != 1 or lengths["C"] not in COLOURS:
        raise ValueError(f"axes {layout} of shape {shape} are not one picture; use .tif, .npy or .zarr")
    if dtype.kind not in "ub" or dtype.itemsize > 2:
        raise ValueError(f"a picture holds uint8 or uint16, not {dtype}; use .tif, .npy or .zarr")
    pixels = job.in_memory(raster.data).reshape(
        [lengths[letter] for letter in "YXC"[: 2 + (lengths["C"] > 1)]]
    )
    pixels = pixels * np.uint8(255) if dtype.kind == "b" else pixels.astype(dtype.name, copy=False)
    return replace(raster, data=pixels, colour=raster.colour or COLOURS[lengths["C"]])


def _image(photo: Raster) -> Image.Image:
    if photo.colour == "CMYK":
        return Image.frombytes("CMYK", photo.data.shape[1::-1], photo.data.tobytes())
    image = Image.fromarray(photo.data)
    if photo.colour == "P":
        palette = photo.notes["palette"]
        image.putpalette(palette.tobytes(), COLOURS[palette.shape[1]])
    return image


def _as_bytes(photo: Raster) -> Raster:
    if photo.data.itemsize == 1:
        return photo
    return replace(photo, data=((photo.data.astype(np.uint32) + 128) // 257).astype(np.uint8))


def _on_white(photo: Raster) -> Raster:
    if photo.colour not in ("LA", "RGBA"):
        return photo
    image = _image(photo)
    paper = Image.new(photo.colour[:-1], image.size, "white")
    paper.paste(image, mask=image.getchannel("A"))
    return replace(photo, data=np.asarray(paper), colour=paper.mode)


def _without_inks(photo: Raster) -> Raster:
    """CMYK as sRGB, through its profile if it has one."""
    if photo.colour != "CMYK":
        return photo
    image: Any = _image(_as_bytes(photo))
    notes = dict(photo.notes)
    if profile := notes.pop("icc_profile", None):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(
            image, ImageCms.ImageCmsProfile(io.BytesIO(profile)), screen, outputMode="RGB"
        )
        notes["icc_profile"] = image.info["icc_profile"]
    return replace(photo, data=np.asarray(image.convert("RGB")), colour="RGB", notes=notes)


def _write_deep_png(path: Path, pixels: NDArray[Any], icc_profile: bytes = b"", exif: bytes = b"") -> None:
    """Pillow writes 16 bits only for grey."""
    height, width, channels = pixels.shape
    rows = np.pad(np.ascontiguousarray(pixels, ">u2").reshape(height, -1).view(np.uint8), ((0, 0), (1, 0)))
    chunks = {
        b"IHDR": struct.pack(">IIBB3x", width, height, 16, {2: 4, 3: 2, 4: 6}[channels]),
        b"iCCP": icc_profile and b"ICC Profile\0\0" + zlib.compress(icc_profile),
        b"eXIf": exif.removeprefix(b"Exif\0\0"),
        b"IDAT": zlib.compress(rows.data),  # the byte before each row says that it is not filtered
    }
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, content in chunks.items():
            if content:
                PngImagePlugin.putchunk(file, name, content)
        PngImagePlugin.putchunk(file, b"IEND", b"")
