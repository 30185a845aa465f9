"""Tables of taps, built from their recipes and kept in a bounded cache."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry import builders
from stridewise._geometry.builders import IN_DOUBT, LANES, NOTES, builder
from stridewise._geometry.filters import Numbers
from stridewise._geometry.sampling import MAX_WEIGHTS, Sampling
from stridewise._jit import f32, f64, i32
from stridewise._jit.control import failures

_SMALL = 2**13  # the longest axis whose table is cheap to keep
_DTYPES = {"float32": f32, "float64": f64}
_pack_numbers = struct.Struct(f"{len(Numbers._fields)}d").pack


class Table(NamedTuple):
    """Output o is the sum over j of `weights[o, j] * x[starts[o] + j]`.

    Starts never decrease. Rows are padded with zeros, before or after, and windows at the edges are slid
    inward, so every tap is in bounds. Both arrays are C-contiguous and shared: never write to them.
    """

    starts: NDArray[Any]  # int32, (outputs,)
    weights: NDArray[Any]  # float32, float64 or int32, (outputs, width)
    bits: int = 0  # int32 weights count units of 2**-bits

    @property
    def width(self) -> int:
        return self.weights.shape[1]


def _cached(build: Callable[[Sampling], Table]) -> Callable[[Sampling], Table]:
    """Keeps many small tables, and a few large ones."""
    small, large = functools.lru_cache(256)(build), functools.lru_cache(8)(build)
    return lambda sampling: (small if sampling.length + sampling.size <= _SMALL else large)(sampling)


def _result(returned: int) -> int:
    if returned > 0:
        error, message = failures[returned]
        raise error(message)
    return -returned


@_cached
def build_table(sampling: Sampling) -> Table:
    length, size, place, (shape, _, edge, fills, cubic_a, rounding, slack, kind, bits, sums_to_step) = (
        sampling
    )
    reach, dtype = sampling.reach, _DTYPES.get(kind, i32)
    rounds_down = rounding in ("floor", "round_prefer_ceil")
    if shape == "nearest":
        slack = 0.5 + slack if rounding.startswith("round") else 0.0
        bits = min(bits, 14) if kind == "fitted" else bits
    numbers = (*place[:7], length, size, reach, sampling.stretch, cubic_a, slack, bits)
    numbers += (edge == "drop", fills, sums_to_step, rounds_down)
    lanes = LANES if size >= LANES or reach <= _SMALL else 1  # padding a few long rows would waste memory
    padded = size + -size % lanes
    starts, weights = np.empty(padded, i32), np.empty(padded * reach, dtype)
    if shape == "nearest":
        _result(builder(builders.pick, place.form, dtype)(_pack_numbers(*numbers, 0), starts, weights, None))
        return Table(starts[:size], weights[:size, None], bits)
    weigh = builder(builders.weigh, shape, place.form, "apart" if edge == "apart" else kind, lanes)
    scratch = np.empty(padded * (NOTES + reach))
    found = weigh(_pack_numbers(*numbers, kind == "float64"), starts, weights, scratch)
    if found == IN_DOUBT:
        found = weigh(_pack_numbers(*numbers, True), starts, weights, scratch)
    width, bits = divmod(_result(found), 32)
    return Table(starts[:size], np.ndarray((size, width), dtype, weights), bits)


@_cached
def transposed_table(sampling: Sampling) -> Table:
    old_starts, old_weights, _ = build_table(sampling)
    transpose, length = builder(builders.transpose, old_weights.dtype), sampling.length
    numbers, flat = (sampling.size, length, old_weights.shape[1]), old_weights.ravel()
    found = np.empty(3 * length, i32)
    width = _result(transpose(struct.pack("4d", *numbers, 0), old_starts, flat, found))
    if length * width > MAX_WEIGHTS:
        raise MemoryError(
            f"the gradient of resizing an axis from {length} to {sampling.size} takes {length * width} weights; "
            f"the limit is {MAX_WEIGHTS}"
        )
    starts, weights = np.concatenate((old_starts, found[:length])), np.zeros(length * width, flat.dtype)
    _result(transpose(struct.pack("4d", *numbers, width), starts, flat, weights))
    return Table(starts[sampling.size :], weights.reshape(length, width))
