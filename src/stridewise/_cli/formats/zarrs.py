"""Zarr stores: plain arrays, OME-Zarr images, and groups of either."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import zarr

from stridewise._cli.formats.pages import stacked
from stridewise._cli.formats.slices import natural
from stridewise._images import omezarr, zarr_arrays, zarr_attributes
from stridewise._images.image import Description, Image, Parts
from stridewise._images.job import Job
from stridewise._images.replacing import is_store
from stridewise._images.values import valid_nodata
from stridewise._images.zarr_arrays import Storage

HOLDS_LABELS = True
_CF_SCALING = {"scale_factor": 1.0, "add_offset": 0.0}


def read(path: Path, job: Job) -> Parts:
    found = dict(_images(path, zarr.open(path.absolute(), mode="r")))
    if not found:
        raise ValueError("it is a Zarr group that holds no array")
    readers = list(found.values())
    return Parts(lambda number: readers[number](), len(found), names=list(found))


def _images(path: Path, node: Any) -> Iterator[tuple[str, Callable[[], Image]]]:
    """Every image at or under a node, with its name: the fields of a plate, say."""
    if isinstance(node, zarr.Array):
        yield node.path, functools.partial(_array, path, node)
    elif multiscales := omezarr.metadata_of(node).get("multiscales"):
        for number in range(len(multiscales)):
            name = f"{node.path} multiscale {number}".strip() if number else node.path
            yield name, functools.partial(_ome_image, path, node, number)
    else:
        for name in sorted(node.keys(), key=natural):
            yield from _images(path, node[name])


def _ome_image(path: Path, group: Any, number: int, level: int = 0) -> Image:
    image = omezarr.read(path, group, number, level)
    above = (group.store.root / group.path).parent
    is_listed = above.name == "labels" and is_store(above)
    return image.meaning_now(image.data, is_labels=image.meaning.is_labels or is_listed)


def _array(path: Path, array: Any) -> Image:
    folder = array.store.root / array.path
    above = zarr.open(folder.parent, mode="r") if is_store(folder.parent) else None
    datasets = (
        (omezarr.metadata_of(above).get("multiscales") or [{}])[0].get("datasets", ())
        if above is not None
        else ()
    )
    if folder.name in (levels := [dataset["path"] for dataset in datasets]):
        level = _ome_image(path, above, 0, levels.index(folder.name))
        native = {key: value for key, value in level.description.native.items() if key != "omezarr"}
        return replace(level, description=replace(level.description, native=native), labels={})
    is_inner = above is not None and bool(array.path)  # the user named its group
    attributes = (omezarr.other_attributes(above) if is_inner else {}) | dict(array.attrs)
    # In Zarr 2, xarray's marker for no data is the fill value. Other writers leave 0 there, and mean nothing.
    is_marked = "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2 and array.fill_value
    names = attributes.pop("_ARRAY_DIMENSIONS", None) or getattr(array.metadata, "dimension_names", None)
    layout = omezarr.layout_of(names or ())
    description = Description(native={"storage": zarr_arrays.storage_of(array, layout)})
    scaling = tuple(attributes.pop(key, plain) for key, plain in _CF_SCALING.items())
    image = zarr_attributes.read(
        Image(zarr_arrays.loaded(path, array), layout, description=description), attributes
    )
    if is_marked and image.meaning.nodata is None:
        image = image.meaning_now(image.data, nodata=valid_nodata(array.fill_value, array.dtype))
    return image.meaning_now(image.data, scaling=None if scaling == (1, 0) else scaling)


def write(path: Path, pages: list[Image], job: Job) -> None:
    image = stacked(pages)
    old = image.description.native.get("storage", Storage())
    storage = old if old.shards else Storage()
    if "omezarr" in image.description.native or path.name.endswith(".ome.zarr"):
        omezarr.write(path, image, storage, job)
    else:
        attributes = zarr_attributes.written(image, is_ome=False)
        zarr_arrays.created(path, "", image, storage, attributes=attributes).store(image.data, job)
