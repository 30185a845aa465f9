"""From a resize to a step: the sliding axis, the chain of stages, and their scratch."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

from stridewise._cpu.resize.across import Rows
from stridewise._cpu.resize.axes import Axis, Layout, cost_of
from stridewise._cpu.resize.chain import Rearrangement, Stage, ring_slots, slab_pitch
from stridewise._cpu.resize.choice import SlabPass, row_lanes, stage_for
from stridewise._cpu.resize.moves import SHORT_STRIDE, move
from stridewise._cpu.resize.pipeline import Variant, resize
from stridewise._cpu.resize.signals import Signals
from stridewise._cpu.resize.stream import STREAM_TABLE_BYTES, Stream
from stridewise._cpu.resize.sums import Passes, Sum, sums_of
from stridewise._cpu.resize.tiles import tiled
from stridewise._cpu.resize.traffic import Runs, traffic_for
from stridewise._geometry.tables import Table
from stridewise._jit import DType, Operand, Scratch, Step, Work, maximum, minimum, target
from stridewise._problems.resize import Resize

_SHORTEST_RUN = 8  # an array with fewer elements side by side passes through scratch
_LONG_SLAB, _LARGE_IMAGE = 256, 2**18  # elements
_SMALL_SLAB, _SMALL_GROUP = 4096, 8


def _sliding_axis(axes: Sequence[Axis], passes: Passes) -> int:
    """The outermost axis with a pass, if its slabs are long enough to be blended one by one.

    Picks need no slab to be held, so they slide as far inside as they can.
    """
    places = sorted(place for place, _ in passes)
    for place in reversed(places[: 1 if passes[0][1].words else max(len(places) - 1, 1)]):
        inner = math.prod([minimum(axis.reads, axis.writes) for axis in axes[place + 1 :]])
        if inner >= min(row_lanes(passes[0][1]), 64):
            return place
        # Or else a large image would be a single task, and might lie whole in scratch.
        longest = math.prod([maximum(axis.reads, axis.writes) for axis in axes[place + 1 :]])
        if longest >= _LONG_SLAB and longest * axes[place].reads > _LARGE_IMAGE:
            return place
    return places[0] - 1


def _dense_from(lengths: Sequence[int], strides: Sequence[int], size: int) -> int:
    """The axis from which on a slab is contiguous."""
    for place in reversed(range(1, len(lengths))):
        if strides[place] != size and lengths[place] != 1:
            return place + 1
        size *= lengths[place]
    return 1


def _stages(layout: Layout, passes: Passes, slide: int, dense: int, y_dense: int) -> list[Stage]:
    axes, source, result = layout.axes[slide:], passes[0][1].source, passes[-1][1].result
    if not passes[0][1].words and len(passes) > 1:  # picking slabs takes no stage
        places = [place for place, _ in passes if place > slide]
        passes = tuple(zip(places, [sum for _, sum in passes[-len(places) :]]))  # the last may cast
    shape, last = [axis.reads for axis in axes], [axis.writes for axis in axes]
    if slide not in dict(passes):
        shape[0] = last[0]
    images = math.prod([axis.writes for axis in layout.axes[:slide]])
    stages: list[Stage] = []
    if dense > 1 and math.prod(shape[dense:]) < _SHORTEST_RUN:
        is_last_apart = dense >= len(axes) - 1
        strides = [
            int(a.x_stride) if is_last_apart and abs(a.x_stride) <= SHORT_STRIDE else 0 for a in axes[-2:]
        ]
        stages, dense = [move(source, shape, strides)], 1
    scatters = y_dense > 1 and math.prod(last[y_dense:]) < _SHORTEST_RUN
    for left, (place, sum) in enumerate(passes, 1 - len(passes)):
        table, place = layout.tables[place], place - slide
        before, shape = shape, [*shape[:place], last[place], *shape[place + 1 :]]
        dense = dense if left or scatters else max(dense, y_dense)
        stages.append(
            stage_for(SlabPass(place, sum, table, before, shape, images, layout.keeps_widths, dense))
        )
        dense = 1
    return [*stages, move(result, shape)] if scatters else stages


def _sizes(
    stages: Sequence[Stage], axes: Sequence[Axis], taps: Mapping[int, Table], slide: int
) -> tuple[list[int], list[int]]:
    """The bytes of each stage's table, and of one slab of its result."""
    shape, tables, slabs = [axis.reads for axis in axes], [], []
    for stage in stages:
        size = 0
        if not isinstance(stage, Rearrangement):
            shape[stage.axis] = axes[stage.axis].writes
            size = stage.table_bytes(shape, taps[slide + stage.axis])
        tables.append(size)
        slabs.append(slab_pitch(math.prod(shape[1:]) * stage.result.itemsize))
    return tables, slabs


