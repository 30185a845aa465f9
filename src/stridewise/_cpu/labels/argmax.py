"""The best class of resized scores, which are never held whole.

A task is a tile of the labels. It runs the resize's own steps on one class after another, into scratch, and
keeps the best so far; so the scores have the very bits that `resize` gives, in every arithmetic. Where the
classes of an input lie side by side and it is not enlarged much, one run resizes all the classes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise import _cpu
from stridewise._cpu.transpose import copy
from stridewise._geometry import dtypes
from stridewise._geometry.spec import Shape, dense_strides, region_shape
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Operand,
    Pointer,
    Scratch,
    Span,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    f32,
    i64,
    is_half,
    is_nan,
    kernel,
    known_if,
    loop,
    select,
    splat,
    target,
    unrolled,
)
from stridewise._jit.steps import packed
from stridewise._problems.labels import ResizeArgmax
from stridewise._runtime.batch import addresses_of, run_steps
from stridewise._runtime.program import program_words, tables_of

_TILE = 1 << 16  # outputs, so that a class's scores, the best scores and the labels stay in the L2 cache
_LEAST_TILE = 1 << 10  # smaller ones would mostly read the same inputs
_MOST_TILES = 2048  # past this many, tiles grow: each is planned in Python
_TASK_BYTES = 32 << 20  # of scores that a tile may read, so that threads share a shrink and Ctrl-C stops it
_GROUP_TILES = 2  # the scores of all the classes take the room of this many tiles
_MOST_GROWTH = 4  # outputs for each input, past which a class is quicker to enlarge by itself
_ROW = 1024  # of the last axis, that a tile keeps whole


class Tile(NamedTuple):
    """A record of the kernel's table. Its two programs lie at these offsets in bytes.

    Each input's offset follows it.
    """

    y_offset: Any
    outputs: Any
    resizes: Any
    stores: Any


class Memory(NamedTuple):
    scores: Any
    best: Any
    labels: Any
    steps: Any


def _compete(span: Span, memory: Memory, first: Value, group: Int, dtype: DType, labels: DType) -> None:
    """The scores of a group of classes, from `first` on, against the best so far."""
    best, winners = Var(span.load(memory.best, dtype)), Var(span.load(memory.labels, labels))
    for member in unrolled(group):
        scores = span.load(memory.scores + member * dtype.itemsize, dtype, group * dtype.itemsize)
        new, old = (v.to(f32) if is_half(dtype) else v for v in (scores, best.value))
        wins = (~(new <= old) & ~is_nan(old) if dtypes.is_float(dtype) else new > old) | (first + member == 0)
        best.value = select(wins, scores, best.value)
        winners.value = select(wins, splat((first + member).wrap(labels), span.lanes), winners.value)
    span.store(memory.best, best.value, dtype)
    span.store(memory.labels, winners.value)


@kernel
def _argmax(
    tasks: Tasks,
    inputs: list[Pointer],
    y: Pointer,
    tiles: Pointer,
    steps: Pointer,
    classes: Value,
    group: Int,
    class_strides: list[Value],
    memory: Memory,
    *,
    dtype: DType,
    labels: DType,
    lanes: int,
) -> None:
    for task in tasks:
        size = len(Tile._fields) + len(inputs)
        record = [tiles.item(i64, task * size + at) for at in range(size)]
        tile, offsets = Tile._make(record[: -len(inputs)]), record[-len(inputs) :]
        for label in loop(0, classes, group):
            sources = [x + offset + label * step for x, offset, step in zip(inputs, offsets, class_strides)]
            run_steps(steps + tile.resizes, addresses_of((*sources, memory.scores)), memory.steps)
            for at in loop(0, tile.outputs, lanes):
                _compete(Span(at, lanes), memory, label, group, dtype, labels)
        run_steps(steps + tile.stores, addresses_of((memory.labels, y + tile.y_offset)), memory.steps)


def _dense(slot: int, shape: Shape, dtype: DType) -> Operand:
    return Operand.made(slot, shape, dense_strides(shape, dtype.itemsize), dtype)


def _scores(slot: int, tile: Shape, channel: int, group: int, dtype: DType) -> Operand:
    """The classes of a group lie side by side."""
    if group == 1:
        return _dense(slot, (*tile[:channel], 1, *tile[channel:]), dtype)
    *strides, step = dense_strides((*tile, group), dtype.itemsize)
    shape = (*tile[:channel], group, *tile[channel:])
    return Operand.made(slot, shape, (*strides[:channel], step, *strides[channel:]), dtype)


def _tile_shape(shape: Shape, resized: set[int], read: int, group: int) -> list[int]:
    """Halves batch axes first, then the longest of the others, so that tiles share few inputs."""
    tile, outputs = list(shape), math.prod(shape)
    most = min(_TILE, max(outputs * _TASK_BYTES // read, _LEAST_TILE), _TILE * _GROUP_TILES // group)
    most = max(most, outputs // _MOST_TILES, 1)
    weights = [1.0] * (len(shape) - 1) + [16 / _ROW]
    while math.prod(tile) > most:
        cuttable = (axis for axis in range(len(tile)) if tile[axis] > 1)
        axis = max(cuttable, key=lambda a: (a not in resized and a < max(resized), tile[a] * weights[a]))
        tile[axis] = -(-tile[axis] // 2)
    return tile


def lower_argmax(problem: ResizeArgmax, inputs: Sequence[Operand], y: Operand) -> Step:
    x, resize, channel = inputs[0], problem.resize, problem.channel
    classes = x.shape[channel]
    is_together = abs(x.strides[channel]) == x.dtype.itemsize and classes * y.size <= _MOST_GROWTH * x.size
    group = classes if is_together else 1
    resized = {axis - (axis > channel) for axis, _ in resize.passes}
    tile = _tile_shape(y.shape, resized, max(x.nbytes, 1), group)
    labels = dtypes.native(y.dtype)
    cuts = [[slice(at, min(at + side, n)) for at in range(0, n, side)] for n, side in zip(y.shape, tile)]
    records, steps, lowered = [], [], {}
    words: list[int] = []
    for region in itertools.product(*cuts):
        part, needs = problem.scores.restrict((*region[:channel], slice(0, group), *region[channel:]))
        if part not in lowered:
            shape, places = region_shape(region), []
            operands = (
                *[Operand.made(n, part.inputs[n].shape, a.strides, a.dtype) for n, a in enumerate(inputs)],
                _scores(len(inputs), shape, channel, group, resize.dtype),
            )
            for run in (
                _cpu.lower(part, operands),
                copy(_dense(0, shape, labels), Operand.made(1, shape, y.strides, y.dtype)),
            ):
                steps += run
                places.append(8 * len(words))
                words += program_words(run)
            lowered[part] = (math.prod(shape), *places)
        y_offset, *offsets = (
            sum(cut.start * s for cut, s in zip(box, a.strides))
            for box, a in ((region, y), *zip(needs, inputs))
        )
        records.append((*Tile(y_offset, *lowered[part]), *offsets))
    lanes = target().lanes(
        f32 if is_half(resize.dtype) else max(resize.dtype, labels, key=lambda d: d.itemsize)
    )
    size = resize.dtype.itemsize
    sizes = [(math.prod(tile) + CACHE_LINE) * each for each in (group * size, size, labels.itemsize)]
    memory = Memory._make(map(Scratch, (*sizes, max(step.scratch for step in steps))))
    work = Work(len(records), 4 * classes * y.size * resize.dtype.itemsize + x.nbytes)
    tables = np.array(records, i64), packed(words)
    whole = _argmax(
        work,
        list(inputs),
        y,
        *tables,
        classes,
        known_if(group, 1),
        [array.strides[channel] * (array.shape[channel] > 1) for array in inputs],
        memory,
        dtype=resize.dtype,
        labels=labels,
        lanes=lanes,
    )
    whole.tables.extend(tables_of(steps))
    return whole
