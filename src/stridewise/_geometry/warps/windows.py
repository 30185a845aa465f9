"""From a point to the samples that it reads along one axis, and their weights.

Points are a caller's data, so a window always lies within the array, whatever the point. Near an edge it
stays put, and the edge rule moves the weights of the taps outside onto the samples that they repeat.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from stridewise._geometry.splines import POLE
from stridewise._geometry.warps.jets import Jet, Language, Value

METHODS = ("nearest", "linear", "cubic", "spline", "label")
PERIODIC = ("reflect", "symmetric", "wrap")
_TAPS = {"nearest": 1, "linear": 2, "label": 2, "cubic": 4, "spline": 4}
_DOUBLE = np.dtype(np.float64)


class Interpolation(NamedTuple):
    method: str = "linear"
    edge: str = "constant"  # a mode of np.pad
    margin: float | None = None  # if given, a point further than this past the outermost centres is `fill`
    overlaps: bool = False  # points repeat with the first sample on the last; `edge` then serves the taps
    cubic_a: float = -0.5
    ties: Literal["up", "even"] = "up"  # of nearest
    folds_first: bool = False  # nearest rounds a point after it is folded into the array, not before
    clips: bool = False  # a point at or past an outermost centre has no slope
    rounds_away: bool = False  # an integer result is summed in float64, and its halves go away from zero
    radius: int = 0  # of a spline's prefilter

    @property
    def taps(self) -> int:
        return _TAPS[self.method]

    @property
    def back(self) -> int:
        """The taps before the one at or below the point."""
        return (self.taps - 1) // 2

    @property
    def reach(self) -> int:
        """How far outside the array a point still feels more than the edge or the fill."""
        return self.radius + 1 if self.radius else self.taps // 2

    @property
    def fill_margin(self) -> float | None:
        """How far outside the array a point is all `fill`, if any is."""
        return self.reach if self.margin is None and self.edge == "constant" else self.margin


class Extent(NamedTuple):
    """A spatial axis of x, of which the array at hand holds a part."""

    length: Any
    low: Any
    held: Any


class Span(NamedTuple):
    """The kind of window along an axis."""

    width: int  # fewer than the method's taps only if the axis is that short
    wraps: bool  # a window may run off the end and go on at the start


def span_of(rule: Interpolation, extent: Extent) -> Span:
    width = next((width for width in range(1, rule.taps) if extent.held == width), rule.taps)
    wraps = rule.edge == "wrap" and rule.taps > 1 and extent.held == extent.length and extent.held > rule.taps
    return Span(width, bool(wraps))


class Window(NamedTuple):
    start: Value  # in the array at hand
    weights: list[Jet]
    lost: Jet | None = None  # the weight that goes to the fill


class Interior(NamedTuple):
    """Where it `holds`, the window is the one that `settle` and `edge_window` would give."""

    holds: Value
    window: Window


def interior(rule: Interpolation, point: Jet, extent: Extent, dtype: np.dtype[Any]) -> Interior:
    bounds = extent.low + rule.back, extent.low + extent.held - 1 - rule.back
    low, high = (point.language.convert(bound, point.value.dtype) for bound in bounds)
    first, weights = _taps(rule, rounded(rule, point), extent, dtype)
    return Interior((point.value > low) & (point.value < high), Window(first - extent.low, weights))


def settle(rule: Interpolation, point: Jet, extent: Extent) -> tuple[Jet, Value]:
    """The point, brought near the array, and whether it reads the array at all. If not, it is 0."""
    language, dtype = point.language, point.value.dtype
    last = language.convert(extent.length - 1, dtype)
    margin = rule.fill_margin
    if rule.margin is None and not (rule.folds_first and margin is None):
        point = rounded(rule, point)
    at = point.value
    if margin is None:
        reads = (at > -np.inf) & (at < np.inf)
    else:
        reads = (at >= -margin) & (at < last + margin if margin else at <= last)
    point = point.where(reads)
    if margin is None and rule.edge in PERIODIC:
        point = _folded(rule, point.to(_DOUBLE), language.convert(extent.length, _DOUBLE))
    elif margin is None:
        near = language.clamp(point.value, -rule.reach, last + rule.reach)
        point = point.where(~language.differs(near, point.value)).with_value(near)
    if rule.clips:
        at, last = point.value, language.convert(last, point.value.dtype)
        point = point.where((at > 0) & (at < last)).with_value(at)
    return rounded(rule, point), reads


def edge_window(
    rule: Interpolation, point: Jet, reads: Value, extent: Extent, span: Span, dtype: np.dtype[Any]
) -> Window:
    """For a point that is settled."""
    language = point.language
    first, weights = _taps(rule, point, extent, dtype)
    weights = [weight.where(reads) for weight in weights]
    lost = language.jet(language.select(reads, language.constant(0, dtype), 1))
    if span.wraps or rule.taps == 1:
        first = _within(language, rule.edge, first, extent.length)
    if span.wraps:
        return Window(first, weights, lost)
    start = language.clamp(first, extent.low, extent.low + extent.held - span.width)
    shares = []  # a place in the window, as a value plus a constant, and a weight for it
    for tap, weight in enumerate(weights):
        index = _within(language, rule.edge, first + tap, extent.length)
        if rule.edge == "constant" and not rule.radius:
            lost += weight.where(language.differs(first + tap, index))
            shares.append((first - start, tap, weight))
            continue
        if rule.radius and rule.edge not in PERIODIC:
            beyond = weight * language.jet(_fade(language, rule, first + tap - index, dtype))
            if rule.edge == "constant":
                lost += beyond
            else:  # the edge sample is `(c[0] - POLE * c[1]) / (1 - POLE)` of the coefficients
                beyond *= -POLE / (1 - POLE)
                inward = language.select(index > 0, index - 1, index + 1)
                shares.append((_within(language, "edge", inward, extent.length) - start, 0, beyond))
            weight -= beyond
        shares.append((index - start, 0, weight))
    merged = []
    for place in range(span.width):
        own = [weight.where(~language.differs(at, place - more)) for at, more, weight in shares]
        merged.append(sum(own[1:], own[0]))
    return Window(start - extent.low, merged, lost)


def fill_weight(windows: list[Window]) -> Jet:
    """It is exactly 0 if no axis loses any weight, and exactly 1 if one loses all."""
    kept, *others = (1 - window.lost for window in windows if window.lost)
    for other in others:
        kept *= other
    return 1 - kept


def tap_index(language: Language, start: Value, tap: Value | int, extent: Extent, span: Span) -> Value:
    index = start + tap
    return language.select(index < extent.held, index, index - extent.held) if span.wraps else index


def rounded(rule: Interpolation, point: Jet) -> Jet:
    if rule.method != "nearest":
        return point
    language, at = point.language, point.value
    if rule.ties == "even":
        return language.jet(language.round_even(at))
    if at.dtype == _DOUBLE:
        return language.jet(language.floor(at + 0.5))
    whole = language.floor(at)  # in float32, adding a half could round
    return language.jet(language.select(at - whole < 0.5, whole, whole + 1))


def _taps(rule: Interpolation, point: Jet, extent: Extent, dtype: np.dtype[Any]) -> tuple[Value, list[Jet]]:
    """The index of the first tap, and the weight of each."""
    language = point.language
    if rule.method == "nearest":
        return language.cast(point.value, extent.low.dtype), [language.jet(language.constant(1, dtype))]
    whole = language.floor(point.value)
    fraction = point.with_value(point.value - whole).to(dtype)
    return language.cast(whole, extent.low.dtype) - rule.back, tap_weights(rule, fraction)


def tap_weights(rule: Interpolation, t: Jet) -> list[Jet]:
    """For a point that lies `t` past a sample."""
    s, a = 1 - t, rule.cubic_a
    if rule.taps == 2:
        return [s, t]
    if rule.method == "spline":
        inner = [(u * 0.5 - 1) * (u * u) + 2 / 3 for u in (t, s)]
        return [s * s * (s * (1 / 6)), *inner, t * t * (t * (1 / 6))]
    inner = [(u * (a + 2) - (a + 3)) * (u * u) + 1 for u in (t, s)]
    return [s * s * (t * a), *inner, t * t * (s * a)]


def _folded(rule: Interpolation, point: Jet, length: Value) -> Jet:
    """A point near the array that has the same value. One between the outermost centres stays.

    It lies no further from 0 than it did, since a larger number would lose the last bits of its fraction.
    """
    language, at, last = point.language, point.value, length - 1
    period = (
        last if rule.overlaps else {"reflect": last * 2, "symmetric": length * 2, "wrap": length}[rule.edge]
    )
    period = language.select(period > 0, period, 1)
    start = language.floor(language.divide(at, period)) * period
    rest, lowest = at - start, language.constant(-1, _DOUBLE)
    if rule.overlaps:
        rest = language.select(
            (at < 0) & (rest <= 0), last, language.select((at >= 0) & (at <= last), at, rest)
        )
    elif rule.edge == "wrap" and rule.taps > 1:  # `edge_window` wraps the taps of a negative point
        rest, lowest = language.select((at < 0) & (rest + at > 0), at, rest), length * -1
    folded = point.with_value(rest)
    if rule.edge != "wrap" and not rule.overlaps:
        mirror = last if rule.edge == "reflect" else last + 0.5
        flips = rest > mirror
        if rule.method == "nearest" and rule.folds_first and rule.ties == "up":
            flips &= (at < 0) | (
                rest >= length
            )  # SciPy leaves a point just past the end, which decides a tie
        folded = (language.jet(start + mirror * 2) - point).where(flips, folded)
    return folded.with_value(language.clamp(folded.value, lowest, length))  # past 2**53, `rest` is anything


def _within(language: Language, edge: str, index: Value, length: Value) -> Value:
    """The sample that a tap repeats. Under a periodic edge the tap is at most one length outside."""
    if edge == "wrap":
        index = language.select(
            index < 0, index + length, language.select(index < length, index, index - length)
        )
    elif edge in PERIODIC:
        gap = int(edge == "symmetric")
        index = language.select(index < 0, index * -1 - gap, index)
        index = language.select(index < length, index, length * 2 - index + (gap - 2))
    return language.clamp(index, 0, length - 1)


def _fade(language: Language, rule: Interpolation, offset: Value, dtype: np.dtype[Any]) -> Value:
    """How much of a spline's tap, `offset` samples outside the array, is the value out there.

    The coefficients approach that value from the outermost one by POLE a sample, so none is stored.
    """
    one = language.constant(1, dtype)
    distance, left = language.select(offset < 0, offset * -1, offset), one
    for bit in range((rule.reach + 2).bit_length()):
        left = language.select(language.differs(distance & 1 << bit, 0), left * POLE ** (1 << bit), left)
    return one - left
