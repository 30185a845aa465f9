"""One step of a weighted mean: a tile's answer joins the mean of the tiles before it."""

from __future__ import annotations

from typing import Any

from stridewise._jit import (
    DType,
    Grid,
    Operand,
    Pointer,
    Step,
    Tasks,
    Work,
    any_of,
    branch,
    kernel,
    known_if,
    select,
    spans,
    target,
)


@kernel
def _blend(
    tasks: Tasks, arrays: list[Pointer], rows: Grid, width: Any, steps: Any, *, given: DType, sums: DType
) -> None:
    for offsets in rows.walk(tasks.start, tasks.stop):
        starts = [array + offset for array, offset in zip(arrays, offsets)]
        for span in spans(width, target().lanes(sums)):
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
    rows = Grid(grid.shape[:-1], tuple(steps[:-1] for steps in grid.strides))
    steps = [known_if(steps[-1], 0, array.dtype.itemsize) for array, steps in zip(arrays, grid.strides)]
    work = Work(rows.size, 2 * mean.nbytes + answer.nbytes)
    return [_blend(work, arrays, rows, grid.shape[-1], steps, given=answer.dtype, sums=mean.dtype)]
