"""Compiled code that transposes a table of taps, which gives the table of its gradient."""

from __future__ import annotations

from collections.abc import Iterator

from stridewise._geometry.tables.rows import LANES, place_windows
from stridewise._jit import (
    DType,
    Pointer,
    Value,
    builder,
    constant,
    i32,
    i64,
    loop,
    minimum,
    spans,
    when,
)


def _weighted_taps(
    starts: Pointer, weights: Pointer, outputs: Value, width: Value, dtype: DType
) -> Iterator[tuple[Value, Value, Value]]:
    """The output, the input and the weight of each tap that has one."""
    for o in loop(outputs):
        for tap in loop(width):
            w = weights.item(dtype, o * width + tap)
            with when(w != 0):
                yield o, starts.item(i32, o).wrap(i64) + tap, w


@builder
def transposed_starts(
    new_starts: Pointer,
    lows: Pointer,
    starts: Pointer,
    weights: Pointer,
    outputs: Value,
    inputs: Value,
    width: Value,
    *,
    dtype: DType,
) -> Value:
    """The starts of the gradient's table. Returns its width."""
    highs = lows + 4 * inputs
    for i in loop(inputs):
        (lows + i * 4).store((outputs - 1).wrap(i32))
        (highs + i * 4).store(constant(0, i32))
    for o, i, _ in _weighted_taps(starts, weights, outputs, width, dtype):
        (lows + i * 4).store(minimum(lows.item(i32, i), o.wrap(i32)))
        (highs + i * 4).store(o.wrap(i32))
    return place_windows(
        new_starts, inputs, outputs, lambda i: (p.item(i32, i).wrap(i64) for p in (lows, highs))
    )


@builder
def transposed_weights(
    new_weights: Pointer,
    new_starts: Pointer,
    new_width: Value,
    starts: Pointer,
    weights: Pointer,
    outputs: Value,
    inputs: Value,
    width: Value,
    *,
    dtype: DType,
) -> int:
    for span in spans(inputs * new_width, LANES):
        span.store(new_weights, constant(0, dtype, span.lanes))
    for o, i, w in _weighted_taps(starts, weights, outputs, width, dtype):
        column = o - new_starts.item(i32, i).wrap(i64)
        (new_weights + (i * new_width + column) * dtype.itemsize).store(w)
    return 0
