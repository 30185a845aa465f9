"""Resizing, for every arithmetic, rank and layout, by one kernel: a chain of stages, one for each pass."""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._cpu.resize.schedule import Chain, axes_of, schedule, slides, tiled
from stridewise._cpu.resize.views import Axis
from stridewise._jit import Grid, Operand, Step, unsigned
from stridewise._problems.resize import Resize

_NO_BATCH = Grid((1,), ((0,), (0,)))
_NO_AXIS = Axis(1, 1, 1, 1, 0, 0)


def as_words(array: Operand) -> Operand:
    """Elements of any dtype as unsigned integers, along one more axis."""
    size = array.dtype.itemsize
    unit = min(size & -size, 8)
    return Operand(
        array.slot,
        array.offset,
        (*array.shape, size // unit),
        (*array.strides, unit),
        unsigned(unit),
        array.extent,
    )


def _memory_order(x: Operand, y: Operand) -> list[int]:
    """The axes, outermost first. Where the arrays disagree, the smaller is the one walked out of order."""
    follows_x = x.size > y.size and 0 not in x.strides
    keys = [
        -abs(a if (follows_x or m == 1) and n > 1 else b)
        for n, m, a, b in zip(x.shape, y.shape, x.strides, y.strides)
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)


def _merged(axes: Sequence[Axis], order: Sequence[int]) -> tuple[list[Axis], dict[int, int]]:
    """The axes in this order, with those that pass through joined or dropped; and where the others went."""
    merged: list[Axis] = []
    places = {}
    for place in order:
        axis = axes[place]
        n, _, _, _, a, b, starts, _, _, _ = axis
        if starts is not None:
            places[place] = len(merged)
        elif n == 1:
            continue
        elif merged and merged[-1].starts is None and merged[-1][4:6] == (n * a, n * b):
            n *= merged.pop().inputs
            axis = Axis(n, n, n, n, a, b)
        merged.append(axis)
    return merged, places


def lower(problem: Resize, x: Operand, y: Operand) -> list[Step]:
    copies = problem.arithmetic.kind == "copy"
    if copies:
        x, y = as_words(x), as_words(y)
    axes, sums = axes_of(problem, x, y.strides)
    axes, places = _merged(axes, _memory_order(x, y))
    first = min(places.values())
    if not slides(axes, first, sums[problem.passes[0].axis]):
        first -= 1
    outer, inner = axes[: max(first, 0)], axes[first:] if first >= 0 else [_NO_AXIS, *axes]
    batch = _NO_BATCH
    if outer:
        lengths, _, _, _, x_strides, y_strides, *_ = zip(*outer)
        batch = Grid(lengths, (x_strides, y_strides))
    chain = Chain(inner, [(places[place] - first, sum) for place, sum in sums.items()])
    return [schedule(tiled(chain), batch, x, y)]
