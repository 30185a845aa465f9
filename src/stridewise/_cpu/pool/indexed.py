"""Kernels that follow each index to its element: a check, a scatter and a gather."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stridewise._cpu.pool.job import Axis, Job, dot, each_place, narrowed, pooled_offsets
from stridewise._cpu.pool.windows import Listed, quotient
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Pointer,
    Tasks,
    Value,
    Var,
    any_of,
    as_value,
    boolean,
    clamp,
    constant,
    cover,
    fail,
    i8,
    i64,
    iota,
    kernel,
    local,
    loop,
    minimum,
    select,
    spans,
    target,
    u8,
    u64,
    unsigned,
    when,
)

_CHUNK = 256  # indices that are decoded before any is followed

# A stride for each axis; and the offset for each unit of an index, if that is all there is to decoding.
Measure: TypeAlias = tuple[Sequence[Any], Any]


class Walk(NamedTuple):
    """A task is a tile of the indices, visited in row-major order with vectors along the last axis."""

    axes: Sequence[Axis]
    tile: Sequence[Any]
    tiles: Sequence[Any]
    limit: Any
    crop: Sequence[Any]  # for each axis None, or the start and the length of the part that the array holds
    unused: Any  # None, or the axis of the blocks, the last block, and how many of its lanes are used
    scale: Any  # of the image's `Measure`
    digits: Any  # compiled in from here on: the axes that an index tells, by falling weight
    real: Any  # a float in which dividing an index is exact
    lanes: Any

    @property
    def in_image(self) -> Measure:
        return [axis.image for axis in self.axes], self.scale


def _narrowed(fields: Any, job: Job) -> Any:
    return fields._make(field.wrap(job.code) if isinstance(field, Value) else field for field in fields)


def _decode(job: Job, walk: Walk, outputs: Sequence[Int]) -> tuple[Value, list[Any]]:
    """Whether each of a vector of indices is in range, and the position that it names on every axis."""
    bits = unsigned(job.code.itemsize)
    source = job.indices + pooled_offsets(walk.axes, outputs)[1]
    index = job.load(source, job.index_dtype, walk.lanes, walk.axes[-1].indices)
    rest = narrowed(index, job.code)
    # Below, the digits must add up to `rest`. That leaves only the bits that narrowing drops to look at.
    valid = index.view(job.code)[1::2] == 0 if index.dtype.itemsize > bits.itemsize else as_value(True)
    if job.repeats_edge:
        valid &= rest.view(bits) < walk.limit.wrap(bits)
    axes = [_narrowed(axis, job) for axis in walk.axes]
    places = [as_value(output).wrap(job.code) for output in outputs]
    places[-1] += iota(walk.lanes, job.code)
    reads = [
        windows.reads_from(outputs[-1], walk.lanes) if isinstance(windows, Listed) else windows.reads(place)
        for windows, place in zip([_narrowed(axis.windows, job) for axis in axes], places)
    ]
    positions = [run.first for run in reads]
    if job.by_position:
        rest -= job.offset.wrap(job.code) + dot(positions, [axis.step for axis in axes])
    for digit in walk.digits:
        run = reads[digit]
        weight = job.weight(axes[digit], run.gap)
        tap = quotient(rest, weight, walk.real)
        rest -= tap * weight
        tap = tap if job.by_position else tap - run.skipped
        tap = clamp(tap, 0, run.taps - 1) if job.repeats_edge else tap
        valid &= tap.view(bits) < as_value(run.taps).wrap(bits)
        positions[digit] += tap * run.gap
    return valid & (rest == 0), positions


def _ends(walk: Walk, places: Sequence[Int]) -> list[tuple[Int, Int]]:
    return [(p * n, minimum((p + 1) * n, axis.results)) for p, n, axis in zip(places, walk.tile, walk.axes)]


def _each_row(
    walk: Walk, places: Sequence[Int], depth: int, backward: bool = False
) -> Iterator[tuple[list[Int], Int, Int]]:
    """The rows of a tile: the outputs on the first `depth` axes, and a start and a stop along the last."""
    ends = _ends(walk, places)

    def nest(outputs: list[Int]) -> Iterator[list[Int]]:
        if len(outputs) == depth:
            yield outputs
            return
        for output in _walk(*ends[len(outputs)], backward):
            yield from nest([*outputs, output])

    for outputs in nest([]):
        start, stop = ends[-1]
        if walk.unused is not None:
            blocks, last, used = walk.unused
            stop = select(outputs[blocks] == last, used, stop)
        yield outputs, start, stop


def _walk(start: Int, stop: Int, backward: bool) -> Iterator[Any]:
    for at in loop(start, stop):
        yield start + stop - 1 - at if backward else at


@kernel
def check_indices(tasks: Tasks, job: Job, walk: Walk, *, message: str, is_tall: bool) -> None:
    """With `is_tall`, the inner loop runs down the short rows, whose windows it then works out once."""
    sound = Var(constant(1, boolean, walk.lanes))
    for places in each_place(walk.tiles, tasks):
        for outputs, start, stop in _each_row(walk, places, depth=len(places) - 1 - is_tall):
            for at in cover(stop, walk.lanes, start):
                for rows in ([row] for row in loop(*_ends(walk, places)[-2])) if is_tall else [[]]:
                    sound.value &= _decode(job, walk, [*outputs, *rows, at])[0]
    with when(any_of(~sound.value)):
        fail(message)


def _each_element(
    job: Job, walk: Walk, places: Sequence[Int], strides: Sequence[Sequence[Any]], backward: bool = False
) -> Iterator[tuple[Pointer, list[Value]]]:
    """For each index of a tile that names an element of the image array: its pooled element, and the
    position's offset by each set of strides."""
    size, nowhere = job.code.itemsize, np.iinfo(job.code).min
    buffers = [local((_CHUNK + walk.lanes) * size) + walk.lanes * size for _ in strides]
    for outputs, start, stop in _each_row(walk, places, len(places) - 1, backward):
        row = job.pooled + pooled_offsets(walk.axes[:-1], outputs)[0]
        for chunk in _walk(0, (stop - start + _CHUNK - 1) // _CHUNK, backward):
            first = start + chunk * _CHUNK
            last = minimum(first + _CHUNK, stop)
            for at in cover(last, walk.lanes, first):
                valid, positions = _decode(job, walk, [*outputs, at])
                for n, crop in enumerate(walk.crop):
                    if crop is not None:
                        positions[n] -= crop[0].wrap(job.code)
                        valid &= (positions[n] >= 0) & (positions[n] < crop[1].wrap(job.code))
                for buffer, steps in zip(buffers, strides):
                    offsets = dot(positions, [as_value(step).wrap(job.code) for step in steps])
                    (buffer + (at - first) * size).store(select(valid, offsets, nowhere))
            for at in _walk(first, last, backward):
                found = [buffer.item(job.code, at - first).wrap(i64) for buffer in buffers]
                with when(found[0] != nowhere):
                    yield row + at * walk.axes[-1].pooled, found


def _each_named(
    job: Job,
    walk: Walk,
    places: Sequence[Int],
    measures: Sequence[Measure],
    backward: bool = False,
    next_zeros: Var | None = None,
) -> Iterator[tuple[Pointer, list[Value]]]:
    """`_each_element`, without decoding if the indices tell the offsets at once.

    `next_zeros` is an offset in the image from which it then prefetches, as memory would be idle otherwise.
    """
    if any(scale is None for _, scale in measures):
        yield from _each_element(job, walk, places, [strides for strides, _ in measures], backward)
        return
    unindexed = [isinstance(axis.step, int) and not axis.step for axis in walk.axes]
    for outputs, start, stop in _each_row(walk, places, len(places) - 1, backward):
        whole = stop - ((stop - start) & 3)
        for first, last, count in (start, whole, 4), (whole, stop, 1):
            for at, n in ((at + n, n) for at in loop(first, last, count) for n in range(count)):
                if next_zeros and n == 3:
                    (job.image + next_zeros.value).prefetch(write=True)
                    next_zeros.value += CACHE_LINE
                place = [*outputs, start + stop - 1 - at if backward else at]
                offset, index_offset = pooled_offsets(walk.axes, place)
                index = (job.indices + index_offset).load(job.index_dtype).wrap(i64)
                plane = [output if counts else 0 for output, counts in zip(place, unindexed)]
                with when(index.view(u64) < walk.limit.view(u64)):  # another thread may have changed it
                    yield (
                        job.pooled + offset,
                        [dot(plane, strides) + index * scale for strides, scale in measures],
                    )


@kernel
def scatter(tasks: Tasks, job: Job, walk: Walk, *, adds: bool, planes: int | None) -> None:
    """No two tiles reach the same element of the image.

    That holds zeros already, unless it is dense planes along axis `planes`. Those are zeroed tile by tile.
    """
    for places in each_place(walk.tiles, tasks):
        next_zeros = None
        if planes is not None:
            start, stop = (end * walk.axes[planes].image for end in _ends(walk, places)[planes])
            for span in spans(stop, target().vector_bytes, start):
                span.store(job.image, constant(0, u8, span.lanes))
            next_zeros = Var(stop)
        for pooled, (offset,) in _each_named(job, walk, places, [walk.in_image], next_zeros=next_zeros):
            value = pooled.load(job.dtype)
            if adds:
                value = (job.image + offset).load(job.dtype).to(job.compute) + value.to(job.compute)
            (job.image + offset).store(value, job.dtype)


def _corner(walk: Walk, places: Sequence[Int], in_tile: Measure) -> Int:
    return dot([place * tile for place, tile in zip(places, walk.tile)], in_tile[0])


@kernel
def scatter_long(
    tasks: Tasks, job: Job, walk: Walk, in_tile: Measure, sums: Sequence[Pointer], size: Value
) -> None:
    """`scatter` into zeros, by way of `sums`, which has room for each element of a tile."""
    for places in each_place(walk.tiles, tasks):
        for at in loop(0, size, 8):
            job.store_sums(sums, at, job.sum.empty(8))
        corner = _corner(walk, places, in_tile)
        for pooled, (number,) in _each_named(job, walk, places, [in_tile]):
            term = job.sum.of(pooled.load(job.dtype))
            job.store_sums(sums, number - corner, job.sum.join(job.load_sums(sums, number - corner, 1), term))
        for _, (offset, number) in _each_named(job, walk, places, [walk.in_image, in_tile]):
            (job.image + offset).store(job.sum.result(job.load_sums(sums, number - corner, 1)), job.dtype)


@kernel
def gather(tasks: Tasks, job: Job, walk: Walk) -> None:
    for places in each_place(walk.tiles, tasks):
        for pooled, (offset,) in _each_named(job, walk, places, [walk.in_image]):
            pooled.store((job.image + offset).load(job.dtype))


@kernel
def gather_last(tasks: Tasks, job: Job, walk: Walk, in_tile: Measure, free: Pointer, size: Value) -> None:
    """Only the last index that names an element gets it. `free` has a byte for each element of a tile."""
    for places in each_place(walk.tiles, tasks):
        for at in loop(0, size, 64):
            (free + at).store(constant(-1, i8, 64))
        corner = _corner(walk, places, in_tile)
        for pooled, (offset, number) in _each_named(
            job, walk, places, [walk.in_image, in_tile], backward=True
        ):
            flag = free + (number - corner)
            pooled.store((job.image + offset).load(job.dtype) & flag.load(i8).wrap(job.dtype))
            flag.store(constant(0, i8))
