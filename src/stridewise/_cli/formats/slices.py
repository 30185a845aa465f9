"""A folder of TIFF files, each one slice of a stack."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise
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
    """Refuses names that do not count the slices of one stack, each once."""
    names = [natural(path.stem) for path in paths]
    _refuse_strays(paths, names)
    counts = [
        len({name[n] if n < len(name) else None for name in names}) for n in range(max(map(len, names)))
    ]
    # Names such as c0_z0, c0_z1, c1_z0 count along two axes; as one stack, the channels would blend.
    if max(counts) < len(paths) and sum(count > 1 for count in counts) > 1:
        raise ValueError(
            f"its names, from {paths[0].name} to {paths[-1].name}, count along more than one axis; "
            "put each channel and time in a folder of its own"
        )
    for (a, b), (name, next_name) in zip(pairwise(paths), pairwise(names)):
        if name == next_name:
            raise ValueError(f"{a.name} and {b.name} have the same number; move one out")
    varying = [place for place, count in enumerate(counts) if count > 1]
    if len(varying) == 1 and varying[0] % 2:
        _refuse_gaps(paths, [name[varying[0]] for name in names])
    return paths


def _refuse_strays(paths: list[Path], names: list[list[Any]]) -> None:
    """A projection or a copy that was saved beside the slices is named unlike most of them."""
    words = [tuple(name[::2]) for name in names]
    ((usual, count),) = Counter(words).most_common(1)
    if len(paths) / 2 < count < len(paths):
        stray = next(path for path, own in zip(paths, words) if own != usual)
        raise ValueError(
            f"{stray.name} is not named like the slices, such as {paths[words.index(usual)].name}; "
            "move it out, or rename it if it is one"
        )


def _refuse_gaps(paths: list[Path], numbers: list[int]) -> None:
    """Every slice after a missing one would lie in the wrong place. Sparse numbers only give an order."""
    steps = [b - a for a, b in pairwise(numbers)]
    if len(steps) / 2 < steps.count(1) < len(steps) and sum(steps) < 2 * len(paths):
        at = next(at for at, step in enumerate(steps) if step > 1)
        raise ValueError(
            f"a slice is missing between {paths[at].name} and {paths[at + 1].name}; "
            "add it, or renumber the files"
        )
