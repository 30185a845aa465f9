"""OME-Zarr images with their labels. Versions 0.1 to 0.5 are read, and 0.4 and 0.5 are written."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import zarr

from stridewise._images import blocks, units, zarr_arrays, zarr_attributes
from stridewise._images.geometry import Axis, Geometry, World, affine_of
from stridewise._images.image import Channel, Description, Image, Meaning
from stridewise._images.job import Job
from stridewise._images.numbers import stated_number
from stridewise._images.values import white
from stridewise._images.zarr_arrays import Storage

_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5")
_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
_KEYS = ("ome", "multiscales", "omero", "image-label", "_ARRAY_DIMENSIONS")
_PRIMARIES = {"R": "FF0000", "G": "00FF00", "B": "0000FF"}


def metadata_of(group: Any) -> dict[str, Any]:
    return dict(group.attrs.get("ome", group.attrs))


def other_attributes(node: Any) -> dict[str, Any]:
    return {key: value for key, value in node.attrs.items() if key not in _KEYS}


def layout_of(names: Iterable[Any]) -> str:
    letters = [str(name).upper() for name in names]
    is_known = "X" in letters and len(_TYPES.keys() & letters) == len(letters)
    return "".join(letters) if is_known else ""


def read(name: object, group: Any, number: int = 0, level: int = 0) -> Image:
    """One level of one of the group's multiscales."""
    metadata = metadata_of(group)
    multiscale = metadata["multiscales"][number]
    if (version := str(metadata.get("version", multiscale.get("version", "0.4"))))[:3] not in _VERSIONS:
        raise ValueError(f"it is OME-Zarr {version}, and stridewise reads 0.1 to 0.5; convert it to 0.5")
    dataset = multiscale["datasets"][level]
    if dataset["path"] not in group:
        raise ValueError(f"its level {dataset['path']!r} is missing")
    array = group[dataset["path"]]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in multiscale.get("axes", "tczyx")]
    layout = _layout(axes) if len(axes) == array.ndim else ""
    native = {
        "omezarr": {key: metadata[key] for key in ("omero", "image-label") if key in metadata},
        "storage": zarr_arrays.storage_of(array, layout),
        "level attributes": other_attributes(array),
        "labels attributes": other_attributes(group["labels"]) if "labels" in group else {},
    }
    channels = tuple(map(_channel, metadata.get("omero", {}).get("channels", ())))
    image = Image(
        zarr_arrays.loaded(name, array),
        layout,
        Meaning(is_labels="image-label" in metadata or multiscale.get("type") == "label"),
        _geometry(layout, axes, dataset, multiscale),
        Description(multiscale.get("name"), channels, native=native),
        _labels(name, group) if level == 0 else {},
    )
    return zarr_attributes.read(image, other_attributes(group))


def _layout(axes: list[dict[str, Any]]) -> str:
    """By the axes' names, or else by their types."""
    spatial = iter("???ZYX"[-sum(axis.get("type") == "space" for axis in axes) :])
    kinds = {"time": "T", "channel": "C"}
    by_type = [next(spatial) if a.get("type") == "space" else kinds.get(a.get("type", ""), "C") for a in axes]
    return layout_of(axis["name"] for axis in axes) or layout_of(by_type)


