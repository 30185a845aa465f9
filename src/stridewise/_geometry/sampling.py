"""What one axis's table is built from: where each output lies, and how it weighs its neighbours."""

from __future__ import annotations

import math
from typing import NamedTuple

from stridewise._geometry.splines import prefilter_radius
from stridewise._jit import f32, f64, maximum, minimum

MAX_WEIGHTS = 2**28  # in the table of one axis
_THINNEST_CELL = 2.0**-20  # float64 tells its two sides apart on the longest axis

SPLINES = ("spline", "spline-double")  # cut off where float32 and float64 no longer feel them

# How far each filter reaches, in units of its stretch. The "-single" ones are worked out in float32 from the
# fraction of the coordinate, and are never stretched. "area" and "bins" cover one step from the coordinate.
RADII = {
    "nearest": 0.5,
    "box": 0.5,
    "area": 0.5,
    "bins": 0.5,
    "linear": 1.0,
    "hamming": 1.0,
    "gaussian": 1.5,
    "cubic": 2.0,
    "mitchell": 2.0,
    "lanczos3": 3.0,
    "lanczos4": 4.0,
    "lanczos5": 5.0,
    "spline": float(prefilter_radius(f32)),
    "spline-double": float(prefilter_radius(f64)),
    "linear-single": 1.0,
    "cubic-single": 2.0,
    "lanczos4-single": 4.0,
}
CELLS = ("area", "bins")
AVERAGES = ("nearest", "box", *CELLS, "linear", "hamming", "gaussian")  # no weight is negative
BLURS = ("gaussian", "mitchell")  # they change an axis even if its length stays

# Which steps of a coordinate are rounded to float32.
DOUBLE, RESULT_SINGLE, SINGLE = 0, 1, 2


class Place(NamedTuple):
    """Output o lies at `x = (o + before) * times / over + after`, in just that order.

    `form` may name another way to x:
        "running"   x for output 0 as above, then `times` added for each further output
        "whole"     `(2 * o + 1) * length // (2 * size)`, in integers
        "grained"   x as above, rounded to a multiple of 1 / 1024
        "steps"     `i = floor(x)` plus the fraction of `o + 1 - (i + 1) / step` if that is positive
    """

    before: float
    times: float
    over: float
    after: float
    origin: float  # where input 0 has its centre: 0.0 or 0.5
    step: float  # inputs for each output, as antialiasing and cells count them
    precision: int = DOUBLE
    form: str = "affine"
    margin: int = 0  # the inputs at each end that only continue the axis; x is counted from after them


class Filter(NamedTuple):
    """All of a sampling that does not depend on lengths.

    `weights` is "float32" or "float64", or a way to int32 with `bits` bits:
        "fixed"    edge taps are merged, then halves are rounded away from zero
        "fitted"   the same, with the most bits, up to `bits`, that keep the greatest weight within int16
        "even"     halves are rounded to even, then edge taps are merged
    """

    shape: str  # a key of RADII
    antialias: bool = False
    edge: str = "drop"  # or one of EDGES; or "apart": the reader clips indices
    fills: bool = False  # outputs that lie outside the first and last centres get no weight
    cubic_a: float = -0.5
    rounding: str = "round_prefer_ceil"  # of "nearest"
    slack: float = 0.0  # "nearest": so close to a half is a half. "area": no greater an overlap is dropped
    weights: str = "float32"
    bits: int = 0
    sums_to_step: bool = False  # weights sum to the step, not to 1
    compensated: bool = False  # the sums that rescale and merge a row's weights are
    blurs: bool = False  # antialiasing is a Gaussian before the filter, which keeps its width

    @property
    def picks(self) -> bool:
        return self.shape == "nearest" and not (self.blurs and self.antialias)

    @property
    def nearest_slack(self) -> float:
        """What "nearest" moves a coordinate by before it rounds it up or down."""
        return 0.5 + self.slack if self.rounding.startswith("round") else 0.0

    @property
    def is_continued(self) -> bool:
        """Whether `tables.continued` builds its table. Its weights are then floats."""
        is_plain = self.edge in ("drop", "edge", "apart") and not (self.blurs and self.antialias)
        return self.shape in SPLINES or not (is_plain or self.picks)


class Sampling(NamedTuple):
    length: int  # of the input
    size: int  # of the output
    place: Place
    filter: Filter

    @property
    def stretch(self) -> float:
        """By how much the filter is widened."""
        step = self.place.step
        if self.filter.shape in CELLS:
            return maximum(step, _THINNEST_CELL)
        return maximum(step, 1.0) if self.filter.antialias and not self.filter.blurs else 1.0

    @property
    def blur(self) -> tuple[float, int] | None:
        """The sigma and the radius of the Gaussian, as scikit-image chooses them."""
        if not (self.filter.blurs and self.filter.antialias):
            return None
        sigma = maximum(self.place.step - 1, 0.0) / 2
        return sigma, math.floor(4 * sigma + 0.5)

    @property
    def reach(self) -> int:
        """The most taps that an output has, before any are merged or found to be zero."""
        shape = self.filter.shape
        if self.filter.picks:
            return 1
        span = 2 * RADII[shape] * self.stretch
        # Rounding may add a tap at the end of a window; it has weight only where the filter ends in a step.
        taps = math.ceil(span) + (shape in CELLS or shape == "box")
        if blur := self.blur:
            taps += 2 * blur[1]
        return minimum(taps, self.length) if self.filter.edge == "drop" else taps

    def with_margin(self) -> Sampling:
        """The same outputs from a padded axis, where the edge rule needs one.

        No weights can stand for a constant. Taps that wrap would make each row as wide as the axis.
        """
        edge = self.filter.edge
        if self.filter.is_continued and edge == "constant":
            margin = 1
        elif self.filter.is_continued and edge == "wrap" and self.length > 2 * self.reach:
            margin = self.reach // 2 + 2
        else:
            return self
        return self._replace(length=self.length + 2 * margin, place=self.place._replace(margin=margin))
