"""Turns a detour into a step: a program for each distinct piece, and a table of the pieces."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stridewise._cpu.detour.choice import Detour
from stridewise._cpu.transpose import copy
from stridewise._geometry.spec import Region, dense_strides, nbytes
from stridewise._jit import Operand, Step
from stridewise._problems.base import Problem
from stridewise._runtime.pieces import in_pieces

Lower = Callable[..., list[Step]]


class _Run(NamedTuple):
    """Pieces that follow one another along an axis."""

    first: slice
    pieces: int = 1


def _runs(length: int, size: int, alike: bool) -> list[_Run]:
    count = -(-length // size)
    if alike and count * size == length:
        return [_Run(slice(0, size), count)]
    last = _Run(slice((count - 1) * size, length))
    if alike and count > 1:
        return [_Run(slice(0, size), count - 1), last]
    return [*(_Run(slice(n * size, (n + 1) * size)) for n in range(count - 1)), last]


def _program(lower: Lower, part: Problem, operands: Sequence[Operand], detour: Detour) -> list[Step]:
    before, after, views = [], [], []
    for slot, (spec, order) in enumerate(zip((*part.inputs, *part.outputs), detour.orders)):
        view = own = Operand.made(slot, spec.shape, operands[slot].strides, spec.dtype)
        if order is not None:
            steps = dense_strides(tuple(spec.shape[axis] for axis in order), spec.dtype.itemsize)
            strides = tuple(steps[order.index(axis)] for axis in range(len(order)))
            view = Operand.made(len(operands) + slot, spec.shape, strides, spec.dtype)
            if slot < len(part.inputs):
                before += copy(own, view)
            else:
                after += copy(view, own)
        views.append(view)
    return [*before, *lower(part, *views), *after]


def by_detour(lower: Lower, problem: Problem, operands: Sequence[Operand], detour: Detour) -> Step:
    def piece(region: Region) -> tuple[Problem, list[int]]:
        part, needs = problem.restrict(region)
        boxes = (*needs, *[region] * (len(operands) - len(needs)))
        return part, [array.cut(box).offset - array.offset for box, array in zip(boxes, operands)]

    axes = enumerate(zip(operands[-1].shape, detour.sizes))
    numbers: dict[Problem, int] = {}
    tables = []
    for runs in itertools.product(*(_runs(*cut, axis in detour.alike) for axis, cut in axes)):
        region = tuple(run.first for run in runs)
        part, offsets = piece(region)
        table = np.array([[numbers.setdefault(part, len(numbers)), *offsets]])
        for axis, (first, count) in enumerate(runs):
            if count > 1:
                _, second = piece((*region[:axis], slice(first.stop, 2 * first.stop), *region[axis + 1 :]))
                step = np.array([0, *np.subtract(second, offsets)])
                table = (table[:, None] + np.arange(count)[:, None] * step).reshape(-1, len(step))
        tables.append(table)
    specs = zip(*[(*part.inputs, *part.outputs) for part in numbers])
    buffers = [0 if order is None else max(map(nbytes, each)) for each, order in zip(specs, detour.orders)]
    programs = [_program(lower, part, operands, detour) for part in numbers]
    return in_pieces(programs, np.concatenate(tables), operands, buffers)
