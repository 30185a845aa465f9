"""Tables of taps, built from their recipes and kept in a bounded cache."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry.sampling import CELLS, RADII, SINGLE, Sampling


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


def _single(v):
    return np.asarray(v, np.float32).astype(np.float64)


def _coordinates(s):
    p, o = s.place, np.arange(s.size)
    r = _single if p.precision == SINGLE else lambda v: v
    x = r(r((o + p.before) * p.times) / p.over) + p.after
    x = _single(x) if p.precision else x
    if p.form == "running":
        x = np.cumsum(np.r_[x[0], np.full(s.size - 1, p.times)])
    if p.form == "whole":
        x = (2 * o + 1) * s.length // (2 * s.size) + 0.5
    if p.form == "grained":
        x = np.rint(x * 1024) / 1024
    if p.form == "steps":
        t = _single(o + 1 - (np.floor(x) + 1) * p.step)
        x = np.floor(x) + np.where(t > 0, t - np.floor(t), 0)
    return x


def _weigh(s, x, j):
    shape, a, f = s.filter.shape, s.filter.cubic_a, np.float32
    if shape in CELLS:
        low = x + (0.5 - s.place.origin - s.stretch / 2)
        w = np.maximum(np.minimum(j + 1, low + s.stretch) - np.maximum(j, low), 0)
        return w if shape == "area" else 1.0 * (w > 0.25 / s.size)
    t = f(x - np.floor(x))
    if shape == "linear-single":
        return np.hstack([1 - t, t]).astype(float)
    if shape == "cubic-single":
        u, v = t + 1, 1 - t
        w = [((a * u - 5 * a) * u + 8 * a) * u - 4 * a, ((a + 2) * t - (a + 3)) * t * t + 1]
        w.append(((a + 2) * v - (a + 3)) * v * v + 1)
        return np.hstack([*w, 1 - w[0] - w[1] - w[2]]).astype(float)
    if shape == "lanczos4-single":
        v = (t + 3 - np.arange(8, dtype=f)).astype(float)
        y = np.pi * np.where(v == 0, 1, v) / 4
        w = f(np.where(abs(v) < 1e-6, 1e30, np.sin(y) / y**2 * (-1) ** np.arange(1, 9)))
        return (w * (1 / np.cumsum(w, 1)[:, -1:])).astype(float)
    signed = (j - x + s.place.origin) * (1 / s.stretch)
    v = abs(signed)
    if shape == "box":
        return 1.0 * ((signed > -0.5) & (signed <= 0.5))
    if shape == "linear":
        w = 1 - v
    elif shape == "hamming":
        w = np.sinc(v) * (float(f(0.54)) + float(f(0.46)) * np.cos(np.pi * v))
    elif shape == "gaussian":
        w = np.exp(-2 * v * v)
    elif shape == "cubic":
        w = np.where(v < 1, ((a + 2) * v - (a + 3)) * v * v + 1, (((v - 5) * v + 8) * v - 4) * a)
    elif shape == "mitchell":
        w = np.where(v < 1, (7 / 6 * v - 2) * v * v + 8 / 9, ((-7 / 18 * v + 2) * v - 10 / 3) * v + 16 / 9)
    else:
        w = np.sinc(v) * np.sinc(v / RADII[shape])
    return np.where(v < RADII[shape], w, 0)


def _packed(rows, columns, w, outputs, inputs, dtype):
    rows, columns, w = rows[w != 0], columns[w != 0], w[w != 0]
    starts = np.full(outputs, inputs)
    np.minimum.at(starts, rows, columns)
    starts = np.minimum.accumulate(starts[::-1])[::-1]
    width = int((columns - starts[rows]).max(initial=0)) + 1
    starts = np.minimum(starts, inputs - width)
    weights = np.zeros((outputs, width), dtype)
    np.add.at(weights, (rows, columns - starts[rows]), w.astype(dtype))
    return starts.astype(np.int32), weights


@functools.lru_cache(256)
def build_table(s: Sampling) -> Table:
    f, origin = s.filter, s.place.origin
    x = _coordinates(s)[:, None]
    if f.shape == "nearest":
        half = 0.5 + f.slack if f.rounding.startswith("round") else 0.0
        down = f.rounding in ("floor", "round_prefer_ceil")
        j = np.floor(x + (half - origin)) if down else np.ceil(x - (half + origin))
        w = np.ones_like(x)
    else:
        j = np.floor(x + (0.5 - origin) - RADII[f.shape] * s.stretch + (0 if f.shape in CELLS else 0.5))
        if f.shape.endswith("single"):
            j = np.floor(x) + 1 - RADII[f.shape] + np.arange(2 * RADII[f.shape])
        else:
            j = (np.maximum(j, 0) if f.edge == "drop" else j) + np.arange(s.reach)
        w = _weigh(s, x, j)
        if f.shape == "box":
            w = np.where(j < np.floor(x + (0.5 - origin) + s.stretch / 2 + 0.5), w, 0)
        if f.edge == "drop":
            w = np.where((j >= 0) & (j < s.length), w, 0)
        total = np.cumsum(w, 1)[:, -1:] if f.edge == "drop" or not f.shape.endswith("single") else 1
        w = np.where(abs(w) > (f.slack if f.shape == "area" and f.slack else 2.0**-44), w, 0)
        w = w / np.where(total == 0, 1, total) * (s.place.step if f.sums_to_step else 1)
    if f.fills:
        w = w * ((x - origin >= -1e-9) & (x - origin <= s.length - 1 + 1e-9))
    if f.weights == "even":
        w = np.rint(w * 2**f.bits)
    if f.edge == "apart":
        return Table(j[:, 0].astype(np.int32), w.astype(np.int32), f.bits)
    j = np.clip(j, 0, s.length - 1).astype(int)
    rows, bits = np.indices(w.shape)[0], f.bits
    starts, w = _packed(rows, j, w, s.size, s.length, float)
    if f.weights in ("fixed", "fitted"):
        while f.weights == "fitted" and int(0.5 + w.max() * 2**bits) >= 2**15:
            bits -= 1
        w = np.trunc(w * 2**bits + np.copysign(0.5, w))
    return Table(starts, w.astype(f.weights if "float" in f.weights else np.int32), bits)


@functools.lru_cache(256)
def transposed_table(s: Sampling) -> Table:
    starts, w, _ = build_table(s)
    rows, taps = np.indices(w.shape)
    return Table(*_packed(starts[:, None] + taps, rows, w, s.length, s.size, w.dtype))
