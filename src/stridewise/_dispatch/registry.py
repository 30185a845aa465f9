"""Finds operators by name, and the module for a kind of array by its type. Both are imported on first use."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import Any, Protocol

from numpy import ndarray

from stridewise._dispatch.options import freeze
from stridewise._dispatch.request import Planner, Request
from stridewise._geometry.spec import Spec
from stridewise._jit.targets import compile_lock

HOMES: dict[str, str] = {}  # the module of each public name; the package fills it in

_KINDS = {
    "torch.Tensor": "torch.kind",
    "dask.Array": "dask.kind",
    "jax.Array": "jax.kind",
    "jaxlib.ArrayImpl": "jax.kind",
    "jax.Tracer": "jax.kind",
    "PIL.Image": "pillow",
    "xarray.DataArray": "xarray.kind",
}

XARRAY = "_dispatch.xarray.kind"

# The types whose plain calls skip `apply`. A kind adds `shortcut(operator, arrays, args, options, frozen)`
# for its own, which returns the result or None. For an ndarray, what is found is itself the shortcut.
SHORTCUTS: dict[type, Any] = {ndarray: None}


class Kind(Protocol):
    """What the module of each kind has. One with kernels of its own adds `explain(problem) -> str`.

    One that wraps other arrays has `read(request, arrays)`, which gives those of the call on what is inside.
    """

    def spec_of(self, name: str, array: Any) -> Spec:
        """With strides in bytes, where the array has them."""

    def runs_kernels_here(self, arrays: tuple[Any, ...]) -> bool:
        """Whether a plan for these arrays should compile its CPU kernels at once."""

    def apply(self, planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
        """Run the call. At least one of the arrays is of this kind."""


@functools.cache
def _module(name: str) -> Any:
    with compile_lock:
        return importlib.import_module(f"stridewise.{name}")


def public(name: str) -> Any:
    return getattr(_module(HOMES[name]), name)


def request_of(name: str, names: Sequence[str], args: Any, options: Any) -> Request:
    return Request(public(name)._definition, tuple(names), tuple(args), dict(options))


@functools.lru_cache(256)
def _home_of(kind: type) -> str | None:
    bases = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((f"_dispatch.{_KINDS[base]}" for base in bases if base in _KINDS), None)


def kind_by_type(arrays: Sequence[Any]) -> Kind:
    """That of DataArrays, which hold other kinds, or else of the first array that is not NumPy's."""
    homes = [home for array in arrays if (home := _home_of(type(array)))]  # type: ignore[arg-type]
    return _module("_dispatch.numpy" if not homes else XARRAY if XARRAY in homes else homes[0])


def apply_changed(planner: Planner, request: Request, arrays: tuple[Any, ...], out: Any) -> Any:
    """Run the call that a kind's `read` made of the planner's."""
    given, own_apply = planner._request(), request.operator.apply
    if planner is given:
        planner = request
    elif freeze((given.args, given.options)) != freeze((request.args, request.options)):
        # A plan refuses other shapes.
        planner._job([x.shape for x in arrays], tuple([x.dtype for x in arrays]))
        planner = request
    if own_apply and (y := own_apply(planner, arrays, out)) is not None:
        return y
    return kind_by_type(arrays).apply(planner, arrays, out)
