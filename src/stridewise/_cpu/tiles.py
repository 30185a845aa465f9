"""The kernels of `map_tiles`: one cuts tiles out, and one blends their answers in.

Both take a *run*: tiles that lie evenly spaced along the last axis, stacked as (tiles, channels, *spatial),
and their *hull*, the box (channels, *spatial) of the large array that holds them. A task is a block of rows
of all the tiles, so what those share is fetched once. A tile's rows are too short, and too far apart, for the
processor to see them coming, so each block prefetches the next.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu import transpose
from stridewise._geometry.dtypes import is_float
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Grid,
    Operand,
    Pointer,
    Scratch,
    Span,
    Step,
    Tasks,
    Value,
    Work,
    any_of,
    branch,
    cover,
    fma,
    kernel,
    known_if,
    loop,
    minimum,
    select,
    spans,
    splat,
    target,
    u8,
    unravel,
)
from stridewise._problems.tiles import TIE

BLOCK = 2048  # elements, whose shares stay in the first cache
_WIDEST_RUN = 32 * 1024  # elements in one row of all its tiles


class _Blocks(NamedTuple):
    """`planes` of `height` rows of `width` places. A block has some `rows`, and some `places` of each."""

    planes: Grid
    height: Any
    width: Any
    rows: Any
    places: Any
    row_strides: Any  # for each array
    steps: Any  # for each array, from one place to the next

    @staticmethod
    def of(grid: Grid, row_size: int, places: int, steps: Sequence[Any]) -> _Blocks:
        """A row of a block counts as `row_size` elements."""
        *outer, height, width = grid.shape
        planes = Grid(tuple(outer), tuple(strides[:-2] for strides in grid.strides))
        rows = -(-height // -(-height // max(BLOCK // row_size, 1)))
        return _Blocks(planes, height, width, rows, places, [strides[-2] for strides in grid.strides], steps)

    @property
    def counts(self) -> list[Any]:
        return [self.planes.size, -(-self.height // self.rows), -(-self.width // self.places)]

    def at(self, task: Value, arrays: Sequence[Pointer]) -> tuple[list[Pointer], Value, Value]:
        """A block's first element in each array, its height and its width."""
        plane, down, across = unravel(task, self.counts)
        top, left = down * self.rows, across * self.places
        places = zip(arrays, self.planes.offsets(plane), self.row_strides, self.steps)
        corners = [array + offset + top * stride + left * step for array, offset, stride, step in places]
        return corners, minimum(self.rows, self.height - top), minimum(self.places, self.width - left)

    def ahead(self, task: Value, arrays: Sequence[Pointer], corners: list[Pointer]) -> list[Value]:
        """For each array, the offset from a block to the next."""
        return [far.address - near.address for far, near in zip(self.at(task + 1, arrays)[0], corners)]


def _tiles_in(hull: Operand, run: Operand) -> Operand:
    """The overlapping view of the hull that has the run's shape."""
    step = (hull.shape[-1] - run.shape[-1]) // max(run.shape[0] - 1, 1)
    return hull.strided(run.shape, (step * hull.strides[-1], *hull.strides))


class _Run(NamedTuple):
    """The channels are `apart`, or else lie `together`, side by side, and make a longer row."""

    tiles: Any
    tile_strides: Any  # for each array
    apart: Any
    together: Any
    channel_strides: Any  # in the hull and the stack

    def channels(self, ahead: list[Value]) -> Iterator[tuple[list[Value], list[Value]]]:
        """Each one's offsets, and those from it to the next, or else to the first of the block `ahead`."""
        for channel in loop(self.apart):
            offsets = [channel * stride for stride in self.channel_strides]
            gaps = zip(self.channel_strides, ahead, offsets)
            yield offsets, [select(channel + 1 < self.apart, stride, far - at) for stride, far, at in gaps]


@kernel
def _cut(tasks: Tasks, arrays: list[Pointer], blocks: _Blocks, run: _Run) -> None:
    for task in tasks:
        corners, height, width = blocks.at(task, arrays)
        for offsets, (gap, _) in run.channels(blocks.ahead(task, arrays, corners)):
            for row, tile in _nested(height, run.tiles):
                strides = zip(corners, offsets, blocks.row_strides, run.tile_strides)
                x, y = (corner + offset + row * a + tile * b for corner, offset, a, b in strides)
                (x + gap + width - 1).prefetch(2)
                for at in cover(width, CACHE_LINE):
                    (x + gap + at).prefetch(2)
                    (y + at).store((x + at).load(u8, CACHE_LINE))


