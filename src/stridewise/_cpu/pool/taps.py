"""Pooling with vectors along the taps of one window, for long windows such as those of global pooling."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from stridewise._cpu.pool.job import Axis, Job, dot, each_place, finished, image_offset, pooled_offsets
from stridewise._cpu.pool.reducers import Probed, Reducer, State, Sum, choose, fold, looped
from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    any_of,
    as_value,
    constant,
    cover,
    i32,
    i64,
    iota,
    is_nan,
    kernel,
    loop,
    maximum,
    minimum,
    select,
    when,
    widen,
)


def _pool_window(
    job: Job,
    reducer: Reducer,
    axes: Sequence[Axis],
    reads: Sequence[Run],
    counts: Sequence[Int],
    channels: int,
    pixels: int,
    is_long: bool,
) -> State:
    """The state of each channel of one window, whose rows are read `pixels` at a time."""
    held, taps = pixels * channels, as_value(reads[-1].taps)
    lanes = 1 << (held - 1).bit_length()  # LLVM keeps no other vector in registers through a loop
    pixel = np.arange(lanes) // channels
    whole = (taps - 1) // pixels if is_long else 0  # vectors before the last, which may be cut short
    rest = (taps - whole * pixels).wrap(i32)

    def read(outer: Sequence[Int], count: Value | None, vector: Int) -> State:
        def code() -> Value:
            first = as_value(job.code_of(axes, reads, [*outer, vector * pixels])).wrap(job.code)
            return first + constant(pixel, job.code) * as_value(axes[-1].step).wrap(job.code)

        source = job.image + image_offset(axes, reads, [*outer, vector * pixels])
        job.prefetch(source, lanes * job.dtype.itemsize, 1)
        return reducer.of(
            widen(source.load(job.dtype, held if count is None else lanes, count=count), lanes), code
        )

    def read_row(*outer: Int) -> State:
        last = choose(constant(pixel, i32) < rest, read(outer, rest * channels, whole), reducer.empty(lanes))
        if not is_long:
            return last
        return reducer.join(fold(reducer, lanes, [whole], functools.partial(read, outer, None)), last)

    state = fold(reducer, lanes, counts, read_row)
    if isinstance(reducer, Sum):
        used = min(reads[-1].taps, pixels) if isinstance(reads[-1].taps, int) else pixels
        strands = [
            tuple(part[at : at + channels] for part in state) for at in range(0, used * channels, channels)
        ]
        return functools.reduce(reducer.join, strands)
    state = tuple(part[:held] for part in state)
    while (half := state[0].lanes // 2) >= channels:
        state = reducer.merge(tuple(part[:half] for part in state), tuple(part[half:] for part in state))
    return state


@kernel
def pool_taps(
    tasks: Tasks, job: Job, axes: Sequence[Axis], channel: Axis, *, channels: int, pixels: int, is_long: bool
) -> None:
    """A task is one window. The last of `axes` has no dilation, and its pixels lie side by side."""
    for outputs in each_place([axis.results for axis in axes], tasks):
        reads = [axis.windows.reads(output) for axis, output in zip(axes, outputs)]
        offsets, divisor = pooled_offsets(axes, outputs), job.divisor_of(axes, outputs)
        index = job.first_index(axes, reads) + dot([iota(channels, i64)], [channel.step])
        state = _pool_window(
            job, job.quick, axes, reads, [run.taps for run in reads[:-1]], channels, pixels, is_long
        )
        job.store(state, offsets, channel, index, divisor)
        if isinstance(job.quick, Probed):
            unsure = is_nan(state[-1])
            if job.indices is None:
                unsure |= state[0] == 0  # its sign depends on the order of the taps
            with when(any_of(unsure)):
                state = _pool_window(
                    job, job.exact, axes, reads, looped(reads[:-1]), channels, pixels, is_long
                )
                job.store(state, offsets, channel, index, divisor)


def _share(job: Job, axes: Sequence[Axis], readers: Sequence[Run], output: Int, *taps: Int) -> State:
    outputs = [*(run.first + tap * run.gap for run, tap in zip(readers, reversed(taps))), output]
    value = (job.pooled + pooled_offsets(axes, outputs)[0]).load(job.dtype).to(job.compute)
    return job.sum.of(job.divided(value, job.divisor_of(axes, outputs)))


def _sum_row(
    job: Job,
    axes: Sequence[Axis],
    readers: Sequence[Run],
    sums: Sequence[Pointer],
    start: Int,
    length: Int,
    lanes: int,
) -> None:
    """Add each column of windows onto its taps, for `length` positions of a row from `start`."""
    windows = axes[-1].windows
    for at in loop(0, length, lanes):
        job.store_sums(sums, at, job.sum.empty(lanes))
    last = windows.readers(start + length - 1)
    for output in loop(windows.readers(start).first, last.first + last.taps):
        share = functools.partial(_share, job, axes, readers, output)
        column = fold(job.sum, 1, [run.taps for run in reversed(readers)], share)
        reads = windows.reads(output)
        first, stop = maximum(reads.first - start, 0), minimum(reads.first + reads.taps - start, length)
        for at in loop(first & -lanes, stop, lanes):  # aligned, so that each load finds the last store
            place = at.wrap(i32) + iota(lanes)
            is_tap = (place >= first.wrap(i32)) & (place < stop.wrap(i32))
            term = tuple(select(is_tap, part, job.nothing) for part in column)
            job.store_sums(sums, at, job.sum.join(job.load_sums(sums, at, lanes), term))


@kernel
def spread_taps(
    tasks: Tasks,
    job: Job,
    outer: Sequence[Axis],
    row: Axis,
    tiles: Int,
    tile: Value,
    sums: Sequence[Pointer],
    *,
    lanes: int,
    overlaps: bool,
) -> None:
    """The gradient of an average. A task is a tile of a row; it often has the sums of the row before."""
    summed_for = [Var(-1) for _ in range(2 * len(outer) + 1)]
    for part, *places in each_place([tiles, *(axis.results for axis in outer)], tasks):
        readers = [axis.windows.readers(place + axis.shift) for axis, place in zip(outer, places)]
        left = minimum(part * tile, row.results - tile)
        wanted = [left, *(number for run in readers for number in (run.first, run.taps))]
        with when(functools.reduce(operator.or_, [held.value != n for held, n in zip(summed_for, wanted)])):
            for held, number in zip(summed_for, wanted):
                held.value = number
            _sum_row(job, [*outer, row], readers, sums, left + row.shift, tile, lanes)
        result = job.image + dot([*places, left], [axis.image for axis in (*outer, row)])
        for at in cover(tile, lanes):
            total = job.sum.result(job.load_sums(sums, at, lanes))
            job.put(result + at * row.image, finished(total, overlaps), job.dtype, row.image)
