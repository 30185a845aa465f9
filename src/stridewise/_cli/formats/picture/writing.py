"""Writing a picture, an animation or a PDF."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image as Pillow
from PIL import ImageSequence

from stridewise._cli.formats.pages import as_rgb, frames, in_one_colour
from stridewise._cli.formats.picture import colours
from stridewise._cli.formats.picture.encoding import encoded
from stridewise._cli.formats.picture.kinds import MOST_PIXELS, Kind, kind_of
from stridewise._images import values
from stridewise._images.image import COLOURS, Image
from stridewise._images.job import Job

_UNREADABLE = ("EPS", "PALM", "PDF")
_ELSEWHERE = "use .tif, .npy or .zarr"


def write(path: Path, pages: list[Image], job: Job) -> None:
    kind = kind_of(path.suffix)
    assert kind is not None
    is_labels = pages[0].meaning.is_labels
    if is_labels and "loss" in kind.holds:
        raise ValueError(f"{kind.name} is lossy, and would change the labels; use .png or .tif")
    pictures = [picture for page in pages for picture in _pictures(page, kind, len(pages), job)]
    if "pages" not in kind.holds:
        pictures = in_one_colour(pictures)
        if len({picture.data.shape[:2] for picture in pictures}) > 1:
            raise ValueError("frames have one size, and these pages do not; use .tif or .pdf, or --series")
    suited = [_suited(picture, kind, len(pictures) > 1) for picture in pictures]
    data = encoded(suited, kind.name, path.suffix)
    if kind.name not in _UNREADABLE and suited[0].data.itemsize == 1:
        _check(data, kind, pictures)
    path.write_bytes(data)


def _pictures(image: Image, kind: Kind, pages: int, job: Job) -> list[Image]:
    """Its frames, in memory. What cannot be written is refused before it is computed."""
    image = image.ordered("TZYXC")
    lengths, dtype = dict.fromkeys("TZYXC", 1) | image.lengths, image.data.dtype
    if lengths["Z"] > 1 or not (image.meaning.colour or lengths["C"] in COLOURS):
        raise ValueError(f"axes {image.layout} of shape {image.data.shape} are not one picture; {_ELSEWHERE}")
    if pages * lengths["T"] > 1 and not kind.holds & {"frames", "pages"}:
        ways = "use .tif, .gif, .png or .webp" + ", or choose one with --series" * (pages > 1)
        raise ValueError(f"{kind.name} holds one picture, not {pages * lengths['T']}; {ways}")
    if dtype.name not in ("bool", "uint8", "uint16", "float32" * ("floats" in kind.holds)):
        raise ValueError(f"a picture holds uint8 or uint16, not {dtype}; {_ELSEWHERE}")
    height, width = lengths["Y"], lengths["X"]
    if height * width > MOST_PIXELS or max(height, width) > kind.longest:
        limit = (
            f"{kind.longest} pixels a side" if max(height, width) > kind.longest else f"{MOST_PIXELS} pixels"
        )
        raise ValueError(f"{width}x{height} is past the limit of {limit} for {kind.name}; {_ELSEWHERE}")
    data = job.in_memory(image.data).reshape([lengths[letter] for letter in "TYXC"])
    if "T" not in image.layout:
        return [colours.as_picture(replace(image, data=data[0], layout="YXC"))]
    return list(map(colours.as_picture, frames(replace(image, data=data, layout="TYXC"))))


def _suited(picture: Image, kind: Kind, is_frame: bool) -> Image:
    """With all applied that the format does not hold."""
    dtype, holds, is_labels = picture.data.dtype, kind.holds, picture.meaning.is_labels
    if dtype.kind == "f":
        return picture
    if kind.name == "AVIF" and "cICP" in picture.meaning.tone and not is_frame:
        picture = colours.in_colours(picture)
        return replace(picture, data=picture.data * np.uint16(65535 // values.white(picture)))
    keeps_dtype = {"bool": "bilevel", "uint16": "depth"}.get(dtype.name) in holds and not is_frame
    if "tone" not in holds:
        picture = colours.with_tone_as_profile(picture)
    if "palette" not in holds and not (is_labels and kind.name == "BMP"):
        picture = colours.in_colours(picture)
    if "inks" not in holds:
        picture = colours.without_inks(picture)
    if picture.meaning.profile and "profile" not in holds and not (is_labels or keeps_dtype):
        picture = colours.in_srgb(picture)
    if not keeps_dtype:
        picture = colours.in_bytes(picture)
    if "alpha" not in holds:
        picture = colours.on_white(picture)
    if kind.name in ("QOI", "WEBP") and picture.meaning.colour in ("L", "LA"):  # these have no grey
        picture = as_rgb(colours.in_srgb(picture), picture.meaning.has_alpha)
    return colours.in_256_colours(picture) if kind.name == "GIF" else picture


def _check(data: bytes, kind: Kind, pictures: list[Image]) -> None:
    """Some encoders choose a size or colours of their own."""
    first = pictures[0]
    with Pillow.open(io.BytesIO(data)) as found:
        if found.size != (size := first.data.shape[1::-1]):
            raise ValueError(f"{kind.name} cannot hold {size[0]}x{size[1]} pixels; use .png")
        if not first.meaning.is_labels:
            return
        got = set(map(_shown, ImageSequence.Iterator(found)))
    if first.data.itemsize > 1 or any(_shown(colours.as_pillow(each)) not in got for each in pictures):
        raise ValueError(f"{kind.name} cannot hold these labels exactly; use .png or .tif")


def _shown(picture: Pillow.Image) -> bytes:
    return picture.convert("RGBA").tobytes()
