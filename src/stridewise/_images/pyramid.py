"""`sw.pyramid`."""

from __future__ import annotations

import math
import numbers
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stridewise._dispatch.kinds import named_axes, xarray_side
from stridewise._images import blocks
from stridewise._images.drafts import drafted
from stridewise._images.errors import FileError
from stridewise._images.image import Description, Image, checked_layout
from stridewise._images.job import Job
from stridewise._images.replacing import check_destination

_KEYWORDS = {"voxel-size": "spacing", "ome-version": "ome_version", "force": "force=True"}


def pyramid(
    array: Any,
    store: Any,
    *,
    layout: str | None = None,
    spacing: float | Sequence[float] | None = None,
    levels: int | None = None,
    method: str = "linear",
    factors: str | int | Sequence[int] | None = None,
    chunks: int | Sequence[int] | None = None,
    shards: int | Sequence[int] | None = None,
    ome_version: str = "0.5",
    scheduler: Any = None,
    force: bool = False,
) -> Any:
    """Write an array as a multiscale OME-Zarr image, a block at a time.

    Options with a value for each spatial axis follow the array's order. The result's axes are in the order T,
    C, Z, Y, X.

    Args:
        array: A NumPy, Dask, Zarr or HDF5 array, or anything that `np.asarray` takes. It is read once.
        store: A path, or an empty Zarr store. The image appears at a path only once it is complete.
        layout: The axes of `array`, in the letters T, C, Z, Y and X. A DataArray's dims supply them.
        spacing: The size of a voxel in micrometres: one number, or one for each spatial axis.
        levels: The number of levels, including the full size. By default, levels are added until no axis that
            shrinks is longer than 256.
        method: The interpolation, as for `resize`. Use `"label"` for a segmentation.
        factors: The exact factors by which each level shrinks. Lengths are rounded up. `"auto"` halves only
            the axes whose spacing is at most twice the finest. By default, every length is halved and rounded
            down.
        chunks: The shape of a chunk, for the spatial axes or for all axes. Default: that of a Zarr input, or
            else about 4 MiB.
        shards: The shape of a shard, given in the same way. It must hold whole chunks. Default: that of a
            Zarr input, or else no shards.
        ome_version: `"0.5"`, or `"0.4"`, which uses Zarr 2 and has no shards.
        scheduler: The address or the `Client` of a Dask cluster whose workers can reach `store`.
        force: Whether to replace an existing file, or an existing store that holds only one image.

    Returns:
        The image's Zarr group, open for reading.

    Examples:
        >>> import zarr
        >>> stack = np.zeros((10, 64, 64), "uint16")
        >>> options = dict(layout="ZYX", spacing=(2, 0.5, 0.5), factors="auto", levels=3)
        >>> group = sw.pyramid(stack, zarr.storage.MemoryStore(), **options)
        >>> [group[level].shape for level in "012"]
        [(10, 64, 64), (10, 32, 32), (5, 16, 16)]
    """
    from stridewise._images.levels import Options, planned

    try:
        image = _image(array, layout)
        spatial = "".join(image.spatial)
        if spacing is not None:
            steps = _by_letter("spacing", spacing, numbers.Real, spatial)
            image = replace(image, geometry=image.geometry.calibrated(steps))
        if levels is not None and not isinstance(levels, numbers.Integral):
            raise TypeError(f"levels is {levels!r}; give a whole number")
        is_auto = isinstance(factors, str) and factors == "auto"
        options = Options(
            levels,
            method,
            str(ome_version),
            "auto" if is_auto else _by_letter("factors", factors, numbers.Integral, spatial),
            _by_letter("chunks", chunks, numbers.Integral, spatial, image.layout),
            _by_letter("shards", shards, numbers.Integral, spatial, image.layout),
        )
        plan = planned(image, options)
        with ExitStack() as stack:
            return _write(store, plan, _client(scheduler, image.data, stack), force)
    except ValueError as error:
        if isinstance(error, FileError) and isinstance(error.__cause__, OSError):
            raise error.__cause__ from None
        # The messages are worded for the command.
        message = re.sub(r"(?<!\S)--([a-z-]+)", lambda flag: _KEYWORDS.get(flag[1], flag[1]), str(error))
        raise ValueError(f"pyramid: {message}") from error.__cause__


