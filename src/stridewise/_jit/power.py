"""Powers of float32 and float64 vectors. A lane's bits depend on neither other lanes nor their number."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._jit.arithmetic import any_of, clamp, fma, is_nan, minimum, sqrt
from stridewise._jit.control import Var, branch, when
from stridewise._jit.lanes import concat, machine_call, permute, split, widen
from stridewise._jit.targets import target
from stridewise._jit.values import (
    DType,
    Number,
    Value,
    constant,
    f32,
    i8,
    i16,
    i32,
    select,
    u32,
    unify,
    unsigned,
)

_LARGEST_EXPONENT = 2.0**100  # any larger one gives the same 0, 1 or infinity
_FRACTION = 23  # the bits of a float32 below those that tell its octave
_FEWEST_TERMS = 10  # most exponents need no more, and so share a kernel


class Table(NamedTuple):
    """The powers at the starts of a register's worth of octaves, and a polynomial for the way through one."""

    first_bits: Any
    powers: Any
    series: tuple[Any, ...]  # of the power of `1.5 + offset`

    @staticmethod
    def of(exponent: float, dtype: DType, usual: float) -> Table | None:
        if dtype != f32 or target().vector_bytes < 32 or abs(exponent) > 2 or not 1e-6 <= usual <= 1e6:
            return None
        first = math.frexp(usual)[1] - 1
        powers = 2.0 ** (exponent * np.arange(first, first + target().lanes(f32)))
        return Table((first + 127) << _FRACTION, powers.astype(f32), _fitted_series(exponent))


@functools.lru_cache(64)
def _fitted_series(exponent: float) -> tuple[float, ...]:
    """Through Chebyshev's points, with so many terms that it errs by a quarter of a unit at most."""
    terms, anywhere = _FEWEST_TERMS, np.linspace(-0.5, 0.5, 65)
    while True:
        offsets = np.cos(np.pi * (np.arange(terms) + 0.5) / terms) / 2
        series = np.linalg.solve(np.vander(offsets), (1.5 + offsets) ** exponent)
        if abs(np.polyval(series, anywhere) / (1.5 + anywhere) ** exponent - 1).max() < 2**-25:
            return tuple(series[::-1].tolist())
        terms += 2


