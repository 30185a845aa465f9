"""Runs a call on the arrays inside DataArrays, and labels its results."""

from __future__ import annotations

import importlib.util
from typing import Any

import xarray

from stridewise._dispatch.call import pack
from stridewise._dispatch.registry import apply_changed, kind_by_type
from stridewise._dispatch.request import Planner, Request
from stridewise._dispatch.xarray.dims import Dims, is_known, layout_and_axes, layout_of, numbered
from stridewise._dispatch.xarray.labels import dims_of, labelled
from stridewise._geometry import arguments
from stridewise._geometry.origins import NEW
from stridewise._geometry.spec import Spec


def data_of(array: Any) -> Any:
    """The array inside. One that is still in its file is read by Dask, a chunk at a time."""
    if not isinstance(array, xarray.DataArray):
        return array
    is_unread = array.chunks is None and not array.variable._in_memory
    return array.chunk("auto").data if is_unread and importlib.util.find_spec("dask") else array.data


def spec_of(name: str, array: Any) -> Spec:
    data = data_of(array)
    return data if isinstance(data, Spec) else kind_by_type([data]).spec_of(name, data)


def in_order_of(first: Any, other: Any) -> Any:
    """A DataArray whose dims are all among those of `first`, with them in the same order."""
    is_among = isinstance(other, xarray.DataArray) and {*other.dims} <= {*first.dims}
    return other.transpose(*first.dims, missing_dims="ignore") if is_among else other


def _aligned(names: tuple[str, ...], arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    """Images go by the names of their dims. A warp's matrix and points go by position."""
    first = next(array for array in arrays if isinstance(array, xarray.DataArray))
    return tuple(
        [x if name in ("matrix", "points") else in_order_of(first, x) for name, x in zip(names, arrays)]
    )


def _folded(dims: Dims) -> Dims:
    """The dims of the image whose patches have these, in the default order."""
    if not any(str(dim).endswith("_window") for dim in dims):
        return ()
    named = [dim.removesuffix("_window") if isinstance(dim, str) else dim for dim in dims]
    return [*dict.fromkeys(named[::-1])][::-1]


def _one_picture(dims: Dims, to: str) -> Dims:
    """`preprocess` takes the layout of one image or clip of a stack."""
    is_stack = len(dims) > 2 and (not is_known(dims[0]) or (dims[0] in ("t", "T") and "T" not in to.upper()))
    return dims[is_stack:]


def _from_dims(request: Request, dims: Dims, given: dict[str, Any]) -> dict[str, Any]:
    """The options `layout` and `axes`, for an operator that has them."""
    layout, axes = given.get("layout"), given.get("axes")
    spelling, size = str(given.get("to") or given.get("order") or ""), given.get("size", given.get("scale"))
    if request.operator.name == "fold":
        dims = _folded(dims) if layout is None else ()
    elif request.operator.name == "preprocess" and layout is None:
        dims = _one_picture(dims, spelling)
    elif (
        request.operator.name.startswith("lrn") and given.get("mode", "across") == "across" and layout is None
    ):
        layout = layout_of(dims) if "c" in dims or "C" in dims else None  # it needs no spatial dim
    if "layout" not in request.operator.parameters:
        return {"axes": numbered(axes, dims)}
    return dict(zip(("layout", "axes"), layout_and_axes(dims, layout, axes, size, spelling)))


def read(request: Request, arrays: tuple[Any, ...]) -> tuple[Request, tuple[Any, ...]]:
    """The call with plain arrays, and with what their dims say among its options."""
    arrays, positional = _aligned(request.names, arrays), request.operator.positional
    x = arrays[request.names.index("x") if "x" in request.names else 0]
    given = dict(zip(positional, request.args)) | request.options
    with arguments.errors_named(request.operator.name):
        found = _from_dims(request, x.dims if isinstance(x, xarray.DataArray) else (), given)
    changes = {name: value for name, value in found.items() if value is not None}
    return request.changed(changes), tuple(map(data_of, arrays))


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    request, plain = read(planner._request(), arrays)
    outs = list(out) if isinstance(out, tuple | list) else [out]
    if out is not None and not any(isinstance(each, xarray.DataArray) for each in outs):
        return apply_changed(planner, request, plain, out)
    call, inputs = request.call(tuple(map(spec_of, request.names, plain))), _aligned(request.names, arrays)
    origins = call.origins or (lambda place: [NEW] * len(call.results[place].shape))
    if out is None:
        results = apply_changed(planner, request, plain, None)
        each = enumerate(results if isinstance(results, tuple) else [results])
        return pack(call.pair, [labelled(y, origins(place), inputs) for place, y in each])
    for place, given in enumerate(outs[: len(call.results)]):
        dims = dims_of(origins(place), inputs)
        if isinstance(given, xarray.DataArray) and {*given.dims} == {*dims} and list(given.dims) != dims:
            raise ValueError(
                f"{request.operator.name}: out has dims {given.dims}; the result has {tuple(dims)}"
            )
    inner = list(map(data_of, outs))
    apply_changed(planner, request, plain, inner if isinstance(out, tuple | list) else inner[0])
    return pack(call.pair, outs)
