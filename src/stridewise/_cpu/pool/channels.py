"""Pooling with vectors along an axis that is not pooled. It can do any window that is not wide."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import Axis, each_place, image_offset, unrolled
from stridewise._cpu.pool.formulas import STRANDS, Average, Maximum
from stridewise._cpu.pool.geometry import Geometry
from stridewise._cpu.pool.reducers import Reducer, State, usual_counts
from stridewise._cpu.pool.windows import Run
from stridewise._geometry.spec import Shape
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Step,
    Tasks,
    Value,
    Work,
    clamp,
    cover,
    fitting_lanes,
    kernel,
    known_if,
    minimum,
    select,
    target,
)
from stridewise._jit.barrier import anchored
from stridewise._runtime.tuning import choose

SLAB_BYTES = 4096  # of one pixel's channels, in a task
_TASK_BYTES = 16 << 20  # under a window
_UNROLLED_TAPS = 27


@kernel
def pool_channels(
    tasks: Tasks,
    arrays: Arrays,
    formula: Maximum | Average,
    axes: Sequence[Axis],
    channel: Axis,
    slabs: Int,
    slab: Int,
    *,
    lanes: int,
    nesting: Shape,
    has_strands: bool,
) -> None:
    """A task is one window of a slab of channels. `nesting` orders the tasks, and not the taps."""

    size = axes[-1].windows.size
    is_broad = isinstance(size, int) and size > 2  # then a pointer for each tap would not fit the registers

    def window(reducer: Reducer, reads: Sequence[Run], counts: Sequence[Int], at: Int) -> State:
        def read(*taps: Int) -> State:
            start = arrays.image.start + image_offset(axes, reads, [*taps[:-1], 0]) + at * channel.image
            offset = taps[-1] * reads[-1].gap * axes[-1].image
            if isinstance(taps[-1], int) and isinstance(offset, Value) and is_broad:
                start, offset = anchored(start), anchored(offset) if taps[-1] else 0
            value = arrays.image._replace(start=start).load(offset, lanes, channel.image)
            if isinstance(formula, Maximum) and formula.numbering.repeats_edge:  # the first place wins
                taps = tuple(select(tap == 0, 0, tap + run.skipped) for tap, run in zip(taps, reads))
            return reducer.moved(reducer.of(value), axes, taps)

        if isinstance(formula, Maximum):
            return reducer.checked(reducer.fold(lanes, counts, read))
        *outer, last = counts
        if not has_strands:
            return reducer.fold(lanes, [last, *outer], lambda strand, *taps: read(*taps, strand))
        nest = [minimum(last, STRANDS), *outer, lambda strand, *_: (last - strand + STRANDS - 1) // STRANDS]
        return reducer.fold(lanes, nest, lambda strand, *taps: read(*taps[:-1], strand + taps[-1] * STRANDS))

    for part, *places in each_place([slabs, *(axes[n].results for n in nesting)], tasks):
        outputs = [places[nesting.index(n)] for n in range(len(axes))]
        reads = [axis.reads(output) for axis, output in zip(axes, outputs)]
        for usual in usual_counts(reads):
            for at in cover(minimum((part + 1) * slab, channel.results), lanes, part * slab):
                for reducer in formula.attempts(lanes, in_order=True):
                    counts = [run.count for run in reads] if reducer.is_rare else usual
                    state = window(reducer, reads, counts, at)
                    each_lane = [*outputs, channel.lanes_from(at, range(lanes))]
                    results = formula.results(state, [*axes, channel], each_lane)
                    arrays.store_pooled(results, [*axes, channel], [*outputs, at])


def _registers(geometry: Geometry, lanes: int) -> tuple[int, ...]:
    """How many registers a vector may fill without spilling its states. Several hide a window's latency."""
    arrays = geometry.arrays
    if arrays.indices is None:
        return 4, 2
    if arrays.is_large and lanes * arrays.sizes[0] < CACHE_LINE:
        return (2,)  # only whole cache lines can stream
    is_unrolled = math.prod(axis.windows.size for axis in geometry.spatial) <= _UNROLLED_TAPS
    return (4, 2)[is_unrolled + (target().registers < 32) :]


def plan(geometry: Geometry, formula: Maximum | Average) -> Step:
    arrays, size, register = geometry.arrays, geometry.arrays.sizes[0], formula.register
    batch, channel, most = geometry.along_batch(register)
    is_dense, count = channel.image == size, channel.results
    wider = [most * n for n in _registers(geometry, most)] if is_dense and channel.pooled == size else []
    lanes = next((n for n in wider if -count % n * 8 <= count >= n), None) or fitting_lanes(count, most)
    slab = clamp(_TASK_BYTES // geometry.taps, lanes * size, SLAB_BYTES * is_dense or lanes * size) // size
    slab -= slab % lanes
    axes, slabs = [*batch, *geometry.spatial], -(-count // slab)
    nesting = (*range(len(batch)), *sorted(range(len(batch), len(axes)), key=lambda n: -abs(axes[n].image)))
    idle = register // min(lanes, register) if is_dense else register
    cost, tuned = geometry.cost(geometry.taps * idle), arrays.tuned(backward=False, streams=True)
    if tuned.pooled.streams and not choose(
        "pool", (True, False), cost, lanes, formula.has_pairs, bool(count > 4 * lanes)
    ):
        tuned = tuned._replace(image=arrays.image)  # some processors do better with only their own prefetches
    return pool_channels(
        Work(slabs * math.prod(axis.results for axis in axes), cost),
        tuned,
        formula,
        unrolled(axes, _UNROLLED_TAPS * is_dense),
        channel.compiled(sizes=arrays.sizes),
        known_if(slabs, 1),
        slab,
        lanes=lanes,
        nesting=nesting,
        has_strands=isinstance(formula, Average) and geometry.row.windows.size > STRANDS,
    )
