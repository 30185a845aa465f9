"""The windows and bins of a pooling, inside a kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._geometry.bins import Bins
from stridewise._geometry.pooling import Encoding, Pooling
from stridewise._geometry.window import Window
from stridewise._gpu.covering import USUAL_WINDOW, size_and_stride
from stridewise._gpu.language.indices import Whole, greatest, least, number, value_of
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.values import Value, divide
from stridewise._gpu.language.views import View, merged, numbering
from stridewise._problems.pool import AvgPool, AvgPoolBackward


class Taps(NamedTuple):
    """One window along one axis: its real taps are `start + j * gap` for j from `first` to `stop`."""

    start: Whole
    gap: int
    first: Whole
    stop: Whole


def windows_of(kernel: Kernel, pooling: Pooling) -> dict[int, Window | Bins]:
    """By axis, in scan order. To a tailored kernel, bins of one length are windows."""
    windows = dict(zip(pooling.axes, pooling.windows))
    for axis, bins in windows.items():
        if kernel.tailored and isinstance(bins, Bins) and not bins.whole % bins.bins:
            windows[axis] = Window(bins.whole, bins.bins, bins.size, bins.size)
    return windows


def taps_of(kernel: Kernel, axis: int, window: Window | Bins, output: Whole, padded: bool = False) -> Taps:
    """With `padded`, taps in the padding are real too."""
    if isinstance(window, Bins):
        whole, bins = (
            number(kernel, window.whole, ("whole", axis)),
            number(kernel, window.bins, ("bins", axis)),
        )
        start = output * whole // bins
        return Taps(start, 1, 0, ((output + 1) * whole - 1) // bins + 1 - start)
    size, stride = size_and_stride(kernel, axis, window)
    start, gap = output * stride - int(window.before), window.dilation
    end = window.length + window.after * padded
    first = 0 if padded or window.before <= 0 else greatest(0 - start // gap, 0)
    if kernel.tailored and window.start(window.outputs - 1) + window.span <= end:
        return Taps(start, gap, first, size)
    return Taps(start, gap, first, least((number(kernel, end - 1, ("last", axis)) - start) // gap + 1, size))


def average(problem: AvgPool | AvgPoolBackward, total: Value, outputs: Sequence[Whole]) -> Value:
    """`total` over the divisor of the window at these coordinates of the pooled array."""
    kernel = total.kernel
    count: Whole = problem.divisor or 1
    if not problem.divisor:
        for axis, window in windows_of(kernel, problem.pooling).items():
            taps = taps_of(kernel, axis, window, outputs[axis], problem.count_padding)
            count = count * (taps.stop - taps.first)
    return divide(
        total, count if isinstance(count, int) else value_of(kernel, greatest(count, 1), total.dtype)
    )


def place_steps(kernel: Kernel, pooling: Pooling) -> dict[int, Whole]:
    """What one tap along each axis adds to a place in the window."""
    sizes, small = [window.size for window in pooling.windows], 1 if pooling.adaptive else USUAL_WINDOW
    return {
        axis: number(kernel, math.prod(sizes[place + 1 :]), ("place", axis), small)
        for place, axis in enumerate(pooling.axes)
    }


def simplified(pooling: Pooling, encoding: Encoding | None, *views: View) -> list[View]:
    """The views with their batch axes merged, then the numbering of positions if the encoding has one."""
    steps = encoding.steps if encoding and encoding.steps else [0] * len(pooling.shape)
    return merged([*views, numbering(pooling.shape, steps)], pooling.axes)


def index_dtype(limit: int) -> str:
    return "int32" if limit < 2**31 else "int64"