def _geometry(layout: str, axes: list[Any], dataset: Any, multiscale: Any) -> Geometry:
    if not layout:
        return Geometry()
    scale, origin = np.ones(len(axes)), np.zeros(len(axes))
    steps = [step for owner in (dataset, multiscale) for step in owner.get("coordinateTransformations") or ()]
    for step in steps:
        if (kind := step["type"]) == "identity":
            continue
        if kind not in ("scale", "translation") or kind not in step:
            raise ValueError(f"stridewise does not read its transformation {step}")
        numbers = [stated_number(kind, each) for each in step[kind]]  # a scale of 0 is unknown
        if len(numbers) != len(axes):
            raise ValueError(f"its {kind} has {len(numbers)} numbers for {len(axes)} axes")
        scale, origin = (scale * numbers, origin * numbers) if kind == "scale" else (scale, origin + numbers)
    known = {
        letter: Axis(step, units.named(axis.get("unit")), start)
        for letter, axis, step, start in zip(layout, axes, scale.tolist(), origin.tolist())
        if steps and letter != "C" and step
    }
    geometry = Geometry(known, is_placed=bool(origin.any())).in_one_unit()
    # Format version 1 gave a pyramid an origin only if it came from a NIfTI with no rotation or flip.
    is_first = (multiscale.get("metadata") or {}).get("method") == "stridewise.resize"
    if is_first and geometry.is_placed and multiscale["name"].lower().endswith((".nii", ".nii.gz")):
        places = {letter: known[letter].converted("millimeter") for letter in "XYZ"}
        return replace(geometry, worlds={"sform": World(affine_of(places), 2)})
    return geometry


def _channel(entry: dict[str, Any]) -> Channel:
    window = entry.get("window") or {}
    shown = (window["start"], window["end"]) if {"start", "end"} <= set(window) else None
    return Channel(entry.get("label"), (entry.get("color") or "").lstrip("#") or None, shown)


def _labels(name: object, group: Any) -> dict[str, Image]:
    listed = metadata_of(group["labels"]).get("labels", ()) if "labels" in group else ()
    found = {label: read(name, group["labels"][label]) for label in listed if label in group["labels"]}
    return {label: image.meaning_now(image.data, is_labels=True) for label, image in found.items()}


def prepared(image: Image) -> Image:
    """With OME-Zarr's order of axes, and a step on each: 1, without a unit, where none is known."""
    if not {"Y", "X"} <= set(image.layout):
        raise ValueError(f"OME-Zarr needs the axes Y and X, and the image has {image.layout or 'others'}")
    geometry = image.geometry.measured()
    axes = {letter: geometry.axes.get(letter, Axis(1.0)) for letter in image.layout}
    for letter, axis in axes.items():
        if axis.unit in units.OUTSIDE_OME_ZARR:
            axes[letter] = axis.converted(units.OUTSIDE_OME_ZARR[axis.unit])
    labels = {name: prepared(each) for name, each in image.labels.items()}
    return replace(image, geometry=replace(geometry, axes=axes), labels=labels).ordered("TCZYX")


def write(root: Any, image: Image, storage: Storage, job: Job) -> None:
    """With its labels, as a single level."""

    def store(folder: str, each: Image) -> Image:
        array = zarr_arrays.created(root, f"{folder}0", each, storage)
        array.store(each.data, job)
        labels = {name: store(f"{folder}labels/{name}/", inner) for name, inner in each.labels.items()}
        return replace(each, labels=labels)

    describe(root, "", [store("", prepared(image))], storage.zarr_format)


def describe(
    root: Any, folder: str, levels: list[Image], zarr_format: Any, method: str | None = None
) -> None:
    """Make `folder` an OME-Zarr image, whose arrays "0", "1" and so on hold these levels."""
    first = levels[0]
    version = {"version": "0.4"} if zarr_format == 2 else {}

    def put(path: str, metadata: dict[str, Any], others: dict[str, Any]) -> None:
        ome = metadata if version else {"ome": {"version": "0.5", **metadata}}
        zarr.open_group(root, path=path, mode="a", zarr_format=zarr_format).attrs.put(others | ome)

    for name in first.labels:
        voting = method and ("nearest" if method == "nearest" else "label")
        describe(root, f"{folder}labels/{name}/", [each.labels[name] for each in levels], zarr_format, voting)
    if first.labels:
        others = first.description.native.get("labels attributes", {})
        listed = {"labels": list(first.labels)}
        put(f"{folder}labels", listed, {key: value for key, value in others.items() if key not in listed})
    axes = [{"name": a.lower(), "type": _TYPES[a], "unit": first.geometry.axes[a].unit} for a in first.layout]
    multiscale = {
        **version,
        "name": first.description.name,
        "axes": list(map(_stated, axes)),
        "datasets": [_dataset(number, level) for number, level in enumerate(levels)],
        "type": method,
        "metadata": method and {"method": "stridewise.pyramid", "kwargs": {"method": method}},
    }
    metadata = {"multiscales": [_stated(multiscale)], "omero": _omero(levels)}
    if first.meaning.is_labels and first.data.dtype.kind in "iu":
        metadata["image-label"] = _image_label(first, is_inner=bool(folder)) | version
    put(folder, _stated(metadata), zarr_attributes.written(first, is_ome=True))


