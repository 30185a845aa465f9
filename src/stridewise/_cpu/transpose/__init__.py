"""Copies between any two strided views."""

from __future__ import annotations

import numpy as np

from stridewise._jit import Grid, Operand, Pointer, Step, Tasks, Work, constant, kernel, u8
from stridewise._problems.transpose import Reblock, Transpose


@kernel
def _elements(tasks: Tasks, x: Pointer, y: Pointer, grid: Grid, *, source, target) -> None:
    for a, b in grid.walk(tasks.start, tasks.stop):
        if source is None:
            (y + b).store(constant(0, u8, target.itemsize))
        elif source == target:
            (y + b).store((x + a).load(u8, source.itemsize))
        else:
            (y + b).store((x + a).load(source), target)


def copy(source: Operand, target: Operand) -> list[Step]:
    grid = Grid.of(source.shape, source.strides, target.strides)
    return [
        _elements(
            Work(grid.size, 2 * target.nbytes), source, target, grid, source=source.dtype, target=target.dtype
        )
    ]


def zero(target: Operand) -> list[Step]:
    grid = Grid.of(target.shape, target.strides, target.strides)
    return [_elements(Work(grid.size, target.nbytes), target, target, grid, source=None, target=target.dtype)]


def lower(problem: Transpose | Reblock, x: Operand, y: Operand) -> list[Step]:
    return copy(x.transpose(problem.axes), y)
