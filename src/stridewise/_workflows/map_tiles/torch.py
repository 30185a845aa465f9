"""Tensors and torch models for `map_tiles`, which blends NumPy arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import torch

from stridewise._dispatch.runner import NDArray
from stridewise._dispatch.torch.out import out_tensors
from stridewise._dispatch.torch.tensors import to_array, torch_dtype


def on_host(name: str, tensor: torch.Tensor) -> NDArray:
    if tensor.device.type != "cpu":
        raise ValueError(
            f"{name} is on {tensor.device}, but tiles are blended on the host; pass {name}.cpu(). "
            "Tiles for a module go to its device"
        )
    return to_array(name, tensor)


def to_write(out: torch.Tensor) -> NDArray:
    """The memory of `out`, which autograd from now on knows to have changed."""
    out_tensors(out, 1, [out])
    if out.is_neg() or out.is_conj():
        raise ValueError("out is a lazily negated or conjugated view; give a plain tensor")
    array = on_host("out", out)
    torch.autograd.graph.increment_version(out)
    return array


def to_tensor(array: NDArray) -> torch.Tensor:
    if torch_dtype(array.dtype) == torch.bfloat16:
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def given_tensors(fn: Callable[..., Any]) -> Callable[[NDArray], Any]:
    """`fn` without gradients, on tensors of the device and float dtype of its parameters if it has any."""
    held = itertools.chain(fn.parameters(), fn.buffers()) if isinstance(fn, torch.nn.Module) else ()
    model = next((tensor for tensor in held if tensor.is_floating_point()), None)

    def call(array: NDArray) -> Any:
        with torch.no_grad():
            return fn(to_tensor(array) if model is None else to_tensor(array).to(model))

    return call
