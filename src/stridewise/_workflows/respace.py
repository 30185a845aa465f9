"""Resampling a volume to a voxel spacing, or onto another's grid."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stridewise._dispatch.call import Array
from stridewise._dispatch.kinds import named_axes, spec_of
from stridewise._geometry import arguments
from stridewise._geometry.arguments import MAX_OPTION
from stridewise._geometry.layout import find_spatial_axes
from stridewise._geometry.spec import Shape
from stridewise._ops.resize import resize
from stridewise._workflows import grids

_SAME_SPACING = 1e-12  # relative: the rounding error of a rotated column's length


def respace(
    x: Array,
    affine: ArrayLike,
    spacing: float | Sequence[float] | None = None,
    *,
    to: tuple[Sequence[int], ArrayLike] | None = None,
    fill: Any = 0,
    method: str | Sequence[str] = "linear",
    antialias: bool | None = None,
    dtype: Any = None,
    layout: str | None = None,
) -> tuple[Array, NDArray[np.float64]]:
    """Resample a volume to a new voxel spacing, or onto the grid of another volume.

    The new spacing is exact, and a length `n` becomes `max(1, floor(n * old / new + 0.5))`. The centre of the
    volume stays where it was.

    Args:
        x: A volume with three axes, or an array whose `layout` has three spatial axes.
        affine: The 4x4 matrix from the indices of a voxel's centre to world coordinates. Column `i` belongs
            to the `i`-th spatial axis.
        spacing: The new spacing in the affine's units: one number, or one for each spatial axis.
        to: The `(shape, affine)` of a grid to resample onto, given in place of `spacing`. It may be flipped,
            permuted or oblique. An oblique grid needs a `warp`, which takes one method for all axes and does
            not antialias.
        fill: With `to`, the value of voxels that lie more than half a voxel beyond the outermost voxel
            centres of `x`.
        method: The interpolation, as for `resize`. Use `"label"` for a segmentation.
        antialias: Whether to widen the filter when shrinking. Default: True.
        dtype: The result's dtype, by default that of `x`.
        layout: The axes of `x`, such as `"CZYX"`.

    Returns:
        The new volume and its affine. A subclass of `torch.Tensor` gives a plain tensor, because any affine
        or spacing that the subclass carried would be out of date.

    Examples:
        >>> volume, affine = sw.respace(np.zeros((10, 8, 8), "int16"), np.diag([2.5, 0.5, 0.5, 1]), 1.0)
        >>> volume.shape, affine[:3, 3]
        ((25, 4, 4), array([-0.75,  0.25,  0.25]))
    """
    with arguments.errors_named("respace"):
        shape, (layout, _) = spec_of("x", x).shape, named_axes(x, layout)
        lengths = _spatial_lengths(shape, layout)
        matrix = _checked_affine("affine", affine)
        if (spacing is None) == (to is None):
            raise ValueError("give exactly one of spacing and to")
        options: dict[str, Any] = {"method": method, "antialias": antialias, "dtype": dtype, "layout": layout}
        if to is not None:
            return _onto(x, lengths, matrix, to, fill, options)
        factors = _factors(matrix, spacing, lengths)
    sizes = [max(1, math.floor(length * factor + 0.5)) for length, factor in zip(lengths, factors)]
    volume = resize(x, sizes, factors=factors, coords="half_pixel_symmetric", **options)
    to_old_voxels = np.diag([*(1 / factor for factor in factors), 1.0])
    to_old_voxels[:3, 3] = [(n - 1) / 2 - (size - 1) / 2 / f for n, size, f in zip(lengths, sizes, factors)]
    return _without_geometry(volume), matrix @ to_old_voxels


def _onto(
    x: Array, lengths: list[int], affine: NDArray[np.float64], to: Any, fill: Any, options: dict[str, Any]
) -> tuple[Array, NDArray[np.float64]]:
    if (
        not isinstance(to, tuple | list)
        or len(to) != 2
        or not arguments.is_sequence(to[0])
        or len(to[0]) != 3
    ):
        raise ValueError(f"to must be a pair of three lengths and a 4x4 affine, but it is {to!r}")
    shape, target = arguments.wholes("the shape in to", to[0]), _checked_affine("the affine in to", to[1])
    for step in grids.steps_onto(lengths, grids.between(affine, target), shape, fill, options):
        x = step(x)
    return _without_geometry(x), target


def _without_geometry(volume: Array) -> Array:
    """A tensor's subclass copies its attributes to a result. One that defines its own values must stay."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(volume, torch.Tensor) or type(volume) is torch.Tensor:
        return volume
    from stridewise._dispatch.torch.tensors import is_wrapper

    return volume if is_wrapper(volume) else volume.as_subclass(torch.Tensor)


def _spatial_lengths(shape: Shape, layout: Any) -> list[int]:
    spatial = find_spatial_axes(shape, layout, None, names_every_axis=True).spatial
    if len(spatial) != 3:
        raise ValueError(
            f"x has shape {shape} and layout is {layout!r}; "
            "give a volume of three axes, or a layout with three spatial axes, such as 'CZYX'"
        )
    return [shape[axis] for axis in spatial]


def _checked_affine(name: str, affine: Any) -> NDArray[np.float64]:
    try:
        matrix = np.array(affine, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} is {affine!r}; it must be a 4x4 array of numbers") from None
    if matrix.shape != (4, 4):
        raise ValueError(f"{name} has shape {matrix.shape}; it must be (4, 4)")
    if not np.isfinite(matrix).all() or not matrix[:3, :3].any(axis=0).all():
        raise ValueError(f"{name} is {matrix.tolist()}; it must be finite, with no column of zeros")
    return matrix


def _factors(matrix: NDArray[np.float64], spacing: Any, lengths: list[int]) -> list[float]:
    factors = []
    for column, length, each in zip(matrix[:3, :3].T, lengths, arguments.per_axis("spacing", spacing, 3)):
        old, new = math.hypot(*column), arguments.real("spacing", each)
        if not (new > 0 and old / new * MAX_OPTION >= 1 and length * old / new < MAX_OPTION):
            raise ValueError(
                f"spacing is {spacing!r}; each must be positive, "
                f"and turn {length} voxels of {old} into at most {MAX_OPTION}, each at most that much larger"
            )
        factors.append(1.0 if math.isclose(old, new, rel_tol=_SAME_SPACING) else old / new)
    return factors
