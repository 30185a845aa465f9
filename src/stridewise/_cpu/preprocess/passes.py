"""The two passes of an image. In both, the lanes lie across the pass's axis, and share each weight.

A pass down the rows has that already. For the pass along them, a *strip* of rows is turned, so that each of
its columns is a vector, and the result is turned back. That takes no table but the weights, and the same code
serves any scale, any order of channels and a flip.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from stridewise._cpu.resize.across import blend_of
from stridewise._cpu.resize.pairs import pair_words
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
    when,
)
from stridewise._jit.lanes import transpose_blocks

BLOCK = 16  # bytes of each row that are turned together
_ROWS_AHEAD = 12
_STRETCH_BYTES = 2048  # of each row, prefetched in order: memory gives short pieces slowly
_HEADER = 8
TILE = 32  # outputs of a strip that are made from one turning
GROUP = 4  # channels of an output that are blended one after another, with the same weights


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


class _Blend:
    """One output's taps, for many vectors. Make it outside their loop: it loads what they share.

    `tap` gives an input's address. Taps up to a whole step are read, and have no weight.
    """

    def __init__(self, sum: Sum, axis: Axis, words: Pointer, tap: Callable[[Int], Pointer]) -> None:
        self.sum, self.axis, self.words, self.tap = sum, axis, words, tap
        steps = step_count(sum, axis.width)
        self.steps = steps if isinstance(steps, int) else words.item(u32, 1).wrap(i64)
        self.loaded = [self._load(step) for step in range(steps if isinstance(steps, int) else 1)]

    def _load(self, step: Int) -> tuple[list[Pointer], list[Value]]:
        sum = self.sum
        own = self.words + _HEADER + step * sum.words * sum.lane.itemsize
        taps = [self.tap(step * sum.depth + place) for place in range(sum.depth)]
        return taps, [own.item(sum.lane, place) for place in range(sum.words)]

    def write(self, offset: Value, out: Pointer) -> None:
        """`strip_rows()` lanes, from `offset` bytes along each tap."""
        totals = blend_of(self.sum, strip_rows(), self.axis.scale)
        rest = () if isinstance(self.steps, int) else loop(1, self.steps)
        for taps, words in itertools.chain(self.loaded, map(self._load, rest)):
            totals.add([(tap + offset).load(self.sum.source, strip_rows()) for tap in taps], words, True)
        out.store(totals.finish(), self.sum.result)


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
    blend = _Blend(sum, axis, words, rows.__getitem__)
    for at in cover(length, strip_rows()):
        for row in loop(blend.steps * sum.depth) if is_far else ():
            for line in range(0, strip_rows() * sum.source.itemsize, CACHE_LINE):
                (rows[row + _ROWS_AHEAD] + at * sum.source.itemsize + line).prefetch()
        blend.write(at * sum.source.itemsize, out + at * sum.result.itemsize)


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

    def _span(self, run: Run, left: Value, count: Int) -> tuple[Value, Value]:
        """What up to `count` outputs from this one read."""
        last = minimum(left + count, self.axis.outputs) - 1
        ends = [self.axis.start(self._output(place)) for place in (left, last)]
        return run.span(minimum(*ends), maximum(*ends) + self.axis.width)

    def apply(self, source: Lines, run: Run, result: Lines, later: Lines | None = None) -> None:
        """For a whole strip. To make a short one whole, both lists repeat their last row.

        If the `later` strip is given, the source is far away, and each stretch of tiles prefetches the next.
        """
        outputs, size = self.axis.outputs, self.sum.source.itemsize
        stretches = run.length * size // _STRETCH_BYTES + 1 if later else 1
        stretch = ((outputs - 1) // (stretches * TILE) + 1) * TILE
        for start in loop(0, outputs, stretch):
            stop, ahead = minimum(start + stretch, outputs), None
            if later:
                rows = Lines(*[a.where(stop < outputs, b) for a, b in zip(source.parts, later.parts)])
                low, high = self._span(run, select(stop < outputs, stop, 0), stretch)
                ahead = _Prefetcher(rows.moved(low * size), (high - low) * size, stop - start)
            for left in loop(start, stop, TILE):
                self._tile(source, run, result, left, ahead)

    def _tile(self, source: Lines, run: Run, result: Lines, left: Value, ahead: _Prefetcher | None) -> None:
        sum, size = self.sum, self.sum.result.itemsize
        side, pitch = BLOCK // sum.source.itemsize, strip_rows() * sum.source.itemsize
        # Taps without weight may lie on either side of the tile.
        columns = self.columns + (side + (sum.depth - 1) * abs(run.column_step)) * pitch
        outputs, (low, high) = minimum(self.axis.outputs - left, TILE), self._span(run, left, TILE)
        for block in loop(low, high, side):
            at = minimum(block, run.length - side)
            _turn(sum.source, source.moved(at * sum.source.itemsize), columns + (at - low) * pitch)
        for first in loop(0, run.channels, GROUP):
            origin = columns + (run.origin + first * run.channel_step - low) * pitch
            channels, apart = minimum(run.channels - first, GROUP), TILE * strip_rows() * size
            for place in loop(outputs):
                if ahead:
                    ahead.ask()
                blend = self._blend(origin, run.column_step * pitch, left + place)
                for channel in loop(channels):
                    out = self.outputs + channel * apart + place * strip_rows() * size
                    blend.write(channel * run.channel_step * pitch, out)
            for channel in loop(channels):
                for at in loop(0, outputs * size, BLOCK):
                    rows = result.moved((first + channel) * self.plane + left * size + at)
                    _turn_back(sum.result, self.outputs + channel * apart + at * strip_rows(), rows)

    def _blend(self, origin: Pointer, step: Value, place: Value) -> _Blend:
        words = self.words + place * words_bytes(self.sum, self.axis.width)
        first = origin + words.load(i32).wrap(i64) * step
        return _Blend(self.sum, self.axis, words, lambda tap: first + tap * step)


class _Prefetcher:
    """Asks for `size` bytes of each row of a strip, over some turns. The hardware follows too few rows."""

    def __init__(self, rows: Lines, size: Value, turns: Value) -> None:
        self.rows, self.size, self.row, self.at = rows, size + CACHE_LINE - 1, Var(0), Var(0)
        self.piece = (self.size // (maximum(turns // strip_rows(), 1) * CACHE_LINE) + 1) * CACHE_LINE

    def ask(self) -> None:
        with when(self.row.value < strip_rows()):
            start, stop = self.rows[self.row.value], minimum(self.at.value + self.piece, self.size)
            for at in loop(self.at.value, stop, CACHE_LINE):
                (start + at).prefetch(2)
            self.row.value += select(stop == self.size, 1, 0)
            self.at.value = select(stop == self.size, 0, stop)
