"""ONNX's operators but Resize. The evaluator finds each by its class's name, and passes every attribute."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from stridewise._geometry import arguments
from stridewise._geometry.layout import SPATIAL
from stridewise._ops import adaptive_pool, lrn, patches, pool, transpose

_AUTO_PADS = {"NOTSET": None, "VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
_DEPTH_ORDERS = {"DCR": "onnx", "CRD": "torch"}


def moved(operator: Callable[..., Any], x: Any, *args: Any, **options: Any) -> Any:
    """For an operator that only moves data. Strings are references, so their places are moved instead."""
    if x.dtype != object:
        return operator(x, *args, **options)
    return x.ravel()[operator(np.arange(x.size).reshape(x.shape), *args, **options)]


def _layout(rank: int) -> str:
    if not 2 <= rank <= 2 + len(SPATIAL):
        raise ValueError(f"the input has {rank} axes; it needs N, C and at most {len(SPATIAL)} more")
    return "NC" + SPATIAL[: rank - 2]


def _pairs(pads: Sequence[int] | None, count: int) -> list[tuple[int, int]]:
    pads = [0] * (2 * count) if pads is None else pads
    if len(pads) != 2 * count:
        raise ValueError(f"pads is {pads}; {count} spatial axes need {count} begins and then {count} ends")
    return list(zip(pads[:count], pads[count:]))


def _window(
    x: Any, kernel_shape: Any, auto_pad: str, ceil_mode: int, dilations: Any, pads: Any, strides: Any
) -> dict[str, Any]:
    named = _AUTO_PADS[arguments.choice("auto_pad", auto_pad or "NOTSET", _AUTO_PADS)]
    return {
        "size": kernel_shape,
        "stride": strides,
        "dilation": dilations or 1,
        "padding": named or _pairs(pads, x.ndim - 2),
        "ceil_mode": ceil_mode,
        "layout": _layout(x.ndim),
        "like": "onnx",
    }


class MaxPool(OpRun):
    def _run(self, x: Any, storage_order: int, **window: Any) -> tuple[Any, ...]:
        options = _window(x, **window)
        if len(self.output) == 1:
            return (pool.max_pool(x, **options),)
        return tuple(pool.argmax_pool(x, storage_order=storage_order, **options))


class AveragePool(OpRun):
    def _run(self, x: Any, count_include_pad: Any, **window: Any) -> tuple[Any]:
        return (pool.avg_pool(x, count_padding=count_include_pad, **_window(x, **window)),)


class GlobalMaxPool(OpRun):
    def _run(self, x: Any) -> tuple[Any]:
        return (adaptive_pool.adaptive_max_pool(x, 1, layout=_layout(x.ndim)),)


class GlobalAveragePool(OpRun):
    def _run(self, x: Any) -> tuple[Any]:
        return (adaptive_pool.adaptive_avg_pool(x, 1, layout=_layout(x.ndim)),)


class MaxUnpool(OpRun):
    def _run(
        self, x: Any, indices: Any, output_shape: Any = None, *, kernel_shape: Any, pads: Any, strides: Any
    ) -> tuple[Any]:
        if output_shape is None:
            count = x.ndim - 2
            sizes = arguments.wholes_per_axis("kernel_shape", kernel_shape, count)
            steps = arguments.wholes_per_axis("strides", strides or 1, count)
            axes = zip(x.shape[2:], sizes, steps, _pairs(pads, count))
            output_shape = (*x.shape[:2], *[(n - 1) * step + size - sum(pad) for n, size, step, pad in axes])
        return (pool.unpool(x, indices, output_shape, None, layout=_layout(x.ndim), like="onnx"),)


class LRN(OpRun):
    def _run(self, x: Any, alpha: float, beta: float, bias: float, size: int) -> tuple[Any]:
        return (lrn.lrn(x, size, alpha=alpha, beta=beta, k=bias, layout=_layout(x.ndim), like="onnx"),)


class Transpose(OpRun):
    def _run(self, x: Any, perm: Any) -> tuple[Any]:
        return (moved(transpose.transpose, x, perm),)


class Col2Im(OpRun):
    def _run(
        self, x: Any, image_shape: Any, block_shape: Any, dilations: Any, pads: Any, strides: Any
    ) -> tuple[Any]:
        block = arguments.wholes("block_shape", block_shape)
        if x.ndim != 3 or x.shape[1] % math.prod(block):
            raise ValueError(
                f"input has shape {x.shape}; block_shape {block} needs (N, C * {math.prod(block)}, L)"
            )
        shape = (x.shape[0], x.shape[1] // math.prod(block), *arguments.shape("image_shape", image_shape))
        window: Any = {
            "stride": strides or 1,
            "dilation": dilations or 1,
            "padding": _pairs(pads, len(block)),
        }
        return (patches.fold(x, shape, block, layout=_layout(len(shape)), like="onnx", **window),)


def _depth(operator: Callable[..., Any], x: Any, blocksize: int, mode: str) -> tuple[Any]:
    like = _DEPTH_ORDERS[arguments.choice("mode", mode, _DEPTH_ORDERS)]
    return (moved(operator, x, blocksize, layout="NCHW", like=like),)


class SpaceToDepth(OpRun):
    def _run(self, x: Any, blocksize: int, mode: str = "DCR") -> tuple[Any]:
        return _depth(transpose.space_to_depth, x, blocksize, mode)


class DepthToSpace(OpRun):
    def _run(self, x: Any, blocksize: int, mode: str) -> tuple[Any]:
        return _depth(transpose.depth_to_space, x, blocksize, mode)
