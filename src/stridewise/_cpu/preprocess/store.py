"""From a finished row to the result: padded, normalized, cast and laid out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._geometry.dtypes import native
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    Var,
    branch,
    clamp,
    concat,
    cover,
    fma,
    i32,
    iota,
    loop,
    select,
    shuffle,
    splat,
    target,
    u32,
)

FEW_CHANNELS = 4  # up to this many are interleaved in registers
_ROWS_AHEAD = 4  # of the result, to prefetch


class Form(NamedTuple):
    """What is compiled in."""

    source: DType
    sums: DType | None  # None: values are only moved
    result: DType
    lanes: int
    packed: int  # the channels of a pixel, if they lie side by side in the result; else 0
    is_dense: bool  # its pixels do


class _Channel(NamedTuple):
    row: Pointer
    fill: Value
    gain: Value
    bias: Value


class Store(NamedTuple):
    form: Any
    y: Any
    strides: Any  # of the result, along TARGET
    canvas: Any
    patch: Any
    corner: Any  # of the image in the canvas
    channels: Any
    planes: Any  # the one that the first channel reads, and the step to the next
    colours: Any
    is_large: Any  # the whole batch is too large for the caches

    def write(self, image: Pointer, y: Value, row: Pointer, plane: Value, kept: Value) -> None:
        """Row `y` of the canvas, from `kept` pixels in planes. A vector to either side of a plane is read."""
        form, (grid_row, line) = self.form, divmod(y, self.patch[0])
        _, _, grid_down, grid_along, row_stride, column_stride, channel_stride = self.strides
        step = form.result.itemsize * max(form.packed, 1) if form.is_dense else column_stride
        for number in [0] if form.packed else loop(self.channels):
            channels = [self._channel(number + more, row, plane) for more in range(max(form.packed, 1))]
            out = image + grid_row * grid_down + line * row_stride + number * channel_stride
            for patch, left in self._patches():
                self._write_run(channels, out + patch * grid_along, step, left - self.corner[1], kept)

    def _patches(self) -> Any:
        return ((patch, patch * self.patch[1]) for patch in loop(self.canvas[1] // self.patch[1]))

    def _channel(self, number: Int, row: Pointer, plane: Value) -> _Channel:
        sums = self.form.sums
        dtype = native(self.form.source) if sums is None else sums
        fill, fill_bias, gain, bias = (self.colours.item(dtype, 4 * number + at) for at in range(4))
        own = row + (self.planes[0] + number * self.planes[1]) * plane
        return _Channel(own, fill if sums is None else fma(fill, gain, fill_bias), gain, bias)

    def _write_run(
        self, channels: Sequence[_Channel], out: Pointer, step: Int, x: Value, kept: Value
    ) -> None:
        form, width = self.form, self.patch[1]
        size = form.lanes * len(channels) * form.result.itemsize
        for is_wide in branch(width >= form.lanes):
            if not is_wide:
                for at in loop(width):
                    (out + at * step).store(self._values(channels, x + at, kept, 1), form.result)
                continue
            can_stream = form.is_dense and size % target().vector_bytes == 0
            whole_lines = can_stream and ((out.address | width * step) % CACHE_LINE == 0) & (
                self.is_large != 0
            )
            for streams in branch(whole_lines):
                for at in cover(width, form.lanes):
                    place, values = out + at * step, self._values(channels, x + at, kept, form.lanes)
                    if streams:
                        place.stream(values, form.result)
                        continue
                    for line in range(0, size, CACHE_LINE):
                        (place + _ROWS_AHEAD * self.strides[4] + line).prefetch(write=True)
                    place.store(values, form.result, step=None if form.is_dense else step)

    def _values(self, channels: Sequence[_Channel], x: Value, kept: Value, lanes: int) -> Value:
        """The pixels from column `x` of the image, which may lie in the padding."""
        form, count = self.form, len(channels)
        columns = [at // count for at in range(count * lanes)]

        def packed(planes: Sequence[Value]) -> Value:
            order = [at % count * lanes + column for at, column in enumerate(columns)]
            return shuffle(concat([splat(plane, lanes) for plane in planes]), order)

        fills, gains, biases = map(packed, list(zip(*channels))[1:])
        result = Var(fills)
        for is_inside in branch((x >= 0) & (x <= kept - lanes)):
            at = x if is_inside else clamp(x, -lanes, kept)
            values = packed(
                [(own.row + at * form.source.itemsize).load(form.source, lanes) for own in channels]
            )
            values = values if form.sums is None else fma(values.to(form.sums), gains, biases)
            is_kept = (shuffle(iota(lanes), columns) + at.wrap(i32)).view(u32) < kept.wrap(u32)
            result.value = values if is_inside else select(is_kept, values, fills)
        return result.value
