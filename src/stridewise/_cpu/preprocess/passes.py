"""The two passes of an image. In both, the lanes lie across the pass's axis, and share each weight.

A pass down the rows has that already. For the pass along them, a *strip* of rows is turned, so that each of
its columns is a vector, and the result is turned back. That takes no table but the weights, and the same code
serves any scale, any order of channels and a flip.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.resize.across import narrowed, pack_rows, zip_rows
from stridewise._cpu.resize.sums import Sum
from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    concat,
    cover,
    i32,
    i64,
    loop,
    maximum,
    minimum,
    opaque,
    select,
    shuffle,
    split,
    target,
    u8,
    unsigned,
)
from stridewise._jit.lanes import transpose_blocks

BLOCK = 16  # bytes of each row that are turned together
TILE = 32  # outputs of a strip that are made from one turning


def strip_rows() -> int:
    return target().vector_bytes


class Axis(NamedTuple):
    """A pass's table, for the outputs that are kept."""

    inputs: Any
    outputs: Any
    width: Any
    scale: Any  # what the sum finishes with
    starts: Any
    weights: Any

    def start(self, output: Int) -> Value:
        return self.starts.item(i32, output).wrap(i64)


def step_count(sum: Sum, width: Any) -> Any:
    return (width + sum.depth - 1) // sum.depth if sum.words else 1


def words_bytes(sum: Sum, width: Any) -> Any:
    """Of one output's packed weights."""
    return step_count(sum, width) * sum.words * sum.lane.itemsize


def pack_weights(sum: Sum, axis: Axis, output: Value, words: Pointer) -> None:
    if not sum.words:
        return
    row = axis.weights + output * axis.width * sum.weight.itemsize
    for step in loop(step_count(sum, axis.width)):
        taps = [step * sum.depth + tap for tap in range(sum.depth)]
        weights = [row.item(sum.weight, minimum(tap, axis.width - 1)) for tap in taps]
        weights[1:] = [select(tap < axis.width, weight, 0) for tap, weight in zip(taps[1:], weights[1:])]
        for place, word in enumerate(sum.pack(weights)):
            (words + (step * sum.words + place) * sum.lane.itemsize).store(word)


