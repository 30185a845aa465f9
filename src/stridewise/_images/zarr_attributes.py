"""The attribute "stridewise", for what an image says and Zarr and OME-Zarr have no place for."""

from __future__ import annotations

import base64
from dataclasses import replace
from typing import Any

import numpy as np

from stridewise._images.geometry import Axis, Geometry, World, affine_of
from stridewise._images.image import Image
from stridewise._images.values import valid_nodata

KEY = "stridewise"
_PLAIN, _TABLES = ("colour", "ends_in_alpha", "bits"), ("palette", "lut")
_NATIVE = "geotiff"
_MARKERS = ("_FillValue", "missing_value", "nodata")


def written(image: Image, is_ome: bool) -> dict[str, Any]:
    """The attributes of the source, and ours."""
    meaning, geometry = image.meaning, image.geometry.measured()
    own = {name: getattr(meaning, name) for name in _PLAIN}
    own |= {name: table.tolist() for name in _TABLES if (table := getattr(meaning, name)) is not None}
    own["profile"] = meaning.profile and base64.b64encode(meaning.profile).decode()
    own["tone"] = {name: content.hex() for name, content in meaning.tone.items()}
    own["nodata"] = None if meaning.nodata is None else str(meaning.nodata)  # JSON has no NaN
    own[_NATIVE] = image.description.native.get(_NATIVE)
    # A world starts from the places along the axes, so it holds for every level, whoever adds or crops one.
    to_indices = np.linalg.inv(affine_of(geometry.axes))
    own["worlds"] = {
        name: {"affine": (affine @ to_indices).tolist(), "code": code}
        for name, (affine, code) in geometry.worlds.items()
    }
    if not is_ome:
        own["labels"] = meaning.is_labels
        own["axes"] = {letter.lower(): axis._asdict() for letter, axis in geometry.axes.items()}
    own = {name: value for name, value in own.items() if value}
    attributes = image.description.attributes
    if meaning.nodata is not None and np.isnan(meaning.nodata) and not np.isnan(_nodata({}, attributes) or 0):
        # A slope has been applied, and the old marker has become NaN.
        attributes = {name: value for name, value in attributes.items() if name not in _MARKERS}
    return attributes | ({KEY: own} if own else {})


def read(image: Image, attributes: dict[str, Any]) -> Image:
    own, geometry = attributes.get(KEY, {}), image.geometry
    meaning = {name: own.get(name) for name in _PLAIN}
    meaning |= {name: np.uint8(own[name]) for name in _TABLES if name in own}
    meaning["profile"] = base64.b64decode(own.get("profile", "")) or None
    meaning["tone"] = {name: bytes.fromhex(content) for name, content in own.get("tone", {}).items()}
    meaning["is_labels"] = image.meaning.is_labels or own.get("labels", False)
    meaning["nodata"] = valid_nodata(_nodata(own, attributes), image.data.dtype)
    if "axes" in own:
        geometry = Geometry({letter.upper(): Axis(**axis) for letter, axis in own["axes"].items()})
    worlds = {
        name: World(np.array(world["affine"]) @ affine_of(geometry.axes), world["code"])
        for name, world in own.get("worlds", {}).items()
    }
    description = replace(
        image.description,
        attributes={name: value for name, value in attributes.items() if name != KEY},
        native=image.description.native | ({_NATIVE: own[_NATIVE]} if _NATIVE in own else {}),
    )
    geometry = replace(geometry, worlds=geometry.worlds | worlds)
    return replace(image.meaning_now(image.data, **meaning), geometry=geometry, description=description)


def _nodata(own: dict[str, Any], attributes: dict[str, Any]) -> Any:
    """Ours, or that of the CF conventions, which xarray writes."""
    if "nodata" in own:
        return float(own["nodata"])
    marker = next((attributes[key] for key in _MARKERS if key in attributes), None)
    if isinstance(marker, str) and len(marker) == 12:
        return np.frombuffer(base64.b64decode(marker), "<f8").item()
    return marker if isinstance(marker, int | float) else None
