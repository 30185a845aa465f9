"""Runs a problem in a layout that suits its kernels, when the arrays' own layout does not.

A *repack* cuts the result into *pieces* that fit the L2 cache. For each piece, a thread copies the inputs
into scratch memory in a better order of axes, runs the family's own kernels there, and copies the results
out. A *route* says which order to use. A piece is a restriction of the problem, so it has the same bits as
the whole. Pieces that differ only in where they lie are *alike*, and share one program.

Take 2x2 pooling of a float32 array of shape (64, 256, 4, 4) in NCHW. A row of the result has two elements,
which would leave most lanes idle. So `choice` picks the route `planes_last`. A piece is then a few images,
copied into the order HWNC, where thousands of planes lie side by side and each gets a lane.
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
