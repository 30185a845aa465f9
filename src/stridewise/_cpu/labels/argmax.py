"""The best class of resized scores, which are never held whole.

A task is a tile of the labels. It runs the resize's own steps on one class after another, into scratch, and
keeps the best so far; so the scores have the very bits that `resize` gives, in every arithmetic.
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
    Operand,
    Pointer,
    Scratch,
    Span,
    Step,
    Tasks,
    Value,
    Work,
    f32,
    i64,
    is_half,
    is_nan,
    kernel,
    loop,
    select,
    splat,
    target,
)
from stridewise._jit.steps import packed
from stridewise._problems.labels import ResizeArgmax
from stridewise._runtime.batch import addresses_of, run_steps
from stridewise._runtime.program import program_words, tables_of

_TILE = 1 << 16  # outputs, so that a class's scores, the best scores and the labels stay in the L2 cache
_LEAST_TILE = 1 << 10  # smaller ones would mostly read the same inputs
_MOST_TILES = 2048  # past this many, tiles grow: each is planned in Python
_TASK_BYTES = 32 << 20  # of scores that a tile may read, so that threads share a shrink and Ctrl-C stops it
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


def _compete(span: Span, memory: Memory, label: Value, dtype: DType, labels: DType) -> None:
    scores, best = span.load(memory.scores, dtype), span.load(memory.best, dtype)
    new, old = (v.to(f32) if is_half(dtype) else v for v in (scores, best))
    wins = (~(new <= old) & ~is_nan(old) if dtypes.is_float(dtype) else new > old) | (label == 0)
    span.store(memory.best, select(wins, scores, best), dtype)
    span.store(
        memory.labels, select(wins, splat(label.wrap(labels), span.lanes), span.load(memory.labels, labels))
    )


@kernel
def _argmax(
    tasks: Tasks,
    inputs: list[Pointer],
    y: Pointer,
    tiles: Pointer,
    steps: Pointer,
    classes: Value,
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
        for label in loop(classes):
            sources = [x + offset + label * step for x, offset, step in zip(inputs, offsets, class_strides)]
            run_steps(steps + tile.resizes, addresses_of((*sources, memory.scores)), memory.steps)
            for at in loop(0, tile.outputs, lanes):
                _compete(Span(at, lanes), memory, label, dtype, labels)
        run_steps(steps + tile.stores, addresses_of((memory.labels, y + tile.y_offset)), memory.steps)


def _dense(slot: int, shape: Shape, dtype: DType) -> Operand:
    return Operand.made(slot, shape, dense_strides(shape, dtype.itemsize), dtype)


def _tile_shape(shape: Shape, resized: set[int], read: int) -> list[int]:
    """Halves batch axes first, then the longest of the others, so that tiles share few inputs."""
    tile, outputs = list(shape), math.prod(shape)
    most = max(min(_TILE, max(outputs * _TASK_BYTES // read, _LEAST_TILE)), outputs // _MOST_TILES)
    weights = [1.0] * (len(shape) - 1) + [16 / _ROW]
    while math.prod(tile) > most:
        cuttable = (axis for axis in range(len(tile)) if tile[axis] > 1)
        axis = max(cuttable, key=lambda a: (a not in resized and a < max(resized), tile[a] * weights[a]))
        tile[axis] = -(-tile[axis] // 2)
    return tile


def lower_argmax(problem: ResizeArgmax, inputs: Sequence[Operand], y: Operand) -> Step:
    x, resize, channel = inputs[0], problem.resize, problem.channel
    classes = x.shape[channel]
    tile = _tile_shape(y.shape, {axis - (axis > channel) for axis, _ in resize.passes}, max(x.nbytes, 1))
    labels = dtypes.native(y.dtype)
    cuts = [[slice(at, min(at + side, n)) for at in range(0, n, side)] for n, side in zip(y.shape, tile)]
    records, steps, lowered = [], [], {}
    words: list[int] = []
    for region in itertools.product(*cuts):
        part, needs = problem.scores.restrict((*region[:channel], slice(0, 1), *region[channel:]))
        if part not in lowered:
            shape, places = region_shape(region), []
            operands = (
                *[Operand.made(n, part.inputs[n].shape, a.strides, a.dtype) for n, a in enumerate(inputs)],
                _dense(len(inputs), part.outputs[0].shape, resize.dtype),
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
    sizes = [(math.prod(tile) + CACHE_LINE) * d.itemsize for d in (resize.dtype, resize.dtype, labels)]
    memory = Memory._make(map(Scratch, (*sizes, max(step.scratch for step in steps))))
    work = Work(len(records), 4 * classes * y.size * resize.dtype.itemsize + x.nbytes)
    tables = np.array(records, i64), packed(words)
    whole = _argmax(
        work,
        list(inputs),
        y,
        *tables,
        classes,
        [array.strides[channel] * (array.shape[channel] > 1) for array in inputs],
        memory,
        dtype=resize.dtype,
        labels=labels,
        lanes=lanes,
    )
    whole.tables.extend(tables_of(steps))
    return whole
