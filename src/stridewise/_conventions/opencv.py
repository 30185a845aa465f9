"""OpenCV, without Intel IPP."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

from stridewise._conventions.peer import IMAGES, Peer
from stridewise._conventions.pillow import running_centres
from stridewise._conventions.resampling import (
    Extent,
    Method,
    ResizeRules,
    Scheme,
    Style,
    is_unchanged,
    plain_scheme,
    rounds_to_integers,
    spelled,
    sums_bytes,
)
from stridewise._conventions.warping import WarpRules, edges_named
from stridewise._geometry.sampling import DOUBLE, RESULT_SINGLE, Filter, Place, Sampling
from stridewise._problems.resize import Arithmetic

_TRUNCATED = Arithmetic("truncated", "int32")
_WIDE = Arithmetic("wide", "int32")
_WIDTH_FIRST = (1, 0)
_LARGEST_SINGLE_AREA = 2**16  # OpenCV sums bytes exactly, as float32 does up to here
_HALVES = Filter("area", weights="even", bits=1)


def _step(extent: Extent) -> float:
    return 1 / (extent.factor or extent.size / extent.length)


def _corners(extent: Extent) -> Place | None:
    step = _step(extent)
    return None if extent.box else Place(0.0, step, 1.0, 0.0, 0.0, step)


def _centres(extent: Extent, precision: int = RESULT_SINGLE) -> Place | None:
    step = _step(extent)
    return None if extent.box else Place(0.5, step, 1.0, -0.5, 0.0, step, precision)


def _cells(extent: Extent) -> Place | None:
    step = _step(extent)
    return None if extent.box else Place(0.0, step, 1.0, 0.0, 0.5 - step / 2, step)


def _interpolating(shape: str) -> Method:
    plain = Method(Filter(shape, True, "edge", cubic_a=-0.75), places={"half_pixel": _centres}, copies="all")
    own = plain.filter._replace(shape=f"{shape}-single", antialias=False)
    return plain._replace(filter=own, variants={"antialias": plain})


_METHODS = {
    "nearest": Method(Filter("nearest", rounding="floor"), "asymmetric", {"asymmetric": _corners}, {}, "all"),
    "nearest-exact": Method(
        Filter("nearest"), places={"half_pixel": lambda e: running_centres(e._replace(factor=None))}
    ),
    "linear": _interpolating("linear"),
    "linear-exact": Method(
        Filter("linear", edge="edge"), places={"half_pixel": lambda e: _centres(e, DOUBLE)}, copies="all"
    ),
    "cubic": _interpolating("cubic"),
    "lanczos": _interpolating("lanczos4"),
    "area": Method(Filter("area", slack=1e-3), places={"half_pixel": _cells}, copies="all"),
}


def _samplings(extents: Sequence[Extent], places: Sequence[Place | None], *filters: Filter) -> list[Sampling]:
    return [
        Sampling(e.length, e.size, place, own) for e, place, own in zip(extents, places, filters) if place
    ]


def _shrink_by_area(style: Style, extents: Sequence[Extent], channels: int) -> Scheme:
    steps, places = [_step(extent) for extent in extents], [_cells(extent) for extent in extents]
    cells = Filter("area", slack=1e-3, weights=style.arithmetic.sums)
    if not rounds_to_integers(style):
        return Scheme(_samplings(extents, places, cells, cells), style.arithmetic)
    if any(abs(step - round(step)) >= sys.float_info.epsilon for step in steps):
        return Scheme(
            _samplings(extents, places, cells, cells), style.arithmetic._replace(fused=False), _WIDTH_FIRST
        )
    halves = steps == [2, 2] and channels in (1, 3, 4)
    if halves and sums_bytes(style):
        return Scheme(_samplings(extents, places, _HALVES, _HALVES), _WIDE, _WIDTH_FIRST)
    area = math.prod(steps)
    mean = style.arithmetic._replace(factor=1 / area, ties_away=halves)
    if area > _LARGEST_SINGLE_AREA:
        mean = mean._replace(sums="float64")
    ones = cells._replace(sums_to_step=True, weights=mean.sums)
    return Scheme(_samplings(extents, places, ones, ones), mean)


def _fixed_point(own: Filter) -> tuple[Filter, Filter, Arithmetic]:
    """The filters for rows and for columns of bytes, and their arithmetic."""
    fixed = own._replace(weights="even", bits=8 if own.shape == "linear" else 11)
    if own.shape == "linear-single":
        return fixed._replace(edge="apart"), fixed, _TRUNCATED
    return fixed, fixed, _WIDE


def _interpolate(
    style: Style, extents: Sequence[Extent], places: Sequence[Place | None], own: Filter
) -> Scheme:
    if not sums_bytes(style):
        return Scheme(_samplings(extents, places, own, own), style.arithmetic)
    rows, columns, arithmetic = _fixed_point(own)
    return Scheme(_samplings(extents, places, rows, columns), arithmetic, _WIDTH_FIRST)


def _is_own(style: Style, extents: Sequence[Extent]) -> bool:
    """Whether OpenCV has this call: an image, one method, and none of the options that it lacks."""
    method = style.methods[0]
    return (
        len(extents) == 2
        and method == style.methods[1]
        and method.coords == "half_pixel"
        and not (extents[0].box or extents[1].box or method.filter.antialias or method.filter.fills)
        and method.filter.edge == ("drop" if method.filter.shape == "area" else "edge")
    )


def _scheme(style: Style, extents: Sequence[Extent], channels: int) -> Scheme:
    own = style.methods[0].filter
    if (
        own.shape == "nearest"
        or not _is_own(style, extents)
        or all(map(is_unchanged, style.methods, extents))
    ):
        return plain_scheme(style, extents, channels)
    steps = [_step(extent) for extent in extents]
    halves = steps == [2, 2] and (own.shape == "linear-single" or (own.shape == "linear" and channels != 2))
    if halves or (own.shape == "area" and min(steps) >= 1):
        return _shrink_by_area(style, extents, channels)
    if own.shape == "area":
        places = [
            Place(0.0, step, 1.0, 0.0, 0.0, e.factor or e.size / e.length, DOUBLE, "steps")
            for e, step in zip(extents, steps)
        ]
        return _interpolate(style, extents, places, Filter("linear-single", edge="edge", weights=own.weights))
    return _interpolate(style, extents, list(map(style.methods[0].places["half_pixel"], extents)), own)


OPENCV = Peer(
    "opencv",
    "5.1",
    IMAGES,
    resize=ResizeRules(
        spelled(
            _METHODS,
            bilinear="linear",
            bicubic="cubic",
            lanczos4="lanczos",
            linear_exact="linear-exact",
            nearest_exact="nearest-exact",
        ),
        size=lambda length, scale: round(length * scale),
        keeps_scale=True,
        scheme=_scheme,
    ),
    warp=WarpRules(
        ("nearest", "linear", "cubic"),
        edges_named(
            constant="constant", replicate="edge", reflect="symmetric", reflect_101="reflect", wrap="wrap"
        ),
        {"cubic_a": -0.75, "ties": "even"},
        width_first=True,
        inverts=True,
    ),
)
