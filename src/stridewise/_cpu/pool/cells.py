"""What short sliding windows give to the positions under them, as straight code.

Along an axis, *period* q is the stride's worth of positions from the start of window q. All periods have the
same pattern of windows and taps. So a *cell*, a period or a few on each axis, is straight code that loads
each of its windows once. A *spot* is a position counted from the cell's corner. Sums nest with the last axis
outermost.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import Axis, Box, dot
from stridewise._cpu.pool.formulas import Average, Numbering, as_code
from stridewise._cpu.pool.reducers import kept_if
from stridewise._cpu.pool.vectors import Row, Vector
from stridewise._cpu.pool.windows import narrowed
from stridewise._geometry.spec import Shape
from stridewise._jit import (
    Const,
    DType,
    Int,
    Value,
    as_value,
    clamp,
    known_if,
    maximum,
    minimum,
    opaque,
    select,
    target,
    u64,
)

# By period, the spots that its window holds, each with its tap.
Reach: TypeAlias = dict[int, list[tuple[int, int]]]


class Shares(NamedTuple):
    """What a window gives to its taps: all of its value to the one that it names, or to each a part."""

    dtype: DType  # of the sums
    overlaps: bool
    rule: Numbering | Average
    by_distance: bool = False  # positions are counted from their window's first tap

    @property
    def register(self) -> int:
        """The lanes of one."""
        return target().lanes(self.rule.code if isinstance(self.rule, Numbering) else self.dtype)


def load_code(arrays: Arrays, numbering: Numbering, offset: Int, lanes: int, step: Int) -> Value:
    """Opaque, or LLVM compares narrow lanes and widens each result."""
    return opaque(as_code(arrays.indices.load(offset, lanes, step), numbering.code))


def compiled_pattern(axis: Axis, shares: Shares) -> Axis:
    """As a kernel's argument, with the pattern of its windows and of their places compiled in."""
    compiled = axis.compiled("size", "stride", "gap")._replace(shift=known_if(axis.shift, 0))
    has_places = isinstance(shares.rule, Numbering) and not shares.rule.by_position
    return compiled._replace(index_step=Const(axis.index_step)) if has_places else compiled


def reach_of(windows: Any, spots: range) -> Reach:
    found: Reach = {}
    for spot, tap in itertools.product(spots, range(windows.size)):
        period, off = divmod(spot - tap * windows.gap, windows.stride)
        if not off:
            found.setdefault(period, []).append((spot, tap))
    return dict(sorted(found.items()))


def depth(axis: Axis) -> int:
    """How many windows start before a period and reach it."""
    return (axis.windows.span - 1) // axis.windows.stride


def period_of(axis: Axis, result: Int) -> Any:
    return (result + axis.shift + axis.windows.before) // axis.windows.stride


def count_periods(axis: Axis) -> int:
    return period_of(axis, axis.results - 1) + 1 - period_of(axis, 0)


