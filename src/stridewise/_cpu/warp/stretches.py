"""Where the rows of a tile meet the edges of x, under an affine matrix.

The points of a row lie on a line, so it has five *stretches*, any of which may be empty: blocks that only
fill, blocks that may meet an edge, blocks in the interior, and the first two kinds again. Only the blocks
near an edge are checked one by one. They may be of any kind, so the stretches need not be tight.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from stridewise._cpu.warp.fixed_point import BIAS
from stridewise._cpu.warp.walks import Style
from stridewise._geometry.warps.coordinates import Matrix
from stridewise._geometry.warps.windows import Extent
from stridewise._jit import (
    Value,
    as_value,
    ceil,
    clamp,
    constant,
    f64,
    floor,
    i32,
    i64,
    iota,
    local,
    loop,
    maximum,
    minimum,
    select,
    splat,
    when,
)

FILLED, EDGES, INSIDE = range(0, 5, 4), range(1, 5, 2), range(2, 3)  # the stretches of each kind

_HUGE = 2.0**60  # a matrix whose terms pass this, or are not finite, has only blocks near an edge


class Lines:
    """The lines along which the rows of a result run."""

    def __init__(
        self, matrix: Matrix, sizes: Sequence[Value], extents: Sequence[Extent], style: Style
    ) -> None:
        self._extents, self._style = extents, style
        self._rows = [[entry.value for entry in row] for row in matrix]
        self._reciprocals = [1.0 / row[style.along] for row in self._rows]
        terms = sum(abs(entry) * size for row in self._rows for entry, size in zip(row, [*sizes, 1.0]))
        self._is_tame = terms < _HUGE
        # A point and a cut each round a few times, by 2**-53 of these terms or of a length below 2**31.
        self._slack = as_value(terms + 2.0**31) * 2.0**-40
        self._cuts = local(6 * 4 * style.height)

    def cut(self, corner: Sequence[Value], width: Value) -> None:
        """Find the stretches of the tile at this index of the whole result. The lanes are its rows."""
        style, rule, lanes = self._style, self._style.rule, float(self._style.lanes)
        index = [
            at.to(f64) + iota(style.height, f64) if axis == style.across else at.to(f64)
            for axis, at in enumerate(corner)
        ]
        firsts = [sum([entry * at for entry, at in zip(row, index)], row[-1]) for row in self._rows]
        width, whole = width.to(f64), (width - width % style.lanes).to(f64)
        zero = constant(0, f64)
        low, high = zero, width
        if (margin := rule.fill_margin) is not None:
            margin += 0.5 * (rule.method == "nearest")  # it may round a point before it looks at the margin
            bounds = [(-margin, (extent.length - 1).to(f64) + margin) for extent in self._extents]
            start, stop = self._between(firsts, bounds, self._slack)
            low = select(self._is_tame, clamp(floor(start / lanes) * lanes, 0.0, whole), low)
            high = maximum(ceil(stop / lanes) * lanes, low)
            high = select(self._is_tame & (high < whole), high, width)  # the last block may move back
        inset = 0.5 * style.is_inset  # the windows are those of "nearest" and "linear"
        bounds = [
            (first.to(f64) + inset, minimum((first + held).to(f64), BIAS) - (1 + inset))
            for _, first, held in self._extents
        ]
        start, stop = self._between(firsts, bounds, -self._slack)
        start = select(self._is_tame, clamp(ceil(start / lanes) * lanes, low, high), high)
        stop = maximum(minimum(floor(stop / lanes) * lanes, minimum(high, whole)), start)
        for place, cut in enumerate((zero, low, start, stop, high, width)):
            (self._cuts + 4 * style.height * place).store(splat(cut, style.height).wrap(i32))

    def stretches(self, row: Value, numbers: range) -> Iterator[tuple[Value, Value]]:
        """The start and stop within the tile of each of these stretches of a row, unless it is empty."""
        for number in loop(numbers.start, numbers.stop, numbers.step):
            start, stop = (
                self._cuts.item(i32, at * self._style.height + row).wrap(i64) for at in (number, number + 1)
            )
            with when(start < stop):
                yield start, stop

    def _between(
        self, firsts: Sequence[Value], bounds: Sequence[tuple[Value | float, Value]], slack: Value
    ) -> tuple[Value, Value]:
        """From `start` to `stop - 1`, the points of each row lie within `slack` of the bounds."""
        start, stop = constant(-math.inf, f64), constant(math.inf, f64)
        for first, reciprocal, (low, high) in zip(firsts, self._reciprocals, bounds):
            a, b = (low - slack - first) * reciprocal, (high + slack - first) * reciprocal
            # A NaN comes of a row that runs right along a bound. It is dropped, and the slack covers that.
            start = maximum(select(reciprocal > 0, a, b), start)
            stop = minimum(select(reciprocal > 0, b, a), stop)
        return start, stop + 1.0
