"""The terms in which a peer says how it resizes, and our own way, which fills what a peer leaves open."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from stridewise._conventions.shorts import SUM_BITS, fraction_for, gain_of
from stridewise._geometry.dtypes import DType
from stridewise._geometry.origins import Line
from stridewise._geometry.sampling import BLURS, Filter, Place, Sampling
from stridewise._jit import maximum
from stridewise._problems.resize import Arithmetic

COORDS = (
    "half_pixel",
    "align_corners",
    "asymmetric",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
# What each `edge` changes in a filter.
CLAMPING_EDGES: Mapping[str, Mapping[str, Any]] = {
    "drop": {"edge": "drop"},
    "edge": {"edge": "edge"},
    "constant": {"edge": "edge", "fills": True},
}
LONGEST_SINGLE = 2**23  # past this, float32 cannot hold a pixel's centre, so no peer's rounding is copied
COPY = Arithmetic("copy", "float32")
FLOAT = {sums: Arithmetic("float", sums) for sums in ("float32", "float64")}
BYTES = Arithmetic("bytes", "int32")


class Extent(NamedTuple):
    """What a caller asks of one axis."""

    length: int
    size: int
    factor: float | None = None  # output over input, where coordinates use that and not the lengths
    box: tuple[float, float] | None = None


class Method(NamedTuple):
    """A method of a peer, with the peer's defaults for the options."""

    filter: Filter
    coords: str = "half_pixel"
    # The peer's own formula and precision for each `coords` that it has. None falls back on `exact_place`.
    places: Mapping[str, Callable[[Extent], Place | None]] = {}
    variants: Mapping[str, Method] = {}  # with "antialias", for "integers", or with that `coords`
    copies: str = ""  # the factor is ignored on each "axis" that keeps its length, or if "all" do


class Style(NamedTuple):
    """A call's options, checked and filled in: all of it that does not depend on lengths."""

    methods: tuple[Method, ...]  # for each spatial axis
    source: str  # the names of the dtypes
    result: str
    arithmetic: Arithmetic  # "copy" or "float"; the filters' weights match it


class Scheme(NamedTuple):
    """How a peer resizes these lengths."""

    samplings: Sequence[Sampling | None]  # for each spatial axis; None if it is left as it is
    arithmetic: Arithmetic
    order: Sequence[int] | None = None  # of the passes, among the spatial axes; None: the cheapest


def exact_place(extent: Extent, coords: str) -> Place:
    """Each `coords` in float64, dividing last so that whole coordinates come out whole."""
    length, size, factor, box = extent
    start, stop = box or (0.0, length)
    times, over = (stop - start, size) if factor is None or box else (1.0, factor)
    step = times / over
    if coords == "half_pixel" or (coords == "pytorch_half_pixel" and size > 1):
        return Place(0.5, times, over, start, 0.5, step)
    if coords == "half_pixel_symmetric":
        spare = 0.0 if factor is None or box else (length - size / factor) / 2
        return Place(0.5, times, over, start + spare, 0.5, step)
    if coords in ("asymmetric", "tf_half_pixel_for_nn"):
        return Place(0.0 if coords == "asymmetric" else 0.5, times, over, start, 0.0, step)
    crops = coords == "tf_crop_and_resize"
    last = stop if crops and box else maximum(stop - 1, start)
    if size == 1:
        return Place(0.0, 0.0, 1.0, (start + last) / 2 if crops else start, 0.0, step or 1.0)
    return Place(0.0, last - start, size - 1, start, 0.0, (last - start) / (size - 1) or 1.0)


def sample(method: Method, extent: Extent) -> Sampling:
    own = method.places.get(method.coords)
    place = own(extent) if own else None
    if place is None or (place.precision and maximum(*extent[:2]) > LONGEST_SINGLE):
        place = exact_place(extent, method.coords)
    return Sampling(extent.length, extent.size, place, method.filter)


def is_unchanged(method: Method, extent: Extent) -> bool:
    length, size, factor, box = extent
    return (
        length == size
        and (factor in (None, 1.0) or method.copies == "axis" or method.coords == "align_corners")
        and (box is None or box == (0, length - (method.coords == "tf_crop_and_resize")))
        and method.filter.shape not in BLURS
    )


def line_of(method: Method, extent: Extent) -> Line:
    """Where the outputs lie, without a peer's rounding."""
    if is_unchanged(method, extent):
        return Line()
    before, times, over, after, origin, *_ = exact_place(extent, method.coords)
    return Line(before * times / over + after - origin, times / over)


