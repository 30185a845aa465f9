"""Compiled code that fills tables of taps, so that a size never seen before costs microseconds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.filters import SINES, Numbers, coordinates, split_coordinates, weight, window
from stridewise._geometry.sampling import CELLS
from stridewise._geometry.sums import Total
from stridewise._jit import (
    DType,
    Pointer,
    Value,
    Var,
    builder,
    ceil,
    clamp,
    constant,
    f32,
    f64,
    floor,
    i32,
    i64,
    iota,
    loop,
    maximum,
    minimum,
    repeat,
    round_even,
    select,
    spans,
    splat,
    when,
)

LANES = 8  # outputs at a time
NOTES = 5  # float64 words that `weigh` keeps for each output, beside its taps
IN_DOUBT = 0  # returned if a weight came so close to a half that only the C library's sine can say
_NEGLIGIBLE = 2.0**-44  # a weight no greater is the rounding error of a zero
_DOUBT = 2.0**-22  # of a fixed-point unit; our sines move a weight by less than a tenth of this


def _blocks(n: Numbers, form: str, lanes: int) -> Iterator[tuple[Value, Value, Value]]:
    """For each run of outputs: its first, their coordinates, and which of them take weights."""
    running = Var(n.before * n.times + n.after)
    for first in loop(0, n.size.wrap(i64), lanes):
        x = coordinates(n, iota(lanes, f64) + first.to(f64), form, running)
        inside = (x - n.origin >= -1e-9) & (x - n.origin <= n.length - (1 - 1e-9))
        yield first, x, inside | (n.fills == 0)


@builder
def pick(starts: Pointer, weights: Pointer, n: Numbers, *, form: str, dtype: DType) -> int:
    """The table of "nearest". Like `weigh`, it takes tables padded to whole runs."""
    unit = (1 << n.bits.wrap(i64)).to(f64)
    for first, x, inside in _blocks(n, form, LANES):
        index = select(n.rounds_down != 0, floor(x + (n.slack - n.origin)), ceil(x - (n.slack + n.origin)))
        (starts + first * 4).store(clamp(index, 0.0, n.length - 1).wrap(i32))
        (weights + first * dtype.itemsize).store(select(inside, unit, 0.0), dtype)
    return 0


class _Rows(NamedTuple):
    """Scratch: NOTES arrays of one word an output, then each run's taps, with outputs side by side."""

    firsts: Pointer  # the input that tap 0 reads
    lows: Pointer  # the first and last input that have weight
    highs: Pointer
    heads: Pointer  # the merged weights of the axis's first and last input
    tails: Pointer
    taps: Pointer


@builder
def weigh(
    table: Pointer,
    weights: Pointer,
    scratch: Pointer,
    n: Numbers,
    *,
    shape: str,
    form: str,
    kind: str,
    lanes: int,
    compensated: bool,
) -> Value:
    """The table of any other filter. Returns `32 * width + bits`. `kind` is its `weights`, or "apart"."""
    size, length, reach = (value.wrap(i64) for value in (n.size, n.length, n.reach))
    padded = (size + lanes - 1) // lanes * lanes
    rows = _Rows._make(scratch + padded * (8 * place) for place in range(NOTES + 1))
    peak = _evaluate(n, rows, shape, form, kind, lanes, compensated)
    if kind == "apart":
        width = reach
        for o in loop(size):
            (table + o * 4).store(rows.firsts.item(f64, o).wrap(i32))
    else:
        width = _place_windows(table, size, length, lambda o: (p.item(f64, o).wrap(i64) for p in rows[1:3]))
    bits = Var(n.bits.wrap(i64))
    if kind == "fitted":
        for leave_if in repeat():
            leave_if((peak * (1 << bits.value).to(f64) + 0.5 < 2**15) | (bits.value == 1))
            bits.value -= 1
    dtype = np.dtype(kind if kind.startswith("float") else "int32")
    unit, nearest_half = (1 << bits.value).to(f64), Var(0.0)

    def put(place: Pointer, w: Value) -> None:
        if kind in ("fixed", "fitted"):
            if shape in SINES:
                nearest_half.value = maximum(abs(w * unit - round_even(w * unit)), nearest_half.value)
            w = w * unit + select(w < 0, -0.5, 0.5)
        place.store(w.to(dtype) if dtype.kind == "f" else w.wrap(i32))

    for o in loop(size):
        start, row = table.item(i32, o).wrap(i64), weights + o * width * dtype.itemsize
        skip = start - rows.firsts.item(f64, o).wrap(i64)
        taps = rows.taps + ((o & -lanes) * reach + (o & lanes - 1)) * 8
        for column in loop(width):
            tap = clamp(column + skip, 0, reach - 1)
            put(row + column * dtype.itemsize, select(tap == column + skip, taps.item(f64, tap * lanes), 0.0))
        if kind != "apart":
            with when(start + width == length):
                put(row + (width - 1) * dtype.itemsize, rows.tails.item(f64, o))
            with when(start == 0):
                put(row, rows.heads.item(f64, o))
    doubts = (nearest_half.value > 0.5 - _DOUBT) & (n.asks_library == 0)
    return select(doubts, IN_DOUBT, 32 * width + bits.value)


