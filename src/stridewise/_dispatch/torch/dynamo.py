"""What `torch.compile` sees of a call: one function, which it runs on fake tensors without looking inside."""

# mypy: allow-untyped-decorators

from __future__ import annotations

import pickle
from typing import Any

import torch

from stridewise._dispatch.registry import kind_by_type, request_of
from stridewise._dispatch.request import Request
from stridewise._dispatch.torch import kind as torch_kind


def apply(planner: Any, arrays: tuple[Any, ...], out: Any) -> Any:
    if not all([isinstance(array, torch.Tensor) for array in arrays]):
        return _outside_graph(planner, arrays, out)
    if isinstance(planner, Request):
        return _call(planner.operator.name, planner.names, planner.args, planner.options, arrays, out)
    return _call_plan(_pickled(planner, planner._operator.name, planner._names, planner._frozen), arrays, out)


@torch.compiler.disable
def spec_of(name: str, array: Any) -> Any:
    return kind_by_type([array]).spec_of(name, array)


@torch.compiler.disable
def runs_kernels_here(arrays: tuple[Any, ...]) -> bool:
    return False  # they are compiled at the plan's first call, where torch does not watch


@torch.compiler.disable
def _outside_graph(planner: Any, arrays: tuple[Any, ...], out: Any) -> Any:
    return kind_by_type(arrays).apply(planner, arrays, out)


@torch.compiler.allow_in_graph
def _call(name: str, names: Any, args: Any, options: Any, arrays: Any, out: Any) -> Any:
    return torch_kind.apply(request_of(name, names, args, options), tuple(arrays), out)


@torch.compiler.assume_constant_result
def _pickled(plan: Any, *guarded: Any) -> str:
    """torch traces again when the plain values in `guarded` change, but not when the plan does."""
    return pickle.dumps(plan).hex()


@torch.compiler.allow_in_graph
def _call_plan(pickled: str, arrays: Any, out: Any) -> Any:
    return torch_kind.apply(pickle.loads(bytes.fromhex(pickled)), tuple(arrays), out)
