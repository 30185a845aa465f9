"""The two kernels of `map_tiles`: one cuts a tile out, and one blends its answer in."""

from __future__ import annotations

from typing import Any

from stridewise._cpu.transpose import copy
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Grid,
    Operand,
    Pointer,
    Step,
    Tasks,
    Work,
    any_of,
    branch,
    cover,
    kernel,
    known_if,
    select,
    spans,
    target,
    u8,
)

# A tile's rows are too short, and too far apart, for the processor to see the next ones coming.
AHEAD_BYTES = 2048


def _rows(grid: Grid) -> Grid:
    return Grid(grid.shape[:-1], tuple(steps[:-1] for steps in grid.strides))


def _ahead(rows: Grid, row_bytes: int) -> int:
    """From a place in the first array to the one to prefetch."""
    return -(-AHEAD_BYTES // row_bytes) * rows.strides[0][-1]


@kernel
def _cut(tasks: Tasks, x: Pointer, tile: Pointer, rows: Grid, size: Any, ahead: Any) -> None:
    for source, place in rows.walk(tasks.start, tasks.stop):
        (x + source + ahead + size - 1).prefetch()
        for at in cover(size, CACHE_LINE):
            (x + source + ahead + at).prefetch()
            (tile + place + at).store((x + source + at).load(u8, CACHE_LINE))


def cut(x: Operand, tile: Operand) -> list[Step]:
    """Copy a box of a large array."""
    grid, itemsize = Grid.of(x.shape, x.strides, tile.strides, rank=3), x.dtype.itemsize
    rows, size = _rows(grid), grid.shape[-1] * itemsize
    if x.dtype != tile.dtype or size < CACHE_LINE or any(steps[-1] != itemsize for steps in grid.strides):
        return copy(x, tile)
    return [_cut(Work(rows.size, 2 * x.nbytes), x, tile, rows, size, _ahead(rows, size))]


@kernel
def _blend(
    tasks: Tasks,
    arrays: list[Pointer],
    rows: Grid,
    width: Any,
    steps: Any,
    ahead: Any,
    *,
    given: DType,
    sums: DType,
) -> None:
    for offsets in rows.walk(tasks.start, tasks.stop):
        starts = [array + offset for array, offset in zip(arrays, offsets)]
        for span in spans(width, target().lanes(sums)):
            (starts[0] + span.at * steps[0] + ahead).prefetch(write=True)
            answer = span.load(starts[1], given, steps[1]).to(sums)
            weight, before, lines, totals = (span.load(starts[n], sums, steps[n]) for n in range(2, 6))
            earlier = before + lines * totals
            for is_shared in branch(any_of(earlier != 0)):
                value = answer
                if is_shared:
                    mean, share = span.load(starts[0], sums, steps[0]), 1 / (earlier + weight)
                    mixed = select(weight == 0, mean, mean * (earlier * share) + answer * (weight * share))
                    value = select((earlier == 0) | (mean == answer), answer, mixed)
                span.store(starts[0], value, sums, steps[0])


def blend(mean: Operand, answer: Operand, *weights: Operand) -> list[Step]:
    """Move `mean` towards `answer`. Where they agree it keeps its bits, and at first it may hold anything.

    `weights` are `weight`, `before`, `lines` and `totals`, in the dtype of `mean`; their axes of length 1
    are broadcast. The answer has `weight`, and those before it had `before + lines * totals` together.
    """
    arrays = [mean, answer, *weights]
    strides = [[step * (length > 1) for length, step in zip(a.shape, a.strides)] for a in arrays]
    grid = Grid.of(mean.shape, *strides, rank=3)
    rows = _rows(grid)
    steps = [known_if(steps[-1], 0, array.dtype.itemsize) for array, steps in zip(arrays, grid.strides)]
    work = Work(rows.size, 2 * mean.nbytes + answer.nbytes)
    ahead = _ahead(rows, grid.shape[-1] * mean.dtype.itemsize)
    return [_blend(work, arrays, rows, grid.shape[-1], steps, ahead, given=answer.dtype, sums=mean.dtype)]
