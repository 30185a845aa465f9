"""A resize as a list of axes, which is all that its kernel is told about sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.resize.sums import Passes
from stridewise._geometry.tables import Table
from stridewise._jit import Operand, merge_axes
from stridewise._problems.resize import Resize


class Axis(NamedTuple):
    """Only an axis with a pass has a width and a table."""

    inputs: Any
    outputs: Any
    reads: Any  # by a tile
    writes: Any
    x_stride: Any
    y_stride: Any
    width: Any = 0
    scale: Any = 0  # what the pass's sum finishes with: a shift, or a factor
    starts: Any = None
    weights: Any = None


class Layout(NamedTuple):
    axes: list[Axis]  # outermost first; the first has no pass
    tables: dict[int, Table]  # by the places of their axes, in the order of the passes
    keeps_widths: bool  # at other sizes: no filter is widened, or it is the gradient of a network


def scales_of(problem: Resize, tables: Iterable[Table]) -> list[Any]:
    """The `scale` of each pass."""
    factor = problem.arithmetic.factor
    return [shift if factor == 1 else factor for shift in problem.arithmetic.shifts([t.bits for t in tables])]


def layout_of(problem: Resize, x: Operand, y: Operand) -> Layout:
    """Axes that pass through are joined or dropped if possible."""
    tables = {axis: taps.table() for axis, taps in problem.passes}
    every = [Axis(n, n, n, n, *strides) for n, *strides in zip(x.shape, x.strides, y.strides)]
    for (axis, table), scale in zip(tables.items(), scales_of(problem, tables.values())):
        inputs, outputs, spanned = x.shape[axis], table.outputs, table.advance(table.outputs) + table.width
        reads = spanned if 8 * spanned < 7 * inputs and inputs > 64 else inputs  # cropped
        every[axis] = Axis(inputs, outputs, reads, outputs, *every[axis][4:6], table.width, scale, *table[:2])
    kept = merge_axes(
        _memory_order(x, y), lambda a: None if a in tables else (every[a].inputs, every[a][4:6])
    )
    axes = [every[axis] if n is None else Axis(n, n, n, n, *every[axis][4:6]) for axis, n in kept]
    lead = [Axis(1, 1, 1, 1, 0, 0)] * (kept[0][0] in tables)
    places = {axis: len(lead) + place for place, (axis, _) in enumerate(kept)}
    keeps_widths = all(taps.transposed or taps.sampling.stretch == 1 for _, taps in problem.passes)
    return Layout(lead + axes, {places[axis]: table for axis, table in tables.items()}, keeps_widths)


def cost_of(axes: Sequence[Axis], passes: Passes) -> int:
    """Of one tile of every image: the bytes of the lanes that its passes multiply and store."""
    shape, cost = [axis.reads for axis in axes], 0
    for place, sum in passes:
        shape[place] = axes[place].writes
        cost += math.prod(shape) * (axes[place].width + 1) * sum.lane.itemsize
    return cost


def _memory_order(x: Operand, y: Operand) -> Sequence[int]:
    """The axes, outermost first. Where the arrays disagree, the smaller is the one walked out of order."""
    if (
        sorted(x.strides) == [*x.strides[::-1]]
        and sorted(y.strides) == [*y.strides[::-1]]
        and y.strides[-1] > 0
    ):
        return range(len(x.shape))
    follows_x = x.size > y.size and 0 not in x.strides
    keys = [
        -abs(a if (follows_x or m == 1) and n > 1 else b)
        for n, m, a, b in zip(x.shape, y.shape, x.strides, y.strides)
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)
