"""PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from stridewise._conventions.peer import CHANNELS_FIRST, DepthRules, LrnRules, PatchRules, Peer, PoolRules
from stridewise._conventions.resampling import (
    BYTES,
    Extent,
    Method,
    ResizeRules,
    Scheme,
    Style,
    last_axis_first,
    plain_scheme,
    spelled,
    sums_bytes,
    with_weights,
)
from stridewise._conventions.warping import WarpRules, edges_named
from stridewise._geometry.sampling import DOUBLE, RESULT_SINGLE, Filter, Place
from stridewise._geometry.warps.windows import Interpolation
from stridewise._jit.symbols import single


def _place(
    before: float, after: float, origin: float, precision: int, aligned: bool = False
) -> Callable[[Extent], Place | None]:
    def place(extent: Extent) -> Place | None:
        length, size, factor, box = extent
        if aligned:
            step = (length - 1) / (size - 1) if size > 1 else 0.0
        else:
            step = 1 / factor if factor else length / size
        step = single(step) if precision else step
        return None if box else Place(before, step, 1.0, after, origin, step, precision)

    return place


def _places(antialias: bool, precision: int) -> dict[str, Callable[[Extent], Place | None]]:
    if antialias:  # `align_corners` then changes only the step
        return {
            "half_pixel": _place(0.5, 0.0, 0.5, precision),
            "align_corners": _place(0.5, 0.0, 0.5, precision, aligned=True),
        }
    return {
        "half_pixel": _place(0.5, -0.5, 0.0, precision),
        "align_corners": _place(0.0, 0.0, 0.0, precision, aligned=True),
    }


def _smooth(shape: str) -> Method:
    return Method(Filter(shape, antialias=True), places=_places(True, RESULT_SINGLE), copies="axis")


def _interpolating(shape: str, copies: str) -> Method:
    plain = Filter(shape, edge="edge", cubic_a=-0.75)
    return Method(plain, "half_pixel", _places(False, RESULT_SINGLE), {"antialias": _smooth(shape)}, copies)


def _bins(extent: Extent) -> Place | None:
    length, size, _, box = extent
    return None if box else Place(0.5, length, size, 0.0, 0.5, length / size)


_METHODS = {
    "nearest": Method(
        Filter("nearest", rounding="floor"),
        "asymmetric",
        {"asymmetric": _place(0.0, 0.0, 0.0, RESULT_SINGLE)},
    ),
    "nearest-exact": Method(Filter("nearest"), places={"half_pixel": _place(0.5, 0.0, 0.5, RESULT_SINGLE)}),
    "linear": _interpolating("linear", "axis"),
    "cubic": _interpolating("cubic", ""),
    "lanczos": _smooth("lanczos3"),
    "area": Method(Filter("bins"), places={"half_pixel": _bins}, copies="axis"),
}


def _adapt(style: Style) -> Style:
    """Coordinates are float64 for float64 and uint8."""
    fixed = sums_bytes(style) and all(method.filter.shape != "bins" for method in style.methods)
    if not fixed and style.source != "float64":
        return style
    methods = [
        m._replace(places=_places(m.filter.antialias, DOUBLE), copies="axis" if fixed else m.copies)
        if m.filter.shape not in ("nearest", "bins")
        else m
        for m in style.methods
    ]
    style = style._replace(methods=tuple(methods))
    return with_weights(style, BYTES, "fitted", 22) if fixed else style


def _scheme(style: Style, extents: Sequence[Extent], channels: int) -> Scheme:
    samplings, arithmetic, order = plain_scheme(style, extents, channels)
    return Scheme(samplings, arithmetic, last_axis_first(extents) if arithmetic is BYTES else order)


def _clip_linear(rule: Interpolation) -> Interpolation:
    return rule._replace(clips=rule.method == "linear" and rule.edge != "constant")


GRID_SAMPLE = WarpRules(
    ("nearest", "linear", "cubic"),
    edges_named(constant="constant", zeros="constant", border="edge", reflection="symmetric"),
    {"cubic_a": -0.75, "ties": "even", "folds_first": True},
    _clip_linear,
    ("half_pixel", "align_corners"),
    width_first=True,
)

TORCH = Peer(
    "torch",
    "2.13",
    CHANNELS_FIRST,
    patches=PatchRules(("Cw", "G")),
    pool=PoolRules(index="plane", count_padding=True),
    lrn=LrnRules(reach=lambda size: (size // 2, (size - 1) // 2), modes=("across",)),
    depth=DepthRules(block_first=False),
    resize=ResizeRules(
        spelled(_METHODS, bilinear="linear", trilinear="linear", bicubic="cubic"),
        size=lambda length, scale: math.floor(length * scale),
        keeps_scale=True,
        antialiases=True,
        adapt=_adapt,
        scheme=_scheme,
    ),
    warp=GRID_SAMPLE,
)
