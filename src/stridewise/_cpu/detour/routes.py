"""The detours: their layouts in scratch, and the size of their pieces."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stridewise._geometry.spec import Shape
from stridewise._jit import CACHE_LINE, Operand

PIECE_BYTES = 192 << 10  # of all arrays together: a piece and its copy stay in the second-level cache
UNCUT_BYTES = 8 << 20  # of a piece that cannot be cut further
HALOS = 8  # a piece is this many times as long as its overlap with the next


class Detour(NamedTuple):
    sizes: Shape  # of a piece of the outputs; the last along an axis takes what is left
    alike: Sequence[range]  # on each axis, the outputs among which pieces of one size are one problem
    orders: Sequence[Shape | None]  # of each operand's axes in scratch, outermost first; None: it stays put


class Cuts(NamedTuple):
    """How an axis of the outputs that windows span may be cut."""

    least: int
    alike: range = range(0)
    unit: int = 1  # only pieces that lie a multiple of this apart are alike

    @staticmethod
    def sliding(span: int, stride: int, interior: range) -> Cuts:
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


def _detour(
    operands: Sequence[Operand], orders: Sequence[Shape | None], cuts: Mapping[int, Cuts], row: int, most: int
) -> Detour | None:
    """Cuts the outermost axes first. `row` is the one along which the input's elements lie side by side."""
    y, lanes = operands[-1], max(CACHE_LINE // operands[0].dtype.itemsize, 1)
    sizes, piece = list(y.shape), sum(array.nbytes for array in operands)
    for axis in memory_order(y):
        if piece > PIECE_BYTES:
            size = max(sizes[axis] * PIECE_BYTES // piece, cuts[axis].least if axis in cuts else 1)
            if axis == row:  # or else several pieces would fetch each line
                size = max(size, lanes)
            if axis in cuts:
                size += -size % cuts[axis].unit
            elif size > lanes:
                size -= size % lanes
            size = min(size, sizes[axis])
            piece, sizes[axis] = piece * size // sizes[axis], size
    alike = [cuts[axis].alike if axis in cuts else range(length) for axis, length in enumerate(y.shape)]
    return Detour(tuple(sizes), alike, orders) if piece <= most else None


def gathered(
    operands: Sequence[Operand],
    inputs: int,
    order: Shape,
    cuts: Mapping[int, Cuts],
    row: int,
    most: int = 2 * PIECE_BYTES,
) -> Detour | None:
    """Those of the inputs that are scattered in this order are copied into it."""
    orders = [order if n < inputs and is_scattered(x, order) else None for n, x in enumerate(operands)]
    return _detour(operands, orders, cuts, row, most) if any(orders) else None


def staged(operands: Sequence[Operand], order: Shape, cuts: Mapping[int, Cuts]) -> Detour | None:
    """The output is made in this order, and then copied to its place."""
    orders = [*[None] * (len(operands) - 1), order]
    return _detour(operands, orders, cuts, memory_order(operands[-1])[-1], UNCUT_BYTES)


def planes_last(
    operands: Sequence[Operand], spatial: Collection[int], names: Sequence[Shape] | None = None
) -> Detour | None:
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
    found = _detour(operands, orders, cuts, names[-1].index(row) if row in others else -1, 2 * PIECE_BYTES)
    planes = math.prod(size for axis, size in enumerate(found.sizes) if axis not in cuts) if found else 0
    return found if planes * x.dtype.itemsize >= CACHE_LINE else None
