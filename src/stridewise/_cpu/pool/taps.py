"""Pooling with vectors along the taps of one window, for long windows such as those of global pooling."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from stridewise._cpu.pool.job import Axis, Job, dot, each_place, image_offset, pooled_offsets
from stridewise._cpu.pool.reducers import ProbedMax, Reducer, State, Sum, choose, fold, looped
from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    Int,
    Tasks,
    Value,
    any_of,
    as_value,
    constant,
    i32,
    i64,
    iota,
    is_nan,
    kernel,
    when,
)


def _pool_window(
    job: Job,
    reducer: Reducer,
    axes: Sequence[Axis],
    reads: Sequence[Run],
    channels: int,
    pixels: int,
    is_long: bool,
) -> State:
    """The state of each channel of one window, whose rows are read `pixels` at a time."""
    lanes, taps = pixels * channels, as_value(reads[-1].taps)
    pixel = np.arange(lanes) // channels
    whole = (taps - 1) // pixels if is_long else 0  # vectors before the last, which may be cut short
    rest = (taps - whole * pixels).wrap(i32)

    def read(outer: Sequence[Int], count: Value | None, vector: Int) -> State:
        def code() -> Value:
            first = as_value(job.code_of(axes, reads, [*outer, vector * pixels])).wrap(job.code)
            return first + constant(pixel, job.code) * as_value(axes[-1].step).wrap(job.code)

        source = job.image + image_offset(axes, reads, [*outer, vector * pixels])
        return reducer.of(source.load(job.dtype, lanes, count=count), code)

    def read_row(*outer: Int) -> State:
        last = choose(constant(pixel, i32) < rest, read(outer, rest * channels, whole), reducer.empty(lanes))
        if not is_long:
            return last
        return reducer.join(fold(reducer, lanes, [whole], functools.partial(read, outer, None)), last)

    state = fold(reducer, lanes, looped(reads[:-1]), read_row)
    if isinstance(reducer, Sum):
        strands = [(state[0][at : at + channels],) for at in range(0, lanes, channels)]
        return functools.reduce(reducer.join, strands)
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
        state = _pool_window(job, job.quick, axes, reads, channels, pixels, is_long)
        job.store(state, offsets, channel, index, divisor)
        if isinstance(job.quick, ProbedMax):
            with when(any_of(is_nan(state[1]) | (state[0] == 0))):  # the sign of a zero depends on the order
                state = _pool_window(job, job.exact, axes, reads, channels, pixels, is_long)
                job.store(state, offsets, channel, index, divisor)
