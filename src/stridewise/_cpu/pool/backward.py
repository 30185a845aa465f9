"""The choice of kernels for gradients and for unpooling."""

from __future__ import annotations

import functools
import math
from types import ModuleType

from stridewise._cpu.pool import columns, flat, spread, woven
from stridewise._cpu.pool.arrays import Array, Arrays
from stridewise._cpu.pool.axes import Axis
from stridewise._cpu.pool.cells import Shares
from stridewise._cpu.pool.formulas import Average, Numbering
from stridewise._cpu.pool.forward import by_axis, wide_sums
from stridewise._cpu.pool.geometry import Geometry, axes_of, steps_of
from stridewise._cpu.pool.tiling import Tiling
from stridewise._cpu.pool.walker import Walker
from stridewise._cpu.pool.windows import Sliding, Unpooled
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_unpooling
from stridewise._cpu.workspace import Workspace
from stridewise._geometry import dtypes
from stridewise._geometry.sums import LONG_SUM, Sums, sums_for
from stridewise._jit import Operand, Step, f64, is_half, maximum, u16, unsigned
from stridewise._problems.pool import AvgPoolBackward, Gather, Scatter

_MOST_SEARCHED = 16  # windows that an element looks through for its index; past that, scattering is faster
_SPARSE = 8  # elements for each window; from there too
_MOST_DISTANCES = 2**23  # the allocator would map a larger temporary anew for each call
_MOST_WOVEN = 4  # but so few may be searched along a row in the order of a scatter, which keeps its bits


def _is_one_window(axis: Axis) -> bool:
    """Whether its only window is just the whole axis."""
    windows = axis.windows
    is_sliding = axis.is_pooled and isinstance(windows, Sliding)
    return is_sliding and not windows.clips and windows.size == windows.length


def lower_average(problem: AvgPoolBackward, dy: Operand, dx: Operand) -> list[Step]:
    pooling, arrays, factor = problem.pooling, Arrays.of(dx, dy), problem.divisor
    axes = axes_of(pooling, arrays, {}, box=problem.box, count_padding=problem.count_padding)
    readers = [axis.windows.most_readers for axis in axes]
    terms, anchors = math.prod(readers), pooling.wide and by_axis(pooling, pooling.wide)
    if anchors:
        sums = wide_sums(anchors, problem.dtype)
    else:
        sums = sums_for(functools.reduce(maximum, readers), problem.dtype)  # each axis has a sum of its own
        for n, axis in enumerate(axes):
            if _is_one_window(axis):  # then `dy` is only broadcast along it
                axes[n] = axis._replace(windows=Unpooled(axis.results, axis.results), shift=0, pooled=0)
                factor = problem.divisor or (factor or 1) * axis.windows.size
    if pooling.places > 2**24 or (not anchors and terms > LONG_SUM):
        sums = sums._replace(dtype=f64)
    geometry, average = Geometry.of(arrays, axes), Average(sums, sums.dtype, factor, not problem.divisor)
    if not geometry.row.is_pooled or (not anchors and terms <= _MOST_SEARCHED and spread.suits(geometry)):
        return [spread.plan(geometry, Shares(sums.dtype, terms > 1, average))]
    return [Tiling(geometry, average, anchors, backward=True).plan(overlaps=terms > 1)]


def _arrays(image: Operand, pooled: Operand, indices: Operand, adds: bool = False) -> Arrays:
    """Values that are only moved are unsigned integers."""
    dtype = pooled.dtype if adds else unsigned(pooled.dtype.itemsize)
    return Arrays(Array(image, dtype), Array(pooled, dtype), Array(indices, indices.dtype))


def lower_gather(problem: Gather, image: Operand, indices: Operand, pooled: Operand) -> list[Step]:
    adjoint = Scatter(problem.pooling, problem.dtype, problem.encoding, problem.adds)
    return [Walker(adjoint, _arrays(image, pooled, indices)).gather()]


