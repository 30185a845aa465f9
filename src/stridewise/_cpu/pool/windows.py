"""The windows along one axis: which positions an output reads, and which outputs read a position.

Each class has the same methods. Every number may be a kernel's value or compiled in, and an output may be a
vector.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._geometry.bins import Bins
from stridewise._geometry.window import Window
from stridewise._jit import (
    Const,
    DType,
    Int,
    Value,
    clamp,
    f64,
    floor,
    fma,
    gcd,
    i32,
    known_if,
    maximum,
    minimum,
    select,
)


class Run(NamedTuple):
    """`count` numbers from `first`, `gap` apart."""

    first: Any
    count: Any
    gap: Any = 1
    skipped: Any = 0  # the window's taps that lie before the axis
    usual: Any = None  # the count away from the ends of the axis

    def at(self, number: Int) -> Any:
        return self.first + number * self.gap


def quotient(number: Any, divisor: Any, real: DType = f64) -> Any:
    """`number // divisor`. Int32 lanes go by way of `real`, which holds them with three bits to spare."""
    if not isinstance(divisor, Value) or divisor.dtype != i32:
        return number // divisor
    reciprocal = 1.0 / divisor.to(real)
    return floor(fma(number.to(real), reciprocal, reciprocal * 0.5)).wrap(i32)


class Sliding(NamedTuple):
    """Tap j of output o reads position `o * stride + j * gap - before`."""

    length: Any
    outputs: Any
    size: Any = 1
    stride: Any = 1
    gap: Any = 1
    before: Any = 0
    clips: bool = False  # some taps fall outside the axis, and `reads` leaves them out
    counted: Any = None  # the ends of the positions that count toward a divisor; None if all taps do
    most_readers: Any = 1
    # Windows that share a position lie `reader_gap` apart. `inverse` undoes `stride / common` modulo that.
    common: Any = 1
    reader_gap: Any = 1
    inverse: Any = 0

    @property
    def span(self) -> Any:
        return (self.size - 1) * self.gap + 1

    @property
    def halo(self) -> Any:
        """About how many outputs share their taps with the next."""
        return minimum(minimum(self.most_readers, self.outputs) - 1, 1) * self.span // self.stride

    def compiled(self, *fixed: str) -> Sliding:
        """As a kernel's argument, with the `fixed` fields compiled in."""
        known: Any = {"gap": known_if(self.gap, 1)} | {name: Const(getattr(self, name)) for name in fixed}
        return self._replace(**known)

    def start(self, output: Int) -> Any:
        return output * self.stride - self.before

    def _taps_between(self, output: Int, low: Int, high: Int) -> tuple[Any, Any]:
        first, stop = (quotient(end - self.start(output) + (self.gap - 1), self.gap) for end in (low, high))
        return maximum(first, 0), minimum(stop, self.size)

    def reads(self, output: Int) -> Run:
        if not self.clips:
            return Run(self.start(output), self.size, self.gap)
        first, stop = self._taps_between(output, 0, self.length)
        return Run(self.start(output) + first * self.gap, stop - first, self.gap, first, self.size)

    def divisor(self, output: Int) -> Int:
        """This axis's factor of an average's divisor."""
        first, stop = (0, self.size) if self.counted is None else self._taps_between(output, *self.counted)
        return stop - first

    def read_by(self, start: Int, stop: Int) -> tuple[Any, Any]:
        """The ends of the positions that these outputs span, padding included."""
        return self.start(start), self.start(stop - 1) + self.span

    def most_read(self, outputs: int) -> int:
        """The most positions that so many outputs span."""
        return (outputs - 1) * self.stride + self.span

    def reaching(self, start: Int, stop: Int) -> tuple[Any, Any]:
        """The ends of the outputs whose spans meet these positions, as if windows went on past both ends."""
        first, last = (quotient(at + self.before, self.stride) for at in (start - self.span, stop - 1))
        return first + 1, last + 1


class Unpooled(Sliding):
    """Each position is a window of its own."""

    def compiled(self, *fixed: str) -> Sliding:
        return Unpooled(self.length, self.outputs, *map(Const, self[2:]))  # type: ignore[arg-type]


class Binned(NamedTuple):
    """The fields of `Bins`, and its bounds."""

    length: Any
    outputs: Any
    whole: Any
    bins: Any
    first: Any
    origin: Any
    size: Any
    most_readers: Any

    gap = reader_gap = 1  # type: ignore[misc]
    halo = clips = 0  # type: ignore[misc]

    @property
    def span(self) -> Any:
        return self.size

    def compiled(self, *fixed: str) -> Binned:
        return self

    def reads(self, output: Int) -> Run:
        start, stop = self.read_by(output, output + 1)
        return Run(start, stop - start)

    def divisor(self, output: Int) -> Int:
        return self.reads(output).count

    def read_by(self, start: Int, stop: Int) -> tuple[Any, Any]:
        low, high = ((self.first + end) * self.whole for end in (start, stop))
        return quotient(low, self.bins) - self.origin, quotient(high - 1, self.bins) + 1 - self.origin

    def most_read(self, outputs: int) -> int:
        return outputs * self.whole // self.bins + 2

    def reaching(self, start: Int, stop: Int) -> tuple[Any, Any]:
        low, high = ((self.origin + end) * self.bins for end in (start, stop))
        return quotient(low, self.whole) - self.first, quotient(high - 1, self.whole) + 1 - self.first


