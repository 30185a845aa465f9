"""Local response normalization.

Every kernel sums a window one axis at a time, in the problem's order of axes, and shares one formula. A short
side is summed from its lowest position up, and a wide one as `wide` says. So the bits depend on neither the
kernel, nor tiles, lanes or halos.
"""

from __future__ import annotations

from stridewise._cpu.lrn.formula import Constants
from stridewise._cpu.lrn.passes import lrn_backward_passes, lrn_passes
from stridewise._cpu.lrn.pipelines import lrn_backward_pipeline, lrn_pipeline
from stridewise._cpu.lrn.planning import plan_tiles
from stridewise._cpu.lrn.tiles import Arrays
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_lrn
from stridewise._geometry.dtypes import accumulator
from stridewise._jit import Operand, Scratch, Step, Work, minimum
from stridewise._jit.power import Exponent
from stridewise._problems.lrn import Lrn, LrnBackward

_WIDE_TAPS = 24  # a wide window takes about as long as so many would


def lower(problem: Lrn | LrnBackward, *operands: Operand) -> list[Step]:
    return with_repack(for_lrn(problem, operands), _lower_directly, problem, operands)


def _lower_directly(problem: Lrn | LrnBackward, *operands: Operand) -> list[Step]:
    dtype, window = accumulator(problem.x.dtype), problem.norm.window
    if isinstance(problem, Lrn):
        piped, passes, buffers = lrn_pipeline, lrn_passes, 2
        present = Arrays(dy=False, x=True, y=True, scale=problem.returns_scale, dx=False)
    else:
        piped, passes, buffers = lrn_backward_pipeline, lrn_backward_passes, 3
        present = Arrays(True, True, problem.y_dtype is not None, problem.scale_dtype is not None, True)
    constants = Constants.of(problem.norm, dtype)
    crowded = present.dx and isinstance(constants.beta, Exponent)
    tiling, views, tasks, buffer_bytes, pipeline = plan_tiles(problem, operands, dtype, crowded)
    arrays = Arrays._make(views.pop(0) if has else None for has in present)
    taps = sum(minimum(back + forward + 1, _WIDE_TAPS) for _, back, forward in window)
    work = Work(tasks, cost=operands[-1].size * dtype.itemsize * len(operands) * (2 + taps // 4))
    if pipeline:
        return [piped(work, tiling, arrays, constants, pipeline=pipeline)]
    return [passes(work, tiling, arrays, constants, (Scratch(buffer_bytes),) * buffers)]
