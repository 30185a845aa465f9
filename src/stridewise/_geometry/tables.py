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
from stridewise._geometry.sampling import MAX_WEIGHTS, Filter, Sampling
from stridewise._jit import DType, f32, f64, i32
from stridewise._jit.control import failures

_LONG_ROW = 2**13  # padding a few rows this long to a whole run would waste memory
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
    """Keeps many small tables and fewer large ones. A photograph of a new size often has a known side."""
    small, medium, large = (functools.lru_cache(count)(build) for count in (1024, 64, 8))

    def find(sampling: Sampling) -> Table:
        extent = sampling.length + sampling.size
        return (small if extent <= 2**11 else medium if extent <= 2**15 else large)(sampling)

    return find


def _result(returned: int) -> int:
    if returned > 0:
        error, message = failures[returned]
        raise error(message)
    return -returned


@functools.lru_cache(256)
def _prepared(own: Filter, form: str, lanes: int) -> tuple[Callable[..., int], DType, tuple[float, ...]]:
    """A filter's builder, the dtype of its weights, and its numbers from `cubic_a` to `rounds_down`."""
    dtype, slack, bits = _DTYPES.get(own.weights, i32), own.slack, own.bits
    if own.shape == "nearest":
        build = builder(builders.pick, form, dtype)
        slack = 0.5 + slack if own.rounding.startswith("round") else 0.0
        bits = min(bits, 14) if own.weights == "fitted" else bits
    else:
        kind = "apart" if own.edge == "apart" else own.weights
        build = builder(builders.weigh, own.shape, form, kind, lanes, own.compensated)
    flags = own.edge == "drop", own.fills, own.sums_to_step, own.rounding in ("floor", "round_prefer_ceil")
    return build, dtype, tuple(map(float, (own.cubic_a, slack, bits, *flags)))


@_cached
def build_table(sampling: Sampling) -> Table:
    length, size, place, own = sampling
    reach = sampling.reach
    lanes = LANES if size >= LANES or reach <= _LONG_ROW else 1
    build, dtype, constants = _prepared(own, place.form, lanes)
    numbers = (*place[:7], length, size, reach, sampling.stretch, *constants)
    padded = size + -size % lanes
    starts, weights = np.empty(padded, i32), np.empty(padded * reach, dtype)
    scratch = None if own.shape == "nearest" else np.empty(padded * (NOTES + reach))
    found = build(_pack_numbers(*numbers, own.weights == "float64"), starts, weights, scratch)
    if found == IN_DOUBT:
        found = build(_pack_numbers(*numbers, True), starts, weights, scratch)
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
            f"the gradient of resizing an axis from {length} to {sampling.size} "
            f"takes {length * width} weights; the limit is {MAX_WEIGHTS}"
        )
    starts, weights = np.concatenate((old_starts, found[:length])), np.zeros(length * width, flat.dtype)
    _result(transpose(struct.pack("4d", *numbers, width), starts, flat, weights))
    return Table(starts[sampling.size :], weights.reshape(length, width))
