"""ImageJ's dialect."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

import numpy as np

from stridewise._images import units
from stridewise._images.geometry import Axis, Geometry
from stridewise._images.image import Channel, Image
from stridewise._images.numbers import stated_number

_STRAIGHT, _UNCALIBRATED = 0, 20  # values of "cf"
_STEPS = {"Z": "spacing", "T": "finterval"}
# What is said anew for a result, and overlays, whose coordinates would be wrong.
_NOT_KEPT = re.compile(
    "ImageJ|images|channels|slices|frames|order|hyperstack|[yzt]?unit|[xyz]origin|spacing|finterval|ROI|Overlays|Plot"
)


def read(image: Image, metadata: dict[str, Any], page: Any) -> Image:
    """ImageJ leaves out a Z step of 1, which is also its default; so that step counts as unknown."""

    def number(key: str, default: float = 0.0) -> float:
        return stated_number(key, metadata.get(key), default)

    steps = {
        letter: 1 / count
        for letter, count in zip("XY", page.resolution)
        if count and "XResolution" in page.tags
    }
    steps |= {letter: step for letter, key in _STEPS.items() if (step := number(key))}
    unit = metadata.get("unit") or {2: "inch", 3: "cm"}.get(page.resolutionunit)
    axes = {}
    for letter, step in steps.items():
        name = str(metadata.get(f"{letter.lower()}unit", "sec" if letter == "T" else unit) or "")
        name = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), name)
        axes[letter] = Axis(abs(step), units.named(name), -number(f"{letter.lower()}origin") * abs(step))
    axes = {letter: axis for letter, axis in axes.items() if axis != Axis(1.0)}
    if axes.keys() & {"X", "Y"}:
        axes = {"X": Axis(1.0), "Y": Axis(1.0)} | axes
    geometry = Geometry(axes, is_placed=any(axis.origin for axis in axes.values())).in_one_unit()
    function = metadata.get("cf", _UNCALIBRATED)
    line = (number("c1", 1.0), number("c0"))
    image = image.meaning_now(
        image.data,
        scaling=line if function == _STRAIGHT and line != (1, 0) else None,
        is_curved=function not in (_STRAIGHT, _UNCALIBRATED),
    )
    kept = {key: value for key, value in metadata.items() if not _NOT_KEPT.fullmatch(key)}
    native = image.description.native | {"imagej": kept}
    description = replace(image.description, channels=_channels(image, metadata), native=native)
    return replace(image, geometry=geometry, description=description)


def _channels(image: Image, metadata: dict[str, Any]) -> tuple[Channel, ...]:
    """A label names a channel if all the channel's planes have it."""
    count = image.lengths.get("C", 1)
    if image.meaning.colour or count == 1 or not metadata.keys() & {"Labels", "LUTs", "Ranges"}:
        return ()
    labels, luts, ranges = (metadata.get(key, ()) for key in ("Labels", "LUTs", "Ranges"))
    return tuple(
        Channel(
            labels[n] if len(set(labels[n::count])) == 1 else None,
            luts[n][:, -1].tobytes().hex().upper() if len(luts) == count else None,
            tuple(ranges[2 * n : 2 * n + 2]) if len(ranges) == 2 * count else None,
        )
        for n in range(count)
    )


def can_hold(image: Image) -> bool:
    meaning = image.meaning
    dtypes = ["uint8"] if meaning.colour == "RGB" else ["uint8", "uint16", "int16", "float32"]
    return (
        image.data.dtype.name in dtypes and meaning.colour in (None, "L", "RGB") and meaning.palette is None
    )


def options(image: Image, letters: str) -> dict[str, Any]:
    """tifffile's."""
    geometry, metadata = image.geometry.measured(), dict(image.description.native.get("imagej", {}))
    labels, count = metadata.pop("Labels", None), image.lengths.get("C", 1)
    planes = math.prod(
        n for a, n in image.lengths.items() if a not in ("YXC" if image.meaning.colour else "YX")
    )
    names = [channel.name for channel in image.description.channels]
    if labels and np.size(labels) == planes:
        metadata["Labels"] = labels
    elif len(names) == count and all(names):
        metadata["Labels"] = names * (planes // count)
    axes = {letter: axis for letter, axis in geometry.axes.items() if letter in image.layout + "Z"}
    if "X" in axes and axes["X"].unit:
        axes = {letter: axis for letter, axis in axes.items() if axis.unit}
    metadata["unit"] = _spelled(axes["X"].unit if "X" in axes else None)
    for letter, axis in axes.items():
        if letter in _STEPS:
            metadata[_STEPS[letter]] = abs(axis.step)
        if letter != "X" and _spelled(axis.unit) != ("sec" if letter == "T" else metadata["unit"]):
            metadata[f"{letter.lower()}unit"] = _spelled(axis.unit) if axis.unit or letter != "T" else "frame"
        if geometry.is_placed and letter != "T":
            metadata[f"{letter.lower()}origin"] = -axis.origin / axis.step
    resolution = [1 / abs(axes[letter].step) if letter in axes else 1 for letter in "XY"]
    return {"description": None, "metadata": metadata | {"axes": letters}, "resolution": resolution}


def _spelled(unit: str | None) -> str:
    """In ASCII, with ImageJ's escapes."""
    own = {None: "pixel", "micrometer": "um", "second": "sec", "inch": "inch"}
    name = own.get(unit) or units.symbol(unit) or unit or ""
    return re.sub("[^ -~]", lambda letter: f"\\u{ord(letter[0]):04X}", name)
