"""Turns a repack into a step: a program for each kind of piece, repeated over the pieces of that kind."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stridewise._cpu.repack.routes import Repack, memory_order
from stridewise._cpu.transpose import copy
from stridewise._geometry.interval import Interval
from stridewise._geometry.spec import Region, Shape, dense_strides
from stridewise._jit import Operand, Step, maximum, minimum
from stridewise._problems.base import Problem
from stridewise._runtime.batch import Part, Repeat, batch

Lower = Callable[..., list[Step]]


class _Run(NamedTuple):
    """Pieces that follow one another along an axis."""

    first: slice
    pieces: int = 1


def _runs(length: int, size: int, alike: Interval) -> list[_Run]:
    first, stop = -(-alike.start // size), minimum(alike.stop, length) // size
    if first >= stop:
        first = stop = 0
    count = -(-length // size)
    alone = (*range(first), *[stop + n for n in range(count - stop)])
    runs = [_Run(slice(n * size, minimum((n + 1) * size, length))) for n in alone]
    return [*runs, _Run(slice(first * size, (first + 1) * size), stop - first)] if stop else runs


def _dense(slot: int, spec: Operand, order: Shape) -> Operand:
    steps = dense_strides(tuple(spec.shape[axis] for axis in order), spec.dtype.itemsize)
    strides = tuple(steps[order.index(axis)] for axis in range(len(order)))
    return Operand.made(slot, spec.shape, strides, spec.dtype)


def _needs_packing(x: Operand, order: Shape | None) -> bool:
    """Whether to close its gaps in a copy of their own: a transpose would move its elements one by one."""
    own, size = memory_order(x), x.dtype.itemsize
    if order is None or x.strides[own[-1]] == size or (x.strides[own[-1]] == -size and own[-1] != order[-1]):
        return False
    return [a for a in order if x.shape[a] > 1] != [a for a in own if x.shape[a] > 1]


def _program(
    lower: Lower, part: Problem, arrays: Sequence[Operand], repack: Repack, first_buffer: int
) -> list[Step]:
    """After the slots of the call's arrays come a buffer for each operand, and one to pack inputs in."""
    before, after, views = [], [], []
    for place, (own, order) in enumerate(zip(arrays, repack.orders)):
        views.append(view := own if order is None else _dense(first_buffer + place, own, order))
        if order is None:
            continue
        if place >= len(part.inputs):
            after += copy(view, own)
        elif _needs_packing(own, order):
            packed = _dense(first_buffer + len(arrays), own, memory_order(own))
            before += [*copy(own, packed), *copy(packed, view)]
        else:
            before += copy(own, view)
    return [*before, *lower(part, *views), *after]


def repacked(lower: Lower, problem: Problem, operands: Sequence[Operand], repack: Repack) -> Step:
    def piece(region: Region) -> tuple[Problem, list[Operand]]:
        part, needs = problem.restrict(region)
        return part, list(map(Operand.alone, map(Operand.cut, operands, (*needs, *[region] * len(operands)))))

    slots = 1 + max(array.slot for array in operands)
    parts, buffers = [], [0] * (len(operands) + 1)
    for runs in itertools.product(*map(_runs, operands[-1].shape, repack.sizes, repack.alike)):
        region, repeats = tuple(run.first for run in runs), []
        part, arrays = piece(region)
        for axis, (first, count) in enumerate(runs):
            if count > 1:
                following = slice(first.stop, 2 * first.stop - first.start)
                _, moved = piece((*region[:axis], following, *region[axis + 1 :]))
                moves = {old.slot: new.offset - old.offset for old, new in zip(arrays, moved)}
                repeats.append(Repeat(count, [moves.get(slot, 0) for slot in range(slots)]))
        parts.append(Part(_program(lower, part, arrays, repack, slots), repeats[::-1]))
        for place, (array, order) in enumerate(zip(arrays, repack.orders)):
            for used in ([place] if order else []) + [-1] * _needs_packing(array, order):
                buffers[used] = maximum(buffers[used], array.nbytes)
    return batch(parts, slots, buffers)