def _band(axes: Sequence[Axis], passes: Passes, slide: int) -> int:
    """The slabs of a task. Each run of tasks fills the ring anew, so a task does twice that work."""
    places = [place for place, _ in passes]
    if slide not in places[1:]:
        return 1
    axis, ring_share = axes[slide], cost_of(axes, passes[: places.index(slide)]) / cost_of(axes, passes)
    fills = math.floor(axis.reads / (2 * ring_share * axis.width))
    return -(
        -axis.outputs // maximum(fills - fills % 2, minimum(fills + 1, 2))
    )  # two threads share it evenly


def sums_in(problem: Resize, source: DType, result: DType) -> tuple[Sum, ...]:
    arithmetic = problem.arithmetic
    if arithmetic.factor != 1:
        arithmetic = arithmetic._replace(factor=0.0)
    long_weights = any([taps.sampling.filter.weights == "fixed" for _, taps in problem.passes])
    return sums_of(arithmetic, len(problem.passes), source, result, long_weights, target())


def schedule(layout: Layout, passes: Passes, x: Operand, y: Operand) -> Step:
    slide, result = _sliding_axis(layout.axes, passes), y.dtype
    axes = tiled(layout.axes, passes, slide, layout.tables)
    _, _, reads, writes, x_strides, y_strides, *_ = zip(*axes[slide:])
    x_dense = _dense_from(reads, x_strides, x.dtype.itemsize)
    y_dense = _dense_from(writes, y_strides, result.itemsize)
    stages = _stages(layout._replace(axes=axes), passes, slide, x_dense, y_dense)

    tables, slabs = _sizes(stages, axes[slide:], layout.tables, slide)
    group = max(
        [1 if isinstance(s, Rows | Signals | Rearrangement) or s.together else s.rows for s in stages]
    )
    if is_small := slide not in layout.tables and functools.reduce(maximum, slabs) <= _SMALL_SLAB:
        group = max(group, _SMALL_GROUP)
    run = math.prod(reads[x_dense:]) * x.dtype.itemsize
    runs = Runs(run, x_dense > 1 or x_strides[0] > run, math.prod(writes[y_dense:]) * result.itemsize)
    traffic = traffic_for(axes, passes, runs, is_small, tuple([type(stage).__name__ for stage in stages]))
    if traffic.streams:
        stages, tables, slabs = [*stages, Stream(result, y_dense)], [*tables, STREAM_TABLE_BYTES], [*slabs, 0]
    slots = [group] * (len(stages) - 1) + [0]
    for at, stage in enumerate(stages[1:]):
        if isinstance(stage, Rows) and not stage.axis:
            slots[at] = ring_slots(axes[slide].width, group)
    memory = [(Scratch(table), Scratch(slab * count)) for table, slab, count in zip(tables, slabs, slots)]

    tiles = math.prod([-(-axis.outputs // axis.writes) for axis in axes[slide + 1 :]])
    images, band = math.prod([axis.outputs for axis in axes[:slide]]), _band(axes, passes, slide)
    work = Work(tiles * images * -(-axes[slide].outputs // band), tiles * cost_of(axes, passes))
    return resize(
        work, x, y, axes, memory, band, variant=Variant(passes, slide, tuple(stages), group, traffic[:2])
    )
