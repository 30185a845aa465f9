"""Turns a detour into a step: a program for each distinct piece, and a table of the pieces."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stridewise._cpu.detour.routes import Detour, memory_order
from stridewise._cpu.transpose import copy
from stridewise._geometry.spec import Region, Shape, Spec, dense_strides, nbytes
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


def _dense(slot: int, spec: Spec, order: Shape) -> Operand:
    steps = dense_strides(tuple(spec.shape[axis] for axis in order), spec.dtype.itemsize)
    strides = tuple(steps[order.index(axis)] for axis in range(len(order)))
    return Operand.made(slot, spec.shape, strides, spec.dtype)


def _needs_packing(x: Operand, order: Shape | None) -> bool:
    """Whether to close its gaps in a copy of their own: a transpose would move its elements one by one."""
    own, size = memory_order(x), x.dtype.itemsize
    if order is None or x.strides[own[-1]] == size or (x.strides[own[-1]] == -size and own[-1] != order[-1]):
        return False
    return [a for a in order if x.shape[a] > 1] != [a for a in own if x.shape[a] > 1]


def _program(lower: Lower, part: Problem, operands: Sequence[Operand], detour: Detour) -> list[Step]:
    """Its slots are the operands, a buffer for each, and one to pack inputs in."""
    before, after, views = [], [], []
    for slot, (spec, order) in enumerate(zip((*part.inputs, *part.outputs), detour.orders)):
        own = Operand.made(slot, spec.shape, operands[slot].strides, spec.dtype)
        views.append(view := own if order is None else _dense(len(operands) + slot, spec, order))
        if order is None:
            continue
        if slot >= len(part.inputs):
            after += copy(view, own)
        elif _needs_packing(operands[slot], order):
            packed = _dense(2 * len(operands), spec, memory_order(operands[slot]))
            before += [*copy(own, packed), *copy(packed, view)]
        else:
            before += copy(own, view)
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
    packed = [size for size, x, order in zip(buffers, operands, detour.orders) if _needs_packing(x, order)]
    programs = [_program(lower, part, operands, detour) for part in numbers]
    return in_pieces(programs, np.concatenate(tables), operands, [*buffers, max(packed, default=0)])
