"""Pages and frames as one array, along T, where they are never blended; and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from stridewise._images import values, views
from stridewise._images.geometry import Axis
from stridewise._images.image import Image

_TO_RGB = {"L": [0, 0, 0], "LA": [0, 0, 0, 1], "RGB": [0, 1, 2], "RGBA": [0, 1, 2, 3]}


def stacked(pages: list[Image]) -> Image:
    if len(pages) == 1:
        return pages[0]
    pages = in_one_colour(pages)
    first = pages[0]
    if len({(page.data.shape, page.data.dtype, page.meaning.colour) for page in pages}) > 1:
        raise ValueError(
            f"{len(pages)} pages that differ in size or kind are no array; use .tif or .pdf, "
            "or choose one with --series"
        )
    axes, durations = first.geometry.axes, {page.description.duration for page in pages}
    if len(durations) == 1 and (duration := durations.pop()):
        axes = axes | {"T": Axis(duration, "millisecond")}
    data = views.stack([page.data for page in pages])
    return replace(first, data=data, layout="T" + first.layout, geometry=replace(first.geometry, axes=axes))


def frames(image: Image) -> list[Image]:
    """The reverse, for an image in memory whose first axis is T."""
    description = replace(image.description, duration=image.geometry.steps("millisecond").get("T"))
    return [
        replace(image, data=data, layout=image.layout[1:], description=description) for data in image.data
    ]


def in_one_colour(pages: list[Image]) -> list[Image]:
    """Where some have a palette of their own, or colour or alpha that others lack, all become RGB or RGBA."""
    if len({(page.meaning.colour, palette_key(page)) for page in pages}) == 1:
        return pages
    pages = list(map(values.without_palette, pages))
    has_alpha = any(page.meaning.has_alpha for page in pages)
    return [as_rgb(page, has_alpha) for page in pages]


def palette_key(page: Image) -> bytes | None:
    return None if page.meaning.palette is None else page.meaning.palette.tobytes()


def as_rgb(page: Image, has_alpha: bool) -> Image:
    picks = _TO_RGB.get(page.meaning.colour or "")
    if picks is None:
        return page
    padding, opaque = (0, 3 + has_alpha - len(picks)), values.white(page)

    def widened(pixels: Any) -> Any:
        return np.pad(pixels[..., picks], [(0, 0)] * (pixels.ndim - 1) + [padding], constant_values=opaque)

    return values.changed(page, widened, colour="RGB" + "A" * has_alpha)
