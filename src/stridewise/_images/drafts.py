"""Putting a result in its place, once it is whole."""

from __future__ import annotations

import os
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stridewise._images.errors import blaming


@contextmanager
def drafted(path: Path, check: Callable[[], None]) -> Iterator[Path]:
    """A path to write, in a hidden folder beside `path` that has room for scratch files too.

    What is written there takes the place of `path` if all goes well, and if `check` then raises nothing.
    """
    place = Path(os.path.realpath(path))
    folder = place.parent / f".stridewise-{uuid.uuid4().hex[:8]}"
    draft, old = folder / ("new" + "".join(path.suffixes[-2:]).lower()), folder / "old"
    try:
        with blaming(path, "write"):
            if not place.parent.exists():
                raise FileNotFoundError(f"the folder {place.parent} does not exist; make it first")
            folder.mkdir(0o777 if os.name == "nt" else 0o700)  # on Windows a result would inherit the limit
        yield draft
        check()
        with blaming(path, "write"):
            if place.exists():
                _settle(draft, place)
            if place.is_dir() or (place.exists() and draft.is_dir()):  # only files replace each other at once
                place.rename(old)
            draft.replace(place)
    finally:
        try:
            _clear(folder, old, place)
        except KeyboardInterrupt:
            _clear(folder, old, place)
            raise


def _clear(folder: Path, old: Path, place: Path) -> None:
    if old.exists() and not place.exists():
        old.rename(place)
    for _ in range(20):  # after a failure, Zarr's threads may still be writing
        for inner, _, _ in os.walk(folder):
            with suppress(OSError):
                os.chmod(inner, 0o700)  # the old store may be read-only
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            break
        time.sleep(0.05)


def _settle(draft: Path, old: Path) -> None:
    """Get the draft onto the disk before the old one is gone, and give it the old one's permissions."""
    old_file = next((inner for inner in old.iterdir() if inner.is_file()), None) if old.is_dir() else old
    inside = [Path(top, name) for top, folders, files in os.walk(draft, False) for name in files + folders]
    for new in [*inside, draft]:
        if new.is_file():
            with new.open("r+b") as file:
                os.fsync(file.fileno())
        model = old_file if new.is_file() and old_file else old
        found = model.stat()
        mode = stat.S_IMODE(found.st_mode)
        if new.is_dir() != model.is_dir():  # who may read a folder may enter it
            mode = mode | (mode & 0o444) >> 2 if new.is_dir() else mode & 0o666
        if hasattr(os, "chown"):
            for owner, group in ((-1, found.st_gid), (found.st_uid, -1)):
                with suppress(OSError):
                    os.chown(new, owner, group)
        with suppress(OSError):  # not every file system has permissions
            shutil.copystat(model, new)  # for access control lists
            os.utime(new)
            new.chmod(mode)
