"""Patches, fold, and the gradient of a weighted fold."""

from __future__ import annotations

from stridewise._cpu.detour import by_way_of
from stridewise._cpu.detour.choice import for_fold, for_patches
from stridewise._cpu.patches.cutting import cut_patches
from stridewise._cpu.patches.folding import fold_patches, spread_image
from stridewise._jit import Operand, Step
from stridewise._problems.patches import Fold, FoldGradient, Patches


def lower(problem: Patches | Fold | FoldGradient, x: Operand, y: Operand) -> list[Step]:
    if isinstance(problem, Patches):
        return by_way_of(for_patches(problem.cut, x, y), cut_patches, problem, (x, y))
    if isinstance(problem, Fold):
        return by_way_of(for_fold(problem.cut, x, y), fold_patches, problem, (x, y))
    return spread_image(problem.fold, x, y)
