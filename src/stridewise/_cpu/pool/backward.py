"""The choice of kernels for gradients and for unpooling."""

from __future__ import annotations

import functools
import math

from stridewise._cpu.pool import spread
from stridewise._cpu.pool.arrays import Array, Arrays
from stridewise._cpu.pool.axes import Axis
from stridewise._cpu.pool.cells import Shares
from stridewise._cpu.pool.formulas import Average, Numbering
from stridewise._cpu.pool.forward import by_axis, wide_sums
from stridewise._cpu.pool.geometry import Geometry, axes_of, steps_of
from stridewise._cpu.pool.tiling import Tiling
from stridewise._cpu.pool.walker import Walker
from stridewise._cpu.pool.windows import Sliding, Unpooled
from stridewise._cpu.workspace import Workspace
from stridewise._geometry import dtypes
from stridewise._geometry.sums import LONG_SUM, Sums, sums_for
from stridewise._jit import Operand, Step, f64, is_half, maximum, u16, unsigned
from stridewise._problems.pool import AvgPoolBackward, Gather, Scatter

_MOST_SEARCHED = 16  # windows that an element looks through for its index; past that, scattering is faster
_SPARSE = 8  # elements for each window; from there too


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


def check_indices(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> Step:
    return Walker(problem, _arrays(image, values, indices), is_check=True).check()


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


def _search(problem: Scatter, geometry: Geometry, sums: Sums, by_distance: bool = False) -> Step:
    encoding = problem.encoding
    size = next((n for n in (1, 2, 4) if n >= sums.dtype.itemsize and encoding.limit * 2 < 256**n), 8)
    numbering = Numbering(unsigned(size), encoding.steps is not None, offset=encoding.offset)
    return spread.plan(geometry, Shares(sums.dtype, geometry.readers > 1, numbering, by_distance))


def lower_scatter(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> list[Step]:
    geometry = _geometry(problem, values, indices, image)
    own = Sums(dtypes.native(geometry.arrays.image.dtype))
    sums = sums_for(geometry.readers, problem.dtype) if problem.adds else own
    if _searches(problem, geometry):
        return [_search(problem, geometry, sums)]
    walker = Walker(problem, geometry.arrays)
    return [walker.scatter_wider(sums)] if geometry.readers > 1 and sums != own else walker.scatter()


def lower_by_distances(problem: Scatter, values: Operand, indices: Operand, image: Operand) -> list[Step]:
    """A check and a search that read long indices only once; no steps if that would not pay.

    A search reads each index several times. So the check leaves it 16 bits in its place: the *distance* from
    the index of its window's first tap, padding included.
    """
    geometry = _geometry(problem, values, indices, image)
    if not problem.encoding.steps or indices.dtype.itemsize < 8 or problem.pooling.blocks or problem.crop:
        return []
    if geometry.readers == 1 or geometry.arrays.is_large or not _searches(problem, geometry):
        return []
    if sum((axis.windows.span - 1) * axis.index_step for axis in geometry.spatial) >= 2**16:
        return []
    workspace = Workspace(3)
    distances = workspace.empty_like(indices, u16)
    check = Walker(problem, _arrays(image, distances, indices), is_check=True).check(leaves_distances=True)
    geometry, sums = _geometry(problem, values, distances, image), sums_for(geometry.readers, problem.dtype)
    return workspace.attached([check, _search(problem, geometry, sums, by_distance=True)])
