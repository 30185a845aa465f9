"""Stages without a pass: they bring the slabs of an array with awkward strides into scratch, or back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._jit import DType, Pointer, Value, cover, fitting_lanes, loop, minimum, shuffle, target, u8

SHORT_STRIDE = 32  # in bytes: `Sift` compiles in strides up to this


class Move(NamedTuple):
    """Element by element, with `inner` as the innermost loop."""

    result: DType
    inner: int

    def apply(self, source: View, result: View, taps: Taps | None, table: Pointer) -> None:
        outer = [axis for axis in range(len(result.shape)) if axis != self.inner]
        for (row,), (out,) in walk(source, result, outer):
            for at in loop(result.shape[self.inner]):
                element = (row + at * source.strides[self.inner]).load(u8, self.result.itemsize)
                (out + at * result.strides[self.inner]).store(element)


class Sift(NamedTuple):
    """Loads a run of pixels on `axis`, gaps and all, and keeps its elements: of BGR, say, or a mirror."""

    result: DType
    axis: int
    pixels: int
    stride: int
    channels: tuple[int, ...]  # their offsets

    def apply(self, source: View, result: View, taps: Taps | None, table: Pointer) -> None:
        size = self.result.itemsize
        elements = [
            pixel * self.stride + channel for pixel in range(self.pixels) for channel in self.channels
        ]
        low, span = min(elements), max(elements) - min(elements) + size
        picks = [element - low + byte for element in elements for byte in range(size)]
        for (row,), (out,) in walk(source, result, range(self.axis)):
            for at in cover(result.shape[self.axis], self.pixels):
                start = row + at * self.stride + low
                source.prefetch(start)
                (out + at * len(self.channels) * size).store(_sifted(start, span, picks))


def _sifted(start: Pointer, span: int, picks: Sequence[int]) -> Value:
    """Two loads that overlap cost less than one of an odd size."""
    half = 1 << (span - 1).bit_length() - 1
    halves = start.load(u8, half), (start + span - half).load(u8, half)
    return shuffle(halves, [pick if pick < half else pick + 2 * half - span for pick in picks])


def move(dtype: DType, shape: Sequence[int], strides: Sequence[int] = (0, 0)) -> Move | Sift:
    """For slabs of this shape. `strides` are the last two of a source, or 0 where they are not short."""
    last, longest = len(shape) - 1, 2 * target().vector_bytes
    axis = last - 1 if last > 1 and shape[last] < minimum(shape[last - 1], 8) else last
    if all(strides[axis - last - 1 :]):
        stride = strides[axis - last - 1]
        channels = (0,) if axis == last else tuple(range(0, shape[last] * strides[1], strides[1]))
        reach = max(abs(stride), len(channels) * dtype.itemsize, abs(channels[-1]) + dtype.itemsize)
        pixels = fitting_lanes(minimum(shape[axis], longest // reach), 64)
        if pixels >= 4:
            return Sift(dtype, axis, pixels, stride, channels)
    return Move(dtype, axis)