def _stated(entries: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value is not None}


def _dataset(number: int, level: Image) -> dict[str, Any]:
    along = [level.geometry.axes[letter] for letter in level.layout]
    scale = {"type": "scale", "scale": [float(axis.step) for axis in along]}
    translation = {"type": "translation", "translation": [float(axis.origin) for axis in along]}
    return {"path": str(number), "coordinateTransformations": [scale, translation]}


def _image_label(image: Image, is_inner: bool) -> dict[str, Any]:
    kept = image.description.native.get("omezarr", {}).get("image-label", {})
    entries = {key: value for key, value in kept.items() if key not in ("version", "source")}
    if image.meaning.palette is not None and "colors" not in entries:
        colours = enumerate(image.meaning.palette.tolist())
        entries["colors"] = [{"label-value": value, "rgba": [*rgb, 255][:4]} for value, rgb in colours]
    if "colors" in entries:  # validators want the key, even where there is no colour
        entries["colors"] = [{"rgba": None} | colour for colour in entries["colors"]]
    return entries | ({"source": {"image": "../../"}} if is_inner else {})


def _omero(levels: list[Image]) -> dict[str, Any] | None:
    """How viewers show the channels. Each needs a colour and a window."""
    first, last = levels[0], levels[-1]
    omero = dict(first.description.native.get("omezarr", {}).get("omero", {}))
    channels, count = first.description.channels, first.lengths.get("C", 1)
    if not channels and (first.meaning.colour or "").startswith("RGB"):
        channels = tuple(Channel(a, _PRIMARIES.get(a), (0, white(first))) for a in first.meaning.colour or "")
    if not channels or (len(channels) != count and not omero):
        return None
    entries = []
    for number, (channel, old) in enumerate(zip(channels, omero.get("channels") or [{}] * count)):
        start, end = channel.window or _range(last, min(number, count - 1))
        window = {"min": min(start, 0), "max": max(end, white(first)), "start": start, "end": end}
        entry = {"color": channel.colour or "FFFFFF", "window": window | (old.get("window") or {})}
        is_shown = not (first.meaning.has_alpha and number == count - 1)
        entries.append((old or _stated({"label": channel.name, "active": is_shown})) | entry)
    if omero.get("rdefs", {}).get("defaultZ", 0) >= (depth := first.lengths.get("Z", 1)):
        omero["rdefs"] = omero["rdefs"] | {"defaultZ": depth // 2}
    return omero | {"channels": entries}


def _range(level: Image, channel: int) -> tuple[float, float]:
    """The least and greatest value in a small level."""
    if not isinstance(level.data, np.ndarray) or level.data.dtype.kind == "c":
        return 0.0, white(level)
    values = level.data.take(channel, level.layout.index("C")) if "C" in level.layout else level.data
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)


def labels_within(path: Any, image: Image) -> list[str]:
    """Those labels of the store at `path` that are the same as the labels of `image`."""
    try:
        old = read(path, zarr.open_group(path, mode="r")).labels
    except (OSError, ValueError, KeyError):
        return []
    return [
        name for name in old if name in image.labels and _is_same(old[name].data, image.labels[name].data)
    ]


def _is_same(a: Any, b: Any) -> bool:
    block = blocks.block_of(blocks.as_lazy(b))
    return a.shape == b.shape and all(np.array_equal(a[box], b[box]) for box in blocks.boxes(b.shape, block))
