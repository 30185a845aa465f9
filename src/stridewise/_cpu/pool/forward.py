"""The choice of a kernel for maxima and averages."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from stridewise._cpu.pool import channels, rows, stencil, taps
from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.formulas import STRANDS, Average, Maximum, Numbering
from stridewise._cpu.pool.geometry import MOST_SHUFFLED, Geometry, axes_of, steps_of
from stridewise._cpu.pool.tiling import LONGEST_SPAN, Tiling
from stridewise._cpu.pool.windows import Sliding
from stridewise._geometry import dtypes
from stridewise._geometry.pooling import Anchor, Pooling
from stridewise._geometry.sums import LONG_SUM, Sums, count_terms, sums_for
from stridewise._jit import Operand, Step, f32, f64, i16, i32, i64, is_half, maximum, minimum, u8, unsigned
from stridewise._problems.pool import AvgPool, MaxPool

_SHORTEST_FOR_TAPS = 4  # a shorter window would leave most lanes idle


def lower(problem: MaxPool | AvgPool, *operands: Operand) -> list[Step]:
    pooling, arrays = problem.pooling, Arrays.of(*operands)
    formula: Maximum | Average
    if isinstance(problem, MaxPool):
        axes = axes_of(pooling, arrays, steps_of(pooling, problem.encoding))
        geometry = Geometry.of(arrays, axes, column_major=pooling.axes[0] > pooling.axes[-1])
        formula = _maximum(problem, geometry)
    else:
        geometry = Geometry.of(arrays, axes_of(pooling, arrays, {}, count_padding=problem.count_padding))
        formula = _average(problem)
    return [_choose(pooling, geometry, formula)]


def _maximum(problem: MaxPool, geometry: Geometry) -> Maximum:
    dtype, encoding = problem.dtype, problem.encoding
    compared = u8 if dtype.kind == "b" else f32 if is_half(dtype) else dtypes.native(dtype)
    numbering = Numbering(u8)
    if encoding:  # of the padding, only places before the first element can win
        repeats_edge = encoding.repeats_edge and any(axis.windows.before > 0 for axis in geometry.spatial)
        numbering = Numbering(u8, encoding.steps is not None, repeats_edge, encoding.offset)
    greatest = sum((axis.windows.size - 1) * numbering.weight(axis) for axis in geometry.spatial)
    # Padding has a code halfway up the range, to which a tap's own is added.
    size = next((n for n in (1, 2, 4) if n >= compared.itemsize and greatest < 256**n // 2 - 1), 8)
    return Maximum(compared, numbering._replace(code=unsigned(size)), encoding.dtype if encoding else None)


def by_axis(pooling: Pooling, anchors: Sequence[Anchor]) -> list[Anchor]:
    """In the order of the arrays' axes, which sums follow."""
    return [anchors[pooling.axes.index(axis)] for axis in sorted(pooling.axes)]


def wide_sums(anchors: Sequence[Anchor], dtype: dtypes.DType) -> Sums:
    """For a wide problem and its gradient. The row's taps are added as a tree, which errs as 32 terms do."""
    sides = [minimum(whole.size, maximum(whole.length, whole.outputs)) for whole, _, _ in anchors[:-1]]
    return sums_for(count_terms([32, *sides]), dtype)


def _average(problem: AvgPool) -> Average:
    dtype, pooling, places = problem.dtype, problem.pooling, problem.pooling.places
    if dtype.kind in "iu" and dtype.itemsize <= 2:  # exact sums, in the narrowest lanes
        greatest = maximum(places, abs(problem.divisor or 1)) * 256**dtype.itemsize
        sums = Sums(i16 if greatest <= 2**15 else i32 if greatest <= 2**31 else i64)
        real = f32 if greatest <= 2**22 else f64  # so that the quotient rounds to the right side of a half
    elif anchors := pooling.wide:
        sums = wide_sums(by_axis(pooling, anchors), dtype)
        real = f64 if places > 2**24 else sums.dtype
    else:  # each axis and each strand has a sum of its own
        *sides, row = [window.size for _, window in sorted(zip(pooling.axes, pooling.windows))]
        sums = sums_for(functools.reduce(maximum, sides, row // STRANDS), dtype)
        real = f64 if places > LONG_SUM else sums.dtype
        sums = sums._replace(dtype=real)
    return Average(sums, real, problem.divisor, counts_taps=not problem.divisor)


def _needs_scan_order(geometry: Geometry, formula: Maximum | Average) -> bool:
    """Whether an earlier tap may have a higher code. Only `channels` meets taps in order."""
    steps = [axis.index_step for axis in geometry.spatial]
    return isinstance(formula, Maximum) and (
        formula.numbering.repeats_edge or steps != sorted(steps, reverse=True)
    )


def _choose(pooling: Pooling, geometry: Geometry, formula: Maximum | Average) -> Step:
    row, spatial, interleaved = geometry.row.windows, geometry.spatial, geometry.interleaved
    if _needs_scan_order(geometry, formula):
        return channels.plan(geometry, formula)
    if anchors := pooling.wide:
        anchors = anchors if isinstance(formula, Maximum) else tuple(by_axis(pooling, anchors))
        return Tiling(geometry, formula, anchors).plan()
    if stencil.suits(geometry, formula):
        return stencil.plan(geometry, formula)
    is_sliding, places = isinstance(row, Sliding), math.prod(axis.windows.size for axis in spatial)
    is_short = row.size <= STRANDS and row.span * maximum(interleaved, 1) <= LONGEST_SPAN
    # A large window that moves by one pixel costs less in two passes.
    overlaps_much = is_sliding and row.stride == 1 and places >= 2.5 * (places // row.size + row.size)
    if geometry.has_channels:
        is_separate = is_short and overlaps_much and interleaved
        return Tiling(geometry, formula, None).plan() if is_separate else channels.plan(geometry, formula)
    has_taps = geometry.row is spatial[-1] and row.gap == 1 and row.size >= _SHORTEST_FOR_TAPS
    is_dense = interleaved > 0 or geometry.row.image == geometry.arrays.sizes[0]
    has_taps = has_taps and (is_dense or row.size > 4 * STRANDS)
    fills_rows = row.stride <= MOST_SHUFFLED if is_sliding else row.size <= MOST_SHUFFLED <= row.outputs
    if is_short and fills_rows and not (has_taps and row.outputs < row.size):
        is_held = rows.suits(geometry, formula) and not (overlaps_much and formula.dtype.itemsize > 1)
        return rows.plan(geometry, formula) if is_held else Tiling(geometry, formula, None).plan()
    return taps.plan(geometry, formula) if has_taps else channels.plan(geometry, formula)
