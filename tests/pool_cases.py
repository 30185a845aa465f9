"""Random pooling problems, with their options and their taps for the plain reference."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np
from arrays import random_array
from reference import pool as reference

FLOATS = ("float32", "float32", "float32", "float64", "float16", ml_dtypes.bfloat16, ">f4")
INTEGERS = ("uint8", "uint8", "int8", "int16", ">u2", "int32", "uint32", "int64", "uint64")


class Case(NamedTuple):
    shape: tuple
    size: tuple
    options: dict
    taps: dict
    after: dict  # the trailing padding; empty for bins

    @property
    def adaptive(self):
        return not self.after

    @property
    def pooled(self):
        return reference.pooled_shape(self.shape, self.taps)


def one_of(rng, choices):
    return choices[rng.integers(len(choices))]


def _window(rng, longest):
    while True:
        size = one_of(rng, (1, 2, 2, 3, 3, 3, 4, 5, 7, 17, 35) if longest > 9 else (1, 2, 2, 3, 3))
        stride, dilation = one_of(rng, (1, 1, 2, 2, 3, size, 9)), one_of(rng, (1, 1, 1, 1, 2, 3))
        padding = tuple(rng.integers(0, size, 2).tolist()) if rng.random() < 0.6 else (0, 0)
        length = int(rng.integers(1, longest + 1))
        taps = [reference.window(length, size, stride, dilation, padding, mode) for mode in (False, True)]
        if all(some and all(any(0 <= p < length for p in window) for window in some) for some in taps):
            return length, size, stride, dilation, padding, taps


def random_case(rng, adaptive=False):
    """One to three spatial axes, with channels first, last or in between."""
    count = one_of(rng, (1, 2, 2, 2, 3))
    letters = ["S"] * count
    letters.insert(one_of(rng, (0, 0, count, count, 1)), "C")
    letters = ["N"] * int(rng.integers(2)) + letters
    lengths = {"N": int(rng.integers(1, 3)), "C": one_of(rng, (1, 2, 3, 3, 9, 20))}
    axes = tuple(axis for axis, letter in enumerate(letters) if letter == "S")
    longest = [*[5 if count == 3 else 8] * (count - 1), 150 // count // (1 + lengths["C"] // 8)]
    if rng.random() < 0.1:
        longest.reverse()
    if adaptive:
        spatial = [int(rng.integers(1, n + 1)) for n in longest]
        size = tuple(one_of(rng, (1, 2, 3, 7, max(n // 2, 1))) for n in spatial)
        options, taps, after = {}, map(reference.bins, spatial, size), {}
    else:
        spatial, size, stride, dilation, padding, both = zip(*(_window(rng, n) for n in longest))
        options = dict(stride=stride, dilation=dilation, padding=padding, ceil_mode=bool(rng.integers(2)))
        taps, after = [pair[options["ceil_mode"]] for pair in both], {a: p[1] for a, p in zip(axes, padding)}
    remaining = iter(spatial)
    shape = tuple(lengths.get(letter) or next(remaining) for letter in letters)
    return Case(shape, size, dict(options, axes=axes), dict(zip(axes, taps)), after)


def awkward_values(rng, shape, dtype):
    """Often few distinct values, so that ties are common, and among floats every special one."""
    x = random_array(shape, dtype, rng.integers(2**32))
    if x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        special = [limits.min, limits.min, limits.max - 1, limits.max][: rng.integers(2, 5)]
    else:
        special = one_of(rng, ([-0.0, 0.0, -1], [-math.inf], [math.nan, math.inf, -math.inf, 1, 1, 1, 2, 2]))
    chosen = rng.random(shape) < one_of(rng, (0, 0.05, 0.9, 1))
    x[chosen] = rng.choice(
        np.array(special).astype(x.dtype) if x.dtype.kind not in "iu" else np.array(special, x.dtype),
        chosen.sum(),
    )
    return x


def assert_rounds_to(got, exact):
    """`got` is the float64 result `exact`, but for the rounding of its own dtype's sums."""
    assert got.shape == exact.shape
    if got.dtype.kind in "iu" and got.itemsize <= 4:
        limits = np.iinfo(got.dtype)
        np.testing.assert_array_equal(got, np.rint(exact).clip(limits.min, limits.max))
    elif got.dtype.kind in "iu":
        np.testing.assert_allclose(got.astype(np.float64), exact.clip(np.iinfo(got.dtype).min), atol=2**16)
    else:
        rounding = float(ml_dtypes.finfo(got.dtype.type).eps)
        summing = 32 * np.finfo("f8" if got.itemsize == 8 else "f4").eps
        np.testing.assert_allclose(got.astype(np.float64), exact, rtol=rounding + summing, atol=summing)
