"""Tensors and torch models for `map_tiles`."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridewise import _gpu
from stridewise._dispatch.torch.job import on_gpu
from stridewise._dispatch.torch.out import out_tensors
from stridewise._dispatch.torch.tensors import (
    numpy_dtype,
    readable,
    require_dense,
    to_array,
    torch_dtype,
)
from stridewise._dispatch.torch.threads import shared
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape, Spec
from stridewise._problems.tiles import Blend
from stridewise._workflows.map_tiles.host import Host, Launch


class Device(Host):
    """Tiles on a GPU, which nothing here waits for."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.copy = lambda source, target: target.copy_(source)
        self.cut = lambda hull, run: run.copy_(_tiles_in(hull, run))

    def blender(self, of_profiles: bool = False) -> Launch:
        return self._blend

    def _blend(self, hull: Tensor, answers: Tensor, weights: Tensor, totals: Tensor) -> None:
        arrays = answers[0], answers[0], weights, weights
        dtypes = map(self.dtype_of, (hull, answers, weights, totals))
        problem = Blend(*[Spec(tuple(array.shape), dtype) for array, dtype in zip(arrays, dtypes)])
        for canvas, answer, sums in zip(_tiles_in(hull, answers), answers, _tiles_in(totals, answers)):
            _gpu.run(problem, [answer, weights], [canvas, sums])

    def new(self, shape: Shape, dtype: DType, zeroed: bool = False) -> Tensor:
        return (torch.zeros if zeroed else torch.empty)(shape, dtype=torch_dtype(dtype), device=self._device)

    def new_stack(self, shape: Shape, dtype: DType) -> Tensor:
        return self.new(shape, dtype)

    def take(self, name: str, array: Any) -> Tensor:
        if not isinstance(array, Tensor):
            array = to_tensor(super().take(name, array).copy())
        return _plain(name, array).to(self._device)

    def dtype_of(self, array: Tensor) -> DType:
        return numpy_dtype("a tensor", array.dtype)


def _tiles_in(hull: Tensor, run: Tensor) -> Tensor:
    """The run's tiles, as overlapping views of the box that holds them."""
    step = (hull.shape[-1] - run.shape[-1]) // max(len(run) - 1, 1)
    return hull.unfold(-1, run.shape[-1], step or 1).movedim(-2, 0)


def place_of(x: Any) -> Host:
    """On the host, the kernels run on torch's threads, which go on spinning after the model."""
    if isinstance(x, Tensor):
        require_dense("x", x, x)
        if on_gpu(x):
            return Device(x.device)
    return Host(shared)


def on_host(name: str, tensor: Tensor) -> Any:
    try:
        return readable(tensor).numpy()
    except (TypeError, RuntimeError):
        return to_array(name, tensor)


def _plain(name: str, tensor: Tensor) -> Tensor:
    require_dense(name, tensor, tensor)
    return readable(tensor.detach().as_subclass(Tensor))


def to_write(out: Tensor, x: Any) -> Any:
    """The memory of `out`, which autograd from now on knows to have changed."""
    is_beside_x = isinstance(x, Tensor) and out.device == x.device
    if not (out.is_cpu or is_beside_x):
        raise ValueError(f"out is on {out.device}; it must be on the CPU, or where x is")
    out_tensors(out, 1, [out])
    if out.is_neg() or out.is_conj():
        raise ValueError("out is a lazily negated or conjugated view; give a plain tensor")
    if any(length > 1 and not stride for length, stride in zip(out.shape, out.stride())):
        raise ValueError(f"out overlaps itself, with strides {out.stride()}; give each element its own place")
    torch.autograd.graph.increment_version(out)
    return _plain("out", out) if is_beside_x else to_array("out", out)


def to_tensor(array: Any) -> Tensor:
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind == "V" and torch_dtype(array.dtype) == torch.bfloat16:
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def given_tensors(fn: Callable[..., Any]) -> Callable[[Any], Any]:
    """`fn` on tensors of the device and float dtype of its parameters if it has any."""
    held = itertools.chain(fn.parameters(), fn.buffers()) if isinstance(fn, torch.nn.Module) else ()
    model = next((tensor for tensor in held if tensor.is_floating_point()), None)
    return lambda array: fn(to_tensor(array) if model is None else to_tensor(array).to(model))
