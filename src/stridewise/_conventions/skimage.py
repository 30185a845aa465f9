"""scikit-image, with `preserve_range=True`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from stridewise._conventions.peer import Peer
from stridewise._conventions.resampling import (
    Extent,
    Method,
    ResizeRules,
    Scheme,
    Style,
    plain_scheme,
    spelled,
)
from stridewise._conventions.scipy import grid_place
from stridewise._conventions.warping import PAD_EDGES, WarpRules
from stridewise._geometry.dtypes import DType, is_float
from stridewise._geometry.sampling import Filter, Sampling


def _method(shape: str, antialias: bool = True, **variants: Method) -> Method:
    own = Filter(shape, antialias, edge="reflect", blurs=True)
    return Method(own, places={"half_pixel": grid_place}, variants=variants)


def _result(source: DType, picks: bool) -> Any:
    if is_float(source) and source.itemsize == 2:
        return "float32"
    return "float64" if source.kind in "biu" and not picks else source


def _without_idle_blur(sampling: Sampling | None) -> Sampling | None:
    if sampling and sampling.blur and not sampling.blur[1]:
        return sampling._replace(filter=sampling.filter._replace(antialias=False))
    return sampling


def _scheme(style: Style, extents: Sequence[Extent], channels: int) -> Scheme:
    scheme = plain_scheme(style, extents, channels)
    return scheme._replace(samplings=list(map(_without_idle_blur, scheme.samplings)))


_METHODS = {
    "nearest": _method("nearest", integers=_method("nearest", antialias=False)),
    "linear": _method("linear"),
    "spline": _method("spline"),
    "label": _method("linear", antialias=False),  # each label's mask is resized, as nnU-Net does it
}

SKIMAGE = Peer(
    "skimage",
    "0.26",
    {},
    resize=ResizeRules(
        spelled(_METHODS, bilinear="linear", trilinear="linear"),
        size=lambda length, scale: max(round(length * scale), 1),
        antialiases=True,
        edges=PAD_EDGES,
        clips=True,
        result=_result,
        scheme=_scheme,
    ),
    warp=WarpRules(("nearest", "linear", "cubic"), PAD_EDGES, width_first=True),
)
