"""A pass over bytes along the fastest axis, as a product with a banded matrix on the integer matrix units.

Such a pass has several products for each byte that it reads, too many for the ordinary units to keep up with
memory. The weights are cut into signed bytes, so the sums are exact.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry.taps import Taps
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import FIRST, SECOND, counter, lanes, program, unravel
from stridewise._gpu.language.memory import moved, read, read_index, write
from stridewise._gpu.language.values import constant
from stridewise._gpu.language.views import VECTOR_BYTES, View

_LINES, _OUTPUTS, _DEPTH, _WARPS = 64, 16, 128, 4  # of a tile; the depth is how many inputs one product takes
_BANDS, _STAGES = 8, 2  # tiles to a program, which loads its weights once; and how many are in flight
_LEAST_TAPS = 4
_MOST_CHANNELS = 4
_LONGEST_REACH = 496  # bytes that a tile reads along a line; more would not fit in shared memory
_MOST_WEIGHTS = 2**22


class Blocks(NamedTuple):
    """For each run of `_OUTPUTS` bytes of a line: where its inputs start, and their weights."""

    starts: NDArray[Any]  # in vectors
    digits: NDArray[Any]  # (run, digit, output, input), in base 256
    biases: NDArray[Any]  # for each output: the rounding, and what makes up for reading bytes as signed


def suits(x: View, y: View, axis: int, taps: Taps) -> bool:
    """Whether the axis and the channels within it are one run of bytes, with enough lines for a tile."""
    channels = x.strides[axis]
    inner = y.fastest_first()[: y.fastest_first().index(axis)] if y.shape[axis] > 1 else None
    if inner is None or len(inner) > 1 or not 0 < channels == y.strides[axis] <= _MOST_CHANNELS:
        return False
    if [(y.shape[a], x.strides[a], y.strides[a]) for a in inner] != [(channels, 1, 1)] * (channels > 1):
        return False
    reach = taps.table().width * channels + _OUTPUTS * taps.inputs // taps.outputs
    small = reach <= _LONGEST_REACH and reach * taps.outputs * channels <= _MOST_WEIGHTS
    return small and taps.table().width >= _LEAST_TAPS and y.size >= _LINES // 2 * taps.outputs * channels


@functools.lru_cache(32)
def _blocks(taps: Taps, channels: int, outputs: int, depth: int) -> Blocks:
    table = taps.table()
    pixel, channel = np.divmod(np.arange(taps.outputs * channels), channels)
    run, place = np.divmod(np.arange(len(pixel)), outputs)
    starts = table.starts[pixel[::outputs]] * channels // VECTOR_BYTES
    inputs = (table.starts[pixel, None] + np.arange(table.width)) * channels
    inputs += (channel - starts[run] * VECTOR_BYTES)[:, None]
    weights = np.zeros((len(starts), outputs, (inputs.max() // depth + 1) * depth), np.int64)
    weights[run[:, None], place[:, None], inputs] = table.weights[pixel]
    digits: list[NDArray[Any]] = []
    while weights.any() or not digits:
        digits.append(weights.astype(np.int8))
        weights = weights - digits[-1] >> 8
    biases = 128 * table.weights[pixel].sum(axis=1, dtype=np.int64) + (1 << table.bits - 1)
    return Blocks(starts.astype(np.int32), np.stack(digits, axis=1), biases.astype(np.int32))


def run(job: Job, x: View, y: View, axis: int, taps: Taps) -> None:
    channels = x.strides[axis]
    x, y = (_as_lines(view, axis) for view in (x, y))
    blocks = _blocks(taps, channels, _OUTPUTS, _DEPTH)
    starts, digits, biases = (
        job.table((taps, channels, _OUTPUTS, _DEPTH, name), values)
        for name, values in blocks._asdict().items()
    )
    runs, count, _, depth = digits.shape
    others = [other for other in y.fastest_first() if other != axis]
    lengths = [y.shape[other] for other in others]
    kernel = job.kernel("resize_by_matrix")
    kernel.tile, kernel.warps = (_LINES, _OUTPUTS), _WARPS
    kernel.programs = runs * -(-math.prod(lengths) // (_LINES * _BANDS))
    part, which = divmod(program(kernel), runs)
    start = read_index(kernel, starts, [which], 0, int(blocks.starts[-1])) * VECTOR_BYTES
    output, firsts = lanes(kernel, _OUTPUTS, SECOND), range(0, depth, _DEPTH)
    bias = read(kernel, biases, [which * _OUTPUTS + output])
    weights = {
        (digit, first): read(kernel, digits, [which, digit, output, first + lanes(kernel, _DEPTH, FIRST)])
        for digit in range(count)
        for first in firsts
    }
    with counter(kernel, _BANDS, _STAGES) as band:
        at = dict(
            zip(others, unravel((part * _BANDS + band) * _LINES + lanes(kernel, _LINES, FIRST), lengths))
        )
        line = [at.get(other, 0) for other in range(len(y.shape))]
        sums = [constant(kernel, 0, np.int32).filled()] * count
        for first in firsts:
            values = read(kernel, x, moved(line, axis, start + first + lanes(kernel, _DEPTH, SECOND)))
            values = values.like(f"tl.broadcast_to({values} ^ 128, {(_LINES, _DEPTH)})").view(np.int8)
            for digit in range(count):
                product = f"tl.dot({values}, {weights[digit, first]}, {sums[digit]}, out_dtype=tl.int32)"
                sums[digit] = sums[digit].like(product)
        total = sum((sums[digit] << 8 * digit for digit in range(count)), bias) >> taps.table().bits
        write(kernel, y, [(moved(line, axis, which * _OUTPUTS + output), convert(total, y.dtype))])


def _as_lines(view: View, axis: int) -> View:
    """The channels folded into the axis."""
    channels = view.strides[axis]
    shape = [1 if stride == 1 and n == channels else n for n, stride in zip(view.shape, view.strides)]
    shape[axis] = view.shape[axis] * channels
    return view._replace(shape=tuple(shape), strides=(*view.strides[:axis], 1, *view.strides[axis + 1 :]))
