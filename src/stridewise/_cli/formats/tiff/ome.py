"""OME-TIFF's dialect. A result has the source's XML, less what belongs to other series or the old grid."""

from __future__ import annotations

import itertools
import re
import uuid
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from stridewise._images import units
from stridewise._images.geometry import Axis, Geometry
from stridewise._images.image import Channel, Image
from stridewise._images.numbers import stated_number

_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_STEPS = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
_SHARED = ("Rights", "Experiment", "Experimenter", "ExperimenterGroup", "Instrument", "StructuredAnnotations")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # not even escaped
_TYPES = {
    "bool": "bit",
    "float32": "float",
    "float64": "double",
    "complex64": "complex",
    "complex128": "double-complex",
}


def _parsed(xml: str) -> Element:
    """With OME's own names free of their namespace."""
    root = ElementTree.fromstring(xml)
    for element in root.iter():
        element.tag = re.sub(
            r"^{http://www.openmicroscopy.org/Schemas/(OME|SA|BinaryFile)/[^}]*}", "", element.tag
        )
    return root


def check_complete(xml: str) -> None:
    if (pointer := _parsed(xml).find("BinaryOnly")) is not None:
        raise ValueError(
            f"its axes and sizes are in {pointer.get('MetadataFile')}, and stridewise does not follow that; "
            "give the file that has them if it is a TIFF, or else convert the set to one OME-TIFF"
        )


def read(image: Image, xml: str, number: int, is_whole: bool) -> Image:
    root = _parsed(xml)
    stored = [each for each in root.findall("Image") if each.find("Pixels/TiffData") is not None]
    own = (stored or root.findall("Image"))[number]
    pixels: Any = own.find("Pixels")
    plane = next(iter(pixels.findall("Plane")), Element("Plane"))
    axes = {}
    for letter, name in _STEPS.items():
        if step := stated_number(name, pixels.get(name)):
            unit = units.named(pixels.get(f"{name}Unit", "s" if letter == "T" else "um"))
            place = Axis(_position(plane, letter), units.named(plane.get(f"Position{letter}Unit")))
            is_stated = unit in units.LENGTHS and place.unit in units.LENGTHS
            axes[letter] = Axis(step, unit, place.converted(unit or "").step if is_stated else 0.0)
    geometry = Geometry(axes, is_placed=any(axis.origin for axis in axes.values())).in_one_unit()
    channels = tuple(map(_channel, pixels.findall("Channel")))
    is_named = any(map(any, channels)) and len(channels) == image.lengths.get("C", 1)
    root[:] = [each for each in root if each is own or each.tag in _SHARED]
    is_current = is_whole and re.search("OME/201[56]", xml)
    native = image.description.native | {"ome": ElementTree.tostring(root, "unicode") if is_current else None}
    description = replace(
        image.description, name=own.get("Name"), channels=channels if is_named else (), native=native
    )
    return replace(image, geometry=geometry if axes else image.geometry, description=description)


def _position(plane: Element, letter: str) -> float:
    return stated_number(f"Position{letter}", plane.get(f"Position{letter}"))


def _channel(element: Element) -> Channel:
    rgba = element.get("Color")
    return Channel(element.get("Name"), rgba and f"{int(stated_number('Color', rgba)) >> 8 & 0xFFFFFF:06X}")


def can_hold(image: Image) -> bool:
    return image.data.dtype.name not in ("float16", "int64", "uint64")


