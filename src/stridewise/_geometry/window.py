"""A window that slides along one axis."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._geometry import arguments
from stridewise._geometry.interval import Interval
from stridewise._geometry.spec import Shape
from stridewise._jit import gcd, maximum, minimum


class Window(NamedTuple):
    """Tap j of output o reads position `o * stride + j * dilation - before` of an axis of `length`."""

    length: int
    outputs: int
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0  # negative if the first window starts inside the axis
    after: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def readers(self) -> int:
        """The most windows that hold one position. A restriction has the same."""
        return -(-self.size * gcd(self.stride, self.dilation) // self.stride)

    def start(self, output: int) -> int:
        return output * self.stride - self.before

    def interior(self) -> Interval:
        """The outputs whose taps all lie inside the axis."""
        stop = (self.length + self.before - self.span) // self.stride + 1
        return Interval(0, self.outputs).overlap(-(-self.before // self.stride), stop)

    def reaching(self, inputs: slice) -> slice:
        """The outputs whose span meets these positions."""
        first, last = (
            (position + self.before) // self.stride
            for position in (inputs.start - self.span, inputs.stop - 1)
        )
        found = Interval(0, self.outputs).overlap(first + 1, last + 1)
        return slice(found.start, found.stop)

    def restrict(self, outputs: slice) -> tuple[Window, slice]:
        """The window that gives just these outputs, and the positions that it reads."""
        first, stop = self.start(outputs.start), self.start(outputs.stop - 1) + self.span
        low = minimum(maximum(first, 0), self.length)
        high = minimum(maximum(stop, low), self.length)
        after = minimum(self.length + self.after, stop) - high
        count = outputs.stop - outputs.start
        return self._replace(length=high - low, outputs=count, before=low - first, after=after), slice(
            low, high
        )


def make_windows(
    lengths: Shape,
    axes: tuple[int, ...],
    size: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    *,
    ceil_mode: bool = False,
) -> tuple[Window, ...]:
    """A window for each of `axes`, whose lengths are `lengths`, from a caller's options."""
    count = len(axes)
    sizes = arguments.wholes_per_axis("size", size, count)
    strides = arguments.wholes_per_axis("stride", stride, count)
    dilations = arguments.wholes_per_axis("dilation", dilation, count)
    windows = []
    for axis, length, taps, step, gap, pad in zip(
        axes, lengths, sizes, strides, dilations, _pads(padding, count)
    ):
        span = (taps - 1) * gap + 1
        before, after = _named_pad(pad, length, span, step) if isinstance(pad, str) else pad
        room = length + before + after - span
        if pad in ("same", "same_lower"):
            outputs = (length + step - 1) // step
        elif ceil_mode:  # it adds a window, unless that would start in the trailing padding
            outputs = (room + step - 1) // step
            outputs = maximum(outputs, minimum(outputs + 1, (length + before + step - 1) // step))
        else:
            outputs = room // step + 1
        if outputs < 1:
            raise ValueError(
                f"size {taps} with dilation {gap} spans {span} elements, but axis {axis} has {length}, "
                f"padded by {before} and {after}; add padding or shrink the window"
            )
        windows.append(Window(length, outputs, taps, step, gap, before, after))
    return tuple(windows)


def _named_pad(name: str, length: int, span: int, stride: int) -> tuple[int, int]:
    total = 0 if name == "valid" else maximum((length - 1) // stride * stride + span - length, 0)
    before = total - total // 2 if name == "same_lower" else total // 2
    return before, total - before


def _pads(padding: Any, count: int) -> list[Any]:
    if padding is None or isinstance(padding, str):
        name = "valid" if padding is None else padding
        return [arguments.choice("padding", name, ("valid", "same", "same_lower"))] * count
    pads = []
    for pad in arguments.per_axis("padding", padding, count):
        pair = pad if arguments.is_sequence(pad) else (pad, pad)
        if len(pair) != 2:
            raise ValueError(f"padding is {padding!r}; give a number or a (before, after) pair for each axis")
        pads.append(arguments.wholes("padding", pair, least=0))
    return pads


def holds_only_padding(window: Window) -> bool:
    """Whether some output has no tap inside the axis."""
    length, count, gap = window.length, window.outputs, window.dilation
    if not length or window.start(0) + window.span <= 0 or window.start(count - 1) >= length:
        return True
    if gap <= length:
        return False
    # Taps this far apart can step over the axis. A window meets it if `start % gap < length`.
    start = window.start(0) % gap + gap
    meeting = _floor_sum(count, window.stride, start, gap) - _floor_sum(
        count, window.stride, start - length, gap
    )
    return meeting < count


def _floor_sum(count: int, step: int, start: int, divisor: int) -> int:
    """`sum((start + i * step) // divisor for i in range(count))`, by Euclid's algorithm."""
    total = 0
    while count:
        total += step // divisor * count * (count - 1) // 2 + start // divisor * count
        step, start = step % divisor, start % divisor
        count, start = divmod(step * count + start, divisor)
        step, divisor = divisor, step
    return total
