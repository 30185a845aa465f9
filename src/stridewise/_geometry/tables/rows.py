"""Compiled code that places the rows of a table along the axis, shifts them and measures them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from stridewise._jit import (
    DType,
    Pointer,
    Value,
    Var,
    builder,
    constant,
    i32,
    i64,
    loop,
    maximum,
    minimum,
    repeat,
    spans,
    when,
)

LANES = 8  # outputs at a time


def place_windows(starts: Pointer, rows: Value, length: Value, span: Callable[[Value], Any]) -> Value:
    """Stores starts that never decrease and stay in bounds, and returns the least width for them."""
    start, width = Var(length - 1), Var(1)
    for back in loop(rows):
        low, high = span(rows - 1 - back)
        start.value = minimum(low, start.value)
        width.value = maximum(high + 1 - start.value, width.value)
        (starts + (rows - 1 - back) * 4).store(start.value.wrap(i32))
    for part in spans(rows, LANES):
        part.store(starts, minimum(part.load(starts, i32), (length - width.value).wrap(i32)))
    return width.value


@builder
def shift(shifted: Pointer, starts: Pointer, count: Value, low: Value) -> int:
    for o in loop(count):
        (shifted + 4 * o).store(starts.item(i32, o) - low.wrap(i32))
    return 0


@builder
def start_of(starts: Pointer, output: Value) -> Value:
    """Plus one, because a start may be -1."""
    return starts.item(i32, output).wrap(i64) + 1


@builder
def advance(starts: Pointer, count: Value, outputs: Value, groups: Value, inputs: Value) -> Value:
    """The most that the start moves over `outputs` outputs, where the table repeats `groups` times."""
    (crossed, rest), most = divmod(outputs, count), Var(0)
    stop = minimum(count, groups * count - outputs)
    for wraps in loop(2):  # the outputs whose partner lies in the next group come second
        first, last = wraps * (count - rest), minimum(count - (1 - wraps) * rest, stop)
        with when(first < last):
            moved = _greatest_gap(starts + 4 * first, 4 * (rest - wraps * count), last - first)
            most.value = maximum(moved.wrap(i64) + (crossed + wraps) * inputs, most.value)
    return most.value


def _greatest_gap(starts: Pointer, distance: Value, count: Value) -> Value:
    def gaps(at: Value, lanes: int) -> Value:
        return (starts + 4 * at + distance).load(i32, lanes) - (starts + 4 * at).load(i32, lanes)

    most, whole = Var(constant(-(2**31), i32, LANES)), count - count % LANES
    for at in loop(0, whole, LANES):
        most.value = maximum(gaps(at, LANES), most.value)
    for at in loop(whole, count):
        most.value = maximum(gaps(at, 1), most.value)
    return functools.reduce(maximum, most.value)


@builder
def count_zeros(weights: Pointer, count: Value, *, dtype: DType, from_end: bool) -> Value:
    """Up to the first weight that is not zero."""
    zeros = Var(0)
    for leave_if in repeat():
        leave_if(zeros.value == count)
        leave_if(weights.item(dtype, count - 1 - zeros.value if from_end else zeros.value) != 0)
        zeros.value += 1
    return zeros.value
