"""The windows that hold an element. Gradients gather over them, so they need no atomics."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.bins import Bins
from stridewise._geometry.slide import Slide
from stridewise._geometry.window import Window
from stridewise._gpu.cells import Reuse
from stridewise._gpu.job import Job
from stridewise._gpu.language.indices import Whole, least, number
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, read_index
from stridewise._gpu.language.values import Mask, State, both, repeat
from stridewise._jit import minimum

MOST_UNROLLED = 32  # windows over one element
USUAL_WINDOW = 32  # a longer one often follows the image's size, so a general kernel takes it as an argument
_LONGEST_PERIOD = 4


class Tap(NamedTuple):
    """Place `place` of window `output`. Outputs off the axis are left to the masks of `read`."""

    output: Whole
    place: Whole
    real: Mask = True


class Covering(NamedTuple):
    """Along one axis. `at(position)` gives how many windows to try, and a function for the nth."""

    most: int
    at: Callable[[Whole], tuple[Whole, Callable[[Whole], Tap]]]
    reuse: Reuse = Reuse()


def size_and_stride(kernel: Kernel, axis: int, window: Window) -> tuple[Whole, Whole]:
    return (
        number(kernel, window.size, ("size", axis), USUAL_WINDOW),
        number(kernel, window.stride, ("step", axis), USUAL_WINDOW),
    )


def by_window(kernel: Kernel, axis: int, window: Window, inflate: int = 1) -> Covering:
    """From the last window to the first."""
    (size, stride), dilation = size_and_stride(kernel, axis, window), window.dilation
    reach = -(-window.span // window.stride)

    def at(element: Whole) -> tuple[Whole, Callable[[Whole], Tap]]:
        position = element * inflate + int(window.before)

        def by_place(place: Whole) -> Tap:
            output, off = divmod(position - place * dilation, stride)
            return Tap(output, place, off < 1)

        def by_output(back: Whole) -> Tap:
            last, phase = divmod(position, stride)
            if window.outputs < reach:
                last = least(last, number(kernel, window.outputs - 1, ("last window", axis)))
                phase = position - last * stride
            place, off = divmod(phase + back * stride, dilation)
            return Tap(last - back, place, both(off < 1, place < size))

        return turns, by_place if window.size == most < reach else by_output

    most = minimum(minimum(window.size, reach), window.outputs)
    turns = number(kernel, most, small=MOST_UNROLLED)
    return Covering(most, at, Reuse(window.stride if window.stride <= _LONGEST_PERIOD else 1, reach > 1))


def by_bins(kernel: Kernel, bins: Bins) -> Covering:
    whole, count = number(kernel, bins.whole), number(kernel, bins.bins)

    def at(element: Whole) -> tuple[Whole, Callable[[Whole], Tap]]:
        def nth(back: Whole) -> Tap:
            output = ((element + 1) * count - 1) // whole - back
            return Tap(output, element - output * whole // count, output >= element * count // whole)

        return turns, nth

    most = minimum(bins.readers, bins.bins)
    turns = number(kernel, most)
    return Covering(most, at, Reuse(listed=True))


def by_table(job: Job, kernel: Kernel, slide: Slide) -> Covering:
    """For any edge rule: the taps of the axis are listed, sorted by the element that they read."""
    window = slide.window
    starts = window.start(0) + window.stride * np.arange(window.outputs)
    elements = slide.elements((starts[:, None] + window.dilation * np.arange(window.size)).ravel())
    order = np.argsort(elements, kind="stable")
    bounds = np.searchsorted(elements[order], np.arange(slide.held.length + 1))
    dtype = np.int32 if len(order) < 2**31 else np.int64
    taps = job.table(order.astype(dtype))
    firsts = job.table(bounds[:-1].astype(dtype))
    counts = job.table(np.diff(bounds).astype(dtype))
    most = int(np.diff(bounds).max())

    def at(element: Whole) -> tuple[Whole, Callable[[Whole], Tap]]:
        first = read_index(kernel, firsts, [element], 0, len(order))
        count = read_index(kernel, counts, [element], 0, most)

        def nth(turn: Whole) -> Tap:
            output, place = divmod(read_index(kernel, taps, [first + turn], 0, len(order) - 1), window.size)
            return Tap(output, place, turn < count)

        return count, nth

    return Covering(max(most, MOST_UNROLLED + 1), at)


def unrolls(coverings: Mapping[int, Covering]) -> bool:
    return math.prod(covering.most for covering in coverings.values()) <= MOST_UNROLLED


def reuses(coverings: Mapping[int, Covering]) -> dict[int, Reuse]:
    return {axis: covering.reuse for axis, covering in coverings.items()}


def gather(
    coverings: Mapping[int, Covering],
    point: Point,
    visit: Callable[[dict[int, Tap], Mask, State], State],
    state: State,
) -> State:
    """`state = visit(taps, real, state)` for each window that may hold `point`, with a tap an axis."""
    axes = list(coverings)

    def descend(taps: dict[int, Tap], real: Mask, state: State) -> State:
        if real is False:
            return state
        if len(taps) == len(axes):
            return visit(taps, real, state)
        axis = axes[len(taps)]
        count, nth = coverings[axis].at(point[axis])

        def step(turn: Any, state: State) -> State:
            tap = nth(turn)
            return descend(taps | {axis: tap}, both(real, tap.real), state)

        return repeat(count, step, state, unrolls(coverings))

    return descend({}, True, state)
