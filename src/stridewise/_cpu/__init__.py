"""Kernels for the CPU, and the choice among them.

A *family* is a module or a package here that runs one group of problems. Its function `lower` takes a problem
and the *operands*, which are the arrays' shapes and strides without their data. It returns *steps*, each of
which is a compiled kernel with its arguments. Choosing those is called *planning*.

For a transpose, `lower` below reads the problem's `family`, imports `transpose`, and calls its `lower`. That
picks a kernel from the strides and returns one step, which `_runtime` then runs.
"""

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
