"""Kernels that follow each index to its element: scatters and gathers.

A task *owns* a box of the image. It visits the windows that reach the box in row-major order, and passes over
the indices that point elsewhere. So each element has one writer, and a bad index is never followed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import Box, dot, each_in
from stridewise._cpu.pool.formulas import sum_for
from stridewise._cpu.pool.walks import Walk, decode, is_below, load_codes
from stridewise._cpu.pool.windows import narrowed
from stridewise._geometry.dtypes import accumulator
from stridewise._geometry.sums import Sums
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    as_value,
    constant,
    cover,
    i64,
    kernel,
    local,
    loop,
    maximum,
    minimum,
    select,
    spans,
    u8,
    when,
)

_LEAD = 1024  # bytes of zeros
_CHUNK = 256  # indices that are decoded before any is followed


class Destination(NamedTuple):
    """Where the elements of a box lie, from its corner."""

    strides: Sequence[Any]
    scale: Any  # the offset for each unit of an index, if that is all there is to decoding; else None


def _each_named(
    arrays: Arrays,
    walk: Walk,
    box: Box,
    destination: Destination,
    backward: bool = False,
    before_row: Callable[..., None] | None = None,
) -> Iterator[tuple[Pointer, Value]]:
    """For each index that names an element of the box: its pooled element, and that element's offset."""
    *rows, (start, stop) = walk.outputs(box)
    code, axes, lows = walk.numbering.code, walk.axes, [low for low, _ in box]

    def turned(at: Int, start: Int, stop: Int) -> Any:
        return start + stop - 1 - at if backward else at

    def directly(outputs: list[Int], stop: Int) -> Iterator[tuple[Int, Value]]:
        steps, indices = [axis.index_step for axis in axes], arrays.indices
        is_told = [isinstance(step, Value) or step for step in steps]
        first = walk.numbering.offset + dot(lows, steps)
        count = dot([high - 1 - low for low, high in box], steps) + 1
        whole = stop - ((stop - start) & 3)
        for low, high, unrolled in (start, whole, 4), (whole, stop, 1):
            for number in (at + n for at in loop(low, high, unrolled) for n in range(unrolled)):
                place = [*outputs, turned(number, start, stop)]
                index = (indices.start + dot(place, [axis.indices for axis in axes])).load(indices.dtype)
                index = index.wrap(i64) - first
                plane = [0 if told else o - low for o, low, told in zip(place, lows, is_told)]
                with when(is_below(index, count)):
                    yield place[-1], dot([*plane, index], [*destination.strides, destination.scale])

    def decoded(outputs: list[Int], stop: Int) -> Iterator[tuple[Int, Value]]:
        size, nowhere, chunks = code.itemsize, np.iinfo(code).min, (stop - start + _CHUNK - 1) // _CHUNK
        offsets = local((_CHUNK + 2 * walk.lanes) * size) + walk.lanes * size
        for chunk in loop(chunks):
            first = start + turned(chunk, 0, chunks) * _CHUNK
            last = minimum(first + _CHUNK, stop)
            for at in (maximum(at, 0) for at in cover(last, walk.lanes, first)):
                valid, positions = decode(walk, load_codes(arrays, walk, [*outputs, at])[1])
                places = [position - as_value(low).wrap(code) for position, low in zip(positions, lows)]
                for n in walk.digits:
                    valid &= is_below(places[n], box[n][1] - box[n][0])
                offset = dot(places, narrowed(tuple(destination.strides), code))
                (offsets + (at - first) * size).store(select(valid, offset, nowhere))
            for at in (turned(at, first, last) for at in loop(first, last)):
                offset = offsets.item(code, at - first).wrap(i64)
                with when(offset != nowhere):
                    yield at, offset

    along_row = decoded if destination.scale is None else directly
    for places in each_in(rows):
        outputs = [turned(at, *ends) for at, ends in zip(places, rows)]
        if before_row:
            before_row(outputs)
        for at, offset in along_row(outputs, walk.row_stop(outputs, stop)):
            yield arrays.pooled.start + dot([*outputs, at], [axis.pooled for axis in axes]), offset


def _corner(arrays: Arrays, walk: Walk, box: Box) -> Pointer:
    place = [low - axis.shift for (low, _), axis in zip(box, walk.axes)]
    return arrays.image.start + dot(place, [axis.image for axis in walk.axes])


