"""XNNPACK."""

from __future__ import annotations

from stridewise._conventions.peer import CHANNELS_LAST, Peer, PoolRules
from stridewise._conventions.resampling import Extent, Method, ResizeRules, spelled
from stridewise._conventions.tensorflow import legacy_places
from stridewise._geometry.sampling import SINGLE, Filter, Place
from stridewise._jit.symbols import single


def _centres(extent: Extent) -> Place | None:
    length, size, factor, box = extent
    step = single(length / size)
    return None if box or factor else Place(0.0, step, 1.0, single(step / 2 - 0.5), 0.0, step, SINGLE)


_LINEAR = Method(Filter("linear", edge="edge"), places={"half_pixel": _centres, **legacy_places()})

XNNPACK = Peer(
    "xnnpack",
    "2022-02",
    CHANNELS_LAST,
    pool=PoolRules(column_major=True, repeats_edge=True, window_index_dtype="uint32", refuses_trivial=True),
    resize=ResizeRules(spelled({"linear": _LINEAR}, bilinear="linear")),
)
