"""Tiles in the host's memory. `torch.Device` does the same for those on a GPU."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from stridewise._cpu import tiles
from stridewise._dispatch.numpy import as_ndarray
from stridewise._geometry import dtypes
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape
from stridewise._jit import CACHE_LINE, Operand, Step
from stridewise._jit.steps import address_of
from stridewise._runtime.program import Program

Launch: TypeAlias = Callable[..., Any]


def is_torch(value: Any, kind: str = "Tensor") -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module if kind == "Module" else torch.Tensor)


def torch_side() -> Any:
    from stridewise._workflows.map_tiles import torch

    return torch


def _copy(x: Operand, y: Operand) -> list[Step]:
    return tiles.cut(x, y.strided((1, *y.shape), (0, *y.strides))) if x.size else []


class Host:
    def __init__(self, runner: Callable[[Program], Launch] = lambda program: program.run) -> None:
        self._runner = runner
        self._stack: Any = np.empty(0)
        self.copy, self.cut = self._kernel(_copy), self._kernel(tiles.cut)

    def blender(self, of_profiles: bool = False) -> Launch:
        """For one canvas."""
        return self._kernel(tiles.blend_profiles if of_profiles else tiles.blend)

    def _kernel(self, lower: Callable[..., list[Step]]) -> Launch:
        """A function of arrays, whose first two settle the shapes, strides and dtypes of any others."""
        runs: dict[Any, Launch] = {}

        def call(x: Any, y: Any, *others: Any) -> None:
            key = x.shape, x.strides, x.dtype, y.shape, y.strides, y.dtype
            if (run := runs.get(key)) is None:
                operands = itertools.starmap(Operand.of, enumerate((x, y, *others)))
                run = runs[key] = self._runner(Program(lower(*operands)))
            run(x, y, *others)

        return call

    def new(self, shape: Shape, dtype: DType, zeroed: bool = False) -> Any:
        memory = (np.zeros if zeroed else np.empty)(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
        return np.ndarray(shape, dtype, memory, -address_of(memory) % CACHE_LINE)

    def new_stack(self, shape: Shape, dtype: DType) -> Any:
        """The last one's memory, which is in the cache, unless the model has kept a view of it."""
        # Every view refers to the memory itself. The two references are the stack's and the argument.
        if self._stack.shape != shape or sys.getrefcount(self._stack.base) > 2:
            self._stack = None
            self._stack = self.new(shape, dtype)
        return self._stack[...]

    def take(self, name: str, array: Any) -> Any:
        """One of the caller's arrays, or of ours, as an array here."""
        if type(array) is np.ndarray:
            return array
        return torch_side().on_host(name, array) if is_torch(array) else as_ndarray(name, array)

    def dtype_of(self, array: Any) -> DType:
        return dtypes.native(array.dtype) if dtypes.is_number(array.dtype) else array.dtype
