import math
from fractions import Fraction

import numpy as np
import pytest
from arrays import assert_same_bits
from ml_dtypes import bfloat16
from small_kernels import map_vectors

INTEGERS = [np.dtype(code) for code in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")]


def convert(x, dtype, lanes=8):
    return map_vectors(
        lambda v: v.to(np.dtype(dtype)), dtype, np.resize(x, -(-x.size // 8) * 8), lanes=lanes
    )[: x.size]


def saturated(value, dtype):
    limits = np.iinfo(dtype)
    return 0 if math.isnan(value) else round(Fraction(min(max(value, limits.min), limits.max)))


@pytest.mark.parametrize("source", ["f4", "f8"])
def test_floats_round_to_even_and_saturate(each_target, source):
    edges = [
        sign * 2.0**bits + step
        for bits in (7, 8, 15, 16, 31, 32, 63, 64)
        for sign in (1, -1)
        for step in (-1, -0.5, 0)
    ]
    x = np.array([np.nan, np.inf, -np.inf, 0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, *edges], source)
    for dtype in INTEGERS:
        assert convert(x, dtype).tolist() == [saturated(value, dtype) for value in x.tolist()], dtype


@pytest.mark.parametrize("source", INTEGERS, ids=str)
def test_integers_saturate(source):
    limits = np.iinfo(source)
    x = np.array(
        [limits.min, limits.min // 2, 0, 1, 127, limits.max // 2 + 1, limits.max - 1, limits.max], source
    )
    for dtype in INTEGERS:
        assert convert(x, dtype).tolist() == [saturated(value, dtype) for value in x.tolist()], dtype
    for dtype in ("f4", "f8", "?"):
        assert_same_bits(convert(x, dtype), x.astype(dtype))


@pytest.mark.parametrize("half", [np.float16, bfloat16])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_half_and_every_tie_between_two(each_target, half):
    every = np.arange(2**16, dtype="u2").view(half)
    np.testing.assert_array_equal(convert(every, "f4"), every.astype("f4"))
    assert (
        np.isnan(convert(every.astype("f4"), half).astype("f4")).sum() == np.isnan(every.astype("f4")).sum()
    )
    finite = every[: np.argmax(np.isinf(every.astype("f4"))) + 1]
    exact = finite.astype("f8")
    exact[-1] = 2 * exact[-2] - exact[-3]  # where the value after the largest would lie
    low, high = finite[:-1], finite[1:]
    even = np.where(np.arange(low.size) % 2 == 0, low, high)
    for source in ("f4", "f8"):
        ties = ((exact[:-1] + exact[1:]) / 2).astype(source)
        assert_same_bits(convert(ties, half), even)
        assert_same_bits(convert(-np.nextafter(ties, 0), half), -low)
        assert_same_bits(convert(np.nextafter(ties, np.inf), half), high)
    assert_same_bits(
        convert(np.float64([1e300, -np.inf, 1e-300, 0.1]), half, 1), np.array([np.inf, -np.inf, 0, 0.1], half)
    )