class Readers(NamedTuple):
    """The windows of a gradient: its result r, at position `r + shift`, reads the outputs that read it."""

    windows: Any
    shift: Any
    clips: bool = True  # or else outputs go on past both ends

    @property
    def length(self) -> Any:
        return self.windows.outputs

    @property
    def size(self) -> Any:
        return self.windows.most_readers

    @property
    def most_readers(self) -> Any:
        return self.windows.size

    @property
    def reader_gap(self) -> Any:
        return self.windows.gap

    @property
    def halo(self) -> Any:
        return minimum(self.windows.halo, 1) * self.windows.span

    @property
    def gap(self) -> Any:
        return 1 if isinstance(self.reader_gap, int) and self.reader_gap == 1 else self.windows.reader_gap

    def compiled(self, *fixed: str) -> Readers:
        return self._replace(windows=self.windows.compiled(*fixed))

    def reads(self, result: Int) -> Run:
        """There may be none."""
        (first, stop), windows, gap = self.read_by(result, result + 1), self.windows, self.gap
        if self.clips:
            first, stop = maximum(first, 0), minimum(stop, self.length)
        if isinstance(windows.gap, int) and windows.gap == 1:
            return Run(first, stop - first)
        padded = result + self.shift + windows.before
        steps = quotient(padded, windows.common)
        ahead = (steps - quotient(steps, gap) * gap) * windows.inverse - first
        first += ahead - quotient(ahead, gap) * gap
        is_read = steps * windows.common == padded
        return Run(first, select(is_read, quotient(stop - first + (gap - 1), gap), 0), gap)

    def divisor(self, output: Int) -> Int:
        return self.windows.divisor(output)

    def read_by(self, start: Int, stop: Int) -> tuple[Any, Any]:
        return self.windows.reaching(start + self.shift, stop + self.shift)

    def most_read(self, results: int) -> int:
        if isinstance(windows := self.windows, Binned):
            return results * windows.bins // windows.whole + 2
        return (results + windows.span - 2) // windows.stride + 1


class Stretches(NamedTuple):
    """`Readers` of long bins, with one result for each *stretch* of positions that have the same readers.

    Stretch 2n lies in bin n alone. Stretch 2n + 1 is the position, if any, that it shares with the next bin.
    """

    windows: Binned
    shift: Any
    results: Any  # positions

    size = halo = 2  # type: ignore[misc]
    gap = reader_gap = clips = 1  # type: ignore[misc]

    @property
    def length(self) -> Any:
        return self.windows.outputs

    def compiled(self, *fixed: str) -> Stretches:
        return self

    def reads(self, stretch: Int) -> Run:
        return Run(stretch // 2, 1 + stretch % 2)

    def divisor(self, output: Int) -> Int:
        return self.windows.divisor(output)

    def read_by(self, start: Int, stop: Int) -> tuple[Any, Any]:
        return start // 2, stop // 2 + 1

    def most_read(self, stretches: int) -> int:
        return stretches // 2 + 2

    def first_result(self, stretch: Int) -> Any:
        """Where the bin before it stops, or where its own second bin starts."""
        bins = self.windows
        scaled = (bins.first + (stretch + 1) // 2) * bins.whole + (1 - stretch % 2) * (bins.bins - 1)
        return clamp(quotient(scaled, bins.bins) - bins.origin - self.shift, 0, self.results)


def windows_of(window: Window | Bins, count_padding: bool) -> tuple[Any, int]:
    """Also a bound on the numbers that their methods meet."""
    if isinstance(window, Bins):
        if window.whole % window.bins:
            greatest = (window.whole + 1) * (window.bins + 1)
            return Binned._make([*window, window.size, window.readers]), greatest
        size = window.whole // window.bins  # bins of one size are a window, which has faster kernels
        window = Window(window.length, window.outputs, size, size, before=-window.start(0))
    length, outputs, _, stride, gap, before, after = window
    common, end = 1 if gap == 1 else gcd(stride, gap), window.start(outputs - 1) + window.span
    reader_gap, clips = gap // common, before > 0 or end > length
    counts_all = end <= length + after if count_padding else not clips
    counted = None if counts_all else (-before, length + after) if count_padding else (0, length)
    inverse = 0 if reader_gap == 1 else pow(stride // common, -1, reader_gap)
    greatest = length + outputs * stride + abs(before) + window.span + reader_gap**2
    return Sliding(*window[:6], clips, counted, window.readers, common, reader_gap, inverse), greatest


def narrowed(fields: Any, dtype: DType) -> Any:
    """The same numbers, in any tuples, for outputs and positions of this dtype."""
    if isinstance(fields, tuple):
        return getattr(fields, "_make", tuple)(narrowed(field, dtype) for field in fields)
    return fields.wrap(dtype) if isinstance(fields, Value) else fields
