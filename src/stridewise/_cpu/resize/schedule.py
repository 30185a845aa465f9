"""From a resize's axes to a step: which axis slides, how slabs are tiled, and the chain of stages."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.resize.across import Move, Rows
from stridewise._cpu.resize.along import Windows
from stridewise._cpu.resize.choice import ROWS, row_lanes, rows_stage, stage_for
from stridewise._cpu.resize.pipeline import Sink, Stage, resize, ring_slots, slab_pitch
from stridewise._cpu.resize.sums import Sum, sums_of
from stridewise._cpu.resize.views import Axis
from stridewise._jit import Grid, Operand, Scratch, Step, Work, target
from stridewise._problems.resize import Resize

_TILE_BYTES = 512 << 10  # of scratch, so that it stays in the second cache
_SLAB_BYTES = 20 << 10
_SHORTEST_RUN = 8  # an array with fewer elements side by side passes through scratch


class Chain(NamedTuple):
    """The axes from the sliding one inward, and the passes in their order: each a place and a sum."""

    axes: list[Axis]
    passes: list[tuple[int, Sum]]


def axes_of(problem: Resize, x: Operand, y_strides: Sequence[int]) -> tuple[list[Axis], dict[int, Sum]]:
    """An Axis for each axis of `x`, and the sum of each that has a pass, in their order."""
    arithmetic = problem.arithmetic
    axes = [Axis(n, n, n, n, a, b) for n, a, b in zip(x.shape, x.strides, y_strides)]
    bits, long_weights = 0, False
    for place, taps in problem.passes:
        starts, weights, own = taps.table()
        outputs, width = weights.shape
        inputs = reads = taps.inputs
        if inputs > 64 and 8 * (span := starts.item(-1) + width - starts.item(0)) < 7 * inputs:
            reads = span
        bits = bits + own if arithmetic.kind == "wide" else 4 if arithmetic.kind == "truncated" else own
        long_weights |= taps.sampling.filter.weights == "fixed"
        scale = arithmetic.factor if arithmetic.factor != 1 else bits
        axes[place] = Axis(
            inputs, outputs, reads, outputs, x.strides[place], y_strides[place], starts, weights, width, scale
        )
    if arithmetic.factor != 1:
        arithmetic = arithmetic._replace(factor=0.0)
    sums = sums_of(arithmetic, len(problem.passes), x.dtype, problem.dtype, long_weights, target())
    return axes, {place: sum for (place, _), sum in zip(problem.passes, sums)}


def _scratch_bytes(axes: Sequence[Axis], passes: Sequence[tuple[int, Sum]]) -> tuple[int, int]:
    """Roughly: of the slabs between stages, and of tables."""
    shape, slabs, tables, size = [axis.reads for axis in axes], 0, 0, 0
    rows = 1
    for place, sum in passes:
        axis = axes[place]
        shape[place] = axis.writes
        if place and (pixel := math.prod(shape[place + 1 :])) < 64:
            rows = ROWS if place == 1 else rows
            tables += axis.writes * pixel * (16 + 4 * axis.width) if pixel < 16 else 0
    shape = [axis.reads for axis in axes]
    for place, sum in passes:
        slabs += size * (rows if place else ring_slots(axes[0].width, rows))
        shape[place] = axes[place].writes
        size = math.prod(shape[1:]) * sum.result.itemsize
    return slabs, tables


def _cut(axis: Axis, parts: int, shortest: int, p2, s2) -> Axis:
    """Into this many tiles, or fewer, so that they are long enough and overlap little."""
    n = min(axis.inputs, axis.outputs)
    parts = max(min(parts, n // shortest), min(p2, n // s2))
    if axis.starts is not None and axis.width > 1:
        parts = min(parts, axis.inputs // (4 * (axis.width - 1)))
    if parts <= 1:
        return axis
    reads = writes = -(-axis.outputs // parts)
    if axis.starts is not None:
        spans = axis.starts[writes - 1 :] - axis.starts[: axis.outputs - writes + 1]
        reads = min(int(spans.max()) + axis.width, axis.inputs)
    return axis._replace(reads=reads, writes=writes)


def tiled(chain: Chain) -> Chain:
    """Cut a slab's axes, outermost first: so that slabs stay in the first cache, and tables in the second."""
    axes, passes = chain
    size = min(passes[0][1].source.itemsize, passes[-1][1].result.itemsize)
    for place in range(1, len(axes)):
        slabs, tables = _scratch_bytes(axes, passes)
        if slabs <= _SLAB_BYTES and slabs + tables <= _TILE_BYTES:
            break
        inner = size * math.prod([axis.writes for axis in axes[place + 1 :]])
        axes[place] = _cut(
            axes[place],
            -(-slabs // (_SLAB_BYTES)),
            -(-4096 // inner),
            -(-(slabs + tables) // _TILE_BYTES),
            -(-256 // inner),
        )
    return chain


def slides(axes: Sequence[Axis], place: int, sum: Sum) -> bool:
    """Whether the slabs inside this axis are long enough to be blended one by one."""
    inner = math.prod([min(axis.inputs, axis.outputs) for axis in axes[place + 1 :]])
    return inner >= min(row_lanes(sum), 64)


def _dense_from(shape: Sequence[int], strides: Sequence[int], size: int) -> int:
    """The first axis of a slab from which on its elements lie side by side."""
    place = len(shape)
    while place > 1 and (strides[place - 1] == size or shape[place - 1] == 1):
        place -= 1
        size *= shape[place]
    return place


def _move(shape: Sequence[int], sum: Sum, source: bool) -> Move:
    inner = len(shape) - 1
    if inner > 1 and shape[inner] < min(shape[inner - 1], _SHORTEST_RUN):
        inner -= 1
    dtype = sum.source if source else sum.result
    return Move(dtype, dtype, inner)


def schedule(chain: Chain, batch: Grid, x: Operand, y: Operand, sink: Sink | None = None) -> Step:
    axes, passes = chain
    inputs, outputs, shape, writes, x_strides, y_strides, *_ = zip(*axes)
    if not passes[0][1].words and len(passes) > 1:  # picking slabs takes no stage
        passes = [each for each in passes if each[0]]
    shape = (outputs[0], *shape[1:])
    stages: list[Stage] = []
    tables, sizes, group, cost = [], [], 1, 0

    dense = _dense_from(shape, x_strides, x.dtype.itemsize)
    if dense > 1 and math.prod(shape[dense:]) < _SHORTEST_RUN:
        stages.append(_move(shape, passes[0][1], source=True))
        tables.append(0)
        sizes.append(math.prod(shape[1:]) * x.dtype.itemsize)
        dense = 1
    y_dense = 1 if sink else _dense_from(writes, y_strides, y.dtype.itemsize)
    scatters = y_dense > 1 and math.prod(writes[y_dense:]) < _SHORTEST_RUN

    for left, (place, sum) in enumerate(passes, 1 - len(passes)):
        axis = axes[place]
        before, shape = shape, (*shape[:place], axis.writes, *shape[place + 1 :])
        if not left and not scatters:
            dense = max(dense, y_dense)
        stage: Stage
        if place:
            stage = stage_for(place, sum, axis, before, shape, dense)
        else:
            stage = rows_stage(0, sum, axis, dense, math.prod(shape[dense:]))
        if type(stage) is Rows:
            tables.append(stage.entry_bytes * axis.width)
        else:
            group = group if stage.together else max(group, stage.rows)
            tables.append(
                stage.sections(math.prod(shape[stage.run :]), axis.width)[2] if type(stage) is Windows else 0
            )
        stages.append(stage)
        sizes.append(math.prod(shape[1:]) * sum.result.itemsize)
        cost += math.prod(shape[1:]) * (axis.width + 1) * sum.lane.itemsize
        dense = 1
    if scatters:
        stages.append(_move(shape, passes[-1][1], source=False))
        tables.append(0)
        sizes.append(0)

    if max(sizes) <= 4096 and axes[0].starts is None:
        group = 8
    slots = [group] * len(stages)
    slots[-1] *= sink is not None
    for at, stage in enumerate(stages[1:]):
        if type(stage) is Rows and not stage.axis:
            slots[at] = ring_slots(axes[0].width, group)
    memory = [(Scratch(table), Scratch(n * slab_pitch(size))) for table, size, n in zip(tables, sizes, slots)]
    tasks = batch.size * outputs[0] * math.prod([-(-n // tile) for n, tile in zip(outputs[1:], writes[1:])])
    work = Work(tasks, tasks * cost)
    return resize(work, x, y, batch, axes, memory, sink, stages=tuple(stages), group=group)