def plain_scheme(style: Style, extents: Sequence[Extent], channels: int) -> Scheme:
    samplings = [
        None if extent.length == extent.size and is_unchanged(method, extent) else sample(method, extent)
        for method, extent in zip(style.methods, extents)
    ]
    return Scheme(samplings, style.arithmetic)


def last_axis_first(extents: Sequence[Extent]) -> range:
    return range(len(extents) - 1, -1, -1)


def with_weights(style: Style, arithmetic: Arithmetic, weights: str, bits: int = 0) -> Style:
    methods = [m._replace(filter=m.filter._replace(weights=weights, bits=bits)) for m in style.methods]
    return style._replace(methods=tuple(methods), arithmetic=arithmetic)


def rounds_to_integers(style: Style) -> bool:
    return style.arithmetic.kind == "float" and "int" in style.result


def sums_bytes(style: Style) -> bool:
    """Whether a peer's fixed point applies. A cubic outside the usual range could overflow it."""
    return (
        style.source == style.result == "uint8"
        and style.arithmetic.kind == "float"
        and all(-1 <= m.filter.cubic_a <= 0 and not m.filter.is_continued for m in style.methods)
    )


def spelled(methods: Mapping[str, Method], **spellings: str) -> dict[str, Method]:
    """`methods`, also under a peer's other names for them."""
    return {**methods, **{other: methods[name] for other, name in spellings.items()}}


class ResizeRules(NamedTuple):
    methods: Mapping[str, Method]
    size: Callable[[int, float], int] = lambda length, scale: math.floor(length * scale + 1e-9)
    keeps_scale: bool = False  # coordinates use `scale`, not the lengths
    antialiases: bool = False  # the peer has an option for it
    edges: Mapping[str, Mapping[str, Any]] = CLAMPING_EDGES
    clips: bool = False  # to the input's range
    # The result's dtype, from the input's and from whether every method is "nearest".
    result: Callable[[DType, bool], Any] = lambda source, picks: source
    adapt: Callable[[Style], Style] = lambda style: style  # to the dtypes
    scheme: Callable[[Style, Sequence[Extent], int], Scheme] = plain_scheme

    def own_methods(self) -> dict[str, Method]:
        """`methods`, each under just its first name."""
        first = {id(method): name for name, method in reversed(list(self.methods.items()))}
        return {name: method for name, method in self.methods.items() if first[id(method)] == name}


def _whole_centres(extent: Extent) -> Place | None:
    length, size, factor, box = extent
    if factor is None and box is None and length * size >= 2**51:  # float64 is exact below that
        return Place(0.5, length, size, 0.0, 0.5, length / size, form="whole")
    return None


def _our_scheme(style: Style, extents: Sequence[Extent], channels: int) -> Scheme:
    """Bytes come out the same on every machine: in fixed point, or else in floats that are never fused."""
    samplings, arithmetic, _ = plain = plain_scheme(style, extents, channels)
    if not (style.source == style.result == "uint8" and arithmetic is FLOAT["float32"] and any(samplings)):
        return plain
    gains = [gain_of(method.filter, method.coords) for method in style.methods]
    if (fraction := fraction_for([each for each in samplings if each], max(gains))) is None:
        return Scheme(samplings, arithmetic._replace(fused=False))
    fitted = [
        each and each._replace(filter=each.filter._replace(weights="fitted", bits=SUM_BITS - fraction))
        for each in samplings
    ]
    return Scheme(fitted, Arithmetic("shorts", "int32", fraction=fraction))


def _smooth(shape: str) -> Method:
    return Method(Filter(shape, antialias=True))


OURS = ResizeRules(
    spelled(
        {
            "nearest": Method(Filter("nearest"), places={"half_pixel": _whole_centres}),
            "linear": _smooth("linear"),
            "cubic": _smooth("cubic"),
            "lanczos": _smooth("lanczos3"),
            "area": _smooth("area"),
            "box": _smooth("box"),
            "hamming": _smooth("hamming"),
            "spline": Method(Filter("spline", antialias=True, edge="edge")),
            "label": _smooth("linear"),
        },
        bilinear="linear",
        trilinear="linear",
        bicubic="cubic",
    ),
    scheme=_our_scheme,
    edges={**CLAMPING_EDGES, **{edge: {"edge": edge} for edge in ("reflect", "symmetric", "wrap")}},
)
