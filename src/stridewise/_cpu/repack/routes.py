"""The repacks: their layouts in scratch, and the size of their pieces."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stridewise._geometry.interval import NOTHING, Interval
from stridewise._geometry.spec import Shape
from stridewise._jit import CACHE_LINE, Operand, maximum, minimum
from stridewise._runtime.machine import SECOND_CACHE_BYTES

PIECE_BYTES = SECOND_CACHE_BYTES * 3 // 8  # of all arrays together, so that a piece and its copy stay there
UNCUT_BYTES = 8 << 20  # of a piece that cannot be cut further
HALOS = 8  # a piece is this many times as long as its overlap with the next


class Repack(NamedTuple):
    sizes: Shape  # of a piece of the outputs; the last along an axis takes what is left
    alike: Sequence[Interval]  # on each axis, the outputs among which pieces of one size are one problem
    orders: Sequence[Shape | None]  # of each operand's axes in scratch, outermost first; None: it stays put


class Cuts(NamedTuple):
    """How an axis of the outputs that windows span may be cut."""

    least: int
    alike: Interval = NOTHING
    unit: int = 1  # only pieces that lie a multiple of this apart are alike

    @staticmethod
    def sliding(span: int, stride: int, interior: Interval) -> Cuts:
        return Cuts(HALOS * -(-span // stride), interior)


def memory_order(array: Operand) -> Shape:
    """The axes as they lie in memory, outermost first."""
    return tuple(sorted(range(len(array.shape)), key=lambda a: (array.shape[a] > 1, -abs(array.strides[a]))))


def is_scattered(x: Operand, order: Shape) -> bool:
    """Whether a walk in that order meets `x` in runs too short for a vector, and not just in short rows."""
    run = x.dtype.itemsize
    for axis in reversed(order):
        if x.shape[axis] > 1 and x.strides[axis] != run:
            return run == x.dtype.itemsize or (run < CACHE_LINE // 2 and x.strides[axis] % run == 0)
        run *= x.shape[axis]
    return False


def _repack(
    operands: Sequence[Operand], orders: Sequence[Shape | None], cuts: Mapping[int, Cuts], row: int, most: int
) -> Repack | None:
    """Cuts the outermost axes first. `row` is the one along which the input's elements lie side by side."""
    y, lanes = operands[-1], max(CACHE_LINE // operands[0].dtype.itemsize, 1)
    sizes, piece = list(y.shape), sum(array.nbytes for array in operands)
    for axis in memory_order(y):
        if piece > PIECE_BYTES:
            size = maximum(sizes[axis] * PIECE_BYTES // piece, cuts[axis].least if axis in cuts else 1)
            if axis in (row, memory_order(y)[-1]):  # or else several pieces would fetch each line
                size = maximum(size, lanes)
            if axis in cuts:
                size += -size % cuts[axis].unit
            elif size > lanes:
                size -= size % lanes
            size = minimum(size, sizes[axis])
            piece, sizes[axis] = piece * size // sizes[axis], size
    alike = [cuts[axis].alike if axis in cuts else Interval(0, length) for axis, length in enumerate(y.shape)]
    return Repack(tuple(sizes), alike, orders) if piece <= most else None


def gathered(
    operands: Sequence[Operand],
    inputs: int,
    order: Shape,
    cuts: Mapping[int, Cuts],
    row: int,
    most: int = 2 * PIECE_BYTES,
) -> Repack | None:
    """Those of the inputs that are scattered in this order are copied into it."""
    orders = [order if n < inputs and is_scattered(x, order) else None for n, x in enumerate(operands)]
    return _repack(operands, orders, cuts, row, most) if any(orders) else None


def staged(operands: Sequence[Operand], order: Shape, cuts: Mapping[int, Cuts]) -> Repack | None:
    """The output is made in this order, and then copied to its place."""
    orders = [*[None] * (len(operands) - 1), order]
    return _repack(operands, orders, cuts, memory_order(operands[-1])[-1], UNCUT_BYTES)


def planes_last(
    operands: Sequence[Operand], spatial: Collection[int], names: Sequence[Shape] | None = None
) -> Repack | None:
    """Many small planes become the channels of one image, so that each takes a lane.

    `names` has, for each axis of each operand, the image's axis that it runs along. A window's come after.
    """
    x, y = operands[0], operands[-1]
    names = names or [tuple(range(len(y.shape)))] * len(operands)
    rank, walk = min(map(len, names)), [names[-1][axis] for axis in memory_order(y)]
    others = [name for name in walk if name < rank and name not in spatial]
    wanted = [*(name for name in walk if name in spatial), *range(rank, max(map(len, names))), *others]
    orders = [tuple(own.index(name) for name in wanted if name in own) for own in names]
    cuts = {axis: Cuts(y.shape[axis]) for axis, name in enumerate(names[-1]) if name not in others}
    row = names[0][memory_order(x)[-1]]
    found = _repack(operands, orders, cuts, names[-1].index(row) if row in others else -1, 2 * PIECE_BYTES)
    planes = math.prod(size for axis, size in enumerate(found.sizes) if axis not in cuts) if found else 0
    return found if planes * x.dtype.itemsize >= CACHE_LINE else None
