"""Pillow. Versions 12 and 13 differ only in which pass goes first."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from stridewise._conventions.peer import IMAGES, Peer
from stridewise._conventions.resampling import (
    BYTES,
    Extent,
    Method,
    ResizeRules,
    Scheme,
    Style,
    last_axis_first,
    plain_scheme,
    rounds_to_integers,
    spelled,
    sums_bytes,
    with_weights,
)
from stridewise._conventions.warping import WITHIN_EXTENT, WarpRules
from stridewise._geometry.sampling import DOUBLE, Filter, Place
from stridewise._jit import maximum
from stridewise._jit.symbols import single
from stridewise._problems.resize import Arithmetic

_WIDE_INTEGERS = Arithmetic("float", "float64", fused=False, ties_away=True, rounds_passes=True)


def _centres(extent: Extent, form: str = "affine") -> Place | None:
    length, size, factor, box = extent
    if factor is not None:
        return None
    start = single(box[0]) if box else 0.0
    step = (single(single(box[1]) - start) if box else length) / size
    return Place(0.5, step, 1.0, start, 0.5, step, DOUBLE, form) if step else None


def running_centres(extent: Extent) -> Place | None:
    return _centres(extent, "running")


def _method(shape: str) -> Method:
    return Method(Filter(shape, antialias=shape != "nearest"), places={"half_pixel": _centres})


def _adapt(style: Style) -> Style:
    if style.source != "uint16":  # only mode I;16 multiplies
        running = {"half_pixel": running_centres}
        methods = [m._replace(places=running) if m.filter.shape == "nearest" else m for m in style.methods]
        style = style._replace(methods=tuple(methods))
    if sums_bytes(style):
        return with_weights(style, BYTES, "fixed", 22)
    if rounds_to_integers(style) and style.source == style.result:
        return with_weights(style, _WIDE_INTEGERS, "float64")
    return style


def _rules(height_first: Callable[[Extent, Extent], bool]) -> ResizeRules:
    def scheme(style: Style, extents: Sequence[Extent], channels: int) -> Scheme:
        samplings, arithmetic, order = plain_scheme(style, extents, channels)
        if arithmetic is BYTES or arithmetic is _WIDE_INTEGERS:
            order = (0, 1) if len(extents) == 2 and height_first(*extents) else last_axis_first(extents)
        return Scheme(samplings, arithmetic, order)

    methods = {name: _method(name) for name in ("nearest", "linear", "cubic", "box", "hamming")}
    methods["lanczos"] = _method("lanczos3")
    return ResizeRules(spelled(methods, bilinear="linear", bicubic="cubic"), adapt=_adapt, scheme=scheme)


_TRANSFORM = WarpRules(
    ("nearest", "linear", "cubic"),
    {"constant": WITHIN_EXTENT},
    {"cubic_a": -1.0},
    units=("corner",),
    width_first=True,
)

PILLOW = Peer(
    "pillow",
    "13.0",
    IMAGES,
    resize=_rules(
        lambda rows, columns: rows.length - rows.size > maximum(0, 2 * (columns.length - columns.size))
    ),
    warp=_TRANSFORM,
)
PILLOW_12 = Peer(
    "pillow-12",
    "12.3",
    IMAGES,
    resize=_rules(lambda rows, columns: rows.length > 100 * columns.length and rows.size < rows.length),
)
