"""What a file holds, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

MILLIMETRES = {"nanometer": 1e-6, "micrometer": 1e-3, "millimeter": 1.0, "centimeter": 10.0, "meter": 1e3}


@dataclass(frozen=True)
class Raster:
    data: Any  # a NumPy array, a Dask array, or a `Stored` that is still on disk
    layout: str | None  # of the letters T, C, Z, Y and X; None if the file does not name its axes
    # From the indices on the spatial axes, in the array's order, and a 1, to a place in `unit`.
    affine: NDArray[Any] | None = None
    unit: str | None = None  # as OME-Zarr spells it
    colour: str | None = None  # a photograph's channels: "L", "LA", "RGB", "RGBA", "CMYK", or "P"
    # What the format of the source carries over to a result: "icc_profile", "exif", "nifti" and so on.
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def spatial(self) -> list[int]:
        return [axis for axis, letter in enumerate(self.layout or "") if letter in "ZYX"]

    @property
    def grid(self) -> NDArray[Any]:
        """`affine`, or steps of 1 from the origin if the file has none."""
        return np.eye(len(self.spatial) + 1) if self.affine is None else self.affine

    @property
    def spacing(self) -> dict[str, float]:
        steps = np.linalg.norm(self.grid[:-1, :-1], axis=0).tolist()
        return {(self.layout or "")[axis]: step for axis, step in zip(self.spatial, steps)}

    def ordered(self, letters: str) -> Raster:
        """A view with the axes in the order that they have in `letters`."""
        assert self.layout is not None
        layout = "".join(letter for letter in letters if letter in self.layout)
        axes = [self.layout.index(letter) for letter in layout]
        columns = [*(self.spatial.index(axis) for axis in axes if axis in self.spatial), -1]
        affine = None if self.affine is None else self.affine[columns][:, columns]
        return replace(self, data=self.data.transpose(axes), layout=layout, affine=affine)


def grid_affine(steps: Any, origin: Any = 0.0) -> NDArray[Any]:
    """The affine of a grid along the axes, whose first element has its centre at `origin`."""
    affine = np.diag([*steps, 1.0])
    affine[:-1, -1] = origin
    return affine
