"""The part of x that a box of outputs reads, for a mapping whose values are at hand."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry.warps.coordinates import Coordinates, project
from stridewise._geometry.warps.jets import Jet, Language
from stridewise._geometry.warps.windows import PERIODIC, Interpolation

Interval = tuple[float, float]
_EVERYWHERE = (-math.inf, math.inf)
_CANCELLATION = 1e-6  # a sum this much smaller than its terms has lost too many digits to bound anything

_unused: Any = None
_NUMPY = Language._make([_unused] * len(Language._fields))._replace(
    constant=lambda number, dtype: dtype.type(number), select=np.where, divide=np.divide
)


def _jets(values: Any) -> list[Jet]:
    return [_NUMPY.jet(np.asarray(value, np.float64)) for value in values]


@np.errstate(all="ignore")
def matrix_bounds(
    coordinates: Coordinates,
    matrices: NDArray[Any],
    lengths: Sequence[int],
    sizes: Sequence[int],
    box: Sequence[slice],
) -> list[Interval]:
    """The points of a box of outputs lie between those of its corners, unless a horizon crosses it."""
    given = [_jets(row) for row in np.moveaxis(matrices.reshape(-1, 1, *matrices.shape[-2:]), (2, 3), (0, 1))]
    matrix = coordinates.pixel_matrix(given, _jets(lengths), _jets(sizes))
    corners = _jets(np.transpose(list(itertools.product(*[(part.start, part.stop - 1) for part in box]))))
    point, reciprocal = project(matrix, corners)
    entries = np.array([np.broadcast_arrays(*[entry.value for entry in row]) for row in matrix])
    terms = (np.abs(entries).T * [[part.stop] for part in (*box, slice(1))]).sum(-2).max((0, 1))
    if reciprocal:
        terms, sides = terms * np.abs(reciprocal.value).max(), reciprocal.value > 0
        if not terms[-1] * _CANCELLATION < 1 or (sides != sides[:, :1]).any():
            return [_EVERYWHERE] * len(point)
    # Nothing rounds in a row of short binary fractions, so such an axis reads no more than it must.
    is_exact = (entries % 2**-10 == 0).all((1, 2, 3)) & (terms < 2**32) & (reciprocal is None)
    slack = np.where(is_exact, 0, (1 + terms) * _CANCELLATION)
    return [
        (at.value.min() - more, at.value.max() + more) if np.isfinite(at.value).all() else _EVERYWHERE
        for at, more in zip(point, slack)
    ]


@np.errstate(all="ignore")
def point_bounds(coordinates: Coordinates, points: NDArray[Any], lengths: Sequence[int]) -> list[Interval]:
    """`points` has its coordinates first. Those that are not finite read nothing."""
    ends = []
    for each in points:
        finite = each[np.isfinite(each)]
        ends.append([finite.min(), finite.max()] if finite.size else [0, 0])
    found = (at.value for at in coordinates.pixel_point(_jets(ends), _jets(lengths)))
    # A kernel may scale the points in float32.
    return [(low - n * _CANCELLATION, high + n * _CANCELLATION) for (low, high), n in zip(found, lengths)]


def samples_read(rule: Interpolation, points: Interval, length: int, is_plain: bool) -> slice:
    """A run of samples that holds the windows of these points and their prefilter; empty if all are `fill`.

    A derivative, which is not `is_plain`, also reads a sample whose weight is just zero.
    """
    low, high = points
    margin = rule.fill_margin
    if margin is not None and (high < -margin - 1 or low > length + margin):
        return slice(0, 0)
    halo = rule.back + rule.radius + (not is_plain)
    if (rule.edge == "wrap" or rule.overlaps) and not halo <= low <= high <= length - 1 - halo:
        return slice(0, length)
    if margin is None and rule.edge in PERIODIC:  # points outside come back, as in a mirror
        low, high = min(low, 2 * (length - 1) - high), max(high, -low)
    low, high = (min(max(end, 0), length - 1) for end in (low, high))
    return slice(max(math.floor(low) - halo, 0), min(math.ceil(high) + 1 + halo, length))
