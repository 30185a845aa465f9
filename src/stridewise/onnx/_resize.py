"""ONNX's Resize, from opset 10 on."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

from stridewise._conventions.onnx import ONNX
from stridewise._geometry import arguments
from stridewise._jit.symbols import single
from stridewise._ops.resize import resize
from stridewise._ops.transpose import contiguous, reorder
from stridewise.onnx._operators import moved

_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}


class Resize(OpRun):
    def _run(
        self,
        x: Any,
        roi: Any = None,
        scales: Any = None,
        sizes: Any = None,
        *,
        antialias: int,
        axes: Any,
        coordinate_transformation_mode: str,
        cubic_coeff_a: float,
        exclude_outside: int,
        extrapolation_value: float,
        keep_aspect_ratio_policy: str,
        mode: str,
        nearest_mode: str,
    ) -> tuple[Any]:
        if self.run_params["opsets"][""] < 11:
            return (_resize_10(x, roi, mode),)
        axes = arguments.axis_numbers("axes", range(x.ndim) if axes is None else axes, x.ndim)
        lengths = [x.shape[axis] for axis in axes]
        targets, factors = _targets(lengths, scales, sizes, keep_aspect_ratio_policy)
        crops = coordinate_transformation_mode == "tf_crop_and_resize"
        spans = _spans(roi if crops else None, len(axes))
        changed = [row for row in zip(axes, lengths, targets, factors, spans) if row[3:] != (1, (0, 1))]
        if not changed or (targets == lengths and not crops):
            return (moved(contiguous, x),)
        axes, lengths, targets, factors, spans = map(list, zip(*changed))
        if 0 in targets:
            return (np.empty([dict(zip(axes, targets)).get(*row) for row in enumerate(x.shape)], x.dtype),)
        y = moved(
            resize,
            x,
            targets,
            factors=factors,
            axes=axes,
            method=mode,
            antialias=antialias,
            coords=coordinate_transformation_mode,
            cubic_a=cubic_coeff_a,
            edge="drop" if exclude_outside else "edge",
            nearest_rounding=nearest_mode,
            box=[sorted(end * (n - 1) for end in span) for n, span in zip(lengths, spans)] if crops else None,
            fill=reorder(np.float32(extrapolation_value), "", "", dtype=x.dtype)[()]
            if crops and x.dtype.kind in "iuf"
            else 0,
            like="onnx",
        )
        backwards = [axis for axis, (start, end) in zip(axes, spans) if start > end]
        return (moved(contiguous, np.flip(y, tuple(backwards))) if backwards else y,)


def _targets(lengths: list[int], scales: Any, sizes: Any, policy: str) -> tuple[list[int], list[float]]:
    """For each axis, the output's length, and the factor that coordinates use."""
    scales, sizes = ([] if given is None else given.tolist() for given in (scales, sizes))
    if sorted(map(len, (scales, sizes))) != [0, len(lengths)]:
        raise ValueError(
            f"scales is {scales} and sizes is {sizes}; give one, for each of {len(lengths)} axes"
        )
    if scales:
        if not all(0 < scale <= arguments.MAX_OPTION for scale in scales):
            raise ValueError(f"scales is {scales}; each must be above 0 and at most {arguments.MAX_OPTION}")
        assert ONNX.resize
        return list(map(ONNX.resize.size, lengths, scales)), scales
    factors = [1.0 if size == length else size / (length or 1) for size, length in zip(sizes, lengths)]
    pick = _POLICIES[arguments.choice("keep_aspect_ratio_policy", policy, _POLICIES)]
    if pick is None:
        return sizes, factors
    factor = single(pick(factors))
    return [math.floor(single(factor * length) + 0.5) for length in lengths], [factor] * len(lengths)


def _spans(roi: Any, count: int) -> list[tuple[float, float]]:
    if roi is None or not roi.size:
        return [(0, 1)] * count
    if roi.shape != (2 * count,):
        raise ValueError(f"roi is {roi.tolist()}; {count} axes need {count} starts and then {count} ends")
    return list(zip(roi[:count].tolist(), roi[count:].tolist()))


def _resize_10(x: Any, scales: Any, mode: str) -> Any:
    """Opset 10 names no coordinates. ONNX Runtime's are asymmetric, and its nearest rounds up to shrink."""
    targets, factors = _targets(list(x.shape), scales, None, "stretch")
    y = x
    for rounding, shrinks in (("ceil", True), ("floor", False)):
        if axes := [axis for axis, z in enumerate(factors) if z != 1 and (z < 1) == shrinks]:
            size, used = ([values[axis] for axis in axes] for values in (targets, factors))
            options = {"coords": "asymmetric", "nearest_rounding": rounding, "like": "onnx"}
            y = moved(resize, y, size, factors=used, axes=axes, method=mode, **options)
    return moved(contiguous, x) if y is x else y
