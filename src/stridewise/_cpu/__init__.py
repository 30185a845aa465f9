"""Kernels for the CPU, and the choice among them: a module for each family."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence

from stridewise._jit import Operand, Step
from stridewise._jit.targets import compile_lock
from stridewise._problems.base import Problem


@functools.cache
def _family(name: str) -> Callable[..., list[Step]]:
    with compile_lock:
        return importlib.import_module(f"{__name__}.{name}").lower


def lower(problem: Problem, operands: Sequence[Operand]) -> list[Step]:
    """The steps that compute a problem. The operands are its inputs, then its outputs (never empty)."""
    return _family(problem.family)(problem, *operands)
