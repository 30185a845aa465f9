"""ONNX, as ONNX Runtime runs it."""

from __future__ import annotations

import math
from functools import partial

from stridewise._conventions.peer import CHANNELS_FIRST, DepthRules, LrnRules, PatchRules, Peer, PoolRules
from stridewise._conventions.resampling import (
    COORDS,
    Extent,
    Method,
    ResizeRules,
    exact_place,
    spelled,
)
from stridewise._conventions.torch import GRID_SAMPLE
from stridewise._geometry.sampling import RESULT_SINGLE, SINGLE, Filter, Place
from stridewise._jit.symbols import single


def _place(coords: str, extent: Extent) -> Place | None:
    length, size, factor, box = extent
    scale = single(factor or size / length)
    if coords == "tf_crop_and_resize":  # in float64, or rounding could put the last output outside the input
        return exact_place(extent, coords)._replace(step=1 / scale)
    if box:
        return None
    if coords == "half_pixel" or (coords == "pytorch_half_pixel" and size > 1):
        return Place(0.5, 1.0, scale, -0.5, 0.0, 1 / scale, SINGLE)
    if coords == "half_pixel_symmetric":
        spare = single(length / 2 * single(1 - single(size / single(scale * length))))
        return Place(0.5, 1.0, scale, spare - 0.5, 0.0, 1 / scale, RESULT_SINGLE)
    return exact_place(Extent(length, size, scale), coords)._replace(step=1 / scale, precision=SINGLE)


def _method(shape: str) -> Method:
    own = Filter(shape, edge="edge", cubic_a=-0.75, rounding="round_prefer_floor", slack=1e-6)
    plain = Method(own, places={coords: partial(_place, coords) for coords in COORDS}, copies="all")
    return (
        plain if shape == "nearest" else plain._replace(variants={"antialias": plain._replace(copies="axis")})
    )


_METHODS = {shape: _method(shape) for shape in ("nearest", "linear", "cubic")}

ONNX = Peer(
    "onnx",
    "1.24",
    CHANNELS_FIRST,
    patches=PatchRules(("Cw", "G")),
    pool=PoolRules(index="flat", stride=1),
    lrn=LrnRules(modes=("across",)),
    depth=DepthRules(),
    resize=ResizeRules(
        spelled(_METHODS, bilinear="linear", trilinear="linear", bicubic="cubic"),
        size=lambda length, scale: math.floor(single(single(length) * single(scale))),
        keeps_scale=True,
        antialiases=True,
    ),
    warp=GRID_SAMPLE._replace(fields={**GRID_SAMPLE.fields, "folds_first": False}),
)
