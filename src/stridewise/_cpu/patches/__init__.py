"""Patches, fold, and the gradient of a weighted fold."""

from __future__ import annotations

from stridewise._cpu.patches.cutting import cut_patches
from stridewise._cpu.patches.folding import fold_patches, spread_image
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_fold, for_patches
from stridewise._jit import Operand, Step
from stridewise._problems.patches import Fold, FoldGradient, Patches


def lower(problem: Patches | Fold | FoldGradient, x: Operand, y: Operand) -> list[Step]:
    if isinstance(problem, Patches):
        return with_repack(for_patches(problem.cut, x, y), cut_patches, problem, (x, y))
    if isinstance(problem, Fold):
        return with_repack(for_fold(problem.cut, x, y), fold_patches, problem, (x, y))
    return spread_image(problem.fold, x, y)
