"""Chooses between a pipeline and passes, and cuts the arrays into tiles for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.lrn.dims import Dim, choose_lanes, find_dims, grid_of
from stridewise._cpu.lrn.pipelines import Pipeline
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
from stridewise._runtime.machine import FIRST_CACHE_BYTES

TILE_BYTES = FIRST_CACHE_BYTES // 4  # of one array, so that all that the passes touch stays there
LEAST_TILE = 4  # times what it costs to cut the axis; it outranks TILE_BYTES
FEW_COLUMNS = 8  # vectors; up to this, passes go down the columns
PIPELINE_ROWS = 512  # at most, in a tile
AHEAD_IN_ROW, AHEAD_OVER_ROWS = 256, 4096  # bytes from a place to the one prefetched


class Cutting(NamedTuple):
    """The axes of a tile, the last in the lanes, and its length on each."""

    dims: list[Dim]
    lengths: list[int]
    batch: list[Dim]
    lanes: int
    pipeline: Pipeline | None = None  # None: passes


class Plan(NamedTuple):
    tiling: Tiling
    views: list[View]
    tasks: int
    buffer_bytes: int
    pipeline: Pipeline | None


def plan_tiles(problem: Lrn | LrnBackward, operands: Sequence[Operand], dtype: DType, crowded: bool) -> Plan:
    """`crowded` says that the formula leaves few registers free."""
    everything = find_dims(problem, operands)
    cutting = _for_pipeline(everything, operands, dtype, crowded) or _for_passes(everything, operands, dtype)
    dims, lengths, batch, lanes, pipeline = cutting
    axes, window, buffer_bytes, line = _lay_out(cutting, dtype.itemsize)
    grid, block = grid_of(batch, operands), dims[-1].block
    tiling = Tiling(
        grid,
        axes,
        window,
        block and (Const(block) if pipeline else known_if(block, 4, 8, 16, 32)),
        Const(lanes),
        dtype,
        lines=None if line is None else (Scratch(line),) * 2,
        by_columns=not pipeline and lengths[-1] <= FEW_COLUMNS * lanes,
        keeps_padding=int(all(tile == dim.length for tile, dim in zip(lengths, dims) if dim.parts)),
    )
    views = [_view(operand, i, i >= len(problem.inputs), cutting, grid) for i, operand in enumerate(operands)]
    return Plan(tiling, views, grid.size * math.prod(axis.tiles for axis in axes), buffer_bytes, pipeline)


def _round_up(length: int, multiple: int) -> int:
    return -(-length // multiple) * multiple


def _takes_pairs(length: int, lanes: int) -> bool:
    """Whether two registers a turn, which halve the work of a loop, cover a row with little waste."""
    return length >= 2 * lanes and _round_up(length, 2 * lanes) <= 1.15 * _round_up(length, lanes)


def _for_pipeline(
    dims: list[Dim], operands: Sequence[Operand], dtype: DType, crowded: bool
) -> Cutting | None:
    parts = [part for dim in dims for part in dim.parts]
    if len(parts) != 1 or not parts[0].unrolls:
        return None
    most, registers = target().lanes(dtype), target().registers
    last, rest = choose_lanes(dims, operands, most, merges=False)
    lanes, (_, back, forward) = last.lanes(most), parts[0].reach
    if last.parts:  # the window lies along a row, all of which must be in registers
        width = last.count // lanes
        whole_vectors = last.count == last.length and (last.block or last.count) % lanes == 0
        if not whole_vectors or 4 * width > registers or lanes < max(back, forward, most // 2):
            return None
        width = int(width)
        pause = min(registers // width // (16 if crowded else 8), 2)  # the rows that wait need registers too
        pipeline = Pipeline(width, max(pause, 1), min(pause, 1), 1)
    else:  # it runs down the rows
        merged, _ = choose_lanes(dims, operands, most, merges=True)
        if lanes < most or any(part.period for part in merged.parts):
            return None
        roomy = registers >= 32 and back + forward <= 6 and not crowded
        pipeline = Pipeline(2 if roomy and _takes_pairs(last.count, lanes) else 1, 1, 0, 1)
    *batch, rows = sorted(rest, key=lambda dim: bool(dim.parts))
    tiles = -(-rows.count // PIPELINE_ROWS)
    return Cutting([rows, last], [-(-rows.count // tiles), pipeline.width * lanes], batch, lanes, pipeline)


def _for_passes(dims: list[Dim], operands: Sequence[Operand], dtype: DType) -> Cutting:
    most, elements = target().lanes(dtype), TILE_BYTES // dtype.itemsize
    last, rest = choose_lanes(dims, operands, most, merges=True)
    lanes = last.lanes(most)
    lanes *= 2 if _takes_pairs(last.block or last.count, lanes) else 1
    rows, batch = [dim for dim in rest if dim.parts], [dim for dim in rest if not dim.parts]
    if not rows and batch and (last.block or last.count < elements // 2):
        rows.append(batch.pop())
    return Cutting([*rows, last], _tile_lengths([*rows, last], lanes, elements), batch, lanes)


def _tile_lengths(dims: list[Dim], lanes: int, elements: int) -> list[int]:
    """Halve the axis that minds least, until a tile is small or every cut would waste too much."""
    unit, lengths = dims[-1].block or lanes, [dim.count for dim in dims]
    cuts = [dim.halo + 1 for dim in dims]  # what one more cut costs, in elements along the axis
    cuts[-1] += 2 * unit
    while math.prod(lengths) > elements:
        axis = max(range(len(dims)), key=lambda axis: lengths[axis] / cuts[axis])
        if lengths[axis] < 2 * LEAST_TILE * cuts[axis]:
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
                reach, padding = (Const(back), Const(forward)), maximum(padding, max(back, forward) * step)
            else:
                length = tile + halo + (back + forward) * step + 2 * (dim.block or 0)
                line = maximum(line or 0, line_bytes(length, itemsize * cutting.lanes // unit))
                padding = unit * bool(dim.block)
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
    if cutting.pipeline or math.prod(cutting.lengths) * operand.dtype.itemsize > 2 * TILE_BYTES:
        over_rows = cutting.pipeline and last.parts
        stride = dims[0 if over_rows else -1].strides[number]
        ahead = -(-(AHEAD_OVER_ROWS if over_rows else AHEAD_IN_ROW) // maximum(abs(stride), 1)) * stride
    else:  # the next tile
        steps = [offset(dim, tile) for dim, tile in zip(dims, cutting.lengths) if tile < dim.count]
        ahead = steps[-1] if steps else batch.strides[number][-1]
    if is_output:  # moved back, to be indexed as the inputs are
        operand = operand.strided((), (), -sum(offset(dim, dim.start) for dim in dims))
    *outer, inner = (dim.strides[number] for dim in dims)
    size = operand.dtype.itemsize
    strides = (*outer, known_if(inner, size) if is_output else known_if(inner, size, -size))
    return View(operand, operand.dtype, strides, last.block_strides[number] if last.block else None, ahead)
