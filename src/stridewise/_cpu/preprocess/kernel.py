"""The kernel for images of one geometry. What it compiles in does not depend on their lengths or strides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from stridewise._cpu.preprocess.passes import BLOCK, Along, Axis, Lines, Run, down, pack_weights, strip_rows
from stridewise._cpu.preprocess.store import Store
from stridewise._cpu.resize.sums import Sum
from stridewise._jit import (
    CACHE_LINE,
    Pointer,
    Tasks,
    Value,
    Var,
    clamp,
    i64,
    kernel,
    loop,
    maximum,
    minimum,
    runs,
    select,
    spans,
    u8,
    when,
)

MARGIN = 2 * CACHE_LINE  # around a finished row, which `Store` may read


class Source(NamedTuple):
    """The first image's box."""

    x: Any
    row_table: Any  # as in Image
    strides: Any  # along SOURCE
    channels: Any
    frames: Any
    together: Any  # the channels in one run of a row: all, or 1 if each has its own
    is_scattered: Any  # such a run is mostly gaps, or its elements are out of step


class Memory(NamedTuple):
    places: Any  # for each output row, where its taps start in `inputs`
    inputs: Any  # the offsets of the source's rows that are read
    copy: Any  # those rows, if they cannot be read in place
    held: Any  # and of rows in `planes`
    planes: Any  # rows that have had the pass along them
    blended: Any  # rows that have had the pass down
    listed: Any  # the offsets of those
    row_words: Any
    column_words: Any
    columns: Any
    outputs: Any


class Pitches(NamedTuple):
    """In bytes."""

    plane: Any
    planes: Any  # of a row in `Memory.planes`
    slots: Any  # the rows that it holds
    blended: Any


def _list_rows(
    rows: Axis, first: Value, stop: Value, offset_of: Callable[[Value], Value], m: Memory
) -> Value:
    """List, and count, the source's rows that these outputs read."""
    count, done = Var(0), Var(-1)
    for output in loop(first, stop):
        start = rows.start(output)
        for row in loop(maximum(start, done.value), start + rows.width):
            (m.inputs + 8 * count.value).store(offset_of(clamp(row, 0, rows.inputs - 1)))
            count.value += 1
        done.value = start + rows.width
        (m.places + 8 * (output - first)).store(count.value - rows.width)
    return count.value


def _go_on(offsets: Pointer, count: Value) -> None:
    """Repeat a list's last row for another strip."""
    last = offsets.item(i64, count - 1)
    for row in loop(count, count + strip_rows()):
        (offsets + 8 * row).store(last)


class _Reading(NamedTuple):
    """The rows of a band: `runs` runs in each, `run_stride` bytes apart."""

    lines: Lines
    run: Run
    runs: Value
    run_stride: Value


