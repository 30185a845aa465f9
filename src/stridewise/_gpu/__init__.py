"""Triton kernels for torch tensors, and the choice among them: a module for each family."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stridewise._problems.base import Problem

if TYPE_CHECKING:
    from torch import Tensor

    from stridewise._gpu.planner import Planner


def new_planner(*arguments: Any) -> Planner:
    return _module("planner").Planner(*arguments)


def run(problem: Problem, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
    """Queue the kernels of a problem on the current stream of the tensors' device.

    The tensors have the problem's shapes, and any strides. Outputs overlap no input.
    """
    _module("preprocess.lists" if is_list(problem) else "planner").run_problem(problem, [*inputs, *outputs])


def run_images(*arguments: Any) -> None:
    _module("preprocess.lists").run(*arguments)


def is_list(problem: Problem) -> bool:
    """Whether each of its images has a geometry of its own. It then goes to `run`, and not to a Planner."""
    return problem.family == "preprocess" and len(problem.inputs) > 1


def explain(problem: Problem) -> str:
    """The kernels that a plan runs on C-contiguous tensors."""
    if is_list(problem):
        return "Triton kernels: one transfer of all images' tables, and at most two launches"
    return _module("planner").explain(problem)


@functools.cache
def _module(name: str) -> Any:
    """These import Triton."""
    if importlib.util.find_spec("triton") is None:
        raise TypeError("tensors on a GPU need the package Triton: pip install 'stridewise[gpu]'")
    return importlib.import_module(f"{__name__}.{name}")
