"""Tables of taps, built from their samplings by compiled code.

`filters` has the formulas, and `weighing` and `continued` fill a table from them. `rows` places and measures
its rows, and `transposing` makes the gradient's table.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry.sampling import MAX_WEIGHTS, Sampling
from stridewise._geometry.tables import rows, transposing, weighing
from stridewise._geometry.tables.continued import Memory, weigh_continued
from stridewise._geometry.tables.filters import Numbers
from stridewise._jit import Buffer, DType, Scratch, f32, f64, i32, minimum
from stridewise._jit.steps import address_of
from stridewise._runtime.cache import SIZES

P = ParamSpec("P")

_LONG_ROW = 2**13  # padding a few rows this long to a whole run would waste memory
_DTYPES = {"float32": f32, "float64": f64}


class Table(NamedTuple):
    """Output o is the sum over j of `weights[o, j] * x[starts[o] + j]`.

    Starts never decrease. Rows are padded with zeros, before or after, and windows at the edges are slid
    inward, so every tap is in bounds. Both arrays are C-contiguous and shared: never write to them.
    """

    starts_buffer: Buffer
    weights_buffer: Buffer
    outputs: int
    width: int
    dtype: DType  # of the weights: float32, float64 or int32
    bits: int = 0  # int32 weights count units of 2**-bits

    @property
    def starts(self) -> NDArray[Any]:
        return _view(self.starts_buffer, (self.outputs,), i32)

    @property
    def weights(self) -> NDArray[Any]:
        return _view(self.weights_buffer, (self.outputs, self.width), self.dtype)

    def start(self, output: int) -> int:
        return rows.start_of((), self.starts_buffer, output)[0] - 1

    def rows(self, first: int, count: int, low: int = 0) -> Table:
        """Just these outputs, with their inputs counted from `low`."""
        starts, row = self.starts_buffer.part(4 * first, 4 * count), self.width * self.dtype.itemsize
        if low:
            _, starts = rows.shift([4 * count], starts, count, low)
        return Table(starts, self.weights_buffer.part(first * row, count * row), count, *self[3:])

    def advance(self, outputs: int, groups: int = 1, inputs: int = 0) -> int:
        """The most that the start moves over this many outputs, along a row of `groups` axes of `inputs`."""
        outputs = minimum(outputs, groups * self.outputs - 1)
        return rows.advance((), self.starts_buffer, self.outputs, outputs, groups, inputs)[0]

    def weighted(self) -> tuple[int, int]:
        """The start and stop of the outputs from the first to the last that has a weight."""
        count = self.outputs * self.width
        before, after = (
            rows.count_zeros((), self.weights_buffer, count, dtype=self.dtype, from_end=from_end)[0]
            // self.width
            for from_end in (False, True)
        )
        return minimum(before, self.outputs - after), self.outputs - after


def _view(buffer: Buffer, shape: tuple[int, ...], dtype: DType) -> NDArray[Any]:
    if buffer.owner is None:
        raise TypeError("a table that a tape builds has no array")
    return np.ndarray(shape, dtype, buffer.owner, buffer.address - address_of(buffer.owner))


def _cached(build: Callable[P, Table]) -> Callable[P, Table]:
    """Every chunk of a Dask array takes its rows from the whole axis's table."""
    tables: dict[Any, Table] = {}

    @functools.wraps(build)
    def find(*key: Any) -> Table:
        try:
            table = tables.get(key)
        except TypeError:  # it holds Symbols
            return build(*key)  # type: ignore[call-arg]
        if table is None:
            table = build(*key)  # type: ignore[call-arg]
            SIZES.keep(tables, key, table, table.starts_buffer.size + table.weights_buffer.size)
        return table

    return find  # type: ignore[return-value]


def _numbers(sampling: Sampling, slack: float, bits: int) -> Numbers:
    length, size, place, own = sampling
    flags = own.edge == "drop", own.fills, own.sums_to_step, own.rounding in ("floor", "round_prefer_ceil")
    numbers = (*place[:7], length, size, sampling.reach, sampling.stretch, own.cubic_a, slack, bits, *flags)
    return Numbers._make([1.0 * number for number in numbers])


@_cached
def build_table(sampling: Sampling) -> Table:
    (_, size, place, own), reach = sampling, sampling.reach
    if own.is_continued:
        return _continued_table(sampling)
    lanes = weighing.block_lanes() if reach <= _LONG_ROW or size >= rows.LANES else 1
    dtype = _DTYPES.get(own.weights, i32)
    *sizes, scratch = weighing.table_bytes(size, reach, dtype, lanes)
    if own.shape == "nearest":
        bits = min(own.bits, 14) if own.weights == "fitted" else own.bits
        _, starts, weights = weighing.pick(
            sizes, _numbers(sampling, own.nearest_slack, bits), form=place.form, dtype=dtype
        )
        return Table(starts, weights, size, 1, dtype, bits)
    kind, numbers = "apart" if own.edge == "apart" else own.weights, _numbers(sampling, own.slack, own.bits)
    constants = dict(shape=own.shape, form=place.form, kind=kind, lanes=lanes, compensated=own.compensated)
    found, starts, weights = weighing.weigh(sizes, Scratch(scratch), numbers, **constants)
    return Table(starts, weights, size, found // 32, dtype, found % 32 if kind == "fitted" else own.bits)


def _continued_table(sampling: Sampling) -> Table:
    (length, size, place, own), reach = sampling, sampling.reach
    edge = "edge" if own.edge == "wrap" and place.margin else own.edge
    room, dtype = length if edge == "wrap" else minimum(reach + 1, length), _DTYPES[own.weights]
    row = Scratch(8 * (reach + room + 2 * rows.LANES))
    width, starts, weights = weigh_continued(
        (4 * size, size * room * dtype.itemsize),
        Memory(row, row, row, Scratch(8 * (size * room + rows.LANES)), Scratch(16 * size)),
        _numbers(sampling, own.nearest_slack, 0),
        place.margin,
        room,
        sampling.blur,
        shape=own.shape,
        edge=edge,
        dtype=dtype,
    )
    return Table(starts, weights, size, width, dtype)


@_cached
def transposed_table(sampling: Sampling, first: int, count: int) -> Table:
    """For the gradient of just these outputs."""
    old, length = build_table(sampling).rows(first, count), sampling.length
    given = old.starts_buffer, old.weights_buffer, count, length, old.width
    width, starts = transposing.transposed_starts([4 * length], Scratch(8 * length), *given, dtype=old.dtype)
    if length * width > MAX_WEIGHTS:
        raise MemoryError(
            f"the gradient of resizing an axis from {length} to {sampling.size} "
            f"takes {length * width} weights; the limit is {MAX_WEIGHTS}"
        )
    size = length * width * old.dtype.itemsize
    _, weights = transposing.transposed_weights([size], starts, width, *given, dtype=old.dtype)
    return Table(starts, weights, length, width, old.dtype)
