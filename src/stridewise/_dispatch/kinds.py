"""Which module handles a call's arrays. A library is imported only if the caller has done so."""

from __future__ import annotations

import sys
from typing import Any

from stridewise._dispatch.registry import Kind, kind_by_type
from stridewise._geometry.spec import Spec


def is_compiling() -> bool:
    """Whether `torch.compile` is reading this code, rather than Python running it. torch is imported."""
    return sys.modules["torch"].compiler.is_dynamo_compiling()


def kind_of(arrays: tuple[Any, ...]) -> Kind:
    if "torch._dynamo" in sys.modules and is_compiling():
        from stridewise._dispatch.torch import dynamo

        return dynamo
    return kind_by_type(arrays)


def spec_of(name: str, array: Any) -> Spec:
    return array if isinstance(array, Spec) else kind_of((array,)).spec_of(name, array)


def xarray_side(array: Any) -> Any:
    """The module for DataArrays, if this is one."""
    xarray = sys.modules.get("xarray")
    return kind_by_type([array]) if xarray and isinstance(array, xarray.DataArray) else None


def named_axes(
    x: Any, layout: Any, axes: Any = None, size: Any = None, spelling: Any = None
) -> tuple[Any, Any]:
    """`layout` and `axes`, with what the dims of a DataArray say, for a function that is no operator."""
    side = xarray_side(x)
    return side.layout_and_axes(x.dims, layout, axes, size, str(spelling or "")) if side else (layout, axes)
