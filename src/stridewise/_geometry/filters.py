"""The coordinates and weights of taps, as formulas in the vector language. A lane is one output.

Peers' results hang on the last bit, so each formula keeps its order of operations, and none is fused.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stridewise._geometry.sampling import CELLS, DOUBLE, RADII, SINGLE
from stridewise._jit import (
    Value,
    Var,
    branch,
    concat,
    f32,
    f64,
    floor,
    i64,
    libm,
    maximum,
    minimum,
    round_even,
    select,
)

SINES = ("hamming", "lanczos3", "lanczos4", "lanczos5")
_SINE_SERIES = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11)]


class Numbers(NamedTuple):
    """What a builder knows only when it runs, all as float64."""

    before: Value
    times: Value
    over: Value
    after: Value
    origin: Value
    step: Value
    precision: Value
    length: Value
    size: Value
    reach: Value
    stretch: Value
    cubic_a: Value
    slack: Value
    bits: Value
    drops: Value  # flags, 0 or 1, from here on
    fills: Value
    sums_to_step: Value
    rounds_down: Value
    asks_library: Value  # for sines


def _single(value: Value) -> Value:
    return value.to(f32).to(f64)


def coordinates(n: Numbers, o: Value, form: str, running: Var) -> Value:
    """Where outputs `o` lie. Calls come in the order of the outputs; `running` starts at output 0's place."""
    if form == "running":
        places = []
        for _ in range(o.lanes):
            places.append(running.value)
            running.value += n.times
        return concat(places)
    if form == "whole":
        return ((2 * o.wrap(i64) + 1) * n.length.wrap(i64) // (2 * n.size.wrap(i64))).to(f64) + 0.5
    x = (o + n.before) * n.times
    x = select(n.precision == SINGLE, _single(_single(x) / n.over), x / n.over) + n.after
    x = select(n.precision != 0, _single(x), x)
    if form == "grained":
        return round_even(x * 1024) / 1024
    if form == "steps":
        t = _single(o + 1 - (floor(x) + 1) * n.step)
        return floor(x) + select(t > 0, t - floor(t), 0.0)
    return x


def split_coordinates(n: Numbers, o: Value, x: Value) -> tuple[Value, Value]:
    """Affine `x` as a whole number and a rest, whose rounding error does not grow along the axis.

    A peer's `x` is left whole: it multiplies by a rounded step, or rounds to float32, and that is its answer.
    """
    whole, is_ours = floor(x), (n.over != 1) & (n.precision == DOUBLE)
    rest = ((o + n.before) * n.times - (whole - n.after) * n.over) / n.over
    return select(is_ours, whole, 0.0), select(is_ours, rest, x)


def window(n: Numbers, x: Value, shape: str) -> tuple[Value, Value]:
    """The first tap of each output, and the one past its last."""
    centre, support = x + (0.5 - n.origin), n.stretch * RADII[shape]
    if shape.endswith("-single"):
        first, stop = (floor(x - n.origin) + (1 + side * RADII[shape]) for side in (-1, 1))
    elif shape in CELLS:
        first, stop = floor(centre - support), floor(centre + support) + 1
    else:
        first, stop = floor(centre - support + 0.5), floor(centre + support + 0.5)
    return select(n.drops != 0, maximum(first, 0.0), first), stop


def weight(n: Numbers, x: Value, j: Value, shape: str) -> Value:
    """The weight of input `j`, before a row is rescaled."""
    if shape.endswith("-single"):
        x -= n.origin
        return _single_weight(n, (x - floor(x)).to(f32), (j - floor(x)).to(f32), shape).to(f64)
    if shape in CELLS:
        low = x + (0.5 - n.origin - n.stretch / 2)
        overlap = maximum(minimum(j + 1, low + n.stretch) - maximum(j, low), 0.0)
        return overlap if shape == "area" else (overlap > minimum(1 / n.size, n.stretch) / 4).to(f64)
    signed = (j - x + n.origin) * (1 / n.stretch)
    if shape == "gaussian":  # it ends in a step, and float32 decides which taps are beyond it
        signed = _single(_single(j - x + n.origin) * _single(1 / n.stretch))
    if shape == "box":
        return ((signed > -0.5) & (signed <= 0.5)).to(f64)
    return select(abs(signed) < RADII[shape], _curve(n, abs(signed), shape), 0.0)


def _curve(n: Numbers, v: Value, shape: str) -> Value:
    a = n.cubic_a
    if shape == "linear":
        return 1 - v
    if shape == "cubic":
        return select(v < 1, ((a + 2) * v - (a + 3)) * v * v + 1, (((v - 5) * v + 8) * v - 4) * a)
    if shape == "mitchell":
        return select(v < 1, (7 / 6 * v - 2) * v * v + 8 / 9, ((-7 / 18 * v + 2) * v - 10 / 3) * v + 16 / 9)
    if shape == "gaussian":
        return concat([libm("exp", lane) for lane in -2 * v * v])
    sinc = _wave(n, "sin", v) / (v * math.pi)
    if shape == "hamming":
        taper = float(np.float32(0.54)) + float(np.float32(0.46)) * _wave(n, "cos", v)
    else:
        taper = _wave(n, "sin", v / RADII[shape]) / (v / RADII[shape] * math.pi)
    return select(v == 0, 1.0, sinc * taper)


def _wave(n: Numbers, name: str, turns: Value) -> Value:
    """`sin` or `cos` of `turns * pi`: the C library's very bits if they are asked for, else within 1e-15."""
    result = Var(turns)
    for asks in branch(n.asks_library != 0):
        if asks:
            result.value = concat([libm(name, lane) for lane in turns * math.pi])
        else:
            result.value = _sine(turns if name == "sin" else turns + 0.5)
    return result.value


def _sine(turns: Value) -> Value:
    whole = round_even(turns)
    rest = turns - whole
    series = rest * rest * _SINE_SERIES[-1]
    for term in _SINE_SERIES[-2:0:-1]:
        series = (series + term) * (rest * rest)
    sine = (series + math.pi) * rest
    return select(floor(whole / 2) * 2 == whole, sine, -sine)


def _single_weight(n: Numbers, t: Value, tap: Value, shape: str) -> Value:
    """In float32, from the fraction `t` of the coordinate. Tap 0 is the input just before it."""
    if shape == "linear-single":
        return select(tap == 0, 1 - t, t)
    if shape == "cubic-single":
        a, u, v = n.cubic_a.to(f32), t + 1, 1 - t
        far = ((a * u - 5 * a) * u + 8 * a) * u - 4 * a
        before, after = (((a + 2) * s - (a + 3)) * s * s + 1 for s in (t, v))
        return select(
            tap < 1, select(tap < 0, far, before), select(tap == 1, after, 1 - far - before - after)
        )
    distance = (t + 3 - (tap + 3)).to(f64)
    angle = distance * math.pi / 4
    lobe = (_sine(distance / 4) / (angle * angle)).to(f32)
    return select(abs(distance) < 1e-6, 1e30, select(floor(tap / 2) * 2 == tap, lobe, -lobe))
