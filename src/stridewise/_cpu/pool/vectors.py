"""Ways to walk a row in vectors. An element is one channel of a pixel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.pool.axes import Axis
from stridewise._cpu.pool.geometry import FEW_CHANNELS
from stridewise._cpu.pool.windows import quotient
from stridewise._jit import Const, Int, Value, clamp, cover, loop, maximum, minimum, select


class Vector(NamedTuple):
    """It starts `element` elements past the start of a pixel."""

    pixel: Any
    element: Any
    axes: tuple[Axis, Axis]  # from a pixel to the next, and from a lane to the next
    lanes: tuple[Any, Any]  # the pixel and the channel of each

    @property
    def place(self) -> tuple[Any, Any]:
        return self.pixel, self.element


class Row(NamedTuple):
    """The last spatial axis, and the channels inside it."""

    axis: Axis
    channel: Axis

    def compiled(self, *fixed: str, sizes: Sequence[int]) -> Row:
        """See `Axis.compiled`. So are a few channels."""
        count, channel = self.channel.results, self.channel.compiled(sizes=sizes)
        channel = channel._replace(results=Const(count) if count <= FEW_CHANNELS else count)
        return Row(self.axis.compiled(*fixed, sizes=sizes), channel)

    def _vector(self, pixel: Int, element: Int, *lanes: Any) -> Vector:
        is_plain = isinstance(self.channel.results, int) and self.channel.results == 1
        return Vector(pixel, element, (self.axis, self.axis if is_plain else self.channel), lanes)

    def flat(self, start: Int, stop: Int, lanes: int) -> Iterator[Vector]:
        """Over these pixels, and a few beside them if they do not fill a vector. The whole row does."""
        channels = self.channel.results
        for at in loop(start * channels, stop * channels, lanes):
            element = maximum(minimum(at, stop * channels - lanes), 0)
            elements = self.axis.lanes_from(element, range(lanes))
            divisor = channels.wrap(elements.dtype) if isinstance(channels, Value) else channels
            pixels = quotient(elements, divisor)
            yield self._vector(0, element, pixels, elements - pixels * divisor)

    def by_pixel(self, start: Int, stop: Int, lanes: int) -> Iterator[Vector]:
        """For channels that fill a vector."""
        for pixel in loop(start, stop):
            for at in cover(self.channel.results, lanes):
                yield self._vector(pixel, at, pixel, self.channel.lanes_from(at, range(lanes)))

    def parts(self, start: Int, pixels: int, lanes: int, fits: bool = True) -> Iterator[Vector]:
        """With no loop, for a few channels. The last vector moves back, if it `fits` that way."""
        elements = pixels * self.channel.results
        for element in range(0, elements, lanes):
            element = min(element, elements - lanes) if fits else element
            offsets, channels = divmod(np.arange(element, element + lanes), self.channel.results)
            each_lane = self.axis.lanes_from(start, offsets), self.channel.lanes_from(0, channels)
            yield self._vector(start, element, *each_lane)


def first_taps(element: int, lanes: int, stride: int, channels: int) -> Any:
    """The elements under the first taps of a vector of outputs, from the start of the first window."""
    pixels, within = divmod(np.arange(element, element + lanes), channels)
    return pixels * stride * channels + within


def sweep(
    outer: Sequence[Axis],
    places: Sequence[Int],
    band: tuple[Int, Int],
    along: Callable[[], Iterator[Any]],
    is_tall: bool,
    splits: bool,
) -> Iterator[tuple[Sequence[Axis], list[Int], Any]]:
    """Each row of a band of the last outer axis, and each vector `along` it: the axes, places and vector.

    If it `splits`, the rows whose windows lie inside the image get code of their own, with axes that know it.
    For short rows, `is_tall` puts the loop down the band inside.
    """
    (top, bottom), (first, stop), interior = band, band, list(outer)
    clipped = [n for n, axis in enumerate(outer) if splits and axis.windows.clips]
    for n in reversed(clipped):
        windows = outer[n].windows
        low, high = windows.reaching(-1, 0)[1], windows.reaching(windows.length, 0)[0]
        if n == len(places):
            first = clamp(low, top, bottom)
            stop = clamp(high, first, bottom)
        else:
            stop = select((places[n] >= low) & (places[n] < high), stop, first)
        interior[n] = outer[n].interior
    if is_tall:
        yield from ((interior, [*places, row], at) for at in along() for row in loop(first, stop))
    else:
        yield from ((interior, [*places, row], at) for row in loop(first, stop) for at in along())
    for row in loop(top, bottom - (stop - first)) if clipped else ():
        yield from ((outer, [*places, select(row < first, row, row + stop - first)], at) for at in along())
