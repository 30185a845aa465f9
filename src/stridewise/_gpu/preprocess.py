"""Each stack is resized into one small batch, which a last kernel normalizes and lays out."""

from __future__ import annotations

import numpy as np

from stridewise._geometry.spec import whole_region
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import Whole
from stridewise._gpu.language.memory import Point, read, read_index
from stridewise._gpu.language.values import Value, fma
from stridewise._gpu.language.views import View
from stridewise._gpu.transpose import move
from stridewise._problems.preprocess import Preprocess


def lower(job: Job, problem: Preprocess, *views: View) -> None:
    *images, out = views
    first = 0
    for stack, image in zip(problem.stacks, images):
        if count := image.shape[0]:
            resized = job.scratch(stack.outputs[0].shape, stack.dtype, image.fastest_first())
            job.lower(stack, image, resized)
            part = out.cut((slice(first, first + count), *whole_region(out.shape)[1:]))
            _normalize(
                job,
                problem,
                resized.permuted((0, *problem.source)),
                part.permuted((0, 1, 2, *problem.target)),
            )
            first += count


def _normalize(job: Job, problem: Preprocess, x: View, y: View) -> None:
    """`x` is (batch, rows, columns, channels); `y` has the grid's two axes after the batch."""
    kernel, (height, width) = job.kernel("normalize"), problem.patch
    sums = problem.sums
    tables = [
        (values, job.table((values, sums), np.array(values, sums)))
        for values in (problem.gains, problem.biases)
    ]
    picks = job.table((problem.picks, "picks"), np.array(problem.picks, np.int32))

    def formula(point: Point) -> Value:
        image, down, along, row, column, channel = point
        pick: Whole
        if x.shape[3] == 1:
            pick = 0
        elif isinstance(channel, int):
            pick = problem.picks[channel]
        else:
            pick = read_index(kernel, picks, [channel], 0, x.shape[3] - 1)
        value = convert(read(kernel, x, [image, down * height + row, along * width + column, pick]), sums)
        gain, bias = (
            values[channel] if isinstance(channel, int) else read(kernel, table, [channel])
            for values, table in tables
        )
        return convert(fma(value, gain, bias), y.dtype)

    batch, rows, columns, channels = x.strides
    move(
        kernel,
        y,
        x._replace(shape=y.shape, strides=(batch, rows * height, columns * width, rows, columns, channels)),
        formula,
    )
