"""Turns a detour into a step: a program for each distinct piece, and a table of the pieces."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stridewise._cpu.detour.routes import Detour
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


def _runs(length: int, size: int, alike: range) -> list[_Run]:
    first, stop = -(-alike.start // size), min(alike.stop, length) // size
    if first >= stop:
        first = stop = 0
    alone = (*range(first), *range(stop, -(-length // size)))
    runs = [_Run(slice(n * size, min((n + 1) * size, length))) for n in alone]
    return [*runs, _Run(slice(first * size, (first + 1) * size), stop - first)] if stop else runs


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

    numbers: dict[Problem, int] = {}
    tables = []
    for runs in itertools.product(*map(_runs, operands[-1].shape, detour.sizes, detour.alike)):
        region = tuple(run.first for run in runs)
        part, offsets = piece(region)
        table = np.array([[numbers.setdefault(part, len(numbers)), *offsets]])
        for axis, (first, count) in enumerate(runs):
            if count > 1:
                following = slice(first.stop, 2 * first.stop - first.start)
                _, second = piece((*region[:axis], following, *region[axis + 1 :]))
                step = np.array([0, *np.subtract(second, offsets)])
                table = (table[:, None] + np.arange(count)[:, None] * step).reshape(-1, len(step))
        tables.append(table)
    specs = zip(*[(*part.inputs, *part.outputs) for part in numbers])
    buffers = [0 if order is None else max(map(nbytes, each)) for each, order in zip(specs, detour.orders)]
    programs = [_program(lower, part, operands, detour) for part in numbers]
    return in_pieces(programs, np.concatenate(tables), operands, buffers)
