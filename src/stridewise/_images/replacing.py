"""What `--force` may replace: one file, or a store that holds just one image."""

from __future__ import annotations

import json
import os
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from stridewise._images.errors import FileError, blaming

_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata", ".DS_Store")
_CHUNK = re.compile(r"(c|\d+)([./]\d+)*")


def check_destination(path: Path, force: bool, carried: Collection[str] = ()) -> None:
    """`carried` are the labels of an old store that the result will have too."""
    with blaming(path, "write"):
        place = Path(os.path.realpath(path))
        try:
            mode = path.stat().st_mode
        except FileNotFoundError:
            mode = 0
        if os.path.lexists(path) and not force:
            raise FileError(f"{path} exists; add --force to replace it")
        if stat.S_ISDIR(mode):
            if (other := next(_others(place, carried), None)) is not None:
                what = "holds more than one image" if is_store(place) else "is not a Zarr store"
                raise FileError(
                    f"{path} {what}, and even --force does not delete {path / other.relative_to(place)}; "
                    "write somewhere else"
                )
        elif mode and not stat.S_ISREG(mode):
            raise FileError(f"{path} is a device or a pipe; write to a file")
        if mode and (owner := _owner(place)):
            raise FileError(f"{path} is a part of the image {owner}; write somewhere else")


def _owner(place: Path) -> Path | None:
    """The store that has `place` as a level, as its metadata or among its chunks."""
    if place.name in _levels(place.parent) or (place.name in _METADATA and is_store(place.parent)):
        return place.parent
    return next(filter(_is_array, place.parents), None)


def is_store(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _is_array(folder: Path) -> bool:
    return (folder / ".zarray").is_file() or _json(folder / "zarr.json").get("node_type") == "array"


def _levels(folder: Path) -> list[str]:
    attributes = _json(folder / "zarr.json").get("attributes") or _json(folder / ".zattrs")
    multiscales = attributes.get("ome", attributes).get("multiscales") or [{}]
    return [dataset["path"] for dataset in multiscales[0].get("datasets", ())]


def _others(root: Path, carried: Collection[str]) -> Iterator[Path]:
    """The files under `root` that are no part of its one image, or of the labels that are carried."""
    images = [root, *(root / "labels" / name for name in carried)]
    arrays = [image / level for image in images for level in _levels(image)]
    if not arrays and is_store(root):
        arrays = [root] if _is_array(root) else [inner for inner in root.iterdir() if _is_array(inner)][:1]
    groups = {root, root / "labels", *(above for array in arrays for above in array.parents)}

    def refuse(error: OSError) -> None:
        raise error

    for top, folders, files in os.walk(root, onerror=refuse):
        folder = Path(top)
        array = next((array for array in arrays if folder.is_relative_to(array)), None)
        within = "" if array in (None, folder) else f"{folder.relative_to(array or root).as_posix()}/"
        for name in files + [name for name in folders if (folder / name).is_symlink()]:
            is_metadata = name in _METADATA and (array is not None or folder in groups)
            if not (is_metadata or (array and _CHUNK.fullmatch(within + name))):
                yield folder if name in _METADATA else folder / name