def options(image: Image, has_samples: bool) -> dict[str, Any]:
    """tifffile's, for an image in the order TZCYX, or TZYXC if its channels are samples."""
    xml = (
        image.description.native.get("ome")
        or '<OME><Image ID="Image:0"><Pixels ID="Pixels:0"/></Image></OME>'
    )
    root, lengths = ElementTree.fromstring(xml), dict.fromkeys("TZCYX", 1) | image.lengths
    root.attrib = {"xmlns": _SCHEMA, "UUID": uuid.uuid4().urn, "Creator": "stridewise"}
    own: Any = root.find("Image")
    own[:] = [each for each in own if each.tag != "ROIRef"]
    if image.description.name:
        own.set("Name", image.description.name)
    pixels, geometry = own.find("Pixels"), image.geometry.measured()
    same_planes = all(pixels.get(f"Size{letter}") == str(lengths[letter]) for letter in "TZC")
    kept = {name: value for name, value in pixels.items() if name in ("ID", "SignificantBits")}
    dtype = image.data.dtype.name
    if not can_hold(image):
        raise ValueError(f"OME-TIFF cannot hold {dtype}; use .zarr, .nii.gz or .npy")
    pixels.attrib = kept | {"DimensionOrder": "XYCZT", "Type": _TYPES.get(dtype, dtype), "BigEndian": "false"}
    pixels.attrib |= {f"Size{letter}": str(length) for letter, length in lengths.items()}
    pixels.attrib |= {"Interleaved": "true"} if has_samples else {}
    pixels.attrib |= {"SignificantBits": str(image.meaning.bits)} if image.meaning.bits else {}
    symbols = {letter: units.symbol(axis.unit) for letter, axis in geometry.axes.items() if letter in _STEPS}
    for letter, symbol in symbols.items():
        if symbol or (letter in "XY" and geometry.aspect() != 1):
            step = repr(float(abs(geometry.axes[letter].step)))
            pixels.attrib |= {_STEPS[letter]: step, f"{_STEPS[letter]}Unit": symbol or "pixel"}
    counts = {"T": lengths["T"], "Z": lengths["Z"], "C": 1 if has_samples else lengths["C"]}
    planes = pixels.findall("Plane") if same_planes else []
    data = Element("TiffData", IFD="0", PlaneCount=str(counts["T"] * counts["Z"] * counts["C"]))
    pixels[:] = [
        *_channels(image, pixels.findall("Channel"), counts["C"]),
        data,
        *_planes(planes, counts, geometry),
    ]
    text = '<?xml version="1.0" encoding="UTF-8"?>' + ElementTree.tostring(root, "unicode")
    return {"metadata": None, "description": _NOT_IN_XML.sub("", text).encode()}


def _channels(image: Image, old: list[Element], count: int) -> list[Element]:
    made = (
        old
        if len(old) == count
        else [Element("Channel", ID=f"Channel:0:{number}") for number in range(count)]
    )
    described = (
        image.description.channels if len(image.description.channels) == count else [Channel()] * count
    )
    for element, channel in zip(made, described):
        element.set("SamplesPerPixel", str(image.lengths.get("C", 1) // count))
        if channel.name:
            element.set("Name", channel.name)
        if channel.colour and "Color" not in element.attrib:
            element.set("Color", str(int.from_bytes(bytes.fromhex(channel.colour[:6] + "FF"), signed=True)))
    return made


def _planes(old: list[Element], counts: dict[str, int], geometry: Geometry) -> list[Element]:
    """The source's, with their times and exposures; or new ones, if there is a position to give."""
    if old or not geometry.is_placed:
        planes = old
    else:
        places = itertools.product(*map(range, counts.values()))
        planes = [Element("Plane", {f"The{a}": str(at) for a, at in zip(counts, place)}) for place in places]
    for letter, axis in geometry.axes.items():
        if geometry.is_placed and axis.unit in units.LENGTHS:
            name = f"Position{letter}"
            unit = units.named(planes[0].get(f"{name}Unit"))
            for plane, value in zip(planes, _positions(planes, letter, axis, unit)):
                plane.attrib |= {name: repr(value), f"{name}Unit": units.symbol(axis.unit) or ""}
    return planes


def _positions(planes: list[Element], letter: str, axis: Axis, unit: str | None) -> list[float]:
    """Where the stage moved between planes, each keeps its distance from the first."""
    if unit in units.LENGTHS and all(f"Position{letter}" in plane.attrib for plane in planes):
        old = [_position(plane, letter) * units.ratio(unit, axis.unit or "") for plane in planes]
        return [float(axis.origin + place - old[0]) for place in old]
    return [float(axis.origin + axis.step * int(plane.get(f"The{letter}", 0))) for plane in planes]
