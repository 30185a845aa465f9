"""Runs a call on the arrays inside DataArrays, and labels its results."""

from __future__ import annotations

import importlib.util
from typing import Any

import xarray

from stridewise._dispatch.call import pack
from stridewise._dispatch.registry import apply_changed, kind_by_type
from stridewise._dispatch.request import Planner, Request
from stridewise._dispatch.xarray.dims import Dims, is_known, layout_and_axes, numbered
from stridewise._dispatch.xarray.labels import labelled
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


def _aligned(arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    """Arrays with the dims of the first DataArray, in its order."""
    first = next(array for array in arrays if isinstance(array, xarray.DataArray))
    return tuple(
        x.transpose(*first.dims) if isinstance(x, xarray.DataArray) and {*x.dims} == {*first.dims} else x
        for x in arrays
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
    if "layout" not in request.operator.parameters:
        return {"axes": numbered(axes, dims)}
    return dict(zip(("layout", "axes"), layout_and_axes(dims, layout, axes, size, spelling)))


def read(request: Request, arrays: tuple[Any, ...]) -> tuple[Request, tuple[Any, ...]]:
    """The call with plain arrays, and with what their dims say among its options."""
    arrays, positional = _aligned(arrays), request.operator.positional
    x = arrays[request.names.index("x") if "x" in request.names else 0]
    given = dict(zip(positional, request.args)) | request.options
    with arguments.errors_named(request.operator.name):
        found = _from_dims(request, x.dims if isinstance(x, xarray.DataArray) else (), given)
    changes = {name: value for name, value in found.items() if value is not None}
    return request.changed(changes), tuple(map(data_of, arrays))


def apply(planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
    request, plain = read(planner._request(), arrays)
    outs = out if isinstance(out, tuple | list) else [out]
    if any(isinstance(each, xarray.DataArray) for each in outs):
        raise TypeError(
            f"{request.operator.name}: out is a DataArray; give the array inside it, as out=y.data"
        )
    results = apply_changed(planner, request, plain, out)
    if out is not None:
        return results
    call = request.call(tuple(map(spec_of, request.names, plain)))
    each = enumerate(results if isinstance(results, tuple) else [results])
    origins = call.origins or (lambda place: [NEW] * len(call.results[place].shape))
    return pack(call.pair, [labelled(y, origins(place), _aligned(arrays)) for place, y in each])