def _read(
    source: Source, x: Pointer, columns: Axis, count: Value, m: Memory, size: int, least: int
) -> _Reading:
    """In place, unless the runs are scattered or have fewer than `least` elements. Then they are copied."""
    (*_, column_stride, channel_stride), channels = source.strides, source.channels
    first = columns.start(0)
    width = columns.start(columns.outputs - 1) + columns.width - first
    own = Run(0, 0, column_stride // size, channel_stride // size, source.together)
    low, high = own.span(first, first + width)
    is_copied, pitch = (source.is_scattered != 0) | (high - low < least), width * channels * size
    is_dense = (column_stride == channels * size) & ((channel_stride == size) | (channels == 1))
    for row in loop(select(is_copied, count, 0)):
        start, out = x + m.inputs.item(i64, row) + first * column_stride, m.copy + row * pitch
        with when(is_dense):
            for span in spans(pitch, BLOCK):
                span.store(out, span.load(start, u8))
        for channel in loop(select(is_dense, 0, channels)):
            for column in loop(width):
                element = (start + column * column_stride + channel * channel_stride).load(u8, size)
                (out + (column * channels + channel) * size).store(element)
        (m.inputs + 8 * row).store(row * pitch)
    _go_on(m.inputs, count)
    copied = Run(maximum(width * channels, least), -first * channels, channels, 1, channels)
    run = Run(
        *[select(is_copied, a, b) for a, b in zip(copied, own._replace(length=high - low, origin=-low))]
    )
    lines = Lines(m.copy.where(is_copied, x + low * size), m.inputs)
    return _Reading(lines, run, channels // run.channels, channel_stride)


class _ColumnsFirst:
    """Strips go through the pass along them into a ring, from which each output row is blended."""

    def __init__(self, band: _Band) -> None:
        self.band, self.made, slot = band, Var(0), Var(0)
        for row in loop(band.inputs):
            (band.memory.held + 8 * row).store(slot.value * band.pitches.planes)
            slot.value = select(slot.value + 1 == band.pitches.slots, 0, slot.value + 1)
        _go_on(band.memory.held, band.inputs)

    def row(self, output: Value) -> tuple[Pointer, Value]:
        sum, rows, along, (lines, run, count, stride), m, pitches, first, _, inputs = self.band
        place, ring = m.places.item(i64, output - first), Lines(m.planes, m.held)
        for top in loop(self.made.value, place + rows.width, strip_rows()):
            for number in loop(count):
                source, result = lines.after(top).moved(number * stride), ring.after(top)
                is_last = number + 1 == count
                later = lines.after(minimum(top + select(is_last, strip_rows(), 0), inputs))
                later = later.moved(select(is_last, 0, number + 1) * stride)
                along.apply(source, run, result.moved(number * along.plane), later)
            self.made.value = top + strip_rows()
        plane = pitches.plane // sum.source.itemsize
        pack_weights(sum, rows, output, m.row_words)
        length = maximum(count * run.channels * plane, strip_rows())
        down(sum, rows, m.row_words, ring.after(place), length, m.blended + MARGIN, False)
        return m.blended + MARGIN, plane * sum.result.itemsize


class _RowsFirst:
    """A strip of output rows is blended from the source, and then goes through the pass along them."""

    def __init__(self, band: _Band) -> None:
        self.band = band

    def row(self, output: Value) -> tuple[Pointer, Value]:
        sum, rows, along, (lines, run, count, stride), m, pitches, first, stop, _ = self.band
        slot = (output - first) % strip_rows()
        with when(slot == 0):
            outputs = minimum(stop - output, strip_rows())
            for row in loop(strip_rows()):
                (m.listed + 8 * row).store(minimum(row, outputs - 1) * pitches.blended)
                (m.held + 8 * row).store(minimum(row, outputs - 1) * pitches.planes)
            for number in loop(count):
                for row in loop(outputs):
                    pack_weights(sum, rows, output + row, m.row_words)
                    source = lines.after(m.places.item(i64, output + row - first)).moved(number * stride)
                    down(sum, rows, m.row_words, source, run.length, m.blended + row * pitches.blended, True)
                result = Lines(m.planes + MARGIN + number * along.plane, m.held)
                along.apply(Lines(m.blended, m.listed), run, result)
        return m.planes + MARGIN + slot * pitches.planes, along.plane


class _Band(NamedTuple):
    """The output rows `first` to `stop` of one frame, which read `inputs` rows."""

    sum: Sum  # of the pass down the rows
    rows: Axis
    along: Along
    reading: _Reading
    memory: Memory
    pitches: Pitches
    first: Value
    stop: Value
    inputs: Value


@kernel
def preprocess(
    tasks: Tasks,
    source: Source,
    rows: Axis,
    columns: Axis,
    flip: Value,
    store: Store,
    band_rows: Value,
    memory: Memory,
    pitches: Pitches,
    *,
    sums: tuple[Sum, Sum],
    rows_first: bool,
) -> None:
    """A task is `band_rows` rows of the canvas: by image, then by frame, then from the top."""
    row_sum, column_sum = sums if rows_first else sums[::-1]
    along = Along(
        column_sum, columns, flip, memory.column_words, memory.columns, memory.outputs, pitches.plane
    )
    along.prepare()
    size, height = sums[0].source.itemsize, store.canvas[0]

    def offset_of(row: Value) -> Value:
        offset = Var(row * source.strides[2])
        with when(source.row_table != 0):
            offset.value = Pointer.at(source.row_table).item(i64, row)
        return offset.value

    for picture, first_band, stop_band in runs(
        tasks.start, tasks.stop, (height + band_rows - 1) // band_rows
    ):
        image, frame = divmod(picture, source.frames)
        x = source.x + image * source.strides[0] + frame * source.strides[1]
        y = store.y + image * store.strides[0] + frame * store.strides[1]
        top, bottom = first_band * band_rows, minimum(stop_band * band_rows, height)
        first = clamp(top - store.corner[0], 0, rows.outputs - 1)
        stop = clamp(bottom - store.corner[0], first + 1, rows.outputs)
        inputs = _list_rows(rows, first, stop, offset_of, memory)
        reading = _read(
            source, x, columns, inputs, memory, size, strip_rows() if rows_first else BLOCK // size
        )
        band = _Band(row_sum, rows, along, reading, memory, pitches, first, stop, inputs)
        maker = _RowsFirst(band) if rows_first else _ColumnsFirst(band)
        padding = (memory.planes if rows_first else memory.blended) + MARGIN
        for line in loop(top, bottom):
            output, offset, plane, kept = line - store.corner[0], Var(0), Var(0), Var(0)
            with when((output >= 0) & (output < rows.outputs)):
                row, plane.value = maker.row(output)
                offset.value, kept.value = row.address - padding.address, columns.outputs
            store.write(y, line, padding + offset.value, plane.value, kept.value)
