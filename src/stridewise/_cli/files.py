"""Choosing a file's format, naming its axes, and putting a result in its place."""

from __future__ import annotations

import importlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from stridewise._cli.errors import FileError, blaming
from stridewise._cli.formats import photo
from stridewise._cli.raster import Raster

_FORMATS = {
    "tiff": (".tif", ".tiff", ".btf", ".svs", ".lsm"),
    "nifti": (".nii", ".nii.gz"),
    "npy": (".npy",),
    "zarrs": (".zarr",),
}
_ZARR_FILES = ("zarr.json", ".zarray", ".zgroup")
_SAME_LETTERS = str.maketrans("DHWNB", "ZYXTT")


def _by_name(path: Path) -> str:
    return next((name for name, ends in _FORMATS.items() if path.name.lower().endswith(ends)), "photo")


def _module(name: str) -> Any:
    return importlib.import_module(f"stridewise._cli.formats.{name}")


def writer_for(path: Path) -> Any:
    if _by_name(path) == "photo" and not photo.kind_of(path.suffix):
        raise FileError(
            f"cannot write {path}: end its name with .png, .jpg, .webp, .tif, .nii.gz, .npy or .zarr"
        )
    return _module(_by_name(path))


def read(path: Path, layout: str | None = None, lengths: int = 0) -> Raster:
    """The file, with its axes named. `lengths` is the number of them for which the user gave a size."""
    with blaming(path, "read"):
        path.stat()
        raster = _module("zarrs" if path.is_dir() else _by_name(path)).read(path)
    shape = raster.data.shape
    if layout is not None:
        letters = layout.upper().translate(_SAME_LETTERS)
        if (
            sorted(letters) != sorted(set(letters) & set("TCZYX"))
            or len(letters) != len(shape)
            or "X" not in letters
        ):
            raise ValueError(
                f"--layout is {layout!r}; {path} has shape {shape}, so give {len(shape)} of the letters "
                "T, C, Z, Y and X, each once and X among them"
            )
        named = replace(raster, layout=letters)
        is_same = named.spatial == raster.spatial
        return named if is_same else replace(named, affine=None, unit=None, colour=None)
    if raster.layout is not None:
        return raster
    if len(shape) > 3:
        example = "TCZYX"[-len(shape) :]
        raise FileError(
            f"{path} does not name the axes of shape {shape}; give them, as in --layout {example}"
        )
    is_colour = len(shape) == 3 and shape[-1] <= 4 and lengths != 3
    return replace(raster, layout="YXC" if is_colour else "ZYX"[-len(shape) :])


def check_destination(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise FileError(f"{path} exists; add --force to replace it")
    if path.is_dir() and any(path.iterdir()) and not any((path / name).exists() for name in _ZARR_FILES):
        raise FileError(f"{path} is a folder that is not a Zarr store; even --force does not replace it")


@contextmanager
def staged(path: Path, force: bool) -> Iterator[Path]:
    """A path beside `path` to write. It takes the place of `path` only if all goes well."""
    place = path.resolve()
    with (
        blaming(path, "write"),
        tempfile.TemporaryDirectory(prefix=".stridewise-", dir=place.parent) as folder,
    ):
        draft, old = Path(folder, "new" + "".join(path.suffixes[-2:]).lower()), Path(folder, "old")
        yield draft
        check_destination(path, force)
        try:
            if place.is_dir() or (place.exists() and draft.is_dir()):  # only files replace each other at once
                place.rename(old)
            draft.replace(place)
        finally:
            if old.exists() and not place.exists():
                old.rename(place)
