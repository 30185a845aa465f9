"""Pooling with vectors along an axis that is not pooled. These two kernels can do any problem."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from stridewise._cpu.pool.job import (
    Axis,
    Job,
    dot,
    each_place,
    finished,
    image_offset,
    narrowed,
    pooled_offsets,
)
from stridewise._cpu.pool.reducers import STRANDS, Probed, Reducer, State, Sum, fold, looped, tap_counts
from stridewise._cpu.pool.windows import Run, Sliding
from stridewise._geometry.spec import Shape
from stridewise._jit import (
    Int,
    Tasks,
    Value,
    any_of,
    as_value,
    clamp,
    cover,
    i64,
    iota,
    is_nan,
    kernel,
    minimum,
    select,
    when,
)


def _vectors(channel: Axis, slab: Int, part: Int, lanes: int) -> Iterator[Any]:
    return cover(minimum((part + 1) * slab, channel.results), lanes, part * slab)


def _each_place(slabs: Int, axes: Sequence[Axis], walk: Shape, tasks: Tasks) -> Iterator[list[Any]]:
    """A slab and a place along each axis. `walk` nests the axes, whatever order a window's taps come in."""
    for part, *places in each_place([slabs, *(axes[n].results for n in walk)], tasks):
        yield [part, *(places[walk.index(n)] for n in range(len(axes)))]


def _pool_window(
    job: Job,
    reducer: Reducer,
    axes: Sequence[Axis],
    reads: Sequence[Run],
    counts: Sequence[Any],
    channel: Axis,
    at: Int,
    lanes: int,
    has_strands: bool,
) -> State:
    def read(*taps: Int) -> State:
        source = job.image + at * channel.image + image_offset(axes, reads, taps)
        value = job.load(source, job.dtype, lanes, channel.image)
        return reducer.of(value, lambda: job.code_of(axes, reads, taps))

    if not isinstance(reducer, Sum):
        return fold(reducer, lanes, counts, read)
    *outer, last = counts
    if not has_strands:
        return fold(reducer, lanes, [last, *outer], lambda strand, *taps: read(*taps, strand))
    nest = [minimum(last, STRANDS), *outer, lambda strand, *_: (last - strand + STRANDS - 1) // STRANDS]
    return fold(reducer, lanes, nest, lambda strand, *taps: read(*taps[:-1], strand + taps[-1] * STRANDS))


@kernel
def pool_channels(
    tasks: Tasks,
    job: Job,
    axes: Sequence[Axis],
    channel: Axis,
    slabs: Int,
    slab: Int,
    *,
    lanes: int,
    walk: Shape,
    has_strands: bool,
) -> None:
    """A task is one window of a slab of channels."""
    for part, *outputs in _each_place(slabs, axes, walk, tasks):
        reads = [axis.windows.reads(output) for axis, output in zip(axes, outputs)]
        divisor = job.divisor_of(axes, outputs)
        for counts in tap_counts(reads):
            for at in _vectors(channel, slab, part, lanes):
                offsets = pooled_offsets([*axes, channel], [*outputs, at])
                index = job.first_index(axes, reads) + dot([at + iota(lanes, i64)], [channel.step])
                state = _pool_window(job, job.quick, axes, reads, counts, channel, at, lanes, has_strands)
                job.store(state, offsets, channel, index, divisor)
                if isinstance(job.quick, Probed):
                    with when(any_of(is_nan(state[-1]))):
                        state = _pool_window(
                            job, job.exact, axes, reads, looped(reads), channel, at, lanes, False
                        )
                        job.store(state, offsets, channel, index, divisor)


def _names(
    job: Job, axes: Sequence[Axis], outputs: Sequence[Int], positions: Sequence[Any], index: Value
) -> Any:
    """Whether the indices of these windows name these positions."""
    index = narrowed(index, job.code)
    if job.repeats_edge:  # several places may name one position
        tests = []
        for axis, output, position in zip(axes, outputs, positions):
            if isinstance(windows := axis.windows, Sliding):
                place = index.wrap(i64) // axis.step % windows.size
                tests.append(clamp(windows.start(output) + place, 0, windows.length - 1) == position)
        return functools.reduce(lambda a, b: a & b, tests)
    if not job.by_position:
        positions = [axis.windows.place(o, p) for axis, o, p in zip(axes[:-1], outputs, positions)] + [
            positions[-1]
        ]
    steps = [axis.step for axis in axes]
    first = as_value(job.offset + dot(positions[:-1], steps)).wrap(job.code)
    return index == first + as_value(dot(positions[-1:], steps[-1:])).wrap(job.code)


def _share(
    job: Job,
    axes: Sequence[Axis],
    positions: Sequence[Any],
    readers: Sequence[Run],
    at: Int,
    lanes: int,
    *taps: Int,
) -> State:
    """What one window gives to a vector of channels; the channel axis is the last of `axes`."""
    outputs = [*(run.first + tap * run.gap for run, tap in zip(readers, reversed(taps))), at]
    offset, index_offset = pooled_offsets(axes, outputs)
    value = job.load(job.pooled + offset, job.dtype, lanes, axes[-1].pooled).to(job.compute)
    if job.indices is None:
        return job.sum.of(job.divided(value, job.divisor_of(axes, outputs)))
    index = job.load(job.indices + index_offset, job.index_dtype, lanes, axes[-1].indices)
    return (
        select(_names(job, axes, outputs, [*positions, at + iota(lanes, i64)], index), value, job.nothing),
    )


@kernel
def spread_channels(
    tasks: Tasks,
    job: Job,
    axes: Sequence[Axis],
    channel: Axis,
    slabs: Int,
    slab: Int,
    *,
    lanes: int,
    walk: Shape,
    overlaps: bool,
) -> None:
    """The backward pass. A task is one position of a slab of channels, which sums over its windows.

    Every backward kernel that gathers nests that sum with the last spatial axis outermost.
    """
    for part, *places in _each_place(slabs, axes, walk, tasks):
        positions = [place + axis.shift for axis, place in zip(axes, places)]
        readers = [axis.windows.readers(position) for axis, position in zip(axes, positions)]
        result = job.image + dot(places, [axis.image for axis in axes])
        for counts in tap_counts(readers):
            for at in _vectors(channel, slab, part, lanes):
                share = functools.partial(_share, job, [*axes, channel], positions, readers, at, lanes)
                total = job.sum.result(fold(job.sum, lanes, counts[::-1], share))
                job.put(result + at * channel.image, finished(total, overlaps), job.dtype, channel.image)