class Exponent(NamedTuple):
    """What a power needs to know of its exponent. A planner makes it with `of`, as a kernel's argument."""

    whole: Any
    high: Any  # its leading bits, whose product with a base's binary exponent is exact
    low: Any  # the rest
    at_zero: Any  # the power of 0
    at_infinity: Any
    at_minus_one: Any
    at_nan: Any
    least_bits: Any  # bases from here to the inverse are normal numbers, and so are their powers
    most_bits: Any
    table: Table | None

    @staticmethod
    def of(exponent: float, dtype: DType, usual: float = 1.0) -> Exponent:
        """Bases from `usual` to some octaves above it are the fastest."""
        limits = np.finfo(dtype)
        whole = min(max(exponent, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
        fraction, places = math.frexp(whole)
        high = math.ldexp(round(math.ldexp(fraction, limits.nmant // 2)), places - limits.nmant // 2)
        at_zero, at_infinity = (math.inf, 0.0) if whole < 0 else (0.0, math.inf) if whole else (1.0, 1.0)
        at_minus_one, at_nan = math.nan if whole % 1 else 1 - 2 * (whole % 2), math.nan if whole else 1.0
        octaves = int((limits.maxexp - 4) / max(abs(whole), 1))
        least, most = ((limits.maxexp - 1 + shift) << limits.nmant for shift in (-octaves, octaves))
        specials, table = (at_zero, at_infinity, at_minus_one, at_nan), Table.of(whole, dtype, usual)
        return Exponent(whole, high, whole - high, *specials, least, most, table)


def power_function(exponent: Exponent) -> Callable[[Value], Value]:
    """C's `pow` with this exponent, special values included. Make it outside the kernel's loops.

    It is right to about `2 + abs(exponent)` units in the last place.
    """
    if exponent.table is None:
        return lambda base: _power_by_logarithm(base, exponent)
    table, octaves = exponent.table, target().lanes(f32)
    powers, series = table.powers.load(f32, octaves), [term.to(f32) for term in table.series]

    def power(base: Value) -> Value:
        octave = (base.view(u32) - table.first_bits.wrap(u32)) >> _FRACTION
        offset = (base.view(u32) & (2**_FRACTION - 1) | 127 << _FRACTION).view(f32) - 1.5
        # Two short chains of dependent steps are done sooner than one long one.
        even, odd = (_polynomial(offset * offset, series[first::2]) for first in (0, 1))
        result = Var(_look_up(powers, octave) * fma(odd, offset, even))
        with when(any_of(octave >= octaves)):
            result.value = select(octave >= octaves, _power_by_logarithm(base, exponent), result.value)
        return result.value

    return power


def _look_up(column: Value, entries: Value) -> Value:
    lanes = column.lanes
    return concat([permute([column], widen(part, lanes))[: part.lanes] for part in split(entries, lanes)])


def _power_by_logarithm(base: Value, exponent: Exponent) -> Value:
    bits = base.view(unsigned(base.dtype.itemsize))
    least, most = exponent.least_bits.wrap(bits.dtype), exponent.most_bits.wrap(bits.dtype)
    result = Var(base)
    for unusual in branch(any_of(bits - least >= most - least)):
        result.value = (_power_of_any if unusual else _power_of_ordinary)(base, exponent)
    return result.value


def _power_of_ordinary(base: Value, exponent: Exponent) -> Value:
    octave, logarithm = _log2(base)
    rounded = (octave + logarithm) * exponent.whole.to(base.dtype) + _rounder(base)
    rest = _product_less(rounded - _rounder(base), exponent, octave, logarithm)
    return (_bits(_exp2(rest)) + (_bits(rounded) << np.finfo(base.dtype).nmant)).view(base.dtype)


def _power_of_any(base: Value, exponent: Exponent) -> Value:
    dtype, limits, size = base.dtype, np.finfo(base.dtype), abs(base)
    subnormal = size < limits.tiny
    octave, logarithm = _log2(select(subnormal, size * 2.0**limits.nmant, size))
    octave = select(subnormal, octave - limits.nmant, octave)
    product = clamp(
        (octave + logarithm) * exponent.whole.to(dtype), -1.5 * limits.maxexp, 1.5 * limits.maxexp
    )
    whole = product + _rounder(base) - _rounder(base)
    result = _exp2(clamp(_product_less(whole, exponent, octave, logarithm), -1.0, 1.0))
    shift = _bits(whole + _rounder(base)) - _bits(constant(_rounder(base), dtype))
    for part in (shift >> 1, shift - (shift >> 1)):  # in two steps, to reach subnormals and infinity
        result *= ((part + limits.maxexp - 1) << limits.nmant).view(dtype)
    result = select(size == 0, exponent.at_zero.to(dtype), result)
    result = select(size == math.inf, exponent.at_infinity.to(dtype), result)
    sign = exponent.at_minus_one.to(dtype)
    ignores_sign = ((size == 0) | (size == math.inf)) & is_nan(sign)
    result = select((_bits(base) < 0) & ~ignores_sign, result * sign, result)
    return select(is_nan(base), exponent.at_nan.to(dtype), result)


def _bits(value: Value) -> Value:
    return value.view(np.dtype(f"i{value.dtype.itemsize}"))


def _rounder(model: Value) -> float:
    """Adding this rounds to a whole number, which then stands in the sum's low bits."""
    return 1.5 * 2.0 ** np.finfo(model.dtype).nmant


def _polynomial(at: Value, coefficients: Sequence[Number]) -> Value:
    total = unify(at, coefficients[-1])[1]
    for coefficient in coefficients[-2::-1]:
        total = fma(total, at, coefficient)
    return total


def _log2(normal: Value) -> tuple[Value, Value]:
    """The logarithm as a whole number, and a rest between -1/2 and 1/2."""
    dtype, places = normal.dtype, np.finfo(normal.dtype).nmant
    octave = (_bits(normal) - _bits(constant(math.sqrt(0.5), dtype))) >> places
    near_one = (_bits(normal) - (octave << places)).view(dtype)
    ratio = (near_one - 1) / (near_one + 1)  # the logarithm is twice its inverse hyperbolic tangent
    series = [2 / math.log(2) / (2 * term + 1) for term in range(5 if dtype == f32 else 11)]
    return octave.wrap(i32).to(dtype), ratio * _polynomial(ratio * ratio, series)


def _product_less(whole: Value, exponent: Exponent, octave: Value, logarithm: Value) -> Value:
    """`exponent * (octave + logarithm) - whole`, with the large terms cancelling exactly."""
    full, high, low = (part.to(whole.dtype) for part in exponent[:3])
    return fma(logarithm, full, fma(octave, low, fma(octave, high, -whole)))


def _exp2(small: Value) -> Value:
    terms = range(8 if small.dtype == f32 else 14)
    return _polynomial(small, [math.log(2) ** term / math.factorial(term) for term in terms])


def power_minus_three_halves(root: Value) -> Value:
    """`root ** -1.5`, for a square root: neither negative nor subnormal."""
    if root.dtype != f32 or target().name == "NEON":
        return 1 / (root * sqrt(root))
    # A root and a division would wait for the unit that took the first root; refining a guess does not.
    guess = _guess_inverse_root(root)
    square = guess * guess
    cube = square * guess
    error = minimum(fma(-root, square, 1.0), 0.5)  # it is NaN at 0 and infinity, where the cube is right
    slope = 1.5 if target().name == "AVX-512" else fma(error, 1.875, 1.5)  # (1 - error) ** -1.5, as a series
    return fma(cube * error, slope, cube)


def _guess_inverse_root(value: Value) -> Value:
    """Good to 14 bits on AVX-512, and to 11 on other x86 targets."""
    if value.lanes < 4:
        return _guess_inverse_root(concat([value, value]))[: value.lanes]
    lanes = min(value.lanes, target().lanes(f32))
    name = "x86.avx.rsqrt.ps.256" if lanes == 8 else "x86.sse.rsqrt.ps"
    mask: list[Value] = []
    if target().name == "AVX-512":
        name = f"x86.avx512.rsqrt14.ps.{lanes * 32}"
        mask = [constant(0, f32, lanes), constant(-1, i16 if lanes == 16 else i8)]
    return concat([machine_call(name, f32, lanes, part, *mask) for part in split(value, lanes)])
