"""Local response normalization and its gradient.

`planning` cuts the arrays into *tiles*, one for each task, and picks one of two kinds of kernel. A *pipeline*
handles a short window on one axis: it goes down a narrow tile once, and keeps the window in registers.
*Passes* handle any window: they sum the squares along one axis at a time, through scratch memory.

Take a window of 5 channels in NCHW. The lanes of a vector hold neighbouring pixels, and a pipeline steps
through the channels. At each step it loads one new channel, adds up the last five squares, and stores a
result.

Every kernel uses the arithmetic in `formula`, and sums a window in the same order: axis by axis, from the
lowest position up. So the bits do not depend on the kernel or the tiles.
"""

from __future__ import annotations

from stridewise._cpu.lrn.formula import Constants
from stridewise._cpu.lrn.passes import lrn_backward_passes, lrn_passes
from stridewise._cpu.lrn.pipelines import lrn_backward_pipeline, lrn_pipeline
from stridewise._cpu.lrn.planning import plan_tiles
from stridewise._cpu.lrn.tiles import Arrays
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_lrn
from stridewise._jit import Operand, Scratch, Step, Work, minimum
from stridewise._jit.power import Exponent
from stridewise._problems.lrn import Lrn, LrnBackward


def lower(problem: Lrn | LrnBackward, *operands: Operand) -> list[Step]:
    return with_repack(for_lrn(problem, operands), _lower_directly, problem, operands)


def _lower_directly(problem: Lrn | LrnBackward, *operands: Operand) -> list[Step]:
    dtype, window = problem.norm.sums(problem.x.dtype).dtype, problem.norm.window
    if isinstance(problem, Lrn):
        piped, passes, buffers = lrn_pipeline, lrn_passes, min(len(window), 2)
        present = Arrays(dy=False, x=True, y=True, scale=problem.returns_scale, dx=False)
    else:
        piped, passes, buffers = lrn_backward_pipeline, lrn_backward_passes, 3
        present = Arrays(True, True, problem.y_dtype is not None, problem.scale_dtype is not None, True)
    constants = Constants.of(problem.norm, dtype)
    crowded = present.dx and isinstance(constants.beta, Exponent)
    tiling, views, tasks, buffer_bytes, pipeline = plan_tiles(problem, operands, dtype, crowded)
    arrays = Arrays._make(views.pop(0) if has else None for has in present)
    taps = sum(minimum(back + forward + 1, problem.x.shape[axis]) for axis, back, forward in window)
    work = Work(tasks, cost=operands[-1].size * dtype.itemsize * len(operands) * (2 + taps // 4))
    if pipeline:
        return [piped(work, tiling, arrays, constants, pipeline=pipeline)]
    return [passes(work, tiling, arrays, constants, (Scratch(buffer_bytes),) * buffers)]
