"""Local response normalization.

A task is a *tile*, and goes over it in *passes*: one for each of the window's axes, one for the root of the
scale, and one for the result. Windows are summed in the problem's order of axes, a short side from its lowest
position up and a wide one by *runs*. So the bits depend on neither tiles, lanes nor halos.

Take a window of 5 across the 96 channels of a float32 array in NHWC. A tile is some ten pixels. The first
pass squares them into padded rows, the second adds five shifted loads and takes the root, and the third
finishes the power. In NCHW, a tile is all channels of 16 pixels, and the first two passes are one, which
goes down the channels with its sums in registers.
"""

from __future__ import annotations

from stridewise._cpu.lrn.formula import Constants
from stridewise._cpu.lrn.passes import lrn_backward_passes, lrn_passes
from stridewise._cpu.lrn.planning import plan_tiles
from stridewise._cpu.lrn.tiles import Arrays
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_lrn
from stridewise._geometry.dtypes import accumulator
from stridewise._jit import Operand, Scratch, Step, Work, minimum
from stridewise._problems.lrn import Lrn, LrnBackward

_WIDE_TAPS = 24  # a wide window takes about as long as so many would


def lower(problem: Lrn | LrnBackward, *operands: Operand) -> list[Step]:
    return with_repack(for_lrn(problem, operands), _lower_directly, problem, operands)


def _lower_directly(problem: Lrn | LrnBackward, *operands: Operand) -> list[Step]:
    dtype, window = accumulator(problem.x.dtype), problem.norm.window
    if isinstance(problem, Lrn):
        passes, buffers = lrn_passes, 3
        present = Arrays(dy=False, x=True, y=True, scale=problem.returns_scale, dx=False)
    else:
        passes, buffers = lrn_backward_passes, 5
        present = Arrays(True, True, problem.y_dtype is not None, problem.scale_dtype is not None, True)
    constants = Constants.of(problem.norm, dtype)
    tiling, views, tasks, buffer_bytes = plan_tiles(problem, operands, dtype)
    arrays = Arrays._make(views.pop(0) if has else None for has in present)
    taps = sum(minimum(back + forward + 1, _WIDE_TAPS) for _, back, forward in window)
    work = Work(tasks, cost=operands[-1].size * dtype.itemsize * len(operands) * (2 + taps // 4))
    return [passes(work, tiling, arrays, constants, (Scratch(buffer_bytes),) * buffers)]