class Cell:
    """So many `periods` along each of `axes`, from a `corner`."""

    def __init__(self, axes: Sequence[Axis], periods: Shape, corner: Sequence[Int]) -> None:
        self.axes, self.periods, self.corner = axes, periods, corner
        self.spots = [range(n * axis.windows.stride) for n, axis in zip(periods, axes)]
        self.reaches = [reach_of(axis.windows, spots) for axis, spots in zip(axes, self.spots)]

    def place(self, spot: Sequence[int]) -> list[Any]:
        """In the image array."""
        along = zip(self.axes, self.corner, spot)
        return [q * axis.windows.stride - axis.windows.before - axis.shift + at for axis, q, at in along]

    @property
    def box(self) -> Box:
        """Of its results."""
        firsts = self.place([0] * len(self.axes))
        ends = zip(firsts, self.spots, self.axes)
        return [(maximum(at, 0), minimum(at + len(spots), axis.results)) for at, spots, axis in ends]

    def _outputs(self, periods: Sequence[int]) -> list[Any]:
        return list(map(operator.add, self.corner, periods))

    def _are_within(self, numbers: Sequence[Int], limits: Iterable[Int]) -> Any:
        pooled = [(n, limit) for n, limit, axis in zip(numbers, limits, self.axes) if axis.is_pooled]
        tests = [as_value(n).view(u64) < as_value(limit).view(u64) for n, limit in pooled]
        return functools.reduce(operator.and_, tests, True)

    def has(self, spot: Sequence[int]) -> Any:
        return self._are_within(self.place(spot), [axis.results for axis in self.axes])

    def has_window(self, periods: Sequence[int]) -> Any:
        return self._are_within(self._outputs(periods), [axis.windows.outputs for axis in self.axes])

    @property
    def has_all_windows(self) -> Any:
        first, last = [-depth(axis) for axis in self.axes], [n - 1 for n in self.periods]
        return self.has_window(first) & self.has_window(last)

    @property
    def is_interior(self) -> Any:
        first, last = [0] * len(self.axes), [spots[-1] for spots in self.spots]
        return self.has_all_windows & self.has(first) & self.has(last)

    def _giver(
        self, arrays: Arrays, shares: Shares, row: Row, vector: Vector, taps: Sequence[int], has_all: bool
    ) -> Callable[..., Iterator[tuple[Shape, Value]]]:
        """What a vector of windows gives to each spot, and to each of these `taps` along the row."""
        rule, axes, lanes = shares.rule, [*self.axes, *vector.axes], vector.lanes[1].lanes
        along_row = [(tap * row.axis.windows.gap, tap) for tap in taps]
        # The zero that is cheapest to choose: by a masked add, or by an `and`. `finished` drops its sign.
        nothing = -0.0 if shares.dtype.kind == "f" and target().has_masks else 0

        @functools.cache
        def index_at(*spot: int) -> Value:
            assert isinstance(rule, Numbering)
            if any(spot):
                steps = [axis.index_step for axis in axes]
                return index_at(*[0] * len(spot)) + narrowed(dot(spot, steps), rule.code)
            corner = [at + axis.shift for at, axis in zip(self.place(spot), self.axes)]
            pixels, channels = vector.lanes
            start = row.axis.windows_for(pixels).start(pixels)
            return rule.number([*self.axes, *row], [*corner, start, channels])

        def given(*periods: int) -> Iterator[tuple[Shape, Value]]:
            """By the window of these periods. One that does not exist reads its neighbour, and gives 0."""
            outputs = self._outputs(periods)
            if not has_all:
                outputs = [clamp(at, 0, axis.windows.outputs - 1) for at, axis in zip(outputs, axes)]
            place = [*outputs, *vector.place]
            value = arrays.pooled.load(dot(place, [axis.pooled for axis in axes]), lanes, axes[-1].pooled)
            value = kept_if(has_all or self.has_window(periods), value.to(shares.dtype))
            held = itertools.product(*(reach[n] for reach, n in zip(self.reaches, periods)), along_row)
            if isinstance(rule, Average):
                share = rule.divided(value, axes[:-1], [*outputs, vector.lanes[0]])
                yield from ((tuple(spot for spot, _ in pairs), share) for pairs in held)
                return
            index = load_code(
                arrays, rule, dot(place, [axis.indices for axis in axes]), lanes, axes[-1].indices
            )
            for spot, tap in (zip(*pairs) for pairs in held):
                if rule.by_position and not shares.by_distance:
                    own = index_at(*spot)
                else:
                    own = narrowed(dot(tap, map(rule.weight, axes)), rule.code)
                yield spot, select(index == own, value, nothing)

        return given

    def terms(self, *source: Any) -> list[dict[Shape, Value]]:
        """For each window in row-major order. The arguments are those of `_giver`."""
        given = self._giver(*source)
        return [dict(given(*periods)) for periods in itertools.product(*self.reaches)]

    def sums(self, *source: Any) -> dict[Shape, Value]:
        """Of the `terms`."""
        given, reaches = self._giver(*source), self.reaches

        def nested(open_axes: int, *periods: int) -> dict[Shape, Value]:
            if not open_axes:
                return dict(given(*periods))
            sums: dict[Shape, Value] = {}
            for terms in (nested(open_axes - 1, period, *periods) for period in reaches[open_axes - 1]):
                sums |= {spot: sums[spot] + term if spot in sums else term for spot, term in terms.items()}
            return sums

        return nested(len(reaches))
