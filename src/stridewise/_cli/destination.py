"""What a result must suit, whether it may replace what is there, and the job that drafts it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from stridewise._cli.source import Source
from stridewise._images.drafts import drafted
from stridewise._images.errors import FileError
from stridewise._images.image import COLOURS, Image, Parts
from stridewise._images.job import Job
from stridewise._images.replacing import check_destination, is_store
from stridewise._images.values import unscaled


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

    def admit(self, parts: Parts, image: Image) -> None:
        """`image` is the source, with those of its labels that the result will have."""
        source, path = self._source, self.path
        if path.exists():
            here, there = Path(os.path.realpath(source.path)), Path(os.path.realpath(path))
            is_same = source.path.samefile(path)
            if not is_same and here.is_relative_to(there):
                raise FileError(f"{path} holds the source, {source.path}; write somewhere else")
            if not is_same and there.is_relative_to(here) and is_store(here):
                raise FileError(f"{path} is a part of the source, {source.path}; write somewhere else")
            if (source.series is not None and parts.count > 1 and is_same) or there in parts.files:
                raise FileError(f"{path} is needed for more than this result holds; write somewhere else")
            if image.labels:
                from stridewise._images.omezarr import labels_within

                self._carried = list(image.labels) if is_same else labels_within(path, image)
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
