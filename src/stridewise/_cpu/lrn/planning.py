"""Cuts the arrays into tiles, and lays out their buffers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.lrn.dims import Dim, choose_lanes, find_dims, grid_of
from stridewise._cpu.lrn.tiles import Axis, Taps, Tiling, View
from stridewise._cpu.lrn.wide import line_bytes
from stridewise._jit import (
    Const,
    DType,
    Grid,
    Operand,
    Pointer,
    Scratch,
    Value,
    builder,
    i32,
    known_if,
    loop,
    maximum,
    minimum,
    target,
)
from stridewise._problems.lrn import Lrn, LrnBackward
from stridewise._runtime.machine import FIRST_CACHE_BYTES, PAGE, STREAMING_BYTES
from stridewise._runtime.tuning import choose

TILE_BYTES = FIRST_CACHE_BYTES // 8  # of one array, so that all that the passes touch stays there
LEAST_TILE = 4  # times what it costs to cut the axis; it outranks TILE_BYTES
HUGE_TILE = 4 << 20  # elements; a larger one would keep Ctrl-C waiting, and other threads idle
FEW_COLUMNS = 4  # vectors; up to this, passes go down the columns
COLUMN_BYTES = 2 * TILE_BYTES  # of a tile that is one vector wide
LOW_COLUMN = 16  # rows
AHEAD_IN_ROW = 128  # bytes from a place to the one prefetched


class Cutting(NamedTuple):
    """The axes of a tile, the last in the lanes, and its length on each."""

    dims: list[Dim]
    lengths: list[int]
    batch: list[Dim]
    lanes: int


class Plan(NamedTuple):
    tiling: Tiling
    views: list[View]
    tasks: int
    buffer_bytes: int


def plan_tiles(problem: Lrn | LrnBackward, operands: Sequence[Operand], dtype: DType) -> Plan:
    dims, lengths, batch, lanes = cutting = _cut(find_dims(problem, operands), operands, dtype)
    axes, window, buffer_bytes, line = _lay_out(cutting, dtype.itemsize)
    grid, block = grid_of(batch, operands), dims[-1].block
    tiling = Tiling(
        grid,
        axes,
        window,
        block and known_if(block, 4, 8, 16, 32),
        Const(lanes),
        dtype,
        lines=None if line is None else (Scratch(line),) * 2,
        by_columns=lengths[-1] <= FEW_COLUMNS * lanes,
        keeps_padding=int(all(tile == dim.length for tile, dim in zip(lengths, dims) if dim.parts)),
    )
    views = [_view(operand, i, i >= len(problem.inputs), cutting, grid) for i, operand in enumerate(operands)]
    return Plan(tiling, views, grid.size * math.prod(axis.tiles for axis in axes), buffer_bytes)


def _round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _share(length: int, most: int) -> int:
    """Of the fewest equal parts that are no longer than `most`."""
    return -(-length // -(-length // most))


def _takes_pairs(length: int, lanes: int) -> bool:
    """Whether two registers a turn, which halve the work of a loop, cover a row with little waste."""
    return length >= 2 * lanes and _round_up(length, 2 * lanes) <= 1.15 * _round_up(length, lanes)


def _cut(dims: list[Dim], operands: Sequence[Operand], dtype: DType) -> Cutting:
    most, elements = target().lanes(dtype), TILE_BYTES // dtype.itemsize
    last, rest = choose_lanes(dims, operands, most, merges=True)
    lanes = last.lanes(most)
    lanes *= 2 if _takes_pairs(last.block or last.count, lanes) else 1
    rows, batch = [dim for dim in rest if dim.parts], [dim for dim in rest if not dim.parts]
    if len(rows) == 1 and not last.parts:
        height = _share(rows[0].count, _column_height(rows[0], lanes * dtype.itemsize, operands))
        width = minimum(maximum(elements // height // lanes, 1) * lanes, last.count)
        return Cutting([*rows, last], [height, width], batch, lanes)
    if not rows and batch and (last.block or last.count < elements // 2):
        rows.append(batch.pop())
    return Cutting([*rows, last], _tile_lengths([*rows, last], lanes, elements), batch, lanes)


def _column_height(dim: Dim, size: int, operands: Sequence[Operand]) -> int:
    """Sums run down the columns, so high tiles waste the least, unless their rows crowd the caches' sets."""
    cost = sum(operand.nbytes for operand in operands)
    if cost > STREAMING_BYTES and dim.parts[0].unrolls:
        is_crowded = bool(dim.strides[0] % PAGE == 0)
        if choose("lrn", (is_crowded, not is_crowded), cost, len(operands)):
            return maximum(LOW_COLUMN, 2 * dim.halo)
    return maximum(COLUMN_BYTES // size, LEAST_TILE * dim.halo)


def _tile_lengths(dims: list[Dim], lanes: int, elements: int) -> list[int]:
    """Halve the axis that minds least, until a tile is small or every cut would waste too much."""
    unit, lengths = dims[-1].block or lanes, [dim.count for dim in dims]
    cuts = [dim.halo + 1 for dim in dims]  # what one more cut costs, in elements along the axis
    cuts[-1] += 2 * unit
    while math.prod(lengths) > elements:
        axis = max(range(len(dims)), key=lambda axis: lengths[axis] / cuts[axis])
        least = LEAST_TILE if math.prod(lengths) <= HUGE_TILE else 1
        if lengths[axis] < 2 * least * cuts[axis]:
            break
        lengths[axis] = -(-lengths[axis] // 2)
    return [*lengths[:-1], minimum(_round_up(lengths[-1], unit), dims[-1].count)]


@builder
def _list_phases(phases: Pointer, count: Value, period: Value) -> int:
    for at in loop(count):
        (phases + 4 * at).store((at % period).wrap(i32))
    return 0


def _lay_out(cutting: Cutting, itemsize: int) -> tuple[tuple[Axis, ...], tuple[Taps, ...], int, int | None]:
    """The axes and the window as a kernel takes them, and the bytes of a scratch buffer and of a line."""
    axes: list[Axis] = []
    window, pitch, line = {}, itemsize, None
    for number, (dim, tile) in reversed(list(enumerate(zip(cutting.dims, cutting.lengths)))):
        unit = 1 if axes else cutting.lanes
        halo, padding = minimum(dim.halo, maximum(dim.length, dim.count) - tile), 0
        for (axis, back, forward), unrolls, step, period in dim.parts:
            reach: tuple[Any, Any] = back, forward
            if unrolls:
                reach = Const(back), Const(forward)
                padding = 0 if axes else maximum(padding, max(back, forward) * step)
            else:
                length = tile + halo + unit + (back + forward) * step + 2 * (dim.block or 0)
                line = maximum(line or 0, line_bytes(length, itemsize * cutting.lanes // unit))
                padding = 0 if axes else unit
            count = tile + 2 * halo + (period or 0)
            phases = period and _list_phases([4 * count], count, period)[1]
            window[axis] = Taps(Const(number), *reach, known_if(step, 1, 8, 16), period, phases)
        margin = sum(_round_up(part, unit) for part in (halo, padding, dim.block or 0))
        counts = (dim.length, dim.start, dim.start + dim.count, tile, -(-dim.count // tile))
        axes.insert(0, Axis(*counts, margin, pitch if axes else Const(pitch)))
        pitch *= _round_up(tile, unit) + 2 * margin
    return tuple(axes), tuple(window[axis] for axis in sorted(window)), pitch, line


def _view(operand: Operand, number: int, is_output: bool, cutting: Cutting, batch: Grid) -> View:
    def offset(dim: Dim, position: int) -> int:
        stride = dim.block_strides[number] if dim.block else dim.strides[number]
        return position // (dim.block or 1) * stride

    dims, last = cutting.dims, cutting.dims[-1]
    is_large = math.prod(cutting.lengths) * operand.dtype.itemsize > 4 * TILE_BYTES
    if is_large or (not last.parts and any(dim.parts for dim in dims)):
        ahead = -(-AHEAD_IN_ROW // maximum(abs(last.strides[number]), 1)) * last.strides[number]
    else:  # the next tile
        steps = [offset(dim, tile) for dim, tile in zip(dims, cutting.lengths) if tile < dim.count]
        ahead = steps[-1] if steps else batch.strides[number][-1]
    if is_output:  # moved back, to be indexed as the inputs are
        operand = operand.strided((), (), -sum(offset(dim, dim.start) for dim in dims))
    *outer, inner = (dim.strides[number] for dim in dims)
    size = operand.dtype.itemsize
    strides = (*outer, known_if(inner, size) if is_output else known_if(inner, size, -size))
    return View(operand, operand.dtype, strides, last.block_strides[number] if last.block else None, ahead)
