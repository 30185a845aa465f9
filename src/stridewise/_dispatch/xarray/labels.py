"""A result's dims and coordinates, from those of the inputs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray

from stridewise._geometry.origins import Line, Origin


def _source(origins: Sequence[Origin], inputs: Sequence[Any]) -> Any:
    return inputs[origins[0].array if origins else 0]


def dims_of(origins: Sequence[Origin], inputs: Sequence[Any]) -> list[Hashable]:
    """Empty if the input that the axes come from is no DataArray."""
    source, dims = _source(origins, inputs), list[Hashable]()
    for place, (axis, _, part, _) in enumerate(origins if isinstance(source, xarray.DataArray) else []):
        dim = f"dim_{place}" if axis is None else source.dims[axis]
        while (part or axis is None) and dim in (*source.dims, *source.coords, *dims):
            dim = f"{dim}_{part}"
        dims.append(dim)
    return dims


def labelled(data: Any, origins: Sequence[Origin], inputs: Sequence[Any]) -> Any:
    """`data` as a DataArray, if the input that its axes come from is one."""
    source, dims = _source(origins, inputs), dims_of(origins, inputs)
    if not isinstance(source, xarray.DataArray):
        return data
    kept, moved = set(), {}
    for dim, length, (_, line, _, _) in zip(dims, data.shape, origins):
        if line == Line() and length == source.sizes[dim]:
            kept.add(dim)
        elif line is not None:
            moved[dim] = line, length
    stale = [name for name, coordinate in source.coords.items() if not kept.issuperset(coordinate.dims)]
    result = xarray.DataArray(data, dims=dims, attrs=source.attrs)
    result.name = source.name  # not a Dask array's own
    followers = {}
    for name in stale:
        old = source.coords[name]
        if (
            old.ndim == 1
            and old.dims[0] in moved
            and (new := _along(old.values, *moved[old.dims[0]])) is not None
        ):
            followers[name] = old.dims, new, old.attrs
    return result.assign_coords(source.drop_vars(stale).coords).assign_coords(followers)


def _along(old: np.ndarray[Any, Any], line: Line, length: int) -> np.ndarray[Any, Any] | None:
    """Evenly spaced values, at the new places. Any others say nothing of what lies between them."""
    if old.dtype.kind not in "iufmM" or len(old) < 2:
        return None
    if old.dtype.kind in "mM":
        if np.isnat(old).any():
            return None
        fine = old.astype(np.promote_types(old.dtype, f"{old.dtype.kind}8[us]"))
        gaps = fine - fine[0]
        offsets = _along(gaps.astype(np.int64), line, length)
        return None if offsets is None else fine[0] + np.rint(offsets).astype(np.int64).astype(gaps.dtype)
    wide = old.astype(np.float64)
    step = (wide[-1] - wide[0]) / (len(old) - 1)
    # Stored coordinates have often passed through float32, or been summed step by step.
    rounding = 2 * np.finfo(old.dtype).eps * np.abs(wide).max() if old.dtype.kind == "f" else 0
    if not np.abs(wide - np.linspace(wide[0], wide[-1], len(old))).max() <= max(rounding, 1e-2 * abs(step)):
        return None
    return wide[0] + step * (line.start + line.step * np.arange(length))
