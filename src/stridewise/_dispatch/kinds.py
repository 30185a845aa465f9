"""Finds the module that handles a kind of array. A library is imported only if the caller has done so."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import TYPE_CHECKING, Any, Protocol

from numpy import ndarray

from stridewise._geometry.spec import Spec
from stridewise._jit.targets import compile_lock

if TYPE_CHECKING:
    from stridewise._dispatch.plan import Plan

_KINDS = {
    "torch.Tensor": "torch",
    "dask.Array": "dask",
    "jax.Array": "jax",
    "jaxlib.ArrayImpl": "jax",
    "jax.Tracer": "jax",
}

# The types whose repeated calls skip `apply`. A kind adds `shortcut(find_plan, frozen options, array)` for
# its own, which returns the result or None. For an ndarray, the plan's launcher is the shortcut.
SHORTCUTS: dict[type, Any] = {ndarray: None}


class Planner(Protocol):
    """A Request, which finds a plan for any arrays, or a Plan, which refuses all but its own."""

    @property
    def _names(self) -> tuple[str, ...]: ...

    def _plan(self, specs: tuple[Spec, ...]) -> Plan: ...


class Kind(Protocol):
    """What each `<kind>_kind` module has. One with kernels of its own adds `explain(problem) -> str`."""

    def spec_of(self, name: str, array: Any) -> Spec:
        """With strides in bytes, where the array has them."""

    def runs_kernels_here(self, arrays: tuple[Any, ...]) -> bool:
        """Whether a plan for these arrays should compile its CPU kernels at once."""

    def apply(self, planner: Planner, arrays: tuple[Any, ...], out: Any) -> Any:
        """Run the call. At least one of the arrays is of this kind."""


@functools.cache
def _module(name: str) -> Any:
    with compile_lock:
        return importlib.import_module(f"stridewise._dispatch.{name}" + ".kind" * (name != "numpy"))


@functools.lru_cache(256)
def _name_of(kind: type) -> str:
    bases = (f"{base.__module__.partition('.')[0]}.{base.__name__}" for base in kind.__mro__)
    return next((_KINDS[base] for base in bases if base in _KINDS), "numpy")


def is_compiling() -> bool:
    """Whether `torch.compile` is reading this code, rather than Python running it. torch is imported."""
    return sys.modules["torch"].compiler.is_dynamo_compiling()


def kind_of(arrays: tuple[Any, ...]) -> Kind:
    """The kind of the first array that is not NumPy's."""
    if "torch._dynamo" in sys.modules and is_compiling():
        from stridewise._dispatch.torch import dynamo as torch_dynamo

        return torch_dynamo
    for array in arrays:
        if (name := _name_of(type(array))) != "numpy":  # type: ignore[arg-type]
            return _module(name)
    return _module("numpy")


def spec_of(name: str, array: Any) -> Spec:
    return array if isinstance(array, Spec) else kind_of((array,)).spec_of(name, array)
