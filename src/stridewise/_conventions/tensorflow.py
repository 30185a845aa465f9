"""TensorFlow."""

from __future__ import annotations

from collections.abc import Callable

from stridewise._conventions.peer import CHANNELS_LAST, DepthRules, LrnRules, PatchRules, Peer, PoolRules
from stridewise._conventions.resampling import Extent, Method, ResizeRules, spelled
from stridewise._geometry.sampling import SINGLE, Filter, Place
from stridewise._jit.symbols import single


def _place(
    before: float, after: float, origin: float, form: str = "affine", aligned: bool = False
) -> Callable[[Extent], Place | None]:
    def place(extent: Extent) -> Place | None:
        length, size, factor, box = extent
        step = single((length - 1) / (size - 1) if aligned and size > 1 else length / size)
        return None if box or factor else Place(before, step, 1.0, after, origin, step, SINGLE, form)

    return place


def legacy_places(form: str = "affine") -> dict[str, Callable[[Extent], Place | None]]:
    """The coordinates of `tf.compat.v1.image.resize`."""
    return {"asymmetric": _place(0.0, 0.0, 0.0, form), "align_corners": _place(0.0, 0.0, 0.0, form, True)}


def _scaled_centres(extent: Extent) -> Place | None:
    step = single(1 / single(extent.size / extent.length))
    return None if extent.box or extent.factor else Place(0.5, step, 1.0, 0.0, 0.5, step, SINGLE)


def _scaled(shape: str) -> Method:
    return Method(Filter(shape), places={"half_pixel": _scaled_centres})


_NEAREST = Method(Filter("nearest"), places={"half_pixel": _place(0.5, 0.0, 0.5), **legacy_places()})
_LEGACY_CUBIC = Method(Filter("cubic", edge="edge", cubic_a=-0.75), places=legacy_places("grained"))
_METHODS = {
    "nearest": _NEAREST._replace(
        variants={"asymmetric": _NEAREST._replace(filter=Filter("nearest", rounding="floor"))}
    ),
    "linear": Method(
        Filter("linear", edge="edge"),
        places={"half_pixel": _place(0.5, -0.5, 0.0), **legacy_places()},
        variants={"antialias": _scaled("linear")},
    ),
    "cubic": Method(
        Filter("cubic"),
        places={"half_pixel": _place(0.5, -0.5, 0.0, "grained")},
        variants={"antialias": _scaled("cubic"), "asymmetric": _LEGACY_CUBIC, "align_corners": _LEGACY_CUBIC},
    ),
    "lanczos": _scaled("lanczos3"),
    "lanczos5": _scaled("lanczos5"),
    "mitchell": _scaled("mitchell"),
    "gaussian": _scaled("gaussian"),
    "area": Method(Filter("area")),
}

TENSORFLOW = Peer(
    "tensorflow",
    "2.22",
    CHANNELS_LAST,
    patches=PatchRules(("G*", "wC"), volumes_crop=True),
    pool=PoolRules(index="sample"),
    lrn=LrnRules(alpha=1.0, beta=0.5, averages=False, odd_only=True, modes=("across",)),
    depth=DepthRules(),
    resize=ResizeRules(
        spelled(_METHODS, bilinear="linear", bicubic="cubic", lanczos3="lanczos", mitchellcubic="mitchell"),
        antialiases=True,
        result=lambda source, picks: source if picks else "float32",
    ),
)
