"""From a path to the images that the user means, with their axes named."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from stridewise._cli.files import reader_for
from stridewise._cli.formats.pages import stacked
from stridewise._cli.typed import Typed
from stridewise._images.errors import FileError, blaming
from stridewise._images.geometry import Geometry
from stridewise._images.image import Image, Parts, checked_layout
from stridewise._images.job import Job
from stridewise._images.values import unscaled


@dataclass(frozen=True)
class Source:
    """A file, and what the user said of it."""

    path: Path
    series: int | None = None
    layout: str | None = None
    voxel_size: Typed | None = None
    lengths: int = 0  # for how many axes a size was given

    def open(self, job: Job) -> Parts:
        with blaming(self.path, "read"):
            parts = reader_for(self.path).read(self.path, job)
        count, kind = parts.count, parts.kind
        if self.series is None and kind == "series" and count > 1 and not (self.layout and parts.together):
            names = ", ".join(f"{number} {name}" for number, name in enumerate(parts.names[:6]))
            listed = f" ({names}{', ...' * (count > 6)})" if names else ""
            raise FileError(
                f"{self.path} holds {count} series{listed}; choose one with --series 0 to {count - 1}"
            )
        if self.series is not None and not 0 <= self.series < count:
            raise ValueError(f"--series is {self.series}; {self.path} has the {kind} 0 to {count - 1}")
        return parts

    def pages(self, parts: Parts) -> Iterator[Image]:
        """Each page or frame in turn, or the one image. With --layout they are one array."""
        pages = self._unnamed(parts)
        if self.layout and self.series is None and parts.count > 1:
            with blaming(self.path, "read"):
                pages = iter([parts.together() if parts.together else stacked(list(pages))])
        return (self._calibrated(self._named(page)) for page in pages)

    def image(self, parts: Parts) -> Image:
        pages = list(self.pages(parts))
        with blaming(self.path, "read"):
            return stacked(pages)

    def _unnamed(self, parts: Parts) -> Iterator[Image]:
        for number in range(parts.count) if self.series is None else [self.series]:
            with blaming(self.path, "read"):
                image = parts.read(number)
            yield image

    def _named(self, image: Image) -> Image:
        shape = image.data.shape
        if self.layout is not None:
            return _relabelled(image, checked_layout(self.layout.strip(), shape))
        if image.layout:
            return image
        if len(shape) > 3:
            hint = (
                f"give them, as in --layout {'TCZYX'[-len(shape) :]}"
                if len(shape) <= 5
                else "at most 5 are read"
            )
            raise FileError(f"{self.path} does not name the axes of shape {shape}; {hint}")
        is_colour = len(shape) == 3 and shape[-1] <= 4 and self.lengths != 3
        return _relabelled(image, "YXC" if is_colour else "ZYX"[-len(shape) :])

    def _calibrated(self, image: Image) -> Image:
        if self.voxel_size is None:
            return image
        spatial = "".join(letter for letter in "ZYX" if letter in image.layout)
        steps = self.voxel_size.by_letter([spatial, spatial.lstrip("Z")], spatial)
        labels = {}
        for name, each in image.labels.items():
            own = {
                a: step * image.lengths[a] / each.lengths[a] for a, step in steps.items() if a in each.layout
            }
            labels[name] = replace(each, geometry=each.geometry.calibrated(own))
        return replace(image, geometry=image.geometry.calibrated(steps), labels=labels)


def _relabelled(image: Image, layout: str) -> Image:
    """What the file said of an axis stays with it, unless the user says that it is another kind of axis."""
    if layout == image.layout:
        return image
    old = image.layout or layout
    same = {a: b for a, b in zip(old, layout) if a == b or (a in "ZYX" and b in "ZYX")}
    axes = {same[letter]: axis for letter, axis in image.geometry.axes.items() if letter in same}
    if all(same.get(letter) == letter for letter in old if letter in "ZYX"):
        geometry = replace(image.geometry, axes=axes)
    else:
        geometry = Geometry(axes, is_printed=image.geometry.is_printed)
    native = {key: value for key, value in image.description.native.items() if key != "ome"}
    if "storage" in native:
        native["storage"] = native["storage"].renamed(layout)
    description, meaning = replace(image.description, native=native), image.meaning
    if old.find("C") != layout.find("C"):
        description = replace(description, channels=())
        meaning = replace(meaning, colour=None, ends_in_alpha=False, profile=None) if "C" in old else meaning
    return replace(image, layout=layout, meaning=meaning, geometry=geometry, description=description)


def read_whole(path: Path, series: int | None = None, layout: str | None = None) -> Image:
    """In memory, with the values that the stored ones stand for."""
    source = Source(path, series, layout)
    with tempfile.TemporaryDirectory(prefix="stridewise-") as scratch, ExitStack() as stack:
        job = Job(Path(scratch), open_files=stack)
        image = unscaled(source.image(source.open(job)))
        return replace(image, data=job.in_memory(image.data))
