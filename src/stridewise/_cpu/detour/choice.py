"""Which problems gain by a detour, and the size of their pieces. `benchmarks/cliffs.py` times these kinds."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stridewise._geometry.bins import Bins
from stridewise._geometry.spec import Shape
from stridewise._jit import CACHE_LINE, Operand
from stridewise._problems.lrn import Lrn, LrnBackward
from stridewise._problems.pool import AvgPool, MaxPool

PIECE_BYTES = 192 << 10  # of all arrays together: a piece and its copy stay in the second-level cache
LEAST_BYTES = 64 << 10  # a smaller job does not repay the planning
SHORT_ROW = 10  # elements
HALOS = 8  # a piece is this many times as long as its overlap with the next


class Detour(NamedTuple):
    sizes: Shape  # of a piece of the outputs; the last along an axis takes what is left
    alike: Collection[int]  # the axes along which pieces of one size are one problem
    orders: Sequence[Shape | None]  # of each operand's axes in scratch, outermost first; None: it stays put


def _order(array: Operand) -> Shape:
    """The axes as they lie in memory, outermost first."""
    return tuple(sorted(range(len(array.shape)), key=lambda a: (array.shape[a] > 1, -abs(array.strides[a]))))


def _is_scattered(x: Operand, order: Shape) -> bool:
    """Whether a walk in that order meets `x` in runs too short for a vector, and not just in short rows."""
    run = x.dtype.itemsize
    for axis in reversed(order):
        if x.shape[axis] > 1 and x.strides[axis] != run:
            return run == x.dtype.itemsize or (run < CACHE_LINE // 2 and x.strides[axis] % run == 0)
        run *= x.shape[axis]
    return False


def _has_long_mirrored_rows(x: Operand) -> bool:
    """The direct kernels take these about as fast as a copy can turn them round."""
    row = _order(x)[-1]
    return x.strides[row] == -x.dtype.itemsize and x.shape[row] * x.dtype.itemsize >= 2 * CACHE_LINE


def _sizes(operands: Sequence[Operand], least: Mapping[int, int]) -> Shape | None:
    """Cuts the outermost axes first, none below its `least`. None if that leaves the pieces too large."""
    x, y = operands[0], operands[-1]
    sizes, piece = list(y.shape), sum(array.nbytes for array in operands)
    row, lanes = _order(x)[-1], max(CACHE_LINE // x.dtype.itemsize, 1)
    for axis in _order(y):
        if piece > PIECE_BYTES:
            size = max(sizes[axis] * PIECE_BYTES // piece, least.get(axis, 1))
            if axis == row:  # or else several pieces would fetch each line
                size = max(size, lanes)
            size = min(size if size < lanes or axis in least else size - size % lanes, sizes[axis])
            piece, sizes[axis] = piece * size // sizes[axis], size
    return tuple(sizes) if piece <= 2 * PIECE_BYTES else None


def _gathered(operands: Sequence[Operand], inputs: int, least: Mapping[int, int]) -> Detour | None:
    """Scattered inputs are copied into the order of the output. `least` has the axes that windows span."""
    y = operands[-1]
    order = _order(y)
    orders = [order if n < inputs and _is_scattered(x, order) else None for n, x in enumerate(operands)]
    sizes = _sizes(operands, least) if any(orders) else None
    return Detour(sizes, set(order) - set(least), orders) if sizes else None


def _planes_last(operands: Sequence[Operand], spatial: Collection[int]) -> Detour | None:
    """Many small planes become the channels of one image, so that each takes a lane."""
    x, y = operands[0], operands[-1]
    others = [axis for axis in _order(y) if axis not in spatial]
    order = (*(axis for axis in _order(y) if axis in spatial), *others)
    sizes = _sizes(operands, {axis: y.shape[axis] for axis in spatial})
    if sizes is None or math.prod(sizes[axis] for axis in others) * x.dtype.itemsize < CACHE_LINE:
        return None
    return Detour(sizes, others, [order] * len(operands))


def for_pooling(problem: MaxPool | AvgPool, operands: Sequence[Operand]) -> Detour | None:
    x, y, pooling = operands[0], operands[-1], problem.pooling
    outputs = math.prod(window.outputs for window in pooling.windows)
    if x.nbytes < LEAST_BYTES or pooling.blocks or outputs == 1:
        return None
    # Indices that count along an axis would make each piece of it a problem of its own.
    steps = problem.encoding.steps if isinstance(problem, MaxPool) and problem.encoding else None
    if any(step and axis not in pooling.axes and y.shape[axis] > 1 for axis, step in enumerate(steps or ())):
        return None
    row = _order(x)[-1]
    if row in pooling.axes and x.shape[row] <= SHORT_ROW and (detour := _planes_last(operands, pooling.axes)):
        return detour
    if row in pooling.axes and _has_long_mirrored_rows(x):
        return None
    least = {
        axis: y.shape[axis] if steps or isinstance(window, Bins) else HALOS * -(-window.span // window.stride)
        for axis, window in zip(pooling.axes, pooling.windows)
    }
    return _gathered(operands, 1, least)


def for_lrn(problem: Lrn | LrnBackward, operands: Sequence[Operand]) -> Detour | None:
    x = operands[0]
    if x.nbytes < LEAST_BYTES or problem.norm.blocks or x.dtype.itemsize == 8 or _has_long_mirrored_rows(x):
        return None
    least = {axis: max(HALOS * (back + forward), 1) for axis, back, forward in problem.halo}
    return _gathered(operands, len(problem.inputs), least)
