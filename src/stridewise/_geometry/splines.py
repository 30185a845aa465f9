"""The prefilter that turns samples into the coefficients of the cubic B-spline through them.

The filter is recursive, but its response falls by POLE with each sample. Cut off where that passes the
precision of the sums, it is a short symmetric window, so a part of an axis needs only a halo.
"""

from __future__ import annotations

import functools
import math

from stridewise._geometry.dtypes import DType

POLE = math.sqrt(3) - 2


def prefilter_radius(sums: DType) -> int:
    return 12 if sums.itemsize == 4 else 28


@functools.cache
def prefilter_taps(radius: int) -> tuple[float, ...]:
    """The weight of a sample at each distance from 0 to `radius`. Those of both sides sum to 1."""
    response = [POLE**distance for distance in range(radius + 1)]
    total = 2 * math.fsum(response) - 1
    return tuple(weight / total for weight in response)


def transposed_prefilter(edge: str) -> tuple[str, float, float]:
    """The transpose of the prefilter under an edge rule is a prefilter too, but for the ends of the axis.

    Returns its edge rule, whose constant is 0, and a factor for the two end samples before and after it. An
    axis of one sample takes neither factor, and keeps its edge rule.
    """
    if edge == "edge":  # an end sample also stands at every place beyond it: a geometric series
        return "constant", 1.0, 1 / (1 - POLE)
    if edge == "reflect":  # an end sample stands once in a period, and the others twice
        return edge, 2.0, 0.5
    return edge, 1.0, 1.0
