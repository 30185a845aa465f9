"""Planning the levels of a pyramid, and writing them."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

import stridewise as sw
from stridewise._images import blocks, omezarr, zarr_arrays
from stridewise._images.geometry import Geometry
from stridewise._images.image import Image
from stridewise._images.job import Job
from stridewise._images.resample import Grid, chosen, ready_for, resampled
from stridewise._images.streaming import Filter, Stretch
from stridewise._images.zarr_arrays import Storage

SMALLEST_SIDE = 256  # by default, levels end when none is longer
_ZARR_FORMATS = {"0.4": 2, "0.5": 3}


@dataclass(frozen=True)
class Options:
    """Lengths and factors are by letter."""

    levels: int | None
    method: str | None
    ome_version: str
    factors: dict[str, int] | Literal["auto"] | None = None
    chunks: dict[str, int] | None = None
    shards: dict[str, int] | None = None


@dataclass(frozen=True)
class Pyramid:
    image: Image
    how: Filter
    factors: list[dict[str, int] | None]  # of each level after the first
    storage: Storage

    def write(self, root: Any, job: Job) -> list[Image]:
        levels = self._levels(root, "", self.image, self.how, job)
        omezarr.describe(root, "", levels, self.storage.zarr_format, self.how.method)
        return levels

    def _levels(self, root: Any, folder: str, image: Image, how: Filter, job: Job) -> list[Image]:
        """Stores the levels of an image and of its labels. Each is read once."""
        labels = {
            name: self._levels(root, f"{folder}labels/{name}/", each, how.for_labels(), job)
            for name, each in image.labels.items()
        }
        levels, level = [], replace(image, labels={})
        for number in range(len(self.factors) + 1):
            levels.append(replace(level, labels={name: each[number] for name, each in labels.items()}))
            kept = None if number else image.description.native.get("level attributes")
            array = zarr_arrays.created(root, f"{folder}{number}", level, self.storage, attributes=kept)
            if number == len(self.factors):
                array.store(level.data, job)
                break
            grid = _grid(level.spatial, self.factors[number])
            shrink = math.prod(stretch.step(level.lengths[a]) for a, stretch in grid.stretches.items())
            can_sweep = bool(grid.stretches) and job.has_room(level.data.nbytes / shrink)
            level = resampled(replace(level, data=array.passing(level.data, job, can_sweep)), grid, how, job)
        return levels


def planned(image: Image, options: Options) -> Pyramid:
    """Wrong options are refused here, before any work."""
    how = chosen(Filter(options.method), image)
    sw.resize(np.zeros(1, np.uint8), 1, method=how.method)
    image = omezarr.prepared(ready_for(how, image))
    return Pyramid(image, how, _factors(image, options), _storage(image, options))


def _grid(lengths: dict[str, int], factors: dict[str, int] | None) -> Grid:
    if factors is None:
        return Grid({letter: Stretch(max(length // 2, 1)) for letter, length in lengths.items()})
    shrinking = {letter: factor for letter, factor in factors.items() if factor > 1 and letter in lengths}
    return Grid({a: Stretch(-(-lengths[a] // factor), 1 / factor) for a, factor in shrinking.items()})


def _factors(image: Image, options: Options) -> list[dict[str, int] | None]:
    """What each level after the first shrinks by. None halves every axis, and rounds down."""
    lengths, geometry, enough = image.spatial, image.geometry, None
    found: list[dict[str, int] | None] = []
    while True:
        factors = _automatic(lengths, geometry) if options.factors == "auto" else options.factors
        grid = _grid(lengths, factors)
        shrinking = [lengths[a] for a in (lengths if options.factors == "auto" else grid.stretches)]
        if enough is None and max(shrinking, default=1) <= SMALLEST_SIDE:
            enough = len(found)
        if max(shrinking, default=1) == 1:
            break
        found.append(factors)
        geometry = geometry.moved({a: one.move(lengths[a]) for a, one in grid.stretches.items()})
        lengths = lengths | {letter: stretch.size for letter, stretch in grid.stretches.items()}
    if options.levels is None:
        return found[:enough]
    if not 1 <= options.levels <= len(found) + 1:
        raise ValueError(f"--levels is {options.levels}; the image has room for 1 to {len(found) + 1}")
    return found[: options.levels - 1]


def _automatic(lengths: dict[str, int], geometry: Geometry) -> dict[str, int]:
    """Halves the axes that are at most twice as coarse as the finest."""
    axes = {letter: geometry.axes[letter] for letter, length in lengths.items() if length > 1}
    if len({axis.unit for axis in axes.values()}) > 1:
        unknown = " and ".join(letter for letter, axis in axes.items() if axis.unit is None) or "each axis"
        raise ValueError(f"--factors auto needs the step along {unknown}; give --voxel-size")
    finest = min((abs(axis.step) for axis in axes.values()), default=1.0)
    return {letter: 2 for letter, axis in axes.items() if abs(axis.step) <= 2 * finest * (1 + 1e-6)}


def _storage(image: Image, options: Options) -> Storage:
    """What the user gave, else what a Zarr source has, else our own choice. It holds for every level."""
    if options.ome_version not in _ZARR_FORMATS:
        raise ValueError(f"--ome-version is {options.ome_version!r}; give 0.4 or 0.5")
    zarr_format, chunks, shards = _ZARR_FORMATS[options.ome_version], options.chunks, options.shards
    if shards and zarr_format == 2:
        raise ValueError("--shards needs --ome-version 0.5, as Zarr 2 has none")
    old = image.description.native.get("storage", Storage())

    def divides_shards(lengths: dict[str, int]) -> bool:
        return not shards or all(shards.get(letter, 1) % length == 0 for letter, length in lengths.items())

    if chunks and not divides_shards(chunks):
        large, small = (",".join(map(str, lengths.values())) for lengths in (shards or {}, chunks))
        raise ValueError(f"--shards is {large}; each length must be a multiple of that in --chunks, {small}")
    if not chunks and old.chunks and divides_shards(old.chunks):
        nbytes = math.prod(old.chunks.values()) * image.data.dtype.itemsize
        chunks = old.chunks if blocks.fits(nbytes, 2) else None
    chunks = chunks or zarr_arrays.default_chunks(image, shards)
    return Storage(chunks, shards or (old.shards if zarr_format == 3 else None), zarr_format)