def _evaluate(
    n: Numbers, rows: _Rows, shape: str, form: str, kind: str, lanes: int, compensated: bool
) -> Value:
    """Fills `rows` with rescaled weights, and returns the greatest."""
    zero, last, reach = constant(0.0, f64, lanes), n.length - 1, n.reach.wrap(i64)
    peak = Var(zero)
    negligible = _NEGLIGIBLE / n.stretch if compensated else _NEGLIGIBLE  # so many small ones would add up
    for o, placed, inside in _blocks(n, form, lanes):
        x = placed
        if shape in (*CELLS, "box"):  # a window that starts in the last input or past it gives that input
            x = minimum(x, last + n.origin + (n.stretch - 1) / 2)
        else:  # as does one that would have no weight left to rescale
            x = select((x - n.origin >= last + n.stretch) & (n.drops != 0), last + n.origin, x)
        first, stop = window(n, x, shape)
        whole, rest = zero, x
        if (kind, form) == ("float64", "affine") and shape not in ("box", "bins", "gaussian"):  # no steps
            whole, rest = split_coordinates(n, iota(lanes, f64) + o.to(f64), x)
            rest = select(x == placed, rest, x - whole)
        taps = rows.taps + o * reach * 8
        total = Total(zero.to(f32) if shape.endswith("-single") else zero, compensated)
        for tap in loop(reach):
            j = first + tap.to(f64)
            counts = (j < stop) & ((j >= 0) & (j <= last) | (n.drops == 0))
            w = select(counts, weight(n, rest, j - whole, shape), 0.0)
            (taps + tap * lanes * 8).store(w)
            total.add(w.to(f32) if shape.endswith("-single") else w)
        low, high, mass = Var(splat(last, lanes)), Var(zero), total.value.to(f64)
        head, tail = Total(zero, compensated), Total(zero, compensated)
        for tap in loop(reach):
            j, w = first + tap.to(f64), (taps + tap * lanes * 8).load(f64, lanes)
            w = _rescaled(
                n,
                select(w > n.slack * minimum(n.stretch, 1.0), w, 0.0) if shape == "area" else w,
                mass,
                shape,
            )
            w = select((abs(w) > negligible) & inside & (mass != 0), w, 0.0)
            if kind in ("even", "apart"):
                w = round_even(w * (1 << n.bits.wrap(i64)).to(f64))
            (taps + tap * lanes * 8).store(w)
            read = clamp(j, 0.0, last)
            low.value = select(w != 0, minimum(low.value, read), low.value)
            high.value = select(w != 0, read, high.value)
            head.add(select(read == 0, w, 0.0))
            tail.add(select(read == last, w, 0.0))
            if kind == "fitted":
                merged = select(read == last, tail.value, select(j == 0, head.value, select(j < 0, 0.0, w)))
                peak.value = maximum(select(iota(lanes, f64) + o.to(f64) < n.size, merged, 0.0), peak.value)
        for notes, value in zip(rows, (first, low.value, high.value, head.value, tail.value)):
            (notes + o * 8).store(value)
    return functools.reduce(maximum, peak.value)


def _rescaled(n: Numbers, w: Value, total: Value, shape: str) -> Value:
    if shape == "lanczos4-single":
        return (w.to(f32) * (1 / total.to(f32))).to(f64)
    if shape.endswith("-single"):
        return select(n.drops != 0, w / total, w)
    return w / total * select(n.sums_to_step != 0, n.step, 1.0)


def _place_windows(starts: Pointer, rows: Value, length: Value, span: Callable[[Value], Any]) -> Value:
    """Stores starts that never decrease and stay in bounds, and returns the least width for them."""
    start, width = Var(length - 1), Var(1)
    for back in loop(rows):
        low, high = span(rows - 1 - back)
        start.value = minimum(low, start.value)
        width.value = maximum(high + 1 - start.value, width.value)
        (starts + (rows - 1 - back) * 4).store(start.value.wrap(i32))
    for row in loop(rows):
        (starts + row * 4).store(minimum(starts.item(i32, row), (length - width.value).wrap(i32)))
    return width.value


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
    return _place_windows(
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
    (crossed, rest), most = divmod(outputs, count), Var(0)
    for o in loop(minimum(count, groups * count - outputs)):
        wraps = o + rest >= count
        later = starts.item(i32, select(wraps, o + rest - count, o + rest)) - starts.item(i32, o)
        most.value = maximum(later.wrap(i64) + (crossed + wraps.wrap(i64)) * inputs, most.value)
    return most.value


@builder
def count_zeros(weights: Pointer, count: Value, *, dtype: DType, from_end: bool) -> Value:
    """Up to the first weight that is not zero."""
    zeros = Var(0)
    for leave_if in repeat():
        leave_if(zeros.value == count)
        leave_if(weights.item(dtype, count - 1 - zeros.value if from_end else zeros.value) != 0)
        zeros.value += 1
    return zeros.value
