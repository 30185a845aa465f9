"""When our own resize of bytes may use 16-bit fixed point: where it is sure to err by less than a level."""

from __future__ import annotations

import math
from collections.abc import Sequence

from stridewise._geometry.sampling import RADII, Filter, Sampling
from stridewise._jit import maximum, minimum

# An int32 sum has this many bits after the point, and so stays within 512 of zero. The values between passes
# take some as their fraction, and the weights get the rest. Wide filters need the second share.
SUM_BITS, FRACTIONS = 22, (6, 3)
_LEAST_BITS = 14  # fit any weight
_MOST_ERROR = 0.49  # in levels; the last rounding adds a half

# Under other coordinates, outputs may lie so far out that the few weights left are rescaled without bound.
_CENTRED = ("half_pixel", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric")


def gain_of(own: Filter, coords: str) -> float:
    """The most that the sizes of an output's weights add up to. Infinite, if that is not known."""
    if coords not in _CENTRED or own.edge not in ("drop", "edge"):
        return math.inf
    if own.shape == "cubic":
        return 1.01 - 0.58 * own.cubic_a if -1 <= own.cubic_a <= 0 else math.inf
    return 1.6 if own.shape == "lanczos3" else 1.0 if RADII[own.shape] <= 1 else math.inf


def fraction_for(samplings: Sequence[Sampling], gain: float) -> int | None:
    """The most bits of fraction that leave the weights enough; None if there is no such share."""
    if 127.5 * (1 + gain ** len(samplings)) >= 2 ** (31 - SUM_BITS):
        return None
    return next((bits for bits in FRACTIONS if _error(samplings, gain, bits) < _MOST_ERROR), None)


def _error(samplings: Sequence[Sampling], gain: float, fraction: int) -> float:
    """The most that any image can be off before the last rounding, in levels, in any order of the passes."""
    error = (len(samplings) - 1) * 2.0 ** -(fraction + 1)
    for sampling in samplings:
        taps, own = minimum(sampling.reach, sampling.length), sampling.filter
        # A weight is off by half a unit. Units shrink as the greatest weight does, and that falls as the taps
        # grow, unless an edge merges them.
        coarse = minimum(taps, 4 * RADII[own.shape] + 2) if own.edge == "drop" else taps
        error += 255 / 2 * maximum(coarse * 2.0**-_LEAST_BITS, taps * 2.0 ** (fraction - SUM_BITS))
    return error * gain ** (len(samplings) - 1)
