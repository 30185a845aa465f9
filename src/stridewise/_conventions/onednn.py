"""oneDNN."""

from __future__ import annotations

import math

from stridewise._conventions.peer import CHANNELS_FIRST, LrnRules, Peer, PoolRules
from stridewise._conventions.resampling import Extent, Method, ResizeRules, spelled
from stridewise._geometry.sampling import SINGLE, Filter, Place
from stridewise._jit.symbols import single


def _centres(extent: Extent) -> Place | None:
    length, size, factor, box = extent
    return None if box or factor else Place(0.5, length, size, -0.5, 0.0, length / size, SINGLE)


_METHODS = {
    shape: Method(Filter(shape, edge="edge"), places={"half_pixel": _centres})
    for shape in ("nearest", "linear")
}

ONEDNN = Peer(
    "onednn",
    "3.13",
    CHANNELS_FIRST,
    pool=PoolRules(),
    lrn=LrnRules(reach=lambda size: ((size - 1) // 2, (size - 1) // 2)),
    resize=ResizeRules(
        spelled(_METHODS, bilinear="linear", trilinear="linear"),
        size=lambda length, scale: math.floor(length * single(scale)),
    ),
)
