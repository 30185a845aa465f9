"""The kernels of a batch of records. All geometry comes from the buffer that `packing` describes.

Each record has `parts` programs, which share its elements. A record's arithmetic picks a branch.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._geometry.sums import Sums
from stridewise._gpu.labels import vote
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import counter, index_of, value_of
from stridewise._gpu.language.kernel import Kernel, type_name
from stridewise._gpu.language.values import (
    Mask,
    State,
    Value,
    constant,
    empty_sum,
    fma,
    repeat,
    select,
    sum_of,
)
from stridewise._gpu.language.views import View
from stridewise._gpu.preprocess.packing import (
    ENTRY_WORDS,
    FIRST_ENTRY,
    HEADER,
    RESULT_WORDS,
    Entry,
    Result,
    Taps,
    Variant,
    is_one_step,
)
from stridewise._gpu.resize import add_tap, between_passes, rounded
from stridewise._problems.preprocess import TARGET
from stridewise._problems.resize import Arithmetic

_LONG, _INT = np.dtype(np.int64), np.dtype(np.int32)
_TILE, _INTERPRETED_TILE = 512, 4096


def _load(address: Value, dtype: DType, mask: Mask = True) -> Value:
    pointer = address.like(f"{address}.to(tl.pointer_type({type_name(dtype)}))")
    if mask is True:
        return address.like(f"tl.load({pointer})", dtype)
    zero = constant(address.kernel, 0, dtype)
    return address.like(f"tl.load(tl.broadcast({pointer}, {mask})[0], {mask}, {zero})", dtype)


def _store(address: Value, value: Value, mask: Value) -> None:
    pointer = address.filled().like(f"{address.filled()}.to(tl.pointer_type({type_name(value.dtype)}))")
    address.kernel.do(f"tl.store({pointer}, {value.filled()}, {mask})")


def _over(count: Value, step: Callable[[Value, State], State], state: State) -> State:
    turns = index_of(count, 0, 2**31 - 2)
    return repeat(turns, lambda turn, state: step(value_of(count.kernel, turn, _LONG), state), state)


class _Record:
    """What one program knows of its record."""

    def __init__(self, name: str, dtype: DType, is_long: bool, interpreted: bool) -> None:
        self.kernel = kernel = Kernel(name, False, interpreted)
        self.dtype, self._index = dtype, _LONG if is_long else _INT
        kernel.tile, parts = (1, _INTERPRETED_TILE if interpreted else _TILE), kernel.argument(1, False)
        zero = constant(kernel, 0, _LONG)
        self.buffer, self.scratch = (
            zero.like(f"{zero} + {kernel.pointer(View(slot, np.dtype('u1'), (), ()))}.to(tl.int64)")
            for slot in (0, 1)
        )
        number, self._part, self._parts = (
            zero.like(f"{zero} + {text}")
            for text in (f"tl.program_id(0) // {parts}", f"tl.program_id(0) % {parts}", parts)
        )
        shared = self._words(self.buffer + HEADER, RESULT_WORDS)
        self.result = Result(shared[: len(TARGET)], shared[len(TARGET) : -2], *shared[-2:])
        words = self._words(self.buffer + FIRST_ENTRY + number * (8 * ENTRY_WORDS), ENTRY_WORDS)
        own, taps = len(Entry._fields), len(Taps._fields)
        self.entry = Entry(*words[:own])
        self.first, self.second = Taps(*words[own:-taps]), Taps(*words[-taps:])
        self.rows_first = self.entry.rows_first.differs(0)

    @staticmethod
    def _words(address: Value, count: int) -> list[Value]:
        return [_load(address + 8 * at, _LONG) for at in range(count)]

    def swapped(self, a: Value, b: Value) -> tuple[Value, Value]:
        """From a row and a column to places along the first pass and the second, or back."""
        return select(self.rows_first, a, b), select(self.rows_first, b, a)

    @contextlib.contextmanager
    def tiles(self, variant: int, lengths: Sequence[Value]) -> Iterator[tuple[Value, list[Value], Value]]:
        """If the record has this variant, a loop over its elements: each one's number, point and mask."""
        size, count = self.kernel.tile[1], functools.reduce(Value.__mul__, lengths)
        left, step = count - self._part * size, self._parts * size
        turns = select(self.entry.variant.equals(variant) & (left > 0), left + step - 1, 0)
        with counter(self.kernel, index_of(turns.like(f"{turns} // {step}"), 0, 2**31 - 2)) as turn:
            first = value_of(self.kernel, turn, _LONG) * step + self._part * size
            number = first.like(f"{first} + tl.arange(0, {size})[None, :]")
            rest, point = number.cast(self._index), []
            for length in lengths[:0:-1]:
                own = length.cast(self._index)
                rest, before = rest.like(f"{rest} // {own}"), rest
                point.append((before - rest * own).cast(_LONG))
            yield number, [rest.cast(_LONG), *reversed(point)], number < count

    def plane(self, image: Value, frame: Value, channel: Value) -> Value:
        own = self.entry
        return own.x + image * own.image_stride + frame * own.frame_stride + channel * own.channel_stride

    def start(self, taps: Taps, output: Value, mask: Value) -> Value:
        return _load(self.buffer + taps.starts + output * 4, _INT, mask).cast(_LONG)

    def weight(self, taps: Taps, output: Value, tap: Value, dtype: DType, mask: Value) -> Value:
        return _load(self.buffer + taps.weights + (output * taps.width + tap) * dtype.itemsize, dtype, mask)

    def blend(
        self, sums: Arithmetic, is_last: bool, output: Value, mask: Value, read: Callable[[Value], Value]
    ) -> Value:
        """One pass's result at `output`. `read(position)` gives its input."""
        taps, dtype = self.second if is_last else self.first, np.dtype(sums.sums)
        start, cuts = self.start(taps, output, mask), sums.kind == "truncated" and is_last

        def step(tap: Value, total: State) -> State:
            position = (
                (start + tap).call("maximum", 0).call("minimum", taps.inputs - 1) if cuts else start + tap
            )
            weight = self.weight(taps, output, tap, dtype, mask)
            return add_tap(sums, self.dtype, cuts, total, weight, convert(read(position), dtype), True)

        total = sum_of(_over(taps.width, step, empty_sum(self.kernel, Sums(dtype, sums.compensated))))
        factor = self.entry.factor.view(np.float64) if sums.factor != 1 else None
        return rounded(sums, self.dtype, self.dtype, is_last, total, lambda: taps.shift.cast(_INT), factor)

    def first_pass(self, sums: Arithmetic, plane: Value, output: Value, across: Value, mask: Value) -> Value:
        line = plane + across * self.second.stride
        return self.blend(
            sums, False, output, mask, lambda at: _load(line + at * self.first.stride, self.dtype, mask)
        )


