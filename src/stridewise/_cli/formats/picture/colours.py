"""Applying what a format cannot carry: depth, inks, transparency, profiles and gamma."""

from __future__ import annotations

import io
import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow

from stridewise._images import values
from stridewise._images.blocks import cast
from stridewise._images.image import COLOURS, Image

_SRGB = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)  # white, red, green and blue, as in cHRM
_PRIMARIES = {  # by their numbers in cICP
    1: _SRGB,
    9: (31270, 32900, 70800, 29200, 17000, 79700, 13100, 4600),
    12: (31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000),
}
_GAMMAS = {1: 2.4, 4: 2.2, 5: 2.8, 6: 2.4, 8: 1.0, 13: 2.2, 14: 2.4, 15: 2.4}  # PQ and HLG have none


def as_shown(image: Image) -> NDArray[np.uint8]:
    """The first plane as a viewer shows it: on white, as (height, width, 3) bytes."""
    image = image.ordered("TZYXC")
    shown = "YXC" if image.lengths.get("C") in COLOURS else "YX"
    data = image.data[*(slice(None) if letter in shown else 0 for letter in image.layout)]
    if data.dtype.kind in "if" or data.itemsize > 2:  # such a file does not say what white is
        data = np.nan_to_num(data.astype(np.float32), posinf=0, neginf=0)
        data = np.uint8((data - data.min()) * (255 / (np.ptp(data) or 1)))
    picture = as_picture(replace(image, data=np.atleast_2d(data), layout=shown))
    return np.asarray(as_pillow(on_white(without_inks(in_bytes(in_colours(picture))))).convert("RGB"))


def as_picture(image: Image) -> Image:
    """Of YX or YXC in memory: with a colour or a palette, white at the dtype's top, and no-data as alpha."""
    meaning, count = image.meaning, image.lengths.get("C", 1)
    pixels = image.data.reshape(*image.data.shape[:2], count)
    if pixels.dtype == bool and count > 1:
        pixels = pixels * np.uint8(255)
    image = replace(image, data=pixels, layout="YXC")
    palette = (
        meaning.lut
        if meaning.palette is None and pixels.dtype == np.uint8 and count == 1
        else meaning.palette
    )
    if palette is not None:
        image = image.meaning_now(pixels, palette=palette)
        if meaning.nodata is None and len(palette) <= 256:
            return replace(image, data=pixels[..., 0].astype(np.uint8), layout="YX")
        return in_colours(image)
    colour = meaning.colour or COLOURS[count]
    if meaning.bits and not meaning.is_labels:
        top = np.iinfo(pixels.dtype).max
        pixels = np.rint(pixels * (top / values.white(image))).clip(0, top).astype(pixels.dtype)
    if meaning.nodata is not None and not colour.endswith("A") and not meaning.is_labels:
        is_data = ~values.is_missing(image.data, meaning.nodata).all(-1, keepdims=True)
        pixels, colour = (
            np.concatenate([pixels, is_data * pixels.dtype.type(np.iinfo(pixels.dtype).max)], -1),
            colour + "A",
        )
    pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    return replace(image, layout="YXC"[: pixels.ndim]).meaning_now(
        pixels, colour=colour, bits=None, nodata=None
    )


def in_colours(picture: Image) -> Image:
    picture = values.without_palette(picture)
    return replace(picture, data=np.asarray(picture.data))


def as_pillow(picture: Image) -> Pillow.Image:
    if picture.meaning.colour == "CMYK":
        return Pillow.frombytes("CMYK", picture.data.shape[1::-1], picture.data.tobytes())
    made = Pillow.fromarray(picture.data)
    if (palette := picture.meaning.palette) is not None:
        made.putpalette(palette.tobytes(), COLOURS[palette.shape[1]])
    return made


