"""The picture that the demo draws: a panel for each operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import stridewise as sw
from stridewise._cli.showcase import Job

PANEL, MARGIN, CAPTION, COLUMNS = 320, 20, 50, 3  # lengths in pixels


def _panels(photo: NDArray[Any], jobs: dict[str, Job]) -> list[tuple[str, str, NDArray[Any]]]:
    """A title, a note and a picture for the input and for each job."""
    drawings: dict[str, Callable[[Any], NDArray[Any]]] = {
        "patches": _tiles,
        "transpose": np.asarray,
        "reorder": _stacked_planes,
        "max_pool": _colours,
        "argmax_pool": lambda result: _colours(result.indices / 15),
        "lrn": _colours,
        "resize": np.asarray,
        "warp": np.asarray,
    }
    panels = [("input", f"{photo.shape} {photo.dtype}", photo)]
    for name, job in jobs.items():
        result = job.ours()
        part, shown = ("places of the maxima, ", result.indices) if name == "argmax_pool" else ("", result)
        panels.append((f"{name}: {job.detail}", f"{part}{shown.shape} {shown.dtype}", drawings[name](result)))
    return panels


def _tiles(patches: NDArray[Any]) -> NDArray[Any]:
    """The grid of patches, with white between them."""
    gap = (0, max(patches.shape[2] // 10, 1))
    spaced = np.pad(patches, [(0, 0), (0, 0), gap, gap, (0, 0)], constant_values=255)
    return sw.transpose(spaced, (0, 2, 1, 3, 4)).reshape(spaced.shape[0] * spaced.shape[2], -1, 3)


def _stacked_planes(planes: NDArray[Any]) -> NDArray[Any]:
    """The red, green and blue planes, each in its own colour, like a fanned pack of cards."""
    _, height, width = planes.shape
    down, right = height // 3, width // 3
    picture = np.full((height + 2 * down, width + 2 * right, 3), 255, np.uint8)
    for channel, plane in enumerate(planes):
        card = picture[channel * down :, channel * right :][:height, :width]
        card[...] = 0
        card[..., channel] = plane
    return picture


def _colours(planes: NDArray[Any]) -> NDArray[Any]:
    return sw.reorder(planes * 255, "CHW", "HWC", dtype="uint8")


def contact_sheet(photo: NDArray[Any], jobs: dict[str, Job], credit: str) -> Image.Image:
    panels = _panels(photo, jobs)
    across, down = PANEL + MARGIN, CAPTION + PANEL + MARGIN
    rows = -(-len(panels) // COLUMNS)
    sheet = Image.new("RGB", (MARGIN + COLUMNS * across, 2 * MARGIN + rows * down), "white")
    pen, large, small = ImageDraw.Draw(sheet), ImageFont.load_default(19), ImageFont.load_default(14)
    for index, (title, note, picture) in enumerate(panels):
        left, top = MARGIN + index % COLUMNS * across, MARGIN + index // COLUMNS * down
        pen.text((left, top), title, "black", large)
        pen.text((left, top + 25), note, "dimgray", small)
        sheet.paste(Image.fromarray(_fitted(picture)), (left, top + CAPTION))
    pen.text((MARGIN, MARGIN + rows * down - 8), credit, "dimgray", small)
    return sheet


def _fitted(picture: NDArray[Any]) -> NDArray[Any]:
    """Shrunk to the panel, or enlarged by a whole factor, which keeps its pixels square and visible."""
    longest = max(picture.shape[:2])
    if longest <= PANEL:
        return sw.resize(picture, scale=PANEL // longest, method="nearest", layout="HWC")
    size = [max(length * PANEL // longest, 1) for length in picture.shape[:2]]
    return sw.resize(picture, size, method="cubic", layout="HWC")
