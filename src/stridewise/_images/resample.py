"""Resampling an image: its values mix as their meaning asks, and its geometry follows its grid."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import stridewise as sw
from stridewise._images import values
from stridewise._images.geometry import Axis, Geometry
from stridewise._images.image import Image
from stridewise._images.job import Job
from stridewise._images.onto import Onto
from stridewise._images.streaming import Filter, Stretch, resized
from stridewise._images.views import picked, pixelwise


@dataclass(frozen=True)
class Grid:
    """The elements of a result. Another kind of grid needs just these three methods."""

    stretches: dict[str, Stretch]  # of the axes that are resampled

    def fill(self, image: Image, how: Filter, job: Job) -> Any:
        """The values of `image` on this grid, each channel by itself."""
        return resized(image.data, image.layout, self.stretches, how, job)

    def place(self, image: Image, how: Filter) -> Geometry:
        """The geometry of `image` on this grid."""
        if not (image.geometry.axes or image.geometry.worlds):
            return image.geometry
        lengths = image.lengths
        return image.geometry.moved({a: _move(lengths[a], one, how) for a, one in self.stretches.items()})

    def of_labels(self, image: Image, labels: Image) -> Grid:
        """The grid for the labels of `image`, which may be coarser or finer than it is."""
        ratios = {a: length / image.lengths[a] for a, length in labels.lengths.items() if a in self.stretches}
        if set(ratios.values()) == {1}:
            return Grid({letter: self.stretches[letter] for letter in ratios})
        return Grid(
            {a: Stretch(max(round(self.stretches[a].size * ratio), 1)) for a, ratio in ratios.items()}
        )


def by_scale(length: int, scale: float, how: Filter) -> Stretch:
    """No length becomes less than 1."""
    scale = max(scale, (1 + 1e-9) / length)
    if how.like is None:
        return Stretch(math.floor(length * scale + 1e-9))
    return Stretch(len(_centres(length, how, scale=scale)), scale=scale)


def by_spacing(length: int, old: float, new: float) -> Stretch:
    """As `sw.respace` does it."""
    factor = 1.0 if math.isclose(old, new, rel_tol=1e-12) else old / new
    return Stretch(max(1, math.floor(length * factor + 0.5)), factor, is_centred=True)


def chosen(how: Filter, image: Image) -> Filter:
    for_labels = "label" if how.like is None else "nearest"  # no peer votes
    return how._replace(method=how.method or (for_labels if image.meaning.is_labels else "linear"))


def ready_for(how: Filter, image: Image) -> Image:
    """With values that this method can work on, and with the meaning that they will then have."""
    if how.picks:
        return image.meaning_now(image.data, is_labels=image.meaning.is_labels or how.method == "label")
    image = values.without_palette(image)
    if image.data.dtype == bool and image.meaning.colour:  # thin lines of a scan live on as grey
        return image.meaning_now(pixelwise(image.data, lambda bits: bits * np.uint8(255)), is_labels=False)
    return image.meaning_now(image.data, is_labels=False)


def resampled(image: Image, grid: Grid | Onto, how: Filter, job: Job) -> Image:
    how = chosen(how, image)
    image = ready_for(how, image)
    if changes := _around_mixing(image, how):
        mixed = values.changed(image, changes[0])
        data = values.changed(replace(mixed, data=grid.fill(mixed, how, job)), changes[1]).data
        data = data if "C" in image.layout else picked(data, {data.ndim - 1: 0})
    else:
        data = grid.fill(image, how, job)
    if image.meaning.bits and not how.picks:  # a cubic overshoots
        most = data.dtype.type(values.white(image))
        data = pixelwise(data, lambda block: np.minimum(block, most))
    labels = {
        name: resampled(each, grid.of_labels(image, each), how.for_labels(), job)
        for name, each in image.labels.items()
    }
    return replace(image, data=data, geometry=grid.place(image, how), labels=labels)


def _around_mixing(image: Image, how: Filter) -> tuple[values.Change, values.Change] | None:
    """What is done to the pixels before they are resampled, and after."""
    meaning, data, channels = image.meaning, image.data, image.lengths.get("C", 1)
    if how.picks:
        is_colour = how.method == "label" and meaning.colour and channels > 1 and data.dtype != bool
        return values.packing(data.dtype, channels) if is_colour else None
    if data.dtype == bool:
        return lambda bits: bits * np.uint8(255), lambda grey: grey > 127
    if meaning.nodata is not None:
        return values.weighing_out(meaning.nodata, data.dtype)
    if not (meaning.has_alpha or meaning.ends_in_alpha):
        return None
    if how.like is None:
        is_even = isinstance(data, np.ndarray) and np.ptp(data.take(-1, image.layout.index("C"))) == 0
        return None if is_even else values.weighing_by_alpha(data.dtype)
    if how.like.startswith("pillow") and meaning.colour in ("LA", "RGBA") and data.dtype == np.uint8:
        return values.weighing_as_pillow(meaning.colour)
    return None  # other peers take alpha as one more channel


def _move(length: int, stretch: Stretch, how: Filter) -> Axis:
    """A peer may also align the first centres, or the first and the last. Its result tells what it does."""
    if how.like is None:
        return stretch.move(length)
    size, step = stretch.size, stretch.step(length)
    steps = [step, 1 / stretch.scale] if stretch.scale else [step]
    moves = [Axis(each, origin=(each - 1) / 2) for each in steps]
    moves += [*map(Axis, steps), Axis((length - 1) / max(size - 1, 1) or step)]
    found = _centres(length, how, **{"scale": stretch.scale} if stretch.scale else {"size": size})
    places = {move: np.clip(move.origin + move.step * np.arange(size), 0, length - 1) for move in moves}
    return min(moves, key=lambda move: np.square(places[move] - found).sum())


def _centres(length: int, how: Filter, **extent: Any) -> Any:
    return sw.resize(np.arange(length, dtype=np.float32), **extent, **how._asdict(), axes=0)
