"""The grid of another image, as `sw.respace(to=)` resamples onto it."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stridewise._images import blocks, units
from stridewise._images.geometry import Geometry, affine_of
from stridewise._images.image import Image
from stridewise._images.job import Job
from stridewise._images.streaming import Filter
from stridewise._workflows import grids


@dataclass(frozen=True)
class Onto:
    """It has the methods of a `Grid`."""

    reference: Image
    outside: float | None = None  # the value where the source does not reach. Default: no data, or else 0

    def fill(self, image: Image, how: Filter, job: Job) -> Any:
        own, theirs = image.spatial, self.reference.spatial
        if extra := [letter for letter, length in theirs.items() if length > 1 and letter not in own]:
            raise ValueError(f"the grid of --onto has the axis {extra[0]}, which the source lacks")
        places = ["XYZ".index(letter) for letter in own]
        matrix = grids.between(*_affines(image, self.reference))[np.ix_(places, [*places, 3])]
        shape = tuple(theirs.get(letter, 1) for letter in own)
        options = {"method": how.method, "antialias": how.antialias, "dtype": None, "layout": image.layout}
        data = image.data
        growth = max(math.prod(shape) / math.prod(own.values()), 1)
        is_small = isinstance(data, np.ndarray) and blocks.fits(data.nbytes * growth, 8)
        for step in grids.steps_onto(
            list(own.values()), matrix, shape, self._stored_fill(image, how), options
        ):
            if not is_small:
                is_dense = not blocks.is_dask(data) and blocks.as_lazy(data).access == "dense"
                data = blocks.as_dask(
                    data if is_dense or not job.has_room(data.nbytes) else job.computed(data)
                )
            data = step(data)
        return data

    def place(self, image: Image, how: Filter) -> Geometry:
        theirs = self.reference.geometry
        axes = {letter: axis for letter, axis in theirs.axes.items() if letter in image.spatial}
        return replace(theirs, axes=axes | {a: axis for a, axis in image.geometry.axes.items() if a == "T"})

    def of_labels(self, image: Image, labels: Image) -> Onto:
        return Onto(self.reference)

    def _stored_fill(self, image: Image, how: Filter) -> Any:
        meaning, dtype = image.meaning, image.data.dtype
        if meaning.nodata is not None or meaning.has_alpha:
            if self.outside is not None:
                raise ValueError("--fill is for a source with neither alpha nor a value for no data")
            return meaning.nodata if how.picks and meaning.nodata is not None else 0  # else weights of zero
        slope, intercept = meaning.scaling or (1, 0)
        stored = np.divide(np.subtract(self.outside or 0, intercept), slope)
        if self.outside is None:
            return blocks.cast(stored, dtype).tolist()
        return (np.rint(stored) if meaning.scaling and dtype.kind in "iu" else stored).tolist()


def _affines(*images: Image) -> list[NDArray[Any]]:
    """For the source and the reference: from the indices x, y and z to millimetres in one space."""
    oriented, plain = [], []
    for name, image in zip(("the source", "the reference"), images):
        geometry = image.geometry.measured()
        if "geotiff" in geometry.worlds:
            raise ValueError(f"--onto does not reproject, and {name} is a GeoTIFF")
        known = {
            a: axis.converted("millimeter") for a, axis in geometry.axes.items() if axis.unit in units.LENGTHS
        }
        world = geometry.worlds.get("sform") or geometry.worlds.get("qform")
        if not world and (unknown := [a for a, n in image.spatial.items() if n > 1 and a not in known]):
            way_out = "; add --voxel-size" if image is images[0] else ""
            raise ValueError(
                f"--onto needs a voxel size, and {name} gives none along {', '.join(unknown)}{way_out}"
            )
        oriented.append(world.affine if world else None)
        plain.append(affine_of(known))
    stated = [(affine, own) for affine, own in zip(oriented, plain) if affine is not None]
    if len(stated) == 1 and not np.allclose(*stated[0]):
        raise ValueError(
            "--onto cannot relate the grids: one is flipped or turned, and the other states no orientation"
        )
    return [own if affine is None else affine for affine, own in zip(oriented, plain)]
