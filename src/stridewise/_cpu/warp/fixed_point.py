"""A quicker way from a matrix to windows in the interior, where the weights are float32.

Next to BIAS, a float64 has 32 bits after the point. So a coordinate that BIAS is added to holds its fraction
in its low word and its index in its high one. The fraction's last bit is dropped, because AVX2 converts only
signed integers in one instruction.
"""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._geometry.warps.coordinates import Matrix
from stridewise._geometry.warps.jets import Jet
from stridewise._geometry.warps.windows import (
    PERIODIC,
    Extent,
    Interior,
    Interpolation,
    Window,
    rounded,
    tap_weights,
)
from stridewise._jit import (
    DType,
    Int,
    Value,
    as_value,
    clamp,
    constant,
    f32,
    f64,
    fma,
    i32,
    i64,
    minimum,
    select,
    u32,
)

BIAS = 2.0**20
_WHOLE = 1.5 * 2.0**52  # next to it, the low word of a float64 is an integer
_HIGH_WORD = (1023 + 20) << 20  # of BIAS


def serves(rule: Interpolation, sums: DType) -> bool:
    """Not where the last bit of a point can decide between two samples, or between one and the fill."""
    return sums == f32 and rule.method != "nearest" and rule.margin is None


def lane_order(lanes: int) -> Sequence[int]:
    """Of coordinates whose words AVX2 is to pick with one shuffle. The order is its own inverse."""
    return (0, 1, 4, 5, 2, 3, 6, 7) if lanes == 8 else range(lanes)


def project(matrix: Matrix, index: Sequence[Jet]) -> list[Value]:
    """BIAS more than each coordinate."""
    is_affine, sums = len(matrix) == len(index), []
    for row in matrix:
        *outer, last = [(entry.value, at.value) for entry, at in zip(row, index)]
        total = row[-1].value
        for entry, at in outer:
            total = fma(entry, at, total)
        sums.append(fma(*last, total + BIAS if is_affine else total))
    return sums if is_affine else [fma(each, 1.0 / sums[-1], BIAS) for each in sums[:-1]]


def point_of(biased: Value) -> Value:
    """The coordinate that gives the same windows the slow way. A far one needs its last bit."""
    return select(abs(biased) < 2 * BIAS, (biased.view(i64) & ~1).view(f64), biased) - BIAS


def interior(rule: Interpolation, point: Jet, biased: Value, extent: Extent) -> Interior:
    holds, start = _start(rule, biased, extent)
    fraction = point.to(f32).with_value((biased.view(u32)[0::2] >> 1).view(i32).to(f32) * 2.0**-31)
    if rule.clips and len(point.parts) > 1:
        holds &= start > 0
    return Interior(holds, Window(start, tap_weights(rule, fraction)))


def serves_nearest(rule: Interpolation) -> bool:
    rounds_first = rule.margin is None and not (rule.folds_first and rule.edge in PERIODIC)
    return rule.method == "nearest" and rounds_first


def nearest(rule: Interpolation, point: Jet, extent: Extent, sums: DType) -> Interior:
    """The point is exact, and BIAS is added once it is whole."""
    holds, start = _start(rule, rounded(rule, point).value + BIAS, extent)
    return Interior(holds, Window(start, [point.language.jet(constant(1, sums))]))


def offsets_of(pixel: Sequence[Value], extents: Sequence[Extent], strides: Sequence[Int]) -> Value:
    """In int32, of pixels in the array and below BIAS. The sum is exact in float64, and quicker there."""
    steps = [as_value(stride).to(f64) for stride in strides]
    total = as_value(_WHOLE - sum([extent.low.to(f64) * step for extent, step in zip(extents, steps)]))
    for at, step in zip(pixel, steps):
        total = fma(at, step, total)
    return total.view(i32)[0::2]


def _start(rule: Interpolation, biased: Value, extent: Extent) -> tuple[Value, Value]:
    """The high word holds indices below BIAS. Points past that take the slow way."""
    first = minimum(extent.low + rule.back, int(BIAS))
    start = biased.view(i32)[1::2] - (first + _HIGH_WORD).wrap(i32)
    starts = clamp(extent.held - (rule.taps - 1), 0, int(BIAS) - first)
    return start.view(u32) < starts.wrap(u32), start.wrap(first.dtype)