def _each_span(arrays: Arrays, walk: Walk, box: Box, copy: Destination) -> Iterator[tuple[Any, Pointer, Any]]:
    """The spans of a box's rows, with the start of the row in the image and in a copy of the box."""
    *rows, length = [high - low for low, high in box]
    for places in each_in([(0, n) for n in rows]):
        row = _corner(arrays, walk, box) + dot(places, [axis.image for axis in walk.axes])
        yield from ((span, row, dot(places, copy.strides)) for span in spans(length, walk.lanes))


@kernel
def scatter(
    tasks: Tasks, arrays: Arrays, walk: Walk, image: Destination, *, adds: bool, zeroes: bool
) -> None:
    """Into zeros. With `zeroes`, each box is one run of memory, which it clears just ahead of the windows."""
    dtype = arrays.image.dtype

    def write(box: Box) -> None:
        corner, zeroed = _corner(arrays, walk, box), Var(0)
        size = dot([high - 1 - low for low, high in box], image.strides) + dtype.itemsize

        def zero_for(outputs: Sequence[Int]) -> None:
            ends = [high for _, high in box]
            bounding = () if walk.anywhere else outputs[: len(outputs) - walk.joins_rows]
            for n, output in enumerate(bounding):
                ends[n] = minimum(walk.axes[n].windows.read_by(output, output + 1)[1], ends[n])
            stop = dot([end - 1 - low for end, (low, _) in zip(ends, box)], image.strides) + dtype.itemsize
            stop = maximum(minimum((stop + _LEAD) & -CACHE_LINE, size), zeroed.value)
            for span in spans(stop, CACHE_LINE, zeroed.value):
                (corner + span.at).will_write()
                span.store(corner, constant(0, u8, span.lanes))
            zeroed.value = stop

        for pooled, offset in _each_named(arrays, walk, box, image, before_row=zero_for if zeroes else None):
            value = pooled.load(dtype)
            if adds:
                value = (corner + offset).load(dtype).to(accumulator(dtype)) + value.to(accumulator(dtype))
            (corner + offset).store(value, dtype)
        if zeroes:
            zero_for([])

    for box in walk.each_box(tasks):
        write(box)


@kernel
def scatter_wider(
    tasks: Tasks,
    arrays: Arrays,
    walk: Walk,
    copy: Destination,
    scratch: Sequence[Pointer],
    size: Value,
    sums: Sums,
) -> None:
    """For sums that the image's dtype cannot hold. They are made in a copy of the box, of `size` elements."""
    reducer, dtype = sum_for(sums), arrays.image.dtype
    for box in walk.each_box(tasks):
        for at in loop(0, size, walk.lanes):
            reducer.store(scratch, at, reducer.empty(walk.lanes))
        for pooled, at in _each_named(arrays, walk, box, copy):
            total = reducer.join(reducer.load(scratch, at, 1), reducer.of(pooled.load(dtype)))
            reducer.store(scratch, at, total)
        for span, row, at in _each_span(arrays, walk, box, copy):
            totals = reducer.result(reducer.load(scratch, at + span.at, span.lanes))
            span.store(row, totals, dtype, walk.axes[-1].image)


@kernel
def gather(tasks: Tasks, arrays: Arrays, walk: Walk, image: Destination) -> None:
    for box in walk.each_box(tasks):
        corner = _corner(arrays, walk, box)
        for pooled, offset in _each_named(arrays, walk, box, image):
            pooled.store((corner + offset).load(arrays.image.dtype))


@kernel
def gather_last(tasks: Tasks, arrays: Arrays, walk: Walk, copy: Destination, scratch: Pointer) -> None:
    """Only the last index that names an element gets it: that one takes it out of a copy of the box."""
    dtype = arrays.image.dtype
    for box in walk.each_box(tasks):
        for span, row, start in _each_span(arrays, walk, box, copy):
            span.store(scratch + start * dtype.itemsize, span.load(row, dtype, walk.axes[-1].image))
        for pooled, at in _each_named(arrays, walk, box, copy, backward=True):
            pooled.store(scratch.item(dtype, at))
            (scratch + at * dtype.itemsize).store(constant(0, dtype))
