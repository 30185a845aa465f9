"""`scipy.ndimage`: `zoom`, by default with `mode="nearest"`, `affine_transform` and `map_coordinates`."""

from __future__ import annotations

from stridewise._conventions.peer import Peer
from stridewise._conventions.resampling import (
    CLAMPING_EDGES,
    Extent,
    Method,
    ResizeRules,
    Style,
    rounds_to_integers,
    spelled,
    with_weights,
)
from stridewise._conventions.warping import WarpRules, edges_named
from stridewise._geometry.sampling import SPLINES, Filter, Place
from stridewise._problems.resize import Arithmetic


def _corners(extent: Extent) -> Place | None:
    length, size, _, box = extent
    if box or size == 1 or length == 1:
        return None
    step = (length - 1) / (size - 1)
    return Place(0.0, step, 1.0, 0.0, 0.0, step)


def grid_place(extent: Extent) -> Place | None:
    """Under `grid_mode`."""
    step = extent.length / extent.size
    return None if extent.box or extent.factor else Place(0.5, step, 1.0, -0.5, 0.0, step)


def _mirrored(method: Method) -> Method:
    """Under "constant", SciPy's spline is that of the mirrored axis."""
    own = method.filter
    return (
        method._replace(filter=own._replace(edge="reflect")) if own.fills and own.shape in SPLINES else method
    )


def _adapt(style: Style) -> Style:
    style = style._replace(methods=tuple(map(_mirrored, style.methods)))
    if rounds_to_integers(style):
        return with_weights(style, Arithmetic("float", "float64", ties_away=True), "float64")
    return style


_METHODS = {
    shape: Method(
        Filter(shape, edge="edge"), "align_corners", {"align_corners": _corners, "half_pixel": grid_place}
    )
    for shape in ("nearest", "linear", "spline")
}

_PADDING_MODES = {
    **edges_named(nearest="edge", reflect="symmetric", mirror="reflect"),
    **edges_named(**{"grid-constant": "constant", "grid-mirror": "symmetric", "grid-wrap": "wrap"}),
}
_MODES = {
    "constant": {"edge": "reflect", "margin": 0.0},
    "wrap": {"edge": "reflect", "overlaps": True},
    **_PADDING_MODES,
}

SCIPY = Peer(
    "scipy",
    "1.17",
    {},
    resize=ResizeRules(
        spelled(_METHODS, bilinear="linear", trilinear="linear"),
        size=lambda length, scale: round(length * scale),
        edges={**CLAMPING_EDGES, **_PADDING_MODES},
        adapt=_adapt,
    ),
    warp=WarpRules(
        ("nearest", "linear", "spline"),
        _MODES,
        {"folds_first": True, "rounds_away": True},
        coordinates_first=True,
        takes_linear=True,
    ),
)
