"""A folder of TIFF files, each one slice of a stack."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stridewise._cli.formats.pages import palette_key
from stridewise._images import blocks
from stridewise._images.errors import blaming
from stridewise._images.image import Image, Parts
from stridewise._images.job import Job

_POSITION = re.compile(r"(.*?)(-?\d+(?:\.\d+)?)(\D*)")


def natural(name: str) -> list[Any]:
    """Sorts z2 before z10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name.lower()))]


def read(folder: Path, job: Job) -> Parts:
    found = [
        path for path in folder.iterdir() if path.suffix.lower() in (".tif", ".tiff") and path.name[0] != "."
    ]
    paths = sorted((path.absolute() for path in found), key=lambda path: (natural(path.stem), path.name))
    if not paths:
        raise ValueError("it is not a Zarr store, and holds no TIFF slices")
    paths = _by_position(paths) or _one_sequence(paths)
    first = _slice(paths[0])
    shape, dtype, palette = first.data.shape, first.data.dtype, palette_key(first)

    def part(path: Path, box: blocks.Box) -> Any:
        image = _slice(path)
        if (image.data.shape, image.data.dtype) != (shape, dtype):
            found = f"{image.data.shape} of {image.data.dtype}"
            raise ValueError(f"{path.name} is {found}, and {paths[0].name} {shape} of {dtype}; move one out")
        if palette_key(image) != palette:
            raise ValueError(f"{path.name} and {paths[0].name} have different palettes; convert them to RGB")
        return np.asarray(image.data[box])

    def read_box(box: blocks.Box) -> Any:
        return np.stack([part(path, box[1:]) for path in paths[box[0]]])

    chunk = first.data.chunks if isinstance(first.data, blocks.Lazy) else shape
    data = blocks.loaded(folder, read_box, (len(paths), *shape), dtype, (1, *chunk))
    stack = replace(first, data=data, layout="Z" + first.layout)
    return Parts(lambda _: stack, files={path.resolve() for path in paths})


def _slice(path: Path) -> Image:
    from stridewise._cli.formats.tiff.reading import read_slice

    with blaming(path, "read"):
        return read_slice(path)


def _by_position(paths: list[Path]) -> list[Path] | None:
    """If the names hold evenly spaced positions. Natural order would mix up -0.5, -0.25 and 0."""
    found = [_POSITION.fullmatch(path.stem) for path in paths]
    named = {float(match[2]): path for match, path in zip(found, paths) if match}
    if len(named) < max(len(paths), 3) or len({match.group(1, 3) for match in found if match}) > 1:
        return None
    places = sorted(named)
    is_hyphen = all(match[2][0] == "-" for match in found if match)
    is_even = np.allclose(np.diff(places), places[1] - places[0], rtol=0.1, atol=0)
    return [named[place] for place in sorted(places, reverse=is_hyphen)] if is_even else None


def _one_sequence(paths: list[Path]) -> list[Path]:
    """Names such as c0_z0, c0_z1, c1_z0 count along two axes; as one stack, the channels would blend."""
    names = [natural(path.stem) for path in paths]
    counts = [
        len({name[n] if n < len(name) else None for name in names}) for n in range(max(map(len, names)))
    ]
    if max(counts) < len(paths) and sum(count > 1 for count in counts) > 1:
        raise ValueError(
            f"its names, from {paths[0].name} to {paths[-1].name}, count along more than one axis; "
            "put each channel and time in a folder of its own"
        )
    return paths
