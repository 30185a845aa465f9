"""Which format a path has."""

from __future__ import annotations

import gzip
import importlib
from pathlib import Path
from typing import Any

from stridewise._cli.formats import is_gzip
from stridewise._images.errors import FileError
from stridewise._images.replacing import is_store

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
    is_packed = is_gzip(path)
    with (gzip.open if is_packed else open)(path, "rb") as file:
        start = file.read(348)
    if start[344:] == b"n+1\0" or start[4:8] == b"n+2\0":
        return "nifti"
    if not is_packed and start.startswith(_TIFF_STARTS):
        return "tiff"
    named = "npy" if not is_packed and start.startswith(b"\x93NUMPY") else _by_name(path)
    return named if named in ("nifti", "npy") else "picture"


def _module(name: str) -> Any:
    return importlib.import_module(f"stridewise._cli.formats.{name}")


def reader_for(path: Path) -> Any:
    return _module(_by_content(path))


def check_store_name(path: Path) -> None:
    """Whoever names a pyramid like a file expects that file's format."""
    if _by_name(path) in ("tiff", "nifti", "npy") or path.suffix.lower() in (".png", ".jpg", ".jpeg", ".zip"):
        raise FileError(f"cannot write {path}: a pyramid is an OME-Zarr folder; end its name with .ome.zarr")


def writer_for(path: Path) -> Any:
    writer = _module(_by_name(path))
    if _by_name(path) == "picture" and not writer.kind_of(path.suffix):
        raise FileError(
            f"cannot write {path}: end its name with .png, .jpg, .webp, .tif, .nii.gz, .npy or .zarr"
        )
    return writer
