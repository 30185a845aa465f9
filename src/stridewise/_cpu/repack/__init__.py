"""Runs a problem on a layout that suits its kernels, when the arrays' own does not.

Each thread copies a piece of the inputs into scratch, works there, and copies the results out. The pieces
are restrictions, so the bits are those of the whole problem.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from stridewise._cpu.repack.routes import Repack
from stridewise._jit import Operand, Step
from stridewise._jit.targets import compile_lock
from stridewise._problems.base import Problem


def with_repack(
    repack: Repack | None, lower: Callable[..., list[Step]], problem: Problem, operands: Sequence[Operand]
) -> list[Step]:
    if repack is None:
        return lower(problem, *operands)
    with compile_lock:  # few calls come here, and a first call should not wait for the transposes
        from stridewise._cpu.repack.programs import repacked
    return [repacked(lower, problem, operands, repack)]
