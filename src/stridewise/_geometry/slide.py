"""A window over an axis that may be inflated, and continued past its ends by an edge rule."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry import edges
from stridewise._geometry.interval import NOTHING, Interval
from stridewise._geometry.window import Window
from stridewise._jit import maximum, minimum


class Slide(NamedTuple):
    """Element i of the image lies at position `i * inflate` of the window's axis.

    `window` always describes the whole call. A restriction narrows only `held` and `grid`.
    """

    axis: int  # of the image
    window: Window
    inflate: int
    edge: str
    held: Interval  # the elements that the image holds; any other counts as padding
    grid: Interval  # the window's outputs that the array of patches holds

    @property
    def period(self) -> int:
        return edges.period_of(self.edge, self.window.length)

    @property
    def mirror(self) -> int:
        """Under "reflect" and "symmetric", positions p and `mirror - p` read the same element."""
        return self.period - (self.edge == "symmetric")

    @property
    def is_inside(self) -> bool:
        """Whether every tap lies on a held element itself."""
        read = self.positions()
        return self.inflate == 1 and self.held.start <= read.start and read.stop <= self.held.stop

    @property
    def inside(self) -> Interval:
        """The patches, counted from the first of the grid, whose taps all lie on held elements."""
        before = self.held.start - self.window.start(self.grid.start)
        held = self.window._replace(length=self.held.length, outputs=self.grid.length, before=before)
        return held.interior() if self.inflate == 1 else NOTHING

    @property
    def covered(self) -> Interval:
        """Elements, counted from the first held, that no end of the axis or of the grid affects."""
        if self.inflate > 1:
            return NOTHING
        window = self.window
        found = self.held.overlap(window.start(self.grid.start) + window.span, window.start(self.grid.stop))
        if self.edge != "constant":
            echoed = maximum(maximum(window.before, window.after), 0) + 1
            found = found.overlap(echoed, window.length - echoed)
        return Interval(found.start - self.held.start, found.stop - self.held.start)

    @property
    def readers(self) -> int:
        """About the most taps of the whole call that read one element, with those in the padding."""
        window = self.window
        length, outputs, size, stride, dilation, *pads = window
        own, ends = minimum(window.readers, outputs), []
        if self.edge == "constant":
            return own
        for pad in (maximum(pad, 0) for pad in pads):
            windows = minimum(pad // stride + 1, outputs)  # that reach the end of the axis
            if self.edge == "edge":  # each has fewer taps there than the one before
                ends.append(
                    windows * minimum((2 * pad - (windows - 1) * stride) // dilation + 2, 2 * size) // 2
                )
            else:
                ends.append(own + minimum(-(-pad // stride), own) * -(-pad // maximum(length - 1, 1)))
        meet = length == 1 if self.edge == "edge" else sum(pads) >= length - 1
        return minimum(maximum(own, sum(ends) if meet else maximum(*ends)), outputs * size)

    def bring_inside(self, positions: Any) -> Any:
        """The position on the axis that the edge rule gives to each of these."""
        return edges.bring_inside(
            self.edge, positions, self.window.length, self.period, np.minimum, np.maximum
        )

    def elements(self, positions: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """The index in the held image that each position reads, or -1 for padding and holes."""
        element, hole = np.divmod(self.bring_inside(positions), self.inflate)
        real = (hole == 0) & (element >= self.held.start) & (element < self.held.stop)
        return np.where(real, element - self.held.start, -1)

    def positions(self) -> Interval:
        """From the first tap of the grid to its last."""
        return Interval(
            self.window.start(self.grid.start), self.window.start(self.grid.stop - 1) + self.window.span
        )

    def with_grid(self, part: slice) -> Slide:
        """Just these patches, and the run of elements that they read."""
        narrowed = self._replace(grid=self.grid.part(part))
        positions, end = narrowed.positions(), self.window.length - 1
        first, last = positions.start, positions.stop - 1
        turns = [first, last]  # the least and the greatest position are at an end or at a turn
        if self.period:
            turns += [at for place in (0, end) if (at := first + (place - first) % self.period) <= last]
        inside = [edges.bring_inside(self.edge, position, end + 1, self.period) for position in turns]
        held = self.held.overlap(-(-min(inside) // self.inflate), max(inside) // self.inflate + 1)
        return narrowed._replace(held=held)

    def with_held(self, part: slice) -> Slide:
        """Just these elements, and the run of patches that read them."""
        held, positions = self.held.part(part), self.positions()
        first, last = held.start * self.inflate, (held.stop - 1) * self.inflate
        if self.edge == "edge":
            first = positions.start if first == 0 else first
            last = positions.stop if last == self.window.length - 1 else last
        elif period := self.period:
            runs = [(first, last)] + [(self.mirror - last, self.mirror - first)] * (self.edge != "wrap")
            first = min(low - (high - positions.start) // period * period for low, high in runs)
            last = max(high + (positions.stop - 1 - low) // period * period for low, high in runs)
        reaching = self.window.reaching(slice(first, last + 1))
        return self._replace(held=held, grid=self.grid.overlap(reaching.start, reaching.stop))