def in_bytes(picture: Image) -> Image:
    if picture.data.dtype == bool:
        return replace(picture, data=picture.data * np.uint8(255))
    if picture.data.itemsize == 1:
        return picture
    return replace(picture, data=((picture.data.astype(np.uint32) + 128) // 257).astype(np.uint8))


def on_white(picture: Image) -> Image:
    if not picture.meaning.has_alpha:
        return picture
    colour, alpha = (
        (picture.meaning.colour or "")[:-1],
        picture.data[..., -1:] / np.float32(values.white(picture)),
    )
    paper = 0 if colour == "CMYK" else values.white(picture)
    pixels = cast(picture.data[..., :-1] * alpha + paper * (1 - alpha), picture.data.dtype)
    pixels = pixels[..., 0] if colour == "L" else pixels
    return replace(picture, layout="YXC"[: pixels.ndim]).meaning_now(pixels, colour=colour)


def without_inks(picture: Image) -> Image:
    return in_srgb(picture) if (picture.meaning.colour or "").startswith("CMYK") else picture


def in_srgb(picture: Image) -> Image:
    """Through its profile, if it has one that fits."""
    from PIL import ImageCms

    picture = in_bytes(in_colours(picture))
    colour, profile = picture.meaning.colour or "", picture.meaning.profile
    plain = colour.removesuffix("A")
    colours, alpha = np.split(np.atleast_3d(picture.data), [len(plain)], -1)
    made = Pillow.frombytes(plain, colours.shape[1::-1], colours.tobytes())
    with suppress(ImageCms.PyCMSError, OSError):
        if profile:
            source, screen = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
            made = ImageCms.profileToProfile(made, source, screen, outputMode="RGB") or made
    pixels = np.dstack([np.asarray(made.convert("L" if plain == "L" else "RGB")), alpha])
    pixels, colour = pixels[..., 0] if pixels.shape[2] == 1 else pixels, COLOURS[pixels.shape[2]]
    return picture.meaning_now(pixels, colour=colour, profile=None, tone={})


def with_tone_as_profile(image: Image) -> Image:
    """For formats that hold a profile, but not PNG's gamma and primaries."""
    tone, profile = image.meaning.tone, image.meaning.profile
    primaries = struct.unpack(">8I", tone["cHRM"]) if "cHRM" in tone else _SRGB
    gamma = 1e5 / (int.from_bytes(tone.get("gAMA", b"")) or 45455)
    if "cICP" in tone and not profile:
        if tone["cICP"][0] not in _PRIMARIES or tone["cICP"][1] not in _GAMMAS:
            raise ValueError(
                "this format cannot say that the picture is HDR, or in what colours; use .png or .avif"
            )
        primaries, gamma = _PRIMARIES[tone["cICP"][0]], _GAMMAS[tone["cICP"][1]]
    elif profile or "sRGB" in tone:
        return image
    if np.allclose(primaries, _SRGB, atol=100) and abs(gamma - 2.2) < 0.03:
        return image
    import imagecodecs

    points = np.reshape(primaries, (4, 2)) / 1e5
    white, *others = np.column_stack([points, np.ones(4)]).tolist()
    is_grey = image.meaning.colour in ("L", "LA")
    options: dict[str, Any] = {} if is_grey else {"primaries": [value for point in others for value in point]}
    made = imagecodecs.cms_profile("gray" if is_grey else "rgb", whitepoint=white, gamma=gamma, **options)
    return image.meaning_now(image.data, profile=made, tone={})


def in_256_colours(picture: Image) -> Image:
    """Exact if they are that few. One of them is for all that is mostly transparent."""
    palette = picture.meaning.palette
    if picture.meaning.colour == "L" or (palette is not None and (palette[:, 3:] < 255).sum() <= 1):
        return picture
    made = as_pillow(picture).convert("RGBA")
    is_clear = np.asarray(made.getchannel("A")) < 128
    reduced = made.convert("RGB").quantize(255 if is_clear.any() else 256)
    palette = np.reshape(np.array(reduced.getpalette(), np.uint8), (-1, 3))
    indices = np.asarray(reduced)
    if is_clear.any():
        indices = np.where(is_clear, np.uint8(len(palette)), indices)
        palette = np.pad(np.pad(palette, ((0, 0), (0, 1)), constant_values=255), ((0, 1), (0, 0)))
    return replace(picture, layout="YX").meaning_now(indices, colour=None, palette=palette)