def _nested(outer: Any, inner: Any) -> Iterator[tuple[Any, Any]]:
    for first in loop(outer):
        for second in loop(inner) if isinstance(inner, Value) else range(inner):
            yield first, second


def cut(hull: Operand, stack: Operand) -> list[Step]:
    """The threads share the rows as in `blend`, so that each finds its part of an answer in its own cache."""
    arrays, itemsize = (_tiles_in(hull, stack), stack), stack.dtype.itemsize
    axes = sorted(range(1, len(stack.shape)), key=lambda axis: -stack.strides[axis])
    apart = stack.shape[axes.pop(0)] if axes[0] == 1 and len(axes) > 1 else 1
    strides = [(*[array.strides[axis] for axis in axes], 1) for array in arrays]
    grid = Grid.of((*[stack.shape[axis] for axis in axes], itemsize), *strides, rank=3)
    tiles, width = stack.shape[0], grid.shape[-1]
    is_dense = hull.dtype == stack.dtype and all(row[-1] == 1 for row in grid.strides)
    if not (is_dense and CACHE_LINE <= width <= _WIDEST_RUN):
        return transpose.copy(*arrays)
    blocks = _Blocks.of(grid, -(-tiles * width // 4), width, [1, 1])
    run = _Run(
        known_if(tiles, 1), [a.strides[0] for a in arrays], apart, None, [a.strides[1] for a in arrays]
    )
    return [_cut(Work(math.prod(blocks.counts), 2 * stack.nbytes), arrays, blocks, run)]


def _shares(span: Span, rows: list[Pointer], steps: Any, sums: DType, is_label: bool) -> tuple[Value, Value]:
    """How much of the canvas to keep, and how much of the answer to take."""
    weight, earlier, *factors = (span.load(row, sums, step) for row, step in zip(rows, steps))
    if is_label:
        wins = weight > earlier * TIE
        span.store(rows[1], select(wins, weight, earlier), sums, steps[1])
        return select(wins, 0, earlier), weight
    if factors:
        earlier = fma(factors[0], factors[1], earlier)
    else:
        span.store(rows[1], earlier + weight, sums, steps[1])
    inverse = 1 / (earlier + weight)
    return select(earlier == 0, 0, earlier * inverse), weight * inverse


def _mix(span: Span, rows: list[Pointer], steps: Any, keep: Value, take: Value, dtypes: Any) -> None:
    held, given = dtypes
    new = span.load(rows[1], given, steps[1]).to(held)
    for is_shared in branch(any_of(keep != 0)):  # to read a fresh page before writing it costs a second fault
        value = new
        if is_shared:
            old = span.load(rows[0], held, steps[0])
            value = select(keep == 0, new, old)
            if is_float(held):
                mean = select(take == 0, old, fma(old, keep, new * take))
                value = select((keep == 0) | (old == new), new, mean)
        span.store(rows[0], value, held, steps[0])


@kernel
def _blend(tasks: Tasks, *arguments: Any, dtypes: tuple[DType, DType], sums: DType) -> None:
    for task in tasks:
        _blend_block(task, dtypes, sums, *arguments)


def _blend_block(
    task: Value,
    dtypes: Any,
    sums: DType,
    arrays: list[Pointer],
    blocks: _Blocks,
    run: _Run,
    shares: list[Pointer],
) -> None:
    """The arrays are the canvas, the answers, and those of the weights.

    With several channels, the block's shares are worked out once and kept in scratch.
    """
    lanes, is_spread = target().lanes(sums), isinstance(run.together, Value)
    steps = [dtype.itemsize for dtype in dtypes] if is_spread else blocks.steps
    corners, height, width = blocks.at(task, arrays)
    ahead = blocks.ahead(task, arrays, corners)

    def each_row() -> Iterator[tuple[list[Pointer], list[Pointer]]]:
        for row, tile in _nested(height, run.tiles):
            strides = zip(corners, blocks.row_strides, run.tile_strides)
            place = (row * run.tiles + tile) * _padded(width * run.together, lanes) * sums.itemsize
            yield [p + row * a + tile * b for p, a, b in strides], [share + place for share in shares]

    def weigh(span: Span, rows: list[Pointer]) -> tuple[Value, Value]:
        if len(rows) == 4:
            (rows[3] + span.at * blocks.steps[3] + ahead[3]).prefetch(2)
        return _shares(span, rows[2:], blocks.steps[2:], sums, not is_float(dtypes[0]))

    def mix(span: Span, rows: list[Pointer], further: Any, keep: Value, take: Value) -> None:
        for row, step, gap in zip(rows, steps, further[:2]):
            (row + span.at * step + gap).prefetch(2)
        _mix(span, rows, steps, keep, take, dtypes)

    if not (is_spread or isinstance(run.apart, Value)):
        for rows, _ in each_row():
            for span in spans(width, lanes):
                mix(span, rows, ahead, *weigh(span, rows))
        return
    for rows, places in each_row():
        for span in spans(width, lanes):
            for place, share in zip(places, weigh(span, rows)):
                span.store(place, share)
        for place in places if is_spread else ():
            _spread(place, width, run.together, sums)
    for offsets, further in run.channels(ahead):
        for rows, places in each_row():
            rows = [row + offset for row, offset in zip(rows, offsets)]
            for span in spans(width * run.together, lanes):
                mix(span, rows, further, *(span.load(place, sums) for place in places))


def _padded(length: Any, lanes: int) -> Any:
    return (length + lanes - 1) // lanes * lanes


def _spread(row: Pointer, width: Value, count: Value, dtype: DType) -> None:
    """Repeat each of a row's values `count` times, in place."""
    for turn in loop(width):
        place = width - 1 - turn
        value = row.item(dtype, place)
        for span in spans(count, target().lanes(dtype)):
            span.store(row + place * count * dtype.itemsize, splat(value, span.lanes))


def _lower(arrays: list[Operand]) -> list[Step]:
    """Each has the axes of the run, and those of length 1 are broadcast."""
    canvas, answers, weights, *_ = arrays
    tiles, channels, *shape = canvas.shape
    strides = [[step * (length > 1) for length, step in zip(a.shape, a.strides)] for a in arrays]
    grid = Grid.of(shape, *[row[2:] for row in strides], rank=3)
    steps = [known_if(row[-1], 0, a.dtype.itemsize) for a, row in zip(arrays, grid.strides)]
    is_together = channels > 1 and all(
        (a.strides[1], row[-1]) == (a.dtype.itemsize, channels * a.dtype.itemsize)
        for a, row in zip((canvas, answers), grid.strides)
    )
    apart, together = (1, channels) if is_together else (channels, 1)
    width = grid.shape[-1]
    if tiles > 1 and tiles * width * together > _WIDEST_RUN:
        # Tasks that split the rows of overlapping tiles would write to the same places.
        firsts = [a.strided((1, *a.shape[1:]), a.strides) for a in arrays]
        moved = (
            [a.strided(a.shape, a.strides, n * s[0]) for a, s in zip(firsts, strides)] for n in range(tiles)
        )
        return [step for each in moved for step in _lower(each)]
    places = width if tiles > 1 else min(width, max(BLOCK // together, 1))
    row_size = tiles * _padded(places * together, target().lanes(weights.dtype))
    blocks = _Blocks.of(grid, row_size, places, steps)
    tile_strides, channel_strides = [row[0] for row in strides], [row[1] for row in strides[:2]]
    run = _Run(known_if(tiles, 1), tile_strides, known_if(apart, 1), known_if(together, 1), channel_strides)
    work = Work(math.prod(blocks.counts), 2 * canvas.nbytes + answers.nbytes)
    shares = (Scratch(blocks.rows * row_size * weights.dtype.itemsize),) * 2
    return [
        _blend(work, arrays, blocks, run, shares, dtypes=(canvas.dtype, answers.dtype), sums=weights.dtype)
    ]


def blend(hull: Operand, answers: Operand, weights: Operand, totals: Operand) -> list[Step]:
    """The problem `Blend`, for each tile in turn. Where the totals are 0, the canvas may hold anything."""
    weights = weights.strided((answers.shape[0], *weights.shape), (0, *weights.strides))
    return _lower([_tiles_in(hull, answers), answers, weights, _tiles_in(totals, weights)])


def blend_profiles(hull: Operand, answers: Operand, table: Operand, rows: Operand) -> list[Step]:
    """The same without totals. For each tile, `table` has `weight`, `before` and `total` on the last axis.

    An answer has `weight`, and those before it had `before + total * rows` together.
    """
    (tiles, _, width), (tile_stride, stride, step) = table.shape, table.strides
    ones = (1,) * len(rows.shape)
    columns = [table.strided((tiles, *ones, width), (tile_stride, *ones, step), n * stride) for n in range(3)]
    rows = rows.strided((1, 1, *rows.shape), (0, 0, *rows.strides))
    return _lower([_tiles_in(hull, answers), answers, *columns, rows])
