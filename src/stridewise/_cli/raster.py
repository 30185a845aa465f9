"""What a file holds, whatever its format."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

MILLIMETRES = {"nanometer": 1e-6, "micrometer": 1e-3, "millimeter": 1.0, "centimeter": 10.0, "meter": 1e3}


@dataclass(frozen=True)
class Raster:
    data: Any  # a NumPy array, or a Dask array for what is large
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

    @property
    def aligned_grid(self) -> NDArray[Any]:
        """`grid` for formats that hold no rotation or flip. One that has any starts at the origin."""
        aligned = grid_affine(self.spacing.values(), self.grid[:-1, -1])
        return aligned if np.allclose(aligned, self.grid, atol=0) else grid_affine(self.spacing.values())

    def unscaled(self) -> Raster:
        """With the values that the stored ones stand for."""
        notes = dict(self.notes)
        slope, intercept = notes.pop("scaling", (1.0, 0.0))
        if (slope, intercept) == (1.0, 0.0):
            return self
        real = self.data.astype(np.promote_types(self.data.dtype, np.float32)) * slope + intercept
        return replace(self, data=real, notes=notes)

    def ordered(self, letters: str) -> Raster:
        """A view with the axes in the order that they have in `letters`."""
        assert self.layout is not None, "name the axes first"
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
