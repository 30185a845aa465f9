"""Zarr arrays, and OME-Zarr images: versions 0.3 to 0.5 are read, and 0.5 is written."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from stridewise._cli.job import Job
from stridewise._cli.raster import MILLIMETRES, Raster, grid_affine
from stridewise._cli.stored import grown, loaded

CHUNK_BYTES = 4 << 20
# On noisy images this packs as tightly as Zarr's default, and ten times as fast.
_CODEC = BloscCodec(cname="lz4", shuffle="shuffle")
_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}


def read(path: Path) -> Raster:
    try:
        node = zarr.open(path.absolute(), mode="r")
    except FileNotFoundError:
        raise ValueError("it is not a Zarr store") from None
    while isinstance(node, zarr.Group):
        attributes: Any = node.attrs.get("ome", node.attrs)
        if "multiscales" in attributes:
            return _read_image(path, node, attributes)
        names = ["0"] if "bioformats2raw.layout" in attributes else sorted(node.keys())
        if len(names) != 1:
            raise ValueError(f"it is a group of {names}; add the name of one array to its path")
        node = node[names[0]]
    names = getattr(node.metadata, "dimension_names", None) or node.attrs.get("_ARRAY_DIMENSIONS")  # type: ignore[assignment]
    return Raster(loaded(path, node), _layout(names or []))


def _layout(names: list[Any]) -> str | None:
    letters = "".join(name.upper() for name in names if str(name).upper() in _TYPES)
    return letters if "X" in letters and len(set(letters)) == len(names) else None


def _read_image(path: Path, group: Any, attributes: Any) -> Raster:
    multiscale = attributes["multiscales"][0]
    dataset = multiscale["datasets"][0]
    data = loaded(path, group[dataset["path"]])
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    letters = iter("ZYX"[-sum(axis.get("type") == "space" for axis in axes) :])
    kinds = {"time": "T", "channel": "C"}
    names = [
        next(letters) if a.get("type") == "space" else kinds.get(a.get("type", ""), a["name"]) for a in axes
    ]
    layout = _layout([axis["name"] for axis in axes]) or _layout(names)
    if layout is None or len(layout) != data.ndim:
        return Raster(data, None)
    scale, origin = np.ones(data.ndim), np.zeros(data.ndim)
    for step in (
        *dataset.get("coordinateTransformations", ()),
        *multiscale.get("coordinateTransformations", ()),
    ):
        scale, origin = (
            scale * step.get("scale", 1),
            origin * step.get("scale", 1) + step.get("translation", 0),
        )
    notes: dict[str, Any] = {"ome": {name: attributes[name] for name in ["omero"] if name in attributes}}
    if "T" in layout:
        notes["time"] = (scale[layout.index("T")].item(), axes[layout.index("T")].get("unit"))
    spatial = Raster(data, layout).spatial
    units: list[Any] = [axes[axis].get("unit") for axis in spatial]
    factors = np.array(
        [MILLIMETRES.get(unit, math.nan) / MILLIMETRES.get(units[-1], math.nan) for unit in units]
    )
    factors = np.nan_to_num(factors, nan=1.0)
    return Raster(
        data, layout, grid_affine(scale[spatial] * factors, origin[spatial] * factors), units[-1], notes=notes
    )


def write(path: Path, raster: Raster, job: Job) -> None:
    if "ome" in raster.notes or path.name.endswith(".ome.zarr"):
        raster = for_ome(raster)
        write_array(path / "0", raster, job)
        describe(path, [raster])
    else:
        write_array(path, raster, job)


def for_ome(raster: Raster) -> Raster:
    if len(raster.spatial) < 2:
        raise ValueError(f"OME-Zarr needs two or three spatial axes, and the source has {raster.layout}")
    return raster.ordered("TCZYX")


def write_array(path: Path, raster: Raster, job: Job, label: str = "writing") -> Any:
    """Each block of a lazy array is whole chunks, so no two tasks write to one."""
    data, layout = raster.data, raster.layout or ""
    block = data.shape
    if not isinstance(data, np.ndarray):
        block = grown(data.chunksize, data.shape, data.dtype, CHUNK_BYTES)
        data = data.rechunk(block)
    chunk = [1 if letter in "TC" and layout[-1] != letter else n for letter, n in zip(layout, block)]
    while math.prod(chunk) * data.dtype.itemsize > CHUNK_BYTES:
        free = [a for a, n in enumerate(chunk) if n > 1 and (n % 2 == 0 or block[a] == data.shape[a])]
        if not free:
            break
        axis = max(free, key=chunk.__getitem__)
        chunk[axis] = -(-chunk[axis] // 2)
    array = zarr.create_array(
        path,
        shape=data.shape,
        dtype=data.dtype.name,
        chunks=tuple(chunk),
        compressors=_CODEC,
        dimension_names=list(layout.lower()),
    )
    job.store(data, array, label)
    return array


def describe(path: Path, levels: list[Raster], **more: Any) -> None:
    """Make `path` an OME-Zarr image, whose arrays "0", "1" and so on hold these levels."""
    first = levels[0]
    layout, (tick, time_unit) = first.layout or "", first.notes.get("time", (1.0, None))
    units = {"time": time_unit, "space": first.unit, "channel": None}
    axes = [{"name": a.lower(), "type": _TYPES[a], "unit": units[_TYPES[a]]} for a in layout]
    datasets = []
    for number, level in enumerate(levels):
        grid, others = level.aligned_grid, [a for a in layout if a in "TC"]
        scale = [*(tick if letter == "T" else 1.0 for letter in others), *np.diag(grid)[:-1].tolist()]
        translation = [*(0.0 for _ in others), *grid[:-1, -1].tolist()]
        steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]
        datasets.append({"path": str(number), "coordinateTransformations": steps})
    multiscale = {
        "axes": [{k: v for k, v in axis.items() if v} for axis in axes],
        "datasets": datasets,
        **more,
    }
    ome = {"version": "0.5", "multiscales": [multiscale], **first.notes.get("ome", {})}
    zarr.open_group(path, mode="a", attributes={"ome": ome})
