"""Making and opening the files that the tests of the command share."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import stridewise as sw

zarr, Image = map(pytest.importorskip, ("zarr", "PIL.Image"))


def opened(path):
    with Image.open(path) as image:
        image.load()
        return image


def pixels(path, mode=None):
    return np.asarray(opened(path).convert(mode) if mode else opened(path))


def halved(x, **options):
    return sw.resize(x, scale=0.5, layout="HWC"[: x.ndim], **options)


def with_chunks(path, **chunks):
    """Adds chunks to a PNG, after its header."""
    data, more = Path(path).read_bytes(), b""
    for name, content in chunks.items():
        named = name.encode() + content
        more += len(content).to_bytes(4) + named + struct.pack(">I", zlib.crc32(named))
    Path(path).write_bytes(data[:33] + more + data[33:])


def make_ome_zarr(path, data, axes, scale=None, units=None, version="0.5", chunks="auto", **more):
    types = [{"t": "time", "c": "channel"}.get(name, "space") for name in axes]
    entries = [{"name": name, "type": kind} for name, kind in zip(axes, types)]
    for entry in entries:
        entry |= {"unit": units[entry["name"]]} if entry["name"] in (units or ()) else {}
    steps = [{"type": "scale", "scale": scale or [1] * len(axes)}]
    multiscale = {"axes": entries, "datasets": [{"path": "s0", "coordinateTransformations": steps}]}
    if version == "0.4":
        attributes = {"multiscales": [multiscale | {"version": version}], **more}
        zarr.open_group(path, zarr_format=2, attributes=attributes).create_array(
            "s0", data=data, chunks=chunks
        )
    else:
        group = zarr.open_group(
            path, attributes={"ome": {"version": version, "multiscales": [multiscale], **more}}
        )
        group.create_array("s0", data=data, chunks=chunks, dimension_names=list(axes))


def add_labels(path, name, data, axes, **options):
    zarr.open_group(f"{path}/labels", attributes={"ome": {"version": "0.5", "labels": [name]}})
    make_ome_zarr(f"{path}/labels/{name}", data, axes, **options)


def ome_of(path):
    attributes = zarr.open_group(path, mode="r").attrs
    return attributes.get("ome", attributes)


def units_of(path):
    return [axis.get("unit") for axis in ome_of(path)["multiscales"][0]["axes"]]


def levels(path):
    """Each level's values, scale and translation."""
    group, found = zarr.open_group(path, mode="r"), []
    for dataset in ome_of(path)["multiscales"][0]["datasets"]:
        scale, translation = dataset["coordinateTransformations"]
        found.append((group[dataset["path"]][...], scale["scale"], translation["translation"]))
    return found
