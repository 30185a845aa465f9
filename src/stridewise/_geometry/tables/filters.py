"""The coordinates and weights of taps, as formulas in the vector language. A lane is one output.

Peers' results hang on the last bit, so each formula keeps its order of operations, and none is fused.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.sampling import CELLS, DOUBLE, RADII, SINGLE, SPLINES
from stridewise._geometry.splines import POLE
from stridewise._jit import (
    Value,
    Var,
    ceil,
    concat,
    f32,
    f64,
    floor,
    fma,
    i64,
    libm,
    maximum,
    minimum,
    round_even,
    select,
)

SINES = ("hamming", "lanczos3", "lanczos4", "lanczos5")
_ALMOST_WHOLE = 2.0**-44  # a distance so close to a whole number is one, but for rounding
_SINE_SERIES = [(-1) ** n * math.pi ** (2 * n + 1) / math.factorial(2 * n + 1) for n in range(11)]
# Chebyshev's fit of sin(pi r) / (pi r) by powers of r * r, for r up to 1. It is within 4e-16.
_SINC_FIT = (
    0.9999999999999997,
    -1.6449340668481671,
    0.8117424252813926,
    -0.19075182409696004,
    0.026147847654102503,
    -0.00234608042348004,
    0.0001484273974247041,
    -6.973900041946727e-06,
    2.5142862347865403e-07,
    -6.4928942992284556e-09,
)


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
    x = select(n.precision == SINGLE, _single(x), x) / n.over
    x = select(n.precision == SINGLE, _single(x), x) + n.after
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


def nearest(n: Numbers, x: Value) -> Value:
    """The input that "nearest" picks, before it is clipped to the axis."""
    return select(n.rounds_down != 0, floor(x + (n.slack - n.origin)), ceil(x - (n.slack + n.origin)))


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


def weight(n: Numbers, x: Value, j: Value, shape: str, sines: str = "series") -> Value:
    """The weight of input `j`, before a row is rescaled.

    `sines` are the C "library"'s very bits, or our "series", within 1e-15. "quick" ones may vary as much.
    """
    if shape.endswith("-single"):
        x -= n.origin
        return _single_weight(n, (x - floor(x)).to(f32), (j - floor(x)).to(f32), shape).to(f64)
    if shape in CELLS:
        low = x + (0.5 - n.origin - n.stretch / 2)
        overlap = maximum(minimum(j + 1, low + n.stretch) - maximum(j, low), 0.0)
        return overlap if shape == "area" else (overlap > minimum(1 / n.size, n.stretch) / 4).to(f64)
    if (shape, sines) == ("lanczos3", "quick"):
        return _quick_lanczos((j - (x - n.origin)) * (1 / (3 * n.stretch)))
    signed = (j - x + n.origin) * (1 / n.stretch)
    if shape == "gaussian":  # it ends in a step, and float32 decides which taps are beyond it
        signed = _single(_single(j - x + n.origin) * _single(1 / n.stretch))
    if shape == "box":
        return ((signed > -0.5) & (signed <= 0.5)).to(f64)
    return select(abs(signed) < RADII[shape], _curve(n, abs(signed), shape, sines), 0.0)


def _curve(n: Numbers, v: Value, shape: str, sines: str) -> Value:
    a = n.cubic_a
    if shape == "linear":
        return 1 - v
    if shape == "cubic":
        return select(v < 1, ((a + 2) * v - (a + 3)) * v * v + 1, (((v - 5) * v + 8) * v - 4) * a)
    if shape in SPLINES:
        return _cardinal_spline(v)
    if shape == "mitchell":
        return select(v < 1, (7 / 6 * v - 2) * v * v + 8 / 9, ((-7 / 18 * v + 2) * v - 10 / 3) * v + 16 / 9)
    if shape == "gaussian":
        return concat([libm("exp", lane) for lane in -2 * v * v])
    sinc = _wave(sines, "sin", v) / (v * math.pi)
    if shape == "hamming":
        taper = float(np.float32(0.54)) + float(np.float32(0.46)) * _wave(sines, "cos", v)
    else:
        taper = _wave(sines, "sin", v / RADII[shape]) / (v / RADII[shape] * math.pi)
    return select(v == 0, 1.0, sinc * taper)


def _cardinal_spline(v: Value) -> Value:
    """The cubic spline through 1 at 0, and through 0 at every other whole number.

    It is the B-spline after its prefilter. Past the first piece, each is the one before times POLE.
    """
    v = select(abs(v - round_even(v)) < _ALMOST_WHOLE, round_even(v), v)
    piece = floor(v)
    t, root = v - piece, POLE + 2
    outer = t * (t - 1) * ((POLE - 1) * t + root) * (2 * root - 3)
    for bit in range(5):
        outer = select((piece - 1).wrap(i64) >> bit & 1 != 0, outer * POLE ** (1 << bit), outer)
    return select(piece == 0, ((3 * root - 4) * t - (3 * root - 3)) * t * t + 1, outer)


def _wave(sines: str, name: str, turns: Value) -> Value:
    """`sin` or `cos` of `turns * pi`."""
    if sines == "library":
        return concat([libm(name, lane) for lane in turns * math.pi])
    return _sine(turns if name == "sin" else turns + 0.5)


def _quick_lanczos(r: Value) -> Value:
    """At `r` times the radius. With t = pi r, sin 3t is sin t (3 - 4 sin^2 t), so one polynomial does."""
    square = r * r
    terms: list[Any] = list(_SINC_FIT)
    power = square
    while len(terms) > 1:  # Estrin's scheme: its chains are a third as long as Horner's
        terms = [*(fma(power, b, a) for a, b in zip(terms[::2], terms[1::2])), *terms[len(terms) & ~1 :]]
        power *= power
    return terms[0] * terms[0] * fma(terms[0] * terms[0], square * (-4 / 3 * math.pi**2), 1.0)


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
