"""The windows along one axis, as a kernel sees them. No method costs more for a larger window."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._jit import DType, Int, f64, fma, i32, maximum, minimum, select


class Run(NamedTuple):
    """`taps` numbers from `first`, `gap` apart."""

    first: Int
    taps: Int
    gap: Int = 1
    usual: tuple[Any, ...] = ()  # the numbers of taps away from the ends; unrolled if they are compiled in
    skipped: Int = 0  # taps of the window that lie before the axis


def quotient(number: Any, divisor: Any, real: DType | None = f64) -> Any:
    """`number // divisor` by way of a float, in which `number` is exact with three bits to spare."""
    if isinstance(divisor, int) or real is None:
        return number // divisor
    reciprocal = 1.0 / divisor.to(real)
    return fma(number.to(real), reciprocal, reciprocal * 0.5).wrap(number.dtype)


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

    def calm_phases(self, backward: bool) -> list[Through]:
        return [self]


class Anywhere(NamedTuple):
    """An axis along which an index may name any element."""

    length: Int

    def reads(self, output: Int) -> Run:
        return Run(0, self.length)


class Listed(NamedTuple):
    """The windows of an axis that is walked as one with its neighbours, as tables of int32."""

    first: Any
    taps: Any
    skipped: Any
    gap: Any

    def reads_from(self, output: Int, lanes: int) -> Run:
        first, taps, skipped = ((table + 4 * output).load(i32, lanes) for table in self[:3])
        return Run(first, taps, self.gap, skipped=skipped)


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
    calm: Any  # the first and the stop of the results that no end of the axis affects
    # Windows that share an element lie `period` apart. `inverse` undoes `stride / common` modulo that.
    common: Any
    period: Any
    inverse: Any
    readers_known: Any = None  # their number, for positions that are calm and of one phase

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
        return Run(start + skipped * self.gap, taps, self.gap, (self.size,), skipped)

    def readers(self, position: Int) -> Run:
        """The outputs that read a position. There may be none."""
        padded = position + self.before
        if self.readers_known is not None:
            return Run(padded // self.stride - self.readers_known + 1, self.readers_known)
        first = maximum((padded - self.span) // self.stride + 1, 0)
        stop = minimum(padded // self.stride + 1, self.outputs)
        if isinstance(self.gap, int) and self.gap == 1:
            is_steady = isinstance(self.size, int) and isinstance(self.stride, int)
            usual = {self.size // self.stride, -(-self.size // self.stride)} if is_steady else set()
            return Run(first, stop - first, 1, tuple(sorted(usual)))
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

    def calm_phases(self, backward: bool) -> list[Sliding]:
        """Simpler forms for the calm results. Backward, there is one for each phase of the stride."""
        if not backward:
            return [self._replace(inside=True)]
        if not all(isinstance(number, int) for number in (self.size, self.stride, self.gap)):
            return [self]
        counts = [len(range(phase, self.size, self.stride)) for phase in range(self.stride)]
        return [
            self._replace(readers_known=count) for count in (counts if len(set(counts)) > 1 else counts[:1])
        ]


class Binned(NamedTuple):
    """`Bins`."""

    outputs: Any
    whole: Any
    bins: Any
    first: Any
    origin: Any
    is_short: bool  # `whole * bins` is small enough to divide as a float

    def _over(self, number: Any, divisor: Any) -> Any:
        return quotient(number, divisor) if self.is_short else number // divisor

    def reads(self, output: Int) -> Run:
        scaled = (self.first + output) * self.whole
        start = self._over(scaled, self.bins)
        return Run(start - self.origin, self._over(scaled + self.whole - 1, self.bins) + 1 - start)

    def readers(self, position: Int) -> Run:
        scaled = (self.origin + position) * self.bins
        first = maximum(self._over(scaled, self.whole) - self.first, 0)
        stop = minimum(self._over(scaled + self.bins - 1, self.whole) + 1 - self.first, self.outputs)
        return Run(first, stop - first)

    def counted(self, output: Int) -> Int:
        return self.reads(output).taps
