"""From a path to its format, to the images that the user means, and back to a path."""

from __future__ import annotations

import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stridewise._cli.formats.pages import stacked
from stridewise._cli.typed import Typed
from stridewise._images.drafts import drafted
from stridewise._images.errors import FileError, blaming
from stridewise._images.geometry import Geometry
from stridewise._images.image import COLOURS, Image, Parts, checked_layout
from stridewise._images.job import Job
from stridewise._images.replacing import check_destination, is_store
from stridewise._images.values import unscaled

_FORMATS = {
    "tiff": (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".lsm"),
    "nifti": (".nii", ".nii.gz"),
    "npy": (".npy",),
    "zarrs": (".zarr",),
}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _by_name(path: Path) -> str:
    return next((name for name, ends in _FORMATS.items() if path.name.lower().endswith(ends)), "picture")


def _by_content(path: Path) -> str:
    if path.is_dir():
        return "zarrs" if is_store(path) else "slices"
    with path.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_STARTS
    named = _by_name(path)
    return "tiff" if is_tiff else named if named in ("nifti", "npy") else "picture"


def _module(name: str) -> Any:
    return importlib.import_module(f"stridewise._cli.formats.{name}")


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
            parts = _module(_by_content(self.path)).read(self.path, job)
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
        meaning = replace(meaning, colour=None, profile=None) if "C" in old else meaning
    return replace(image, layout=layout, meaning=meaning, geometry=geometry, description=description)


def read_whole(path: Path, series: int | None = None, layout: str | None = None) -> Image:
    """In memory, with the values that the stored ones stand for."""
    source = Source(path, series, layout)
    with tempfile.TemporaryDirectory(prefix="stridewise-") as scratch, ExitStack() as stack:
        job = Job(Path(scratch), open_files=stack)
        image = unscaled(source.image(source.open(job)))
        return replace(image, data=job.in_memory(image.data))


def writer_for(path: Path) -> Any:
    writer = _module(_by_name(path))
    if _by_name(path) == "picture" and not writer.kind_of(path.suffix):
        raise FileError(
            f"cannot write {path}: end its name with .png, .jpg, .webp, .tif, .nii.gz, .npy or .zarr"
        )
    return writer


def suited(image: Image, destination: Path, writer: Any = None) -> Image:
    """With what the destination cannot carry of its meaning applied, before any rounding."""
    if getattr(writer, "carries_scaling", lambda image, path: False)(image, destination):
        return image
    if image.meaning.is_curved:
        raise FileError(f"cannot write {destination}: only a .tif holds ImageJ's calibration curve; use .tif")
    if image.data.dtype == bool and hasattr(writer, "kind_of"):
        return image.meaning_now(image.data, colour=COLOURS.get(image.lengths.get("C", 1)))
    return unscaled(image)


class Replacement:
    """Decides whether the destination may be replaced: early, and again just before it is."""

    def __init__(self, source: Source, destination: Path, force: bool) -> None:
        self._source, self.path, self._force, self._carried = source, destination, force, list[str]()
        if not force:
            self.check()

    def admit(self, parts: Parts, labelled: Image | None) -> None:
        """`labelled` is the source, if the result will have its labels."""
        source, path = self._source, self.path
        if path.exists():
            here, there = Path(os.path.realpath(source.path)), Path(os.path.realpath(path))
            is_same = source.path.samefile(path)
            if not is_same and here.is_relative_to(there):
                raise FileError(f"{path} holds the source, {source.path}; write somewhere else")
            if (source.series is not None and parts.count > 1 and is_same) or there in parts.files:
                raise FileError(f"{path} is needed for more than this result holds; write somewhere else")
            if labelled and labelled.labels:
                from stridewise._images.omezarr import labels_within

                self._carried = list(labelled.labels) if is_same else labels_within(path, labelled)
        self.check()

    def check(self) -> None:
        check_destination(self.path, self._force, self._carried)


@contextmanager
def working(replacement: Replacement, scheduler: str | None = None) -> Iterator[tuple[Path, Job]]:
    """The draft to write, and a job that shows its progress on a terminal."""
    with drafted(replacement.path, replacement.check) as draft, ExitStack() as stack:
        job = Job(draft.parent, open_files=stack)
        if scheduler is not None:
            from distributed import Client

            job = replace(job, client=stack.enter_context(Client(scheduler, set_as_default=False)))
        yield draft, replace(job, track=_progress(stack)) if sys.stderr.isatty() else job


def _progress(stack: ExitStack) -> Any:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bars = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
    bar = bars.add_task("reading", total=None)

    def track(label: str, total: int) -> Any:
        bars.reset(bar, total=total, description=escape(label))
        return lambda: bars.advance(bar)

    return track