def _first_passes(own: _Record, number: int, sums: Arithmetic) -> None:
    """Into the scratch, as planes."""
    entry, dtype = own.entry, between_passes(sums, own.dtype)
    lengths = *own.result.shape[:2], entry.channels, *own.swapped(own.first.outputs, entry.covered)
    with own.tiles(number, lengths) as (element, (*plane, row, column), exists):
        output, across = own.swapped(row, column)
        value = own.first_pass(sums, own.plane(*plane), output, entry.low + across, exists)
        _store(own.scratch + entry.between + element * dtype.itemsize, convert(value, dtype), exists)


def _resized(
    own: _Record, variant: Variant, plane: Sequence[Value], row: Value, column: Value, mask: Value
) -> Value:
    entry, outputs, x = own.entry, own.swapped(row, column), own.plane(*plane)
    if variant is None or variant.kind == "copy":
        for taps, output in zip((own.first, own.second), outputs):
            x += own.start(taps, output, mask) * taps.stride
        return _load(x, own.dtype, mask) if variant else _voted(own, x, outputs, mask)
    if is_one_step(variant):
        read = functools.partial(own.first_pass, variant, x, outputs[0], mask=mask)
    else:
        dtype = between_passes(variant, own.dtype)
        height, width = own.swapped(own.first.outputs, entry.covered)
        steps = own.swapped(width, width.peer(1))
        planes = (plane[0] * own.result.shape[1] + plane[1]) * entry.channels + plane[2]
        line = planes * height * width + outputs[0] * steps[0] - entry.low * steps[1]

        def read(at: Value) -> Value:  # type: ignore[misc]
            return _load(own.scratch + entry.between + (line + at * steps[1]) * dtype.itemsize, dtype, mask)

    return convert(own.blend(variant, True, outputs[1], mask, read), own.dtype)


