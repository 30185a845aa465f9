"""Resize, normalize and reorder in one pass: the resize kernel hands finished rows to `Normalize`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.resize import as_words
from stridewise._cpu.resize.axes import layout_of
from stridewise._cpu.resize.schedule import schedule
from stridewise._cpu.resize.views import View
from stridewise._jit import (
    CACHE_LINE,
    Const,
    DType,
    Int,
    Operand,
    Pointer,
    Step,
    Value,
    concat,
    cover,
    fitting_lanes,
    fma,
    i64,
    loop,
    shuffle,
    target,
)
from stridewise._problems.preprocess import Preprocess
from stridewise._problems.resize import Resize
from stridewise._runtime.batch import Part, batch

_ROWS_AHEAD = 4  # of the result, to prefetch
_FEW_CHANNELS = 4  # up to this many are sorted in registers


class _Form(NamedTuple):
    """What is compiled in."""

    source: DType
    sums: DType
    result: DType
    lanes: int
    channels: int  # of the image
    picks: tuple[int, ...] | None  # None: too many to unroll
    source_planar: bool
    result_order: str  # "planar", "packed" or "strided"


class Normalize(NamedTuple):
    form: Any
    patch: Any  # its rows and columns
    patches: Any  # in a row of the grid
    channels: Any  # of the result
    strides: Any  # of the result: grid row, grid column, row, column, channel
    picks: Any
    gains: Any
    biases: Any

    def write(self, slabs: View, y: Pointer, first: Value) -> None:
        form, (height, width) = self.form, self.patch
        pixel = form.source.itemsize * (1 if form.source_planar else form.channels)
        for slab in loop(slabs.shape[0]):
            grid_row, row = divmod(first + slab, height)
            for patch in loop(self.patches):
                source = slabs.slab(slab) + patch * width * pixel
                out = y + grid_row * self.strides[0] + patch * self.strides[1] + row * self.strides[2]
                if form.picks is None:
                    self._write_by_channel(source, out, pixel, slabs.strides[1 if form.source_planar else 2])
                else:
                    self._write_by_pixel(source, out, pixel, slabs.strides[1])

    def _scales(self, channel: Int) -> tuple[Value, Value]:
        return self.gains.item(self.form.sums, channel), self.biases.item(self.form.sums, channel)

    def _store_plane(self, out: Pointer, channel: Int, at: Int, values: Value) -> None:
        form = self.form
        step = form.result.itemsize if form.result_order == "planar" else self.strides[3]
        self._store(out + channel * self.strides[4] + at * step, values, step)

    def _store(self, place: Pointer, values: Value, step: Int) -> None:
        for line in range(0, values.lanes * self.form.result.itemsize, CACHE_LINE):
            (place + _ROWS_AHEAD * self.strides[2] + line).prefetch(write=True)
        place.store(values, self.form.result, step=step)

    def _write_by_channel(self, source: Pointer, out: Pointer, pixel: int, plane: Int) -> None:
        form = self.form
        for channel in loop(self.channels):
            row, scales = source + self.picks.item(i64, channel) * plane, self._scales(channel)
            for at in cover(self.patch[1], form.lanes):
                values = (row + at * pixel).load(form.source, form.lanes, step=pixel)
                self._store_plane(out, channel, at, fma(values.to(form.sums), *scales))

    def _write_by_pixel(self, source: Pointer, out: Pointer, pixel: int, plane: Int) -> None:
        form = self.form
        scales = [self._scales(channel) for channel in range(len(form.picks))]
        for at in cover(self.patch[1], form.lanes):
            if form.source_planar:
                planes = [
                    (source + at * pixel + plane * pick).load(form.source, form.lanes) for pick in form.picks
                ]
            else:
                pixels = (source + at * pixel).load(form.source, form.lanes * form.channels)
                planes = [pixels[pick :: form.channels] for pick in form.picks]
            if form.result_order == "packed":
                gains, biases = (
                    _packed([shuffle(v, [0] * form.lanes) for v in each]) for each in zip(*scales)
                )
                values = fma(_packed(planes).to(form.sums), gains, biases)
                self._store(out + at * self.strides[3], values, form.result.itemsize)
            else:
                for channel, values in enumerate(planes):
                    self._store_plane(out, channel, at, fma(values.to(form.sums), *scales[channel]))


def _packed(planes: Sequence[Value]) -> Value:
    count, lanes = len(planes), planes[0].lanes
    return shuffle(concat(planes), [at % count * lanes + at // count for at in range(count * lanes)])


def _normalize(problem: Preprocess, y: Operand, dtype: DType, channels: int, planar: bool) -> Normalize:
    sums = problem.sums
    picks = problem.picks if channels > 1 else (0,) * len(problem.picks)
    strides = (*y.strides[1:3], *[y.strides[axis] for axis in problem.target])
    few, size = max(channels, len(picks)) <= _FEW_CHANNELS, y.dtype.itemsize
    packed = few and strides[3:] == (size * len(picks), size)
    order = "planar" if strides[3] == size else "packed" if packed else "strided"
    lanes = fitting_lanes(problem.patch[1], target().lanes(sums))
    form = _Form(dtype, sums, y.dtype, lanes, channels, picks if few else None, planar, order)
    tables = np.array(picks, i64), np.array(problem.gains, sums), np.array(problem.biases, sums)
    return Normalize(Const(form), problem.patch, problem.grid[1], len(picks), strides, *tables)


def _stack(problem: Preprocess, stack: Resize, x: Operand, y: Operand, sinks: dict[Any, Normalize]) -> Step:
    rows, columns, channels = problem.source
    planar = x.shape[channels] > 1 and abs(x.strides[channels]) > abs(x.strides[columns])
    kind = stack.dtype, int(x.shape[channels]), planar
    if kind not in sinks:
        sinks[kind] = _normalize(problem, y, *kind)
    result = stack.dtype
    if stack.arithmetic.kind == "copy":
        x = as_words(x)
        result = x.dtype
    order = (0, rows, channels, columns) if planar else (0, rows, columns, channels)
    layout = layout_of(stack, x, (y.strides[0], 0, 0, 0), order, joins=False)
    return schedule(stack, layout, x, y, result, sinks[kind])


def lower(problem: Preprocess, *operands: Operand) -> list[Step]:
    *inputs, y = operands
    steps: list[Step] = []
    sinks: dict[Any, Normalize] = {}
    offset = 0
    for stack, x in zip(problem.stacks, inputs):
        steps.append(_stack(problem, stack, x, y.strided(y.shape, y.strides, offset), sinks))
        offset += x.shape[0] * y.strides[0]
    return steps if len(steps) < 8 else [batch([Part([step]) for step in steps], len(operands))]
