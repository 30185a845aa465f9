import numpy as np
import pytest
from arrays import assert_same_bits
from small_kernels import map_vectors, run_kernel

from stridewise._jit.power import Exponent, power_function, power_minus_three_halves

EXPONENTS = [-0.6, -0.75, -1.0, -2.0, -3.0, -3.9, 0.0, 0.3, 1.0, 2.5, 7.0, -40.5, 1e-30, 1e20, -1e300]


def raise_to(tasks, bases, results, exponent, *, dtype, lanes):
    power = power_function(exponent)
    for task in tasks:
        at = task * lanes * dtype.itemsize
        (results + at).store(power((bases + at).load(dtype, lanes)))


def powers(bases, exponent, lanes=16):
    results, prepared = np.empty_like(bases), Exponent.of(exponent, bases.dtype)
    run_kernel(raise_to, bases, results, prepared, tasks=bases.size // lanes, dtype=bases.dtype, lanes=lanes)
    return results


@np.errstate(all="ignore")
def some_bases(dtype, rng):
    limits = np.finfo(dtype)
    special = [
        0,
        np.inf,
        np.nan,
        1,
        2,
        1.5,
        limits.max,
        limits.tiny,
        limits.smallest_subnormal,
        1 + limits.eps,
    ]
    everywhere = 2 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp, 2000)
    return np.concatenate(
        [special, np.negative(special), everywhere, -everywhere[:28], 2 ** rng.uniform(-1, 9, 4096)]
    ).astype(dtype)


@np.errstate(all="ignore")
def assert_within(units, got, bases, exponent):
    expected, limits = (bases.astype(np.longdouble) ** np.longdouble(exponent)), np.finfo(got.dtype)
    rounded = expected.astype(got.dtype)
    exact = ~np.isfinite(rounded) | (bases == 0) | np.isinf(bases)
    np.testing.assert_array_equal(got[exact], rounded[exact])
    assert (np.signbit(got) == np.signbit(rounded))[~np.isnan(rounded)].all()
    allowed = units * limits.eps * np.abs(expected) + limits.smallest_subnormal
    assert (np.abs(got - expected) / allowed)[~exact].max() <= 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_are_those_of_c(dtype, each_target, rng):
    bases = some_bases(dtype, rng)
    for exponent in EXPONENTS:
        assert_within(2 + min(abs(exponent), 100), powers(bases, exponent), bases, exponent)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_lane_depends_on_no_other(dtype, rng):
    bases = rng.permutation(some_bases(dtype, rng))
    bases = np.concatenate([np.sort(bases), bases])
    wide, single = (np.nan_to_num(powers(bases, -0.6, lanes)) for lanes in (16, 1))
    assert_same_bits(wide, single)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@np.errstate(invalid="ignore")
def test_the_short_form_of_three_quarters(dtype, each_target, rng):
    bases = some_bases(dtype, rng)
    bases[np.isneginf(bases) | (bases == 0)] = 0
    wide, *narrow = (
        map_vectors(power_minus_three_halves, dtype, np.sqrt(bases), lanes=n) for n in (32, 8, 1)
    )
    assert_within(3, wide, bases, -0.75)
    for got in narrow:
        np.testing.assert_array_equal(got, wide)
