"""Triton kernels for torch tensors, and the choice among them: a module for each family."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stridewise._problems.base import Problem

if TYPE_CHECKING:
    from torch import Tensor


def run(
    problem: Problem, inputs: Sequence[Tensor], outputs: Sequence[Tensor], checks_indices: bool = True
) -> None:
    """Queue the kernels of a problem on the current stream of the tensors' device.

    The tensors have the problem's shapes and any strides. Outputs are not empty and overlap no input.
    Checking a caller's indices waits for the device; indices that we made ourselves need no check.
    """
    _program().run(problem, [*inputs, *outputs], checks_indices)


def explain(problem: Problem) -> str:
    """The kernels that run a problem on C-contiguous tensors."""
    return _program().describe(problem)


@functools.cache
def _program() -> Any:
    if importlib.util.find_spec("triton") is None:
        raise TypeError("tensors on a GPU need the package Triton: pip install 'stridewise[gpu]'")
    return importlib.import_module(f"{__name__}.program")
