"""Where the rows of a tile meet the edges of x, if the mapping is a matrix.

The points of a row lie on a line, so it has five *stretches*, any of which may be empty: blocks that only
fill, blocks that may meet an edge, blocks in the interior, and the first two kinds again. Only the blocks
near an edge are checked one by one. They may be of any kind, so the stretches need not be tight.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence

from stridewise._cpu.warp.fixed_point import BIAS
from stridewise._cpu.warp.walks import Style, dot
from stridewise._geometry.warps.coordinates import Matrix
from stridewise._geometry.warps.windows import Extent
from stridewise._jit import (
    Value,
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

_TINY = 2.0**-500  # a smaller divisor could underflow


class Lines:
    """The lines along which the rows of a result run."""

    def __init__(
        self, matrix: Matrix, sizes: Sequence[Value], extents: Sequence[Extent], style: Style
    ) -> None:
        self._extents, self._style = extents, style
        rows = [[entry.value for entry in row] for row in matrix]
        affine = [constant(number, f64) for number in (*[0] * len(sizes), 1)]
        self._rows = rows if len(rows) > len(extents) else [*rows, affine]  # the last is the divisor's
        *terms, divisor = (dot([*map(abs, row)], [*sizes, 1.0]) for row in self._rows)
        # Points and cuts round a few times, by 2**-53 of these terms, or of a length times the divisor's.
        self._slack = (sum(terms) + divisor * 2.0**31) * 2.0**-40 + _TINY
        self._cuts = local(6 * 4 * style.height)

    def cut(self, corner: Sequence[Value], width: Value) -> None:
        """Find the stretches of the tile at this index of the whole result. The lanes are its rows."""
        style, lanes = self._style, float(self._style.lanes)
        index = [at.to(f64) for at in corner]
        if style.across is not None:
            index[style.across] += iota(style.height, f64)
        firsts = [dot(row, index) + row[-1] for row in self._rows]
        self._corner = [first[0] for first in firsts]
        zero, width, whole = constant(0, f64), width.to(f64), (width - width % style.lanes).to(f64)
        # A row that nears the horizon, or whose terms are huge or not finite, is all near an edge.
        is_tame = (firsts[-1] > self._slack) & (
            firsts[-1] + self._rows[-1][style.along] * width > self._slack
        )
        low, high = zero, width
        if (margin := style.rule.fill_margin) is not None:
            margin += 0.5 * (style.rule.method == "nearest")  # it may round a point before it looks
            bounds = [(-margin, (extent.length - 1).to(f64) + margin) for extent in self._extents]
            start, stop = self._between(firsts, bounds, -self._slack)
            low = select(is_tame, clamp(floor(start / lanes) * lanes, 0.0, whole), low)
            high = maximum(ceil(stop / lanes) * lanes, low)
            high = select(is_tame & (high < whole), high, width)  # the last block may move back
        start, stop = self._interior(firsts)
        start = select(is_tame, clamp(ceil(start / lanes) * lanes, low, high), high)
        stop = maximum(minimum(floor(stop / lanes) * lanes, minimum(high, whole)), start)
        for place, cut in enumerate((zero, low, start, stop, high, width)):
            (self._cuts + 4 * style.height * place).store(splat(cut, style.height).wrap(i32))

    def shift(self, moves: Sequence[float]) -> list[Value]:
        """About how many pixels the points of the tile that was cut last shift, if its index `moves`."""
        (*points, divisor), (*steps, tilt) = self._corner, (dot(row, moves) for row in self._rows)
        return [((step - at * tilt / divisor) / divisor).to(i64) for step, at in zip(steps, points)]

    def stretches(self, row: Value, numbers: range) -> Iterator[tuple[Value, Value]]:
        """The start and stop within the tile of each of these stretches of a row, unless it is empty."""
        for number in loop(numbers.start, numbers.stop, numbers.step):
            start, stop = (
                self._cuts.item(i32, at * self._style.height + row).wrap(i64) for at in (number, number + 1)
            )
            with when(start < stop):
                yield start, stop

    def _interior(self, firsts: Sequence[Value]) -> tuple[Value, Value]:
        """For the windows of "nearest" and "linear"."""
        ends = [(low.to(f64), (low + held).to(f64)) for _, low, held in self._extents]
        if self._style.clamps:
            fits = functools.reduce(operator.and_, [(low < high) & (high <= BIAS) for low, high in ends])
            return constant(0, f64), select(fits, math.inf, 0.0)
        inset = 0.5 * self._style.is_inset
        bounds = [(low + inset, minimum(high, BIAS) - (1 + inset)) for low, high in ends]
        return self._between(firsts, bounds, self._slack)

    def _between(
        self, firsts: Sequence[Value], bounds: Sequence[tuple[Value | float, Value]], room: Value
    ) -> tuple[Value, Value]:
        """From `start` to `stop - 1` of each row, the points lie within the bounds, with `room` to spare.

        Times the divisor, the distance from a point to a bound changes evenly along a row.
        """
        start, stop = constant(-math.inf, f64), constant(math.inf, f64)
        steps = [row[self._style.along] for row in self._rows]
        for first, step, pair in zip(firsts, steps, bounds):
            for bound, sign in zip(pair, (1.0, -1.0)):
                reciprocal = 1.0 / ((step - steps[-1] * bound) * sign)
                at = (room - (first - firsts[-1] * bound) * sign) * reciprocal
                # A NaN comes of a row that runs right along a bound. It is dropped: the slack covers that.
                start = maximum(select(reciprocal > 0, at, -math.inf), start)
                stop = minimum(select(reciprocal > 0, math.inf, at), stop)
        return start, stop + 1.0