def _geometry(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> Geometry:
    arrays, steps = _arrays(image, values, indices, problem.adds), steps_of(problem.pooling, problem.encoding)
    return Geometry.of(arrays, axes_of(problem.pooling, arrays, steps, box=problem.box))


def _searches(problem: Scatter, geometry: Geometry) -> bool:
    """Whether each element searches its windows for indices that name it, or else each index is followed.

    The two add in different orders, so with overlaps only what no stride and no restriction changes may
    decide.
    """
    windows, encoding, terms = [axis.windows for axis in geometry.spatial], problem.encoding, geometry.readers
    names_padding = encoding.repeats_edge and any(each.clips for each in windows)
    if problem.anywhere or names_padding or not spread.suits(geometry):
        return False
    spacing = math.prod(each.stride for each in windows)
    if terms == 1:
        return spacing < _SPARSE and (geometry.has_channels or spread.suits_rows(geometry))
    if encoding.steps and len(problem.pooling.shape) - 1 in problem.pooling.axes:
        spacing *= 2  # a position needs no decoding, and searching along a row needs shuffles
    return problem.adds and terms <= _MOST_SEARCHED and (spacing < _SPARSE or is_half(problem.dtype))


def _searcher(problem: Scatter, geometry: Geometry, by_distance: bool) -> ModuleType:
    """The kernels for a problem that `_searches`. They all give the same bits."""
    if problem.pooling.blocks or geometry.readers == 1:
        return spread
    by_position = bool(problem.encoding.steps) and not by_distance
    if not by_position and flat.suits(geometry):
        return flat
    return columns if not by_distance and columns.suits(geometry, by_position) else spread


def _scatter(
    problem: Scatter, values: Operand, indices: Operand, image: Operand, by_distance: bool = False
) -> list[Step]:
    geometry, encoding = _geometry(problem, values, indices, image), problem.encoding
    own, overlaps = Sums(dtypes.native(geometry.arrays.image.dtype)), geometry.readers > 1
    sums = sums_for(geometry.readers, problem.dtype) if problem.adds else own
    size = next((n for n in (1, 2, 4) if n >= sums.dtype.itemsize and encoding.limit * 2 < 256**n), 8)
    numbering = Numbering(unsigned(size), encoding.steps is not None, offset=encoding.offset)
    shares = Shares(sums.dtype, overlaps, numbering, by_distance)
    if _searches(problem, geometry):
        return [_searcher(problem, geometry, by_distance).plan(geometry, shares)]
    if by_distance:
        return [woven.plan(geometry, shares, in_sequence=True)]
    walker = Walker(problem, geometry.arrays)
    return [walker.scatter_wider(sums)] if overlaps and sums != own else walker.scatter()


def _repacked(problem: Scatter, *operands: Operand, by_distance: bool = False) -> list[Step]:
    """Tiny planes slow only the decoding of places, and `spread` where a row has few windows."""
    geometry, encoding = _geometry(problem, *operands), problem.encoding
    stays = bool(encoding.steps)
    if _searches(problem, geometry):
        row = geometry.row.windows
        fills_rows = geometry.interleaved > 0 and row.stride == 1 < row.size and 4 < row.outputs <= row.length
        stays = fills_rows or _searcher(problem, geometry, by_distance) != spread
    repack = None if stays else for_unpooling(problem.pooling, encoding, operands)
    return with_repack(repack, functools.partial(_scatter, by_distance=by_distance), problem, operands)


def _gains_by_distances(problem: Scatter, geometry: Geometry) -> bool:
    """A search reads each position several times. So the check may leave it 16 bits in place of each: the
    *distance* from the index of its window's first tap, padding included."""
    is_long = problem.encoding.steps and geometry.arrays.sizes[2] == 8
    fits = (
        geometry.arrays.pooled.start.size <= _MOST_DISTANCES
        if geometry.has_channels
        else not geometry.arrays.is_large
    )
    if not (is_long and fits) or problem.pooling.blocks or problem.crop:
        return False
    greatest = sum((axis.windows.span - 1) * axis.index_step for axis in geometry.spatial)
    if geometry.readers == 1 or greatest >= 2**16:
        return False
    if _searches(problem, geometry):
        return not columns.suits(geometry, by_position=True) or flat.suits(geometry)
    return (
        problem.adds and geometry.readers <= _MOST_WOVEN and spread.suits(geometry) and woven.suits(geometry)
    )


def lower_scatter(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> list[Step]:
    geometry = _geometry(problem, values, indices, image)
    if not (problem.checks and _gains_by_distances(problem, geometry)):
        checker = Walker(problem, _arrays(image, values, indices), is_check=True)
        return [*([checker.check()] if problem.checks else []), *_repacked(problem, values, indices, image)]
    workspace = Workspace(3)
    distances = workspace.empty_like(indices, u16)
    check = Walker(problem, _arrays(image, distances, indices), is_check=True).check(leaves_distances=True)
    return workspace.attached([check, *_repacked(problem, values, distances, image, by_distance=True)])
