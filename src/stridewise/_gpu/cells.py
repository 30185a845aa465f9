"""How outputs are shared among threads. Each thread computes a small box of them: its cell."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from stridewise._gpu.language.indices import FIRST, SECOND, Whole, coordinates, lanes, least, number, program
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, write
from stridewise._gpu.language.values import Value
from stridewise._gpu.language.views import VECTOR_BYTES, View

THREADS = 128
_FEW_CHANNELS = 4
_MOST_OUTPUTS = 32  # in a cell; more would spill registers
_MANY_TAPS = 8  # enough loads in flight from a single output
_INTERPRETED_THREADS = 4096  # the interpreter's time goes by the program, not by the element


class Cell(NamedTuple):
    """`sides` are written out output by output. Along `lane_axis`, `lanes` outputs share their code."""

    sides: Mapping[int, int] = {}
    lane_axis: int = 0
    lanes: int = 1
    threads: int = THREADS


class Reuse(NamedTuple):
    """What a window along one axis asks of a cell."""

    period: int = 1  # outputs this far apart have the same pattern of taps
    shares: bool = False  # whether neighbouring periods read the same elements
    listed: bool = False  # whether the taps come from a table, and so follow no pattern
    taps: int = 1


def vector_lanes(views: Sequence[View], axis: int) -> int:
    """How many elements along an axis every one of the views can move as one aligned vector."""
    if not all(view.strides[axis] == 1 and view.starts_aligned for view in views):
        return 1
    others = [view.strides[other] for view in views for other in view.fastest_first() if other != axis]
    return math.gcd(VECTOR_BYTES // views[0].dtype.itemsize, *(view.shape[axis] for view in views), *others)


def choose_cell(
    kernel: Kernel,
    out: View,
    source: View,
    windows: Mapping[int, Reuse],
    unrolled: bool = True,
    costly: bool = False,
) -> Cell:
    """A cell that moves whole vectors, and is deep enough to share loads and to hide their latency.

    If the shared values are `costly` to compute, the cell is deeper and has fewer lanes. The numbers here
    were chosen on an H100.
    """
    if not (kernel.tailored and (axes := out.fastest_first())):
        return Cell()
    lane_axis, (fast, *rest) = axes[0], axes
    lanes = 1 if fast in windows else min(vector_lanes([out, source], fast), 4 if costly else VECTOR_BYTES)
    if not unrolled:
        return Cell({}, lane_axis, lanes)
    sides = {axis: windows[axis].period for axis in axes if axis in windows}
    if fast not in windows and lanes == 1 and out.shape[fast] <= _FEW_CHANNELS and rest:
        sides[fast] = out.shape[fast]
        fast, *rest = rest

    def shrinkage(axis: int) -> int:
        return max(round(source.shape[axis] / out.shape[axis]), 1)

    def size() -> int:
        return lanes * math.prod(sides.values())

    channels = out.strides[fast]
    if fast in windows and not windows[fast].listed and channels == source.strides[fast] <= _FEW_CHANNELS:
        # Neighbouring threads should read neighbouring vectors.
        vector = VECTOR_BYTES // out.dtype.itemsize // (2 if channels > 1 else shrinkage(fast))
        sides[fast] = math.lcm(sides[fast], math.gcd(1 << max(vector.bit_length() - 1, 0), out.shape[fast]))
    for axis in reversed(rest):
        if axis in windows and windows[axis].shares:
            deepest = 2 if sides[axis] > 1 or shrinkage(axis) > 1 else 8 if costly else 4
            sides[axis] *= max(min(deepest, _MOST_OUTPUTS // size()), 1)
    spare = [axis for axis in rest if axis not in windows]
    if spare and size() < 4 and math.prod(window.taps for window in windows.values()) < _MANY_TAPS:
        sides[spare[-1]] = 8 // size()
    return Cell({axis: min(side, out.shape[axis]) for axis, side in sides.items()}, lane_axis, lanes)


def points(kernel: Kernel, out: View, cell: Cell) -> list[Point]:
    """Lay the kernel's threads over `out`, and give the points of each one's cell; some may lie outside."""
    cell = cell if kernel.tailored else Cell()
    axes = out.fastest_first()
    steps = {axis: cell.sides.get(axis, 1) * (cell.lanes if axis == cell.lane_axis else 1) for axis in axes}
    counts = {axis: count for axis in axes if (count := -(-out.shape[axis] // steps[axis])) > 1}
    cells = math.prod(counts.values())
    threads = _INTERPRETED_THREADS if kernel.interpreted and cells > 4 * THREADS else cell.threads
    kernel.tile, kernel.programs, kernel.threads = (cell.lanes, threads), -(-cells // threads), threads
    # Spare threads redo the last cell, which costs less than a mask on every access. The minimum also hides
    # from Triton a contiguity that would spoil the layout.
    thread = program(kernel) * threads + lanes(kernel, threads, SECOND)
    index = least(thread, number(kernel, cells - 1, small=-1), always=True)
    corner: list[Whole] = [0] * len(out.shape)
    for axis, at in zip(counts, coordinates(kernel, index, list(counts.values()), "cells")):
        corner[axis] = at * steps[axis]
    if cell.lanes > 1:
        corner[cell.lane_axis] += lanes(kernel, cell.lanes, FIRST)
    shifts = [
        range(0, steps.get(axis, 1), cell.lanes if axis == cell.lane_axis else 1)
        for axis in range(len(corner))
    ]
    return [tuple(at + by for at, by in zip(corner, shift)) for shift in itertools.product(*shifts)]


def compute(
    kernel: Kernel, outs: Sequence[View], cell: Cell, formula: Callable[[Point], Sequence[Value]]
) -> None:
    """Store `formula(point)`, a value for each of `outs`, at every point. All loads come before any store."""
    results = [(point, formula(point)) for point in points(kernel, outs[0], cell)]
    for place, out in enumerate(outs):
        write(kernel, out, [(point, values[place]) for point, values in results])
