"""From a resize to a step: the sliding axis, the chain of stages, and their scratch."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

from stridewise._cpu.resize.across import Pixels, Rows
from stridewise._cpu.resize.along import Windows
from stridewise._cpu.resize.axes import Axis, Layout
from stridewise._cpu.resize.chain import Stage, ring_slots, slab_pitch
from stridewise._cpu.resize.choice import SlabPass, row_lanes, stage_for
from stridewise._cpu.resize.columns import Columns
from stridewise._cpu.resize.moves import SHORT_STRIDE, Move, Sift, move
from stridewise._cpu.resize.pipeline import Sink, Variant, resize
from stridewise._cpu.resize.sums import Sum, sums_of
from stridewise._cpu.resize.tiles import tiled
from stridewise._geometry.tables import Table
from stridewise._jit import DType, Operand, Scratch, Step, Work, maximum, minimum, target
from stridewise._problems.resize import Resize
from stridewise._runtime import machine

_SHORTEST_RUN = 8  # an array with fewer elements side by side passes through scratch
_SMALL_SLAB, _SMALL_GROUP = 4096, 8
_LONG_RUN = 4096  # in bytes: the hardware's own prefetching follows these well, unless they come from memory

Passes = Sequence[tuple[int, Sum]]  # the place of each pass's axis, and its sum


def _sliding_axis(axes: Sequence[Axis], passes: Passes, has_sink: bool) -> int:
    """The outermost axis with a pass, if its slabs are long enough to be blended one by one."""
    first = min(place for place, _ in passes)
    inner = math.prod([minimum(axis.reads, axis.writes) for axis in axes[first + 1 :]])
    return first if has_sink or inner >= min(row_lanes(passes[0][1]), 64) else first - 1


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
        places = [place for place, _ in passes if place != slide]
        passes = [
            (place, sum) for place, (_, sum) in zip(places, passes[-len(places) :])
        ]  # the last may cast
    shape, last = [axes[0].writes, *(axis.reads for axis in axes[1:])], [axis.writes for axis in axes]
    images = math.prod([axis.reads for axis in layout.axes[:slide]])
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
            stage_for(SlabPass(place, sum, table, before, shape, images, layout.is_gradient, dense))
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
        if not isinstance(stage, Move | Sift):
            shape[stage.axis] = axes[stage.axis].writes
            size = stage.table_bytes(shape, taps[slide + stage.axis])
        tables.append(size)
        slabs.append(slab_pitch(math.prod(shape[1:]) * stage.result.itemsize))
    return tables, slabs


def _cost(axes: Sequence[Axis], passes: Passes) -> int:
    shape, cost = [axis.reads for axis in axes], 0
    for place, sum in passes:
        shape[place] = axes[place].writes
        cost += math.prod(shape) * (axes[place].width + 1) * sum.lane.itemsize
    return cost


def _band(axes: Sequence[Axis], passes: Passes, slide: int) -> int:
    """The slabs of a task. Each run of tasks fills the ring anew, so a task does twice that work."""
    places = [place for place, _ in passes]
    if slide not in places[1:]:
        return 1
    axis, ring_share = axes[slide], _cost(axes, passes[: places.index(slide)]) / _cost(axes, passes)
    pairs = maximum(math.floor(axis.reads / (4 * ring_share * axis.width)), 1)
    return -(-axis.outputs // (2 * pairs))


def _is_large(axes: Sequence[Axis], source: DType, result: DType) -> bool:
    """Enough to gain by prefetching."""
    read = math.prod([axis.reads * axis.outputs // axis.writes for axis in axes]) * source.itemsize
    written = math.prod([axis.outputs for axis in axes]) * result.itemsize
    writes_far = written > machine.LARGE_RESULT_BYTES and machine.prefetches_from_last_cache()
    return writes_far or 2 * (read + written) > machine.STREAMING_BYTES


def sums_in(problem: Resize, source: DType, result: DType) -> tuple[Sum, ...]:
    arithmetic = problem.arithmetic
    if arithmetic.factor != 1:
        arithmetic = arithmetic._replace(factor=0.0)
    long_weights = any([taps.sampling.filter.weights == "fixed" for _, taps in problem.passes])
    return sums_of(arithmetic, len(problem.passes), source, result, long_weights, target())


def schedule(
    problem: Resize, layout: Layout, x: Operand, y: Operand, result: DType, sink: Sink | None = None
) -> Step:
    passes = tuple(zip(layout.tables, sums_in(problem, x.dtype, result)))
    slide = _sliding_axis(layout.axes, passes, sink is not None)
    axes = layout.axes if sink else tiled(layout.axes, passes, slide, layout.tables)
    _, _, reads, writes, x_strides, y_strides, *_ = zip(*axes[slide:])
    x_dense = _dense_from(reads, x_strides, x.dtype.itemsize)
    y_dense = 1 if sink else _dense_from(writes, y_strides, result.itemsize)
    stages = _stages(layout._replace(axes=axes), passes, slide, x_dense, y_dense)

    tables, slabs = _sizes(stages, axes[slide:], layout.tables, slide)
    group = max(
        [s.rows if isinstance(s, Pixels | Windows | Columns) and not s.together else 1 for s in stages]
    )
    if slide not in layout.tables and functools.reduce(maximum, slabs) <= _SMALL_SLAB:
        group, prefetches = max(group, _SMALL_GROUP), False
    else:
        prefetches = math.prod(reads[x_dense:]) * x.dtype.itemsize < _LONG_RUN or _is_large(
            axes, x.dtype, result
        )
    slots = [group] * (len(stages) - 1) + [group * (sink is not None)]
    for at, stage in enumerate(stages[1:]):
        if isinstance(stage, Rows) and not stage.axis:
            slots[at] = ring_slots(axes[slide].width, group)
    memory = [(Scratch(table), Scratch(slab * count)) for table, slab, count in zip(tables, slabs, slots)]

    tiles = math.prod([-(-axis.outputs // axis.writes) for axis in axes[slide + 1 :]])
    images, band = math.prod([axis.outputs for axis in axes[:slide]]), _band(axes, passes, slide)
    work = Work(tiles * images * -(-axes[slide].outputs // band), tiles * _cost(axes, passes))
    return resize(
        work, x, y, axes, memory, sink, band, variant=Variant(passes, slide, tuple(stages), group, prefetches)
    )
