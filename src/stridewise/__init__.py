"""Patches, transposes, pooling, resize and local response normalization at the speed of a memory copy."""

import importlib
from typing import Any

_HOMES = {
    "_geometry.spec": "Spec",
    "_dispatch.plan": "Plan",
    "_dispatch.planning": "plan",
    "_jit.compiler": "cache_info",
    "_runtime.threads": "get_num_threads set_num_threads threads",
    "_ops.patches": "patches fold",
    "_ops.transpose": "transpose contiguous reorder space_to_depth depth_to_space",
    "_ops.pool": "max_pool argmax_pool avg_pool unpool max_pool_backward avg_pool_backward",
    "_ops.adaptive_pool": "adaptive_max_pool adaptive_argmax_pool adaptive_avg_pool "
    "adaptive_max_pool_backward adaptive_avg_pool_backward",
    "_ops.lrn": "lrn lrn_backward",
    "_ops.resize": "resize resize_backward resize_argmax",
    "_conventions.table": "conventions",
    "_recipes.respace": "respace",
    "_recipes.preprocess": "preprocess",
    "_recipes.identify": "identify Match",
    "_recipes.map_tiles": "map_tiles",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'stridewise' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"stridewise.{_MODULES[name]}"), name)
    return value
