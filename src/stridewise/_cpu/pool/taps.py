"""Pooling with vectors along the taps of one window, for long windows such as those of global pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from stridewise._cpu.pool.arrays import Array, Arrays
from stridewise._cpu.pool.axes import Axis, each_place, image_offset, unrolled
from stridewise._cpu.pool.formulas import STRANDS, Average, Maximum
from stridewise._cpu.pool.geometry import Geometry
from stridewise._cpu.pool.reducers import Reducer, State, Sum, choose
from stridewise._cpu.pool.windows import Run
from stridewise._jit import (
    Int,
    Step,
    Tasks,
    Value,
    Work,
    as_value,
    constant,
    i32,
    i64,
    kernel,
    known_if,
    minimum,
    widen,
)

_UNROLLED_TAPS = 64


def _window(
    image: Array,
    step: Int,
    reducer: Reducer,
    axes: Sequence[Axis],
    reads: Sequence[Run],
    channels: int,
    pixels: int,
    is_long: bool,
) -> State:
    """The state of each channel of one window, whose rows are read `pixels` at a time."""
    held, taps = pixels * channels, as_value(reads[-1].count)
    lanes = 1 << (held - 1).bit_length()  # LLVM keeps no other vector in registers through a loop
    pixel = np.arange(lanes) // channels
    whole = (taps - 1) // pixels if is_long else 0  # vectors before the last, which may be cut short
    rest = taps - whole * pixels

    def read(outer: Sequence[Int], count: Value | None, vector: Int) -> State:
        offset = image_offset(axes, reads, [*outer, vector * pixels])
        if count is None:
            values = image.load(offset, held, step)
        else:
            image.prefetch(offset, lanes)
            values = (image.start + offset).load(image.dtype, lanes, step=step, count=count)
        return reducer.moved(reducer.of(widen(values, lanes)), axes, [*outer, vector * pixels])

    def read_row(*outer: Int) -> State:
        is_real = constant(pixel, i32) < rest.wrap(i32)
        last = choose(is_real, read(outer, rest * channels, whole), reducer.empty(lanes))
        if not is_long:
            return last
        return reducer.join(reducer.fold(lanes, [whole], functools.partial(read, outer, None)), last)

    state = reducer.fold(lanes, [run.count for run in reads[:-1]], read_row)
    state, plain = reducer.checked(tuple(part[:held] for part in state)), reducer.plain
    if isinstance(plain, Sum):  # each pixel of the vector is a strand
        used = min(reads[-1].count, pixels) if isinstance(reads[-1].count, int) else pixels
        strands = [tuple(part[n * channels : (n + 1) * channels] for part in state) for n in range(used)]
        return functools.reduce(plain.join, strands)
    state = plain.moved(state, axes[-1:], [constant(pixel[:held], i64)])
    while (half := state[0].lanes // 2) >= channels:
        state = plain.merge(tuple(part[:half] for part in state), tuple(part[half:] for part in state))
    return state


@kernel
def pool_taps(
    tasks: Tasks,
    arrays: Arrays,
    formula: Maximum | Average,
    axes: Sequence[Axis],
    channel: Axis,
    step: Int,
    *,
    channels: int,
    pixels: int,
    is_long: bool,
) -> None:
    """A task is one window. The last of `axes` has no dilation, and its elements lie `step` bytes apart."""
    for outputs in each_place([axis.results for axis in axes], tasks):
        reads = [axis.reads(output) for axis, output in zip(axes, outputs)]
        for reducer in formula.attempts(pixels * channels):
            state = _window(arrays.image, step, reducer, axes, reads, channels, pixels, is_long)
            each_lane = [*outputs, channel.lanes_from(0, range(channels))]
            results = formula.results(state, [*axes, channel], each_lane)
            arrays.store_pooled(results, [*axes, channel], [*outputs, 0])


def plan(geometry: Geometry, formula: Maximum | Average) -> Step:
    register, channels = formula.register, max(geometry.interleaved, 1)
    (batch, channel), row = geometry.beside(channels), geometry.row.windows
    axes, size = [*batch, *geometry.spatial], minimum(row.size, row.length)
    widest = STRANDS if isinstance(formula, Average) else register * (2 if size >= 8 * register else 1)
    pixels = int(minimum(widest, 1 << (size - 1).bit_length()))
    element = geometry.arrays.sizes[0]
    step = element if channels > 1 else geometry.row.image
    loads = geometry.taps * (-(-register // pixels) if abs(step) == element else register)
    return pool_taps(
        Work(math.prod(axis.results for axis in axes), geometry.cost(loads)),
        geometry.arrays.tuned(backward=False),
        formula,
        unrolled(axes, 0 if size > pixels else _UNROLLED_TAPS),
        channel.compiled(sizes=geometry.arrays.sizes),
        known_if(step, element, -element),
        channels=channels,
        pixels=pixels,
        is_long=size > pixels,
    )
