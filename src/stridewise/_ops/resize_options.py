"""Checks the options that the resizing functions share, and fills in those left open."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from stridewise._conventions import find_peer
from stridewise._conventions.resampling import (
    COORDS,
    COPY,
    FLOAT,
    OURS,
    ROUNDINGS,
    Extent,
    Method,
    ResizeRules,
    Style,
)
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.arguments import MAX_OPTION
from stridewise._geometry.dtypes import DType
from stridewise._geometry.fill import fill_bytes
from stridewise._geometry.sampling import CELLS
from stridewise._geometry.sums import sums_for
from stridewise._ops.pictures import method_name

MAX_CUBIC_A = 8


class Options(NamedTuple):
    """As the caller gave them."""

    method: Any = "linear"
    antialias: Any = None
    coords: Any = None
    cubic_a: Any = None
    edge: Any = None
    nearest_rounding: Any = None
    dtype: Any = None
    like: Any = None
    clip: Any = None
    fill: Any = 0


class Settled(NamedTuple):
    rules: ResizeRules
    style: Style
    dtype: DType  # of the result
    votes: bool  # the method is "label"
    fills: bool  # some outputs may lie outside the input
    padding: Any = None  # the constant that continues the input, if one does
    clips: bool = False


def settle(options: Options, source: DType, count: int) -> Settled:
    """What `options` mean for `count` spatial axes of dtype `source`."""
    peer = find_peer(options.like, "resize")
    rules = peer.resize if peer and peer.resize else OURS
    label = f"method, with like={peer.name!r}," if peer else "method"
    names = [
        arguments.choice(label, method_name(name), rules.methods)
        for name in arguments.per_axis("method", options.method, count)
    ]
    votes = "label" in names
    if votes and set(names) - {"label", "nearest"}:
        raise ValueError(f"method is {options.method!r}; 'label' goes only with 'label' or 'nearest'")
    methods = [_with_options(rules, name, options, votes or source.kind in "biu") for name in names]
    asked = options.dtype
    if asked is None:
        asked = source if votes else rules.result(source, all(m.filter.shape == "nearest" for m in methods))
    result, picks = dtypes.as_dtype("dtype", asked), all(method.filter.picks for method in methods)
    _check_dtypes(source, result, picks, votes)
    sums = "float64" if votes else sums_for(1, source, result).dtype.name
    summed = tuple(_summed_in(method, sums) for method in methods)
    style = rules.adapt(Style(summed, source.name, result.name, COPY if picks else FLOAT[sums]))
    fills, pads = any(m.filter.fills for m in methods), any(m.filter.edge == "constant" for m in methods)
    if pads:
        fill_bytes(options.fill, result)
    clips = (rules.clips if options.clip is None else arguments.flag("clip", options.clip)) and not votes
    if clips and source.kind == "c" and not picks:
        raise TypeError(f"x has dtype {source}, which has no range to clip to; give clip=False")
    return Settled(rules, style, result, votes, fills, options.fill if pads else None, clips)


def _check_dtypes(source: DType, result: DType, picks: bool, votes: bool) -> None:
    dtypes.require_movable("x", source)
    if picks and result == source:
        return
    if source.kind == "c" and not votes:
        if result.kind != "c":
            raise TypeError(f"dtype is {result}, but x has dtype {source}; give a complex dtype, or x.real")
        source, result = dtypes.part_of(source), dtypes.part_of(result)
    dtypes.require_number("x", source)
    dtypes.require_number("the result", result)
    if votes and result != source:
        raise ValueError(f"dtype is {result}, but method 'label' keeps the dtype {source}; leave it out")
    if result.kind == "b" and not (picks or votes):
        raise TypeError(
            "the result has dtype bool, which cannot hold a blend; "
            "give method='nearest' or 'label', or dtype='float32'"
        )


def _with_options(rules: ResizeRules, name: str, options: Options, has_integers: bool) -> Method:
    coords = None if options.coords is None else arguments.choice("coords", options.coords, COORDS)
    antialias = None if options.antialias is None else arguments.flag("antialias", options.antialias)
    method = rules.methods[name]
    if has_integers:
        method = method.variants.get("integers", method)
    method = (antialias and method.variants.get("antialias")) or method.variants.get(coords or "", method)
    changes: dict[str, Any] = {"fills": coords == "tf_crop_and_resize"}
    if antialias is not None and (method.filter.blurs or method.filter.shape not in ("nearest", *CELLS)):
        changes["antialias"] = antialias
    if options.cubic_a is not None:
        changes["cubic_a"] = arguments.real("cubic_a", options.cubic_a)
        if abs(changes["cubic_a"]) > MAX_CUBIC_A:
            raise ValueError(f"cubic_a is {options.cubic_a}; it must be within +-{MAX_CUBIC_A}, such as -0.5")
    if options.edge is not None:
        changes.update(rules.edges[arguments.choice("edge", options.edge, rules.edges)])
        if changes["edge"] == "drop" and name == "spline":
            raise ValueError("edge is 'drop', but method 'spline' needs values past the ends; give 'edge'")
    if options.nearest_rounding is not None:
        changes["rounding"] = arguments.choice("nearest_rounding", options.nearest_rounding, ROUNDINGS)
    return method._replace(filter=method.filter._replace(**changes), coords=coords or method.coords)


def _summed_in(method: Method, sums: str) -> Method:
    shape = method.filter.shape
    shape = "spline-double" if (shape, sums) == ("spline", "float64") else shape
    return method._replace(filter=method.filter._replace(shape=shape, weights=sums))


def find_extents(
    settled: Settled, lengths: list[int], size: Any, scale: Any, box: Any, factors: Any
) -> list[Extent]:
    """What is asked of each spatial axis."""
    count = len(lengths)
    if (size is None) == (scale is None):
        raise ValueError(f"size is {size!r} and scale is {scale!r}; give exactly one of them")
    if not all(1 <= length <= MAX_OPTION for length in lengths):
        raise ValueError(
            f"the shape's spatial axes have lengths {tuple(lengths)}; each must be 1 to {MAX_OPTION}"
        )
    if scale is None:
        sizes = arguments.wholes_per_axis("size", size, count)
        if box is None and factors is None:
            return list(map(Extent, lengths, sizes))
    else:
        scales = _positive("scale", scale, count)
        sizes = tuple([_scaled(settled.rules, length, each) for length, each in zip(lengths, scales)])
        factors = scales if factors is None and settled.rules.keeps_scale else factors
    methods = settled.style.methods
    boxes = [None] * count if box is None else _boxes(box, lengths, methods)
    used = [None] * count if factors is None else _positive("factors", factors, count)
    extents = list(map(Extent, lengths, sizes, used, boxes))
    if scale is None or factors is not scales:
        for method, extent in zip(methods, extents):
            _check_factor(method, extent)
    if methods[0].copies == "all" and box is None and list(sizes) == lengths:
        return list(map(Extent, lengths, sizes))
    return extents


def _positive(name: str, value: Any, count: int) -> tuple[float, ...]:
    values = tuple([arguments.real(name, each) for each in arguments.per_axis(name, value, count)])
    if not all(1 / MAX_OPTION <= each <= MAX_OPTION for each in values):
        raise ValueError(f"{name} is {value!r}; each must be positive, from 1/{MAX_OPTION} to {MAX_OPTION}")
    return values


def _scaled(rules: ResizeRules, length: int, scale: float) -> int:
    # In whole numbers where the peer's floats are exact and it rounds down: torch reasons better about those.
    sixteenths = math.floor(16 * scale)
    is_exact = sixteenths == 16 * scale and length * sixteenths < 2**24 and rules.size(3, 0.5) == 1
    size = length * sixteenths // 16 if is_exact else rules.size(length, scale)
    if not 1 <= size <= MAX_OPTION:
        raise ValueError(
            f"scale is {scale}, which turns length {length} into {size}; it must be 1 to {MAX_OPTION}"
        )
    return size


def _check_factor(method: Method, extent: Extent) -> None:
    length, size, factor, _ = extent
    centred = size == 1 and method.coords == "half_pixel_symmetric"
    if factor and not (-1 <= size - length * factor <= (1 if centred else 0.5) + 1e-6 * size):
        raise ValueError(
            f"factors has {factor} for length {length}; size {size} must be their product, rounded or floored"
        )


def overhanging(box: list[tuple[float, float]]) -> Any:
    """A `box` of our own that may pass the ends of the array, though the centre of no output does."""
    return {"overhanging": box}


def _boxes(box: Any, lengths: list[int], methods: tuple[Method, ...]) -> list[tuple[float, float]]:
    if isinstance(box, dict) and "overhanging" in box:
        return [(start, stop) for start, stop in box["overhanging"]]
    count = len(lengths)
    pairs: Any = box if arguments.is_sequence(box) else ()
    if count == 1 and len(pairs) == 2 and not arguments.is_sequence(pairs[0]):
        pairs = (box,)
    if len(pairs) != count or not all(arguments.is_sequence(pair) and len(pair) == 2 for pair in pairs):
        raise ValueError(f"box is {box!r}; give a (start, stop) pair for each of the {count} spatial axes")
    boxes = [(arguments.real("box", start), arguments.real("box", stop)) for start, stop in pairs]
    for (start, stop), length, method in zip(boxes, lengths, methods):
        if method.coords == "tf_crop_and_resize":
            if not -MAX_OPTION <= start <= stop <= MAX_OPTION:
                raise ValueError(f"box is {box!r}; each pair needs start <= stop, both within +-{MAX_OPTION}")
        elif not 0 <= start < stop <= length:
            raise ValueError(f"box is {box!r}; on an axis of {length} it needs 0 <= start < stop <= {length}")
    return boxes
