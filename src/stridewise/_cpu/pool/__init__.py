"""Pooling, unpooling and their gradients.

| Word | Meaning |
|---|---|
| image, position | the array that is pooled, and a place in it |
| output | a place in the pooled array |
| window, tap | the positions that an output reads, and one of them |
| readers | the outputs whose windows hold a position |
| row, sides | the last spatial axis, and the other spatial axes |
| state | what some taps come to: a sum, a maximum, or a maximum and its code |
| code | a tap's index, less that of its window's first real tap |
| result | an element that a kernel writes: at an output, or for a gradient at a position |
| cell, spot | a few neighbouring windows that are straight code, and a position counted from their start |

Take `argmax_pool(x, 3, padding=1)` on 56 x 56 x 64 floats. `forward` sees 64 channels side by side,
and picks `pool_channels`. For each of the 19 x 19 outputs, that clips the window to the image, loads a vector
of channels at each of the nine taps or fewer, and keeps the greatest values with their codes. The formula
`Maximum` makes indices of those codes, and both are stored. Had a tap been NaN, a slower reducer would redo
that window.

`forward` and `backward` choose a kernel by where its vectors can lie:

| Vectors lie along | Forward | Backward |
|---|---|---|
| channels or the row, for small windows that overlap | `stencil` | `spread` |
| channels | `channels` | `spread` |
| the row, for a short window | `rows` | `spread`, or for a stride of two `woven` |
| the row, one axis at a time, for a wide window and all else | `separable` | `separable` |
| the whole array, for the maxima of windows that move by one | | `flat` |
| the taps of one long window | `taps` | |
| the indices, which are then followed one by one | | `indexed`, or on tiny planes `columns` |

All of them take their arithmetic from `formulas` and `reducers`, and their geometry from `axes` and
`windows`. `tiling` plans for `separable`, and `walker` for `indexed` and `checks`, which decode
indices by `walks`. Large results pass through `staging`.
"""

from __future__ import annotations

from stridewise._cpu.pool import backward, forward
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_pooling, for_unpooling
from stridewise._jit import Operand, Step
from stridewise._problems.pool import AvgPool, AvgPoolBackward, Gather, MaxPool, PoolProblem, Scatter


def lower(problem: PoolProblem, *operands: Operand) -> list[Step]:
    if isinstance(problem, MaxPool | AvgPool):
        repack = for_pooling(problem.pooling, getattr(problem, "encoding", None), operands)
        return with_repack(repack, forward.lower, problem, operands)
    if isinstance(problem, AvgPoolBackward):
        repack = for_unpooling(problem.pooling, None, operands)
        return with_repack(repack, backward.lower_average, problem, operands)
    if isinstance(problem, Scatter):
        return backward.lower_scatter(problem, *operands)
    assert isinstance(problem, Gather)
    return backward.lower_gather(problem, *operands)
