"""Resizing, warps, pooling, patches, transposes and LRN, at close to the speed of a memory copy.

Each operator takes NumPy, torch, JAX, xarray or Dask arrays. `layout=` says what the axes are, and `like=`
reproduces another library. For example, `resize(photo, (224, 224), layout="HWC")` resizes an image, and
`resize(photo, (224, 224), like="pillow")` gives the same bytes as Pillow's bilinear filter.

The first call of each kind compiles a kernel for your processor, and saves it on disk for later runs.
"""

import typing as _typing

from stridewise._dispatch import registry as _registry
from stridewise._dispatch.plan import Plan as Plan
from stridewise._dispatch.plan import plan as plan
from stridewise._geometry.spec import Spec as Spec
from stridewise._jit.compiler import cache_info as cache_info
from stridewise._runtime.threads import get_num_threads as get_num_threads
from stridewise._runtime.threads import set_num_threads as set_num_threads
from stridewise._runtime.threads import threads as threads

if _typing.TYPE_CHECKING:
    from stridewise._conventions.table import conventions as conventions
    from stridewise._images.pyramid import pyramid as pyramid
    from stridewise._ops.adaptive_pool import adaptive_argmax_pool as adaptive_argmax_pool
    from stridewise._ops.adaptive_pool import adaptive_avg_pool as adaptive_avg_pool
    from stridewise._ops.adaptive_pool import adaptive_avg_pool_backward as adaptive_avg_pool_backward
    from stridewise._ops.adaptive_pool import adaptive_max_pool as adaptive_max_pool
    from stridewise._ops.adaptive_pool import adaptive_max_pool_backward as adaptive_max_pool_backward
    from stridewise._ops.lrn import lrn as lrn
    from stridewise._ops.lrn import lrn_backward as lrn_backward
    from stridewise._ops.patches import fold as fold
    from stridewise._ops.patches import patches as patches
    from stridewise._ops.pool import argmax_pool as argmax_pool
    from stridewise._ops.pool import avg_pool as avg_pool
    from stridewise._ops.pool import avg_pool_backward as avg_pool_backward
    from stridewise._ops.pool import max_pool as max_pool
    from stridewise._ops.pool import max_pool_backward as max_pool_backward
    from stridewise._ops.pool import unpool as unpool
    from stridewise._ops.resize import resize as resize
    from stridewise._ops.resize import resize_argmax as resize_argmax
    from stridewise._ops.resize import resize_backward as resize_backward
    from stridewise._ops.transpose import contiguous as contiguous
    from stridewise._ops.transpose import depth_to_space as depth_to_space
    from stridewise._ops.transpose import reorder as reorder
    from stridewise._ops.transpose import space_to_depth as space_to_depth
    from stridewise._ops.transpose import transpose as transpose
    from stridewise._ops.warp import remap as remap
    from stridewise._ops.warp import remap_backward as remap_backward
    from stridewise._ops.warp import warp as warp
    from stridewise._ops.warp import warp_backward as warp_backward
    from stridewise._workflows.identify import Match as Match
    from stridewise._workflows.identify import identify as identify
    from stridewise._workflows.map_tiles.api import map_tiles as map_tiles
    from stridewise._workflows.preprocess.api import preprocess as preprocess
    from stridewise._workflows.preprocess.placement import Placement as Placement
    from stridewise._workflows.respace import respace as respace

# Each family is imported on first use, which keeps `import stridewise` short.
_HOMES = {
    "_conventions.table": "conventions",
    "_images.pyramid": "pyramid",
    "_ops.adaptive_pool": "adaptive_argmax_pool adaptive_avg_pool adaptive_avg_pool_backward "
    "adaptive_max_pool adaptive_max_pool_backward",
    "_ops.lrn": "lrn lrn_backward",
    "_ops.patches": "fold patches",
    "_ops.pool": "argmax_pool avg_pool avg_pool_backward max_pool max_pool_backward unpool",
    "_ops.resize": "resize resize_argmax resize_backward",
    "_ops.transpose": "contiguous depth_to_space reorder space_to_depth transpose",
    "_ops.warp": "remap remap_backward warp warp_backward",
    "_workflows.identify": "Match identify",
    "_workflows.map_tiles.api": "map_tiles",
    "_workflows.preprocess.api": "preprocess",
    "_workflows.preprocess.placement": "Placement",
    "_workflows.respace": "respace",
}
_registry.HOMES |= {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = ["Plan", "Spec", "cache_info", "get_num_threads", "plan", "set_num_threads", "threads"]
__all__ += list(_registry.HOMES)


def __getattr__(name: str) -> _typing.Any:
    if name not in _registry.HOMES:
        raise AttributeError(f"module 'stridewise' has no attribute {name!r}")
    value = globals()[name] = _registry.public(name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
