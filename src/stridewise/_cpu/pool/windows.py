"""The windows along one axis, as a kernel sees them. No method costs more for a larger window."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._jit import Int, maximum, minimum, select


class Run(NamedTuple):
    """`taps` numbers from `first`, `gap` apart."""

    first: Int
    taps: Int
    gap: Int = 1
    usual: Int | None = None  # the number of taps away from the ends; unrolled if it is compiled in
    skipped: Int = 0  # taps of the window that lie before the axis


class Through(NamedTuple):
    """An axis that is not pooled."""

    def reads(self, output: Int) -> Run:
        return Run(output, 1)

    def readers(self, position: Int) -> Run:
        return Run(position, 1)

    def counted(self, output: Int) -> Int:
        return 1

    def place(self, output: Int, position: Int) -> Int:
        return 0


class Anywhere(NamedTuple):
    """An axis along which an index may name any element."""

    length: Int

    def reads(self, output: Int) -> Run:
        return Run(0, self.length)


class Sliding(NamedTuple):
    """A `Window`. The numbers are run-time values or compiled in, as the planner chose."""

    length: Any
    outputs: Any
    size: Any
    stride: Any
    gap: Any
    before: Any
    counted_end: Any  # where counted padding ends; None if padding does not count
    inside: bool  # no tap falls outside the axis
    # Windows that share an element lie `period` apart. `inverse` undoes `stride / common` modulo that.
    common: Any
    period: Any
    inverse: Any

    @property
    def span(self) -> Int:
        return (self.size - 1) * self.gap + 1

    def start(self, output: Int) -> Any:
        return output * self.stride - self.before

    def _taps_below(self, start: Int, end: Int) -> Any:
        return minimum((end - start + (self.gap - 1)) // self.gap, self.size)

    def reads(self, output: Int) -> Run:
        """The positions of an output's real taps."""
        start = self.start(output)
        if self.inside:
            return Run(start, self.size, self.gap)
        skipped = (maximum(-start, 0) + (self.gap - 1)) // self.gap
        taps = self._taps_below(start, self.length) - skipped
        return Run(start + skipped * self.gap, taps, self.gap, self.size, skipped)

    def readers(self, position: Int) -> Run:
        """The outputs that read a position. There may be none."""
        padded = position + self.before
        first = maximum((padded - self.span) // self.stride + 1, 0)
        stop = minimum(padded // self.stride + 1, self.outputs)
        if isinstance(self.gap, int) and self.gap == 1:
            is_steady = isinstance(self.size, int) and isinstance(self.stride, int)
            usual = self.size // self.stride if is_steady and self.size % self.stride == 0 else None
            return Run(first, stop - first, 1, usual)
        first += (padded // self.common % self.period * self.inverse - first) % self.period
        taps = (stop - first + (self.period - 1)) // self.period
        return Run(first, select(padded % self.common == 0, taps, 0), self.period)

    def counted(self, output: Int) -> Int:
        """This axis's factor of an average's divisor."""
        if self.counted_end is None or self.inside:
            return self.reads(output).taps
        return self._taps_below(self.start(output), self.counted_end)

    def place(self, output: Int, position: Int) -> Int:
        return (position - self.start(output)) // self.gap


class Binned(NamedTuple):
    """`Bins`."""

    outputs: Any
    whole: Any
    bins: Any
    first: Any
    origin: Any

    def reads(self, output: Int) -> Run:
        scaled = (self.first + output) * self.whole
        start = scaled // self.bins
        return Run(start - self.origin, (scaled + self.whole - 1) // self.bins + 1 - start)

    def readers(self, position: Int) -> Run:
        scaled = (self.origin + position) * self.bins
        first = maximum(scaled // self.whole - self.first, 0)
        stop = minimum((scaled + self.bins - 1) // self.whole + 1 - self.first, self.outputs)
        return Run(first, stop - first)

    def counted(self, output: Int) -> Int:
        return self.reads(output).taps
