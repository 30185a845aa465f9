"""The two passes of an image. In both, the lanes lie across the pass's axis, and share each weight.

A pass down the rows has that already. For the pass along them, a *strip* of rows is turned, so that each of
its columns is a vector, and the result is turned back. That takes no table but the weights, and the same code
serves any scale, any order of channels and a flip.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from stridewise._cpu.resize.across import blend_of
from stridewise._cpu.resize.pairs import pair_words, peeled
from stridewise._cpu.resize.sums import Sum
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    Var,
    any_of,
    as_value,
    concat,
    cover,
    i32,
    i64,
    loop,
    maximum,
    minimum,
    opaque,
    select,
    split,
    target,
    u8,
    u32,
    unrolled,
    unsigned,
)
from stridewise._jit.lanes import transpose_blocks

BLOCK = 16  # bytes of each row that are turned together
_ROWS_AHEAD = 12
_HEADER = 8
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
    if sum.clips or not sum.words:  # all such tables have one width
        return 1 + sum.clips
    return (width + sum.depth - 1) // sum.depth


def words_bytes(sum: Sum, width: Any) -> Any:
    """Of one output's packed weights, after a header."""
    return _HEADER + step_count(sum, width) * sum.words * sum.lane.itemsize


def pack_weights(sum: Sum, axis: Axis, output: Value, words: Pointer) -> None:
    """The header has the output's start, and its steps up to the last that has a weight."""
    row, used = axis.weights + output * axis.width * sum.weight.itemsize, Var(1)
    for step in unrolled(step_count(sum, axis.width)) if sum.words else ():
        taps = [as_value(step * sum.depth + tap) for tap in range(sum.depth)]
        weights = [
            select(tap < axis.width, row.item(sum.weight, minimum(tap, axis.width - 1)), 0) for tap in taps
        ]
        used.value = select(any_of(concat(weights) != 0), step + 1, used.value)
        for place, word in enumerate(pair_words(sum, weights)):
            (words + _HEADER + (step * sum.words + place) * sum.lane.itemsize).store(word)
    words.store(axis.start(output).wrap(i32))
    (words + 4).store(used.value.wrap(i32))


def blend(sum: Sum, axis: Axis, words: Pointer, tap: Callable[[Int], Pointer], out: Pointer) -> None:
    """One output in each of `strip_rows()` lanes. Taps up to a whole step are read, and have no weight."""
    totals, steps = blend_of(sum, strip_rows(), axis.scale), step_count(sum, axis.width)
    for step in range(steps) if isinstance(steps, int) else peeled(words.item(u32, 1).wrap(i64)):
        rows = [tap(step * sum.depth + place).load(sum.source, strip_rows()) for place in range(sum.depth)]
        own = words + _HEADER + step * sum.words * sum.lane.itemsize
        totals.add(rows, [own.item(sum.lane, place) for place in range(sum.words)], True)
    out.store(totals.finish(), sum.result)


@dataclass(frozen=True)
class Lines:
    """Rows that lie anywhere: a list holds each one's offset from `base`."""

    base: Pointer
    offsets: Pointer

    def __getitem__(self, row: Int) -> Pointer:
        return self.base + self.offsets.item(i64, row)

    @property
    def parts(self) -> tuple[Pointer, Pointer]:
        return self.base, self.offsets

    def after(self, rows: Int) -> Lines:
        return Lines(self.base, self.offsets + 8 * rows)

    def moved(self, offset: Int) -> Lines:
        return Lines(self.base + offset, self.offsets)


def down(
    sum: Sum, axis: Axis, words: Pointer, rows: Lines, length: Value, out: Pointer, is_far: bool
) -> None:
    """Blend runs of `length` elements, at least a strip's rows, into one. Far rows are prefetched."""
    for at in cover(length, strip_rows()):
        own = rows.moved(at * sum.source.itemsize)

        def tap(row: Int, own: Lines = own) -> Pointer:
            for line in range(0, strip_rows() * sum.source.itemsize * is_far, CACHE_LINE):
                (own[row + _ROWS_AHEAD] + line).prefetch()
            return own[row]

        blend(sum, axis, words, tap, out + at * sum.result.itemsize)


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

    def _span(self, run: Run, left: Value) -> tuple[Value, Value]:
        """What the tile from this output reads."""
        last = minimum(left + TILE, self.axis.outputs) - 1
        ends = [self.axis.start(self._output(place)) for place in (left, last)]
        return run.span(minimum(*ends), maximum(*ends) + self.axis.width)

    def apply(self, source: Lines, run: Run, result: Lines, later: Lines | None = None) -> None:
        """For a whole strip. To make a short one whole, both lists repeat their last row.

        If the `later` strip is given, the source is far away, and each tile prefetches for the next.
        """
        sum, axis, size = self.sum, self.axis, self.sum.result.itemsize
        side, pitch = BLOCK // sum.source.itemsize, strip_rows() * sum.source.itemsize
        # Taps without weight may lie on either side of the tile.
        columns = self.columns + (side + (sum.depth - 1) * abs(run.column_step)) * pitch
        for left in loop(0, axis.outputs, TILE):
            outputs, (low, high) = minimum(axis.outputs - left, TILE), self._span(run, left)
            for block in loop(low, high, side):
                at = minimum(block, run.length - side)
                _turn(sum.source, source.moved(at * sum.source.itemsize), columns + (at - low) * pitch)
            if later:
                goes_on = left + TILE < axis.outputs
                rows = Lines(*[a.where(goes_on, b) for a, b in zip(source.parts, later.parts)])
                span = [end * sum.source.itemsize for end in self._span(run, select(goes_on, left + TILE, 0))]
                ahead = _Prefetcher(rows, span, outputs * run.channels)
            for channel in loop(run.channels):
                origin = columns + (run.origin + channel * run.channel_step - low) * pitch
                for place in loop(outputs):
                    if later:
                        ahead.ask()
                    self._blend(origin, run.column_step * pitch, left + place, place)
                for at in loop(0, outputs * size, BLOCK):
                    rows = result.moved(channel * self.plane + left * size + at)
                    _turn_back(sum.result, self.outputs + at * strip_rows(), rows)

    def _blend(self, origin: Pointer, step: Value, place: Value, slot: Value) -> None:
        words = self.words + place * words_bytes(self.sum, self.axis.width)
        first = origin + words.load(i32).wrap(i64) * step
        out = self.outputs + slot * (strip_rows() * self.sum.result.itemsize)
        blend(self.sum, self.axis, words, lambda tap: first + tap * step, out)


class _Prefetcher:
    """Asks for a span of bytes in each row of a strip, over some turns. The hardware follows too few rows."""

    def __init__(self, rows: Lines, span: Sequence[Value], turns: Value) -> None:
        self.rows, self.span, self.share, self.done = rows, span, (strip_rows() + turns - 1) // turns, Var(0)

    def ask(self) -> None:
        stop = minimum(self.done.value + self.share, strip_rows())
        for row in loop(self.done.value, stop):
            start = self.rows[row]
            for at in loop(self.span[0], self.span[1] + CACHE_LINE - 1, CACHE_LINE):
                (start + at).prefetch(2)
        self.done.value = stop
