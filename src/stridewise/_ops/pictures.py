"""How the operators that interpolate read a Pillow image: as a picture, whatever numbers its mode stores."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

import numpy as np

from stridewise._dispatch.pillow import Picture
from stridewise._geometry import arguments, dtypes
from stridewise._ops.transpose import reorder

_ENCODED = (
    "1",
    "P",
    "PA",
    "CMYK",
    "YCbCr",
    "LAB",
    "HSV",
)  # their numbers are not grey, or red, green and blue
_NOT_THREE = ("RGBA", "RGBa", "RGBX", "LA")
_PREMULTIPLIED = {"RGBA": "RGBa", "LA": "La"}


def method_name(method: Any) -> Any:
    """A member of Pillow's `Resampling` goes by its name."""
    return method.name.lower() if isinstance(method, enum.IntEnum) else method


def _only_picks(options: Mapping[str, Any]) -> bool:
    method = options.get("method", "linear")
    names = map(method_name, method if arguments.is_sequence(method) else [method])
    return all(str(name).startswith(("nearest", "label")) for name in names)


def _in_colour(image: Any, options: Mapping[str, Any], keeps_indices: bool) -> Any:
    if image.mode in ("P", "PA") and keeps_indices:
        return image
    wants_three = image.mode in _NOT_THREE and np.array_equal(options.get("channels"), 3)  # type: ignore[arg-type]
    if wants_three or image.mode in _ENCODED:
        # Through RGBA, since Pillow warns of a palette's transparency otherwise. The colours are the same.
        return (
            image.convert("RGBA") if image.mode == "P" and "transparency" in image.info else image
        ).convert("RGB")
    return image


def for_preprocess(image: Any, options: Mapping[str, Any]) -> Picture:
    is_integer = dtypes.as_dtype("dtype", options.get("dtype", "float32")).kind in "iu"
    return Picture(_in_colour(image, options, is_integer and _only_picks(options)))


def weighs_by_alpha(image: Any, options: Mapping[str, Any]) -> bool:
    """Whether `preprocess` must resize this picture as Pillow does, with its colours premultiplied."""
    return (
        image.mode in _PREMULTIPLIED
        and str(options["like"]).startswith("pillow")
        and not _only_picks(options)
    )


def for_warp(image: Any, options: Mapping[str, Any]) -> Picture:
    return for_resize(image, options, may_copy=False)


def for_resize(image: Any, options: Mapping[str, Any], may_copy: bool = True) -> Picture:
    if str(options.get("like")).startswith("pillow"):
        return _as_pillow_resamples(image, options, may_copy)
    read = _in_colour(image, options, _only_picks(options))
    if len(image.getbands()) == len(read.getbands()) or options.get("axes") is not None:
        return Picture(read)
    layout = options.get("layout") or "HW"  # it may be that of the stored numbers
    return Picture(read, {"layout": layout + "C"} if isinstance(layout, str) and len(layout) == 2 else {})


def _as_pillow_resamples(image: Any, options: Mapping[str, Any], may_copy: bool) -> Picture:
    """Pillow keeps the mode. It picks from a palette, weighs colours by alpha, and blends Lab around 128."""
    from PIL import Image

    if image.mode in ("1", "P"):
        return Picture(image, {"method": "nearest"})
    if image.mode not in ("LAB", *_PREMULTIPLIED) or _only_picks(options):
        return Picture(image)

    def finish(y: np.ndarray[Any, Any], out: Any) -> Any:
        pixels = y if y.ndim == 3 else y.reshape(1, -1, y.shape[-1])  # `remap` takes points of any shape
        if image.mode == "LAB":
            done = Image.merge("LAB", Image.fromarray(pixels).split())
        elif may_copy and np.array_equal(y, np.asarray(blended)):
            done = image  # Pillow copies it, where premultiplying would lose its faint colours
        else:
            done = Image.frombytes(blended.mode, pixels.shape[1::-1], pixels).convert(image.mode)
        return reorder(np.asarray(done).reshape(y.shape), "...C", "...C", dtype=options.get("dtype"), out=out)

    blended = (
        Image.merge("RGB", image.split())
        if image.mode == "LAB"
        else image.convert(_PREMULTIPLIED[image.mode])
    )
    return Picture(blended, {"dtype": None}, finish)