def _voted(own: _Record, corner: Value, outputs: Sequence[Value], mask: Value) -> Value:
    first, second, dtype = own.first, own.second, np.dtype(np.float64)

    def over_taps(visit: Callable[[Value, Value, State], State], state: State) -> State:
        def step(tap: Value, state: State) -> State:
            across = tap.like(f"{tap} // {first.width}")
            along = tap - across * first.width
            weight = own.weight(first, outputs[0], along, dtype, mask) * own.weight(
                second, outputs[1], across, dtype, mask
            )
            return visit(
                _load(corner + along * first.stride + across * second.stride, own.dtype, mask), weight, state
            )

        return _over(first.width * second.width, step, state)

    return vote(own.kernel, over_taps, own.dtype)


def _last_passes(
    own: _Record, number: int, variant: Variant, sums: DType | None, dtype: DType, is_packed: bool
) -> None:
    """With the padding, the flip and the colours. Neighbouring threads write neighbouring elements."""
    entry, (shape, strides, reverses, colours) = own.entry, own.result
    order = "NThHwWC" if is_packed else "NTChHwW"
    with own.tiles(number, [shape[TARGET.index(letter)] for letter in order]) as (_, point, exists):
        image, frame, down, along, line, place, channel = point = [point[order.index(a)] for a in TARGET]
        height, width = own.swapped(own.first.outputs, own.second.outputs)
        row, column = down * shape[4] + line - entry.top, along * shape[5] + place - entry.left
        is_kept = exists & (row >= 0) & (row < height) & (column >= 0) & (column < width)
        column = select(entry.flip.differs(0), width - 1 - column, column)
        pick = select(reverses.differs(0), shape[6] - 1 - channel, channel).call(
            "minimum", entry.channels - 1
        )
        value = _resized(own, variant, (image, frame, pick), row, column, is_kept)
        kind = own.dtype if sums is None else sums
        fill, fill_bias, gain, bias = (
            _load(own.buffer + colours + (channel * 4 + at) * kind.itemsize, kind, exists) for at in range(4)
        )
        value = select(is_kept, convert(value, kind), fill)
        if sums is not None:
            value = convert(fma(value, gain, select(is_kept, bias, fill_bias)), dtype)
        offsets: list[Any] = [at * stride for at, stride in zip(point, strides)]
        _store(sum(offsets, entry.y), value, exists)


def kernels_for(
    variants: tuple[Variant, ...],
    source: DType,
    sums: DType | None,
    result: DType,
    is_packed: bool,
    is_long: bool,
    interpreted: bool,
) -> list[Kernel]:
    """Each takes the buffer, the scratch and the parts of a record. `is_long`: elements count in int64."""
    first, last = (_Record(name, source, is_long, interpreted) for name in ("first_passes", "last_passes"))
    for number, variant in enumerate(variants):
        if variant and not is_one_step(variant):
            _first_passes(first, number, variant)
        _last_passes(last, number, variant, sums, result, is_packed)
    return [last.kernel] if all(map(is_one_step, variants)) else [first.kernel, last.kernel]
