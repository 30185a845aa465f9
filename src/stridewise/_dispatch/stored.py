"""Brings the calls that plans and torch's graphs stored in an older format up to date."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from stridewise._dispatch.request import Request
from stridewise._geometry import dtypes
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Spec

VERSION = 2


def migrated(request: Request, specs: Sequence[Spec], version: int = 1) -> Request:
    if version > VERSION:
        raise ValueError(
            f"this call was stored in format {version}, by a later stridewise; upgrade to open it"
        )
    if version == VERSION:
        return request
    name, options = request.operator.name, {key: _detached(value) for key, value in request.options.items()}
    if name == "unpool" and (dict(zip(("shape", "size"), request.args)) | options)["size"] is None:
        options = {
            k: v for k, v in options.items() if k not in ("stride", "dilation", "padding", "ceil_mode")
        }
    if name.startswith("resize") and "fill" in options:
        fill = options.pop("fill")
        (result,) = request._replace(options=options).call(tuple(specs)).results
        if options.get("edge") == "constant" or options.get("coords") == "tf_crop_and_resize":
            options["fill"] = _cast(fill, result.dtype)
    return request._replace(options=options)


def _detached(value: Any) -> Any:
    return value.detach() if getattr(value, "requires_grad", False) else value


def _cast(fill: Any, dtype: DType) -> Any:
    """What version 1 made of a resize's `fill`. It refused none that is a number, and took None as NaN."""
    if dtype.kind in "iu" and isinstance(fill, int | float | np.integer | np.floating):
        limits = np.iinfo(dtype)
        return 0 if fill != fill else round(min(max(np.asarray(fill).item(), limits.min), limits.max))
    if fill is None and not dtypes.is_number(dtype) and dtype.kind not in "cmM":
        return 0
    with np.errstate(over="ignore"):
        return np.array(math.nan if fill is None and dtypes.is_float(dtype) else fill, dtype)[()]
