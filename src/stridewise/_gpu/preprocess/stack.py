"""A stack is resized into one small batch, which a last kernel pads, normalizes and lays out."""

from __future__ import annotations

import numpy as np

from stridewise._geometry.framing import Record
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert
from stridewise._gpu.language.indices import inside, number
from stridewise._gpu.language.memory import Point, read
from stridewise._gpu.language.values import Value, both, fma, select
from stridewise._gpu.language.views import View
from stridewise._gpu.transpose import move
from stridewise._problems.preprocess import ROWS, SOURCE, TARGET, Batch, Preprocess, order_of, resize_for


def lower(job: Job, problem: Preprocess, images: View, out: View) -> None:
    batch, record = problem.batch, problem.record(0)
    x = images.permuted(order_of(batch.source, SOURCE))
    resize = resize_for(batch.resizer, record, x.shape[:ROWS], x.shape[-1])
    resized = job.scratch(resize.outputs[0].shape, x.dtype, x.fastest_first())
    job.lower(resize, x, resized)
    _store(job, batch, record, resized, out.permuted(order_of(batch.target, TARGET)))


def _store(job: Job, batch: Batch, record: Record, x: View, y: View) -> None:
    kernel, colours, (height, width) = job.kernel("normalize"), batch.colours, y.shape[4:6]
    values = colours.table(x.dtype)
    table = job.table(values)
    top, left = [side.place(n, batch.framing.centres) for side, n in zip(record[:2], batch.canvas)]
    kept = x.shape[2:4]
    is_padded = not job.tailored or kept != batch.canvas

    def formula(point: Point) -> Value:
        image, frame, down, along, row, column, channel = point
        row = down * height + row - number(kernel, top, small=-1)
        column = along * width + column - number(kernel, left, small=-1)
        pick = 0 if x.shape[4] == 1 else x.shape[4] - 1 - channel if colours.reverses else channel
        mirrored = number(kernel, kept[1] - 1, small=-1) - column if record.flip else column
        value = read(kernel, x, [image, frame, row, mirrored, pick])

        def entry(at: int) -> Value | np.generic:
            return values[channel, at] if isinstance(channel, int) else read(kernel, table, [channel, at])

        value, bias = convert(value, values.dtype), entry(3)
        if is_padded:
            is_kept = both(*[inside(at, number(kernel, n, small=0)) for at, n in zip((row, column), kept)])
            value, bias = select(is_kept, value, entry(0)), select(is_kept, value.peer(bias), entry(1))
        return value if colours.sums is None else convert(fma(value, entry(2), bias), y.dtype)

    count, frames, rows, columns, channels = x.strides
    strides = count, frames, rows * height, columns * width, rows, columns, channels
    move(kernel, y, x._replace(shape=y.shape, strides=strides), formula)
