"""A constant over the outputs that lie outside the input."""

from __future__ import annotations

import math

import numpy as np

from stridewise import _cpu
from stridewise._jit import Grid, Operand, Pointer, Step, Tasks, Work, kernel, u8
from stridewise._problems.outside import FillOutside


@kernel
def _fill(tasks: Tasks, element: Pointer, y: Pointer, grid: Grid, *, unit: int) -> None:
    for source, place in grid.walk(tasks.start, tasks.stop):
        (y + place).store((element + source).load(u8, unit))


def lower(problem: FillOutside, x: Operand, y: Operand) -> list[Step]:
    steps = _cpu.lower(problem.inner, (x, y))
    element, unit = np.frombuffer(problem.fill, u8), math.gcd(len(problem.fill), 8)
    for region in problem.outside():
        part = y.cut(region)
        grid = Grid.of((*part.shape, len(element) // unit), (*[0] * len(region), unit), (*part.strides, unit))
        steps.append(_fill(Work(grid.size, 8 * grid.size), element, part, grid, unit=unit))
    return steps