def _image(array: Any, layout: Any) -> Image:
    import zarr

    from stridewise._images import zarr_arrays

    if side := xarray_side(array):
        (layout, _), array = named_axes(array, layout, spelling="ZYX"), side.data_of(array)
    if layout is None:
        raise TypeError("pyramid: say what the axes of array are: give layout=, such as 'CZYX'")
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError("array is a masked array, and its mask would be lost; use array.filled()")
    if not hasattr(array, "chunks"):
        array = np.asarray(array)
    if array.dtype.kind not in "biuf" or not math.prod(array.shape) > 0:
        raise ValueError(f"array has shape {array.shape} and dtype {array.dtype}; it must hold real numbers")
    letters = checked_layout(layout, array.shape)
    if isinstance(array, zarr.Array):
        description = Description(native={"storage": zarr_arrays.storage_of(array, letters)})
        return Image(zarr_arrays.loaded("array", array), letters, description=description)
    if blocks.is_dask(array):
        array = blocks.as_dask(array)
    elif not isinstance(array, np.ndarray):
        array = blocks.loaded("array", array.__getitem__, array.shape, array.dtype, array.chunks or -1)
    return Image(array, letters)


def _by_letter(name: str, given: Any, kind: Any, *orders: str) -> Any:
    """One value for all the axes of the first order, or one for each axis of any order."""
    if given is None:
        return None
    values = list(given) if np.iterable(given) else [given] * len(orders[0])
    letters = next((order for order in orders if len(order) == len(values)), None)
    if letters is None or not all(isinstance(value, kind) and 0 < value < math.inf for value in values):
        what = "whole number" if kind is numbers.Integral else "number"
        raise ValueError(
            f"{name} is {given!r}; give a {what} above 0, or one for each of the axes {orders[0]}"
        )
    return dict(zip(letters, map(int if kind is numbers.Integral else float, values)))


def _client(scheduler: Any, data: Any, stack: ExitStack) -> Any:
    if isinstance(scheduler, str):
        from distributed import Client

        return stack.enter_context(Client(scheduler, set_as_default=False))
    if scheduler is None and blocks.is_dask(data) and "distributed" in sys.modules:
        with suppress(ValueError):  # as `compute` would, use the cluster that is current, if there is one
            return sys.modules["distributed"].default_client()
    return scheduler


def _write(store: Any, plan: Any, client: Any, force: bool) -> Any:
    import zarr
    from zarr.abc.store import Store
    from zarr.core.sync import sync

    store = store.root if isinstance(store, zarr.storage.LocalStore) else store
    if isinstance(store, Store):
        if not sync(store.is_empty("")):
            raise ValueError("store is not empty; only a path can be replaced")
        if client is not None and isinstance(store, zarr.storage.MemoryStore):
            raise ValueError("store is in this process's memory, where a cluster cannot write; give a path")
        try:
            with tempfile.TemporaryDirectory(prefix="stridewise-") as scratch:
                plan.write(store, Job(Path(scratch), client))
        except BaseException:
            sync(store.clear())
            raise
        return zarr.open_group(store, mode="r")
    if not isinstance(store, str | os.PathLike) or "://" in str(store):
        raise TypeError(f"store is {store!r}; give a path, or a Zarr store such as zarr.storage.FsspecStore")
    path = Path(store)
    check_destination(path, force)
    with drafted(path, lambda: check_destination(path, force)) as draft:
        plan.write(draft, Job(draft.parent, client))
    return zarr.open_group(path, mode="r")