def blend(sum: Sum, axis: Axis, words: Pointer, tap: Callable[[Value], Pointer], out: Pointer) -> None:
    """One output in each of `strip_rows()` lanes. Taps up to a whole step are read, and have no weight."""
    lanes, parts = strip_rows(), 1 if sum.depth == 1 else 4
    totals = [sum.start(lanes // parts, axis.scale) for _ in range(parts)]
    for step in loop(step_count(sum, axis.width)):
        rows = [tap(step * sum.depth + place).load(sum.source, lanes) for place in range(sum.depth)]
        weights = [words.item(sum.lane, step * sum.words + place) for place in range(sum.words)]
        for total, values in zip(totals, rows if parts == 1 else zip_rows(rows)):
            sum.add_any(total, values, weights)
    done = [sum.finish(total, axis.scale) for total in totals]
    if parts == 1:
        out.store(narrowed(done[0], sum.result), sum.result)
    elif sum.result == u8:
        out.store(pack_rows(done))
    else:
        order = [at // 4 % 4 * (lanes // 4) + at // 16 * 4 + at % 4 for at in range(lanes)]
        out.store(shuffle(concat(done), order), sum.result)


class Lines(NamedTuple):
    """Rows that lie anywhere: a list holds each one's offset from `base`."""

    base: Pointer
    offsets: Pointer

    def __getitem__(self, row: Int) -> Pointer:  # type: ignore[override]
        return self.base + self.offsets.item(i64, row)

    def after(self, rows: Int) -> Lines:
        return Lines(self.base, self.offsets + 8 * rows)

    def moved(self, offset: Int) -> Lines:
        return Lines(self.base + offset, self.offsets)


def down(sum: Sum, axis: Axis, words: Pointer, rows: Lines, length: Value, out: Pointer) -> None:
    """Blend runs of `length` elements, at least a strip's rows, into one."""
    for at in cover(length, strip_rows()):
        blend(
            sum, axis, words, rows.moved(at * sum.source.itemsize).__getitem__, out + at * sum.result.itemsize
        )


class Run(NamedTuple):
    """How the pixels of a row lie, in elements from its lowest. Planar channels have a run each."""

    length: Any
    origin: Any  # of the first channel of column 0, which may itself lie outside
    column_step: Any
    channel_step: Any
    channels: Any

    def span(self, first: Value, stop: Value) -> tuple[Value, Value]:
        """The lowest element of these columns, and the one past their highest."""
        ends, last = (first * self.column_step, (stop - 1) * self.column_step), self.channels - 1
        low = minimum(*ends) + minimum(last * self.channel_step, 0)
        return self.origin + low, self.origin + maximum(*ends) + maximum(last * self.channel_step, 0) + 1


def _squares(dtype: DType) -> Iterator[tuple[Value, list[list[Value]]]]:
    """For each vector of a column: its first row, and the rows in the blocks of each vector to transpose."""
    lanes, side = target().lanes(dtype), BLOCK // dtype.itemsize
    for top in loop(0, strip_rows(), lanes):
        yield top, [[top + block + row for block in range(0, lanes, side)] for row in range(side)]


def _turn(dtype: DType, rows: Lines, columns: Pointer) -> None:
    """A block of each row, into columns."""
    word, pitch = unsigned(dtype.itemsize), strip_rows() * dtype.itemsize
    for top, square in _squares(dtype):
        vectors = [opaque(concat([rows[row].load(u8, BLOCK) for row in own])).view(word) for own in square]
        for column, vector in enumerate(transpose_blocks(vectors)):
            (columns + column * pitch + top * dtype.itemsize).store(vector)


def _turn_back(dtype: DType, columns: Pointer, rows: Lines) -> None:
    word, pitch, lanes = unsigned(dtype.itemsize), strip_rows() * dtype.itemsize, target().lanes(dtype)
    for top, square in _squares(dtype):
        vectors = [
            (columns + at * pitch + top * dtype.itemsize).load(word, lanes) for at in range(len(square))
        ]
        for own, vector in zip(square, transpose_blocks(vectors)):
            for row, block in zip(own, split(opaque(vector), len(square))):
                rows[row].store(block)


class Along(NamedTuple):
    """The pass along the rows. It gives each channel a plane of its own, `plane` bytes after the last."""

    sum: Sum
    axis: Axis
    flip: Value
    words: Pointer
    columns: Pointer  # scratch for a tile's inputs
    outputs: Pointer  # and for its outputs
    plane: Value

    def _output(self, place: Value) -> Value:
        return select(self.flip != 0, self.axis.outputs - 1 - place, place)

    def prepare(self) -> None:
        size = words_bytes(self.sum, self.axis.width)
        for place in loop(self.axis.outputs):
            pack_weights(self.sum, self.axis, self._output(place), self.words + place * size)

    def apply(self, source: Lines, run: Run, result: Lines) -> None:
        """For a whole strip. To make a short one whole, both lists repeat their last row."""
        sum, axis = self.sum, self.axis
        side, pitch = BLOCK // sum.source.itemsize, strip_rows() * sum.source.itemsize
        # Taps without weight may lie on either side of the tile.
        columns = self.columns + (side + (sum.depth - 1) * abs(run.column_step)) * pitch
        for left in loop(0, axis.outputs, TILE):
            outputs = minimum(axis.outputs - left, TILE)
            ends: Sequence[Value] = [axis.start(self._output(place)) for place in (left, left + outputs - 1)]
            low, high = run.span(minimum(*ends), maximum(*ends) + axis.width)
            for block in loop(low, high, side):
                at = minimum(block, run.length - side)
                _turn(sum.source, source.moved(at * sum.source.itemsize), columns + (at - low) * pitch)
            for channel in loop(run.channels):
                origin = columns + (run.origin + channel * run.channel_step - low) * pitch
                self._blend_tile(origin, run.column_step * pitch, left, outputs)
                size = sum.result.itemsize
                for at in loop(0, outputs * size, BLOCK):
                    rows = result.moved(channel * self.plane + left * size + at)
                    _turn_back(sum.result, self.outputs + at * strip_rows(), rows)

    def _blend_tile(self, origin: Pointer, step: Value, left: Value, outputs: Value) -> None:
        sum, axis = self.sum, self.axis
        for place in loop(outputs):
            first = origin + axis.start(self._output(left + place)) * step
            words = self.words + (left + place) * words_bytes(sum, axis.width)
            out = self.outputs + place * (strip_rows() * sum.result.itemsize)
            blend(sum, axis, words, lambda tap: first + tap * step, out)  # noqa: B023
