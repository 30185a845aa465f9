"""GeoTIFF's tags and GDAL's: where a raster lies, its no-data, and its scales and offsets."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from stridewise._images.geometry import Axis, Geometry, World
from stridewise._images.image import Channel, Image
from stridewise._images.values import valid_nodata

_SCALE, _TIEPOINTS, _MATRIX, _KEYS, _RPC, _METADATA, NODATA = 33550, 33922, 34264, 34735, 50844, 42112, 42113
_TYPES = {_SCALE: "d", _TIEPOINTS: "d", _MATRIX: "d", _KEYS: "H", 34736: "d", 34737: "s", _RPC: "d"}
_RASTER_TYPE, _LINEAR_UNITS, _IS_POINT = 1025, 3076, 2
_UNITS = {9001: "meter", 9002: "foot"}


def read(image: Image, page: Any) -> Image:
    stored = {code: page.tags[code].value for code in _TYPES if code in page.tags}
    found: dict[int, Any] = {
        code: value if isinstance(value, str) else np.ravel(value).tolist() for code, value in stored.items()
    }
    if _METADATA in page.tags:
        image = _with_bands(image, ElementTree.fromstring(page.tags[_METADATA].value))
    if NODATA in page.tags:
        nodata = valid_nodata(
            float(page.tags[NODATA].value.replace(",", ".").strip() or "nan"), image.data.dtype
        )
        image = image.meaning_now(image.data, nodata=nodata)
    if not found:
        return image
    unit = _UNITS.get(_key(found, _LINEAR_UNITS))
    axes = {letter: Axis(abs(step), unit) for letter, step in zip("XY", found.get(_SCALE, ())) if step}
    native = image.description.native | {"geotiff": {str(code): value for code, value in found.items()}}
    geometry = Geometry(axes, {"geotiff": World(np.eye(4))})
    return replace(image, geometry=geometry, description=replace(image.description, native=native))


def _key(tags: dict[int, Any], key: int) -> Any:
    rows = tags.get(_KEYS, [])[4:]
    return dict(zip(rows[::4], rows[3::4])).get(key)


def _with_bands(image: Image, root: Any) -> Image:
    def each_band(role: str, plain: Any) -> list[Any]:
        given = {int(item.get("sample", 0)): item.text for item in root if item.get("role") == role}
        return [given.get(band) or plain for band in range(image.lengths.get("C", 1))]

    slopes, intercepts = np.array([each_band("scale", 1), each_band("offset", 0)], float)
    scaling = (slopes, intercepts) if len(slopes) > 1 else (slopes.item(), intercepts.item())
    names = each_band("description", None)
    root[:] = [item for item in root if not item.get("name", "").startswith("STATISTICS_")]
    description = replace(
        image.description,
        channels=tuple(map(Channel, names)) if any(names) else (),
        native=image.description.native | {"gdal": ElementTree.tostring(root)},
    )
    is_scaled = (slopes != 1).any() or intercepts.any()
    return replace(
        image.meaning_now(image.data, scaling=scaling if is_scaled else None), description=description
    )


def extratags(image: Image) -> list[Any]:
    native, world = image.description.native, image.geometry.worlds.get("geotiff")
    extra: list[Any] = (
        [] if image.meaning.nodata is None else [(NODATA, "s", 0, repr(image.meaning.nodata), True)]
    )
    if metadata := native.get("gdal"):
        if image.meaning.scaling is None:  # it has been applied
            metadata = re.sub(rb'<Item [^>]*role="(scale|offset)"[^>]*>[^<]*</Item>', b"", metadata)
        extra.append((_METADATA, "s", 0, metadata, True))
    if world is None:
        return extra
    tags = _moved({int(code): value for code, value in native["geotiff"].items()}, world.affine)
    return extra + [
        (code, _TYPES[code], len(value), value.encode() if isinstance(value, str) else value, True)
        for code, value in tags.items()
    ]


def _moved(tags: dict[int, Any], to_old: Any) -> dict[int, Any]:
    """The tags for a new grid. Their coordinates count from a pixel's corner, unless it is a point."""
    steps, firsts = np.diag(to_old)[:2], to_old[:2, 3]
    shifts = firsts + (0 if _key(tags, _RASTER_TYPE) == _IS_POINT else (1 - steps) / 2)
    moved = dict(tags)
    points = np.reshape(tags.get(_TIEPOINTS, []), (-1, 6)).astype(float)
    if _SCALE in tags:
        scale = np.array(tags[_SCALE][:2])
        points[:, 3:5] += (points[:, :2] * (steps - 1) + shifts) * scale * [1, -1]
        moved[_SCALE] = [*(scale * steps), *tags[_SCALE][2:]]
    else:
        points[:, :2] = (points[:, :2] - shifts) / steps
    if _TIEPOINTS in tags:
        moved[_TIEPOINTS] = points.ravel().tolist()
    if _MATRIX in tags:
        to_old_raster = np.diag([*steps, 1, 1])
        to_old_raster[:2, 3] = shifts
        moved[_MATRIX] = (np.reshape(tags[_MATRIX], (4, 4)) @ to_old_raster).ravel().tolist()
    if _RPC in tags:  # the offsets and scales of lines and samples, which count from centres
        moved[_RPC] = rpc = np.array(tags[_RPC])
        rpc[[3, 2]], rpc[[8, 7]] = (rpc[[3, 2]] - firsts) / steps, rpc[[8, 7]] / steps
    return moved
