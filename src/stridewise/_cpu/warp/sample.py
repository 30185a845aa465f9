"""The warp itself."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from stridewise._cpu.warp.blocks import FILLS, INTERIOR, Block
from stridewise._cpu.warp.entries import store_entries
from stridewise._cpu.warp.language import language_of
from stridewise._cpu.warp.reads import (
    FEW_CHANNELS,
    Loads,
    Planes,
    interpolated,
    plan_loads,
    plan_reading_walk,
    plane_grid,
    reader,
    readers,
    without_last_axis,
)
from stridewise._cpu.warp.tiles import Tiles
from stridewise._cpu.warp.walks import (
    Placed,
    Style,
    Walk,
    cost_of,
    count_tiles,
    place_x,
)
from stridewise._geometry.dtypes import is_float, native
from stridewise._geometry.warps.sampling import Taps, comparable, stored, vote
from stridewise._jit import (
    Const,
    DType,
    Int,
    Operand,
    Pointer,
    Step,
    Tasks,
    Value,
    Work,
    branch,
    clamp,
    constant,
    cover,
    f32,
    i32,
    i64,
    kernel,
    loop,
    minimum,
    runs,
    select,
    splat,
    target,
    unsigned,
)
from stridewise._problems.labels import TIE
from stridewise._problems.warp import Warp

_PLANES_A_TASK = 32  # few enough to share out a small image, and enough to pay for finding its windows


def sample(problem: Warp, x: Operand, y: Operand, mappings: Sequence[Operand]) -> Step:
    method, size = problem.rule.method, y.dtype.itemsize
    picks = method == "nearest" and len(mappings) == 1
    grid = plane_grid(problem, x, y, size, in_order=False)
    channels, step = grid.shape[-1], grid.strides[0][-1]
    if channels > FEW_CHANNELS and step == x.dtype.itemsize:
        planes, loads = without_last_axis(grid, size, size), Loads()
        lanes = next(lanes for lanes in (target().lanes(f32), 8, 4) if channels >= lanes)
        run, own = _sample_channels, (channels, Const(lanes))
    else:
        planes, loads = plan_loads(problem, x, y, grid, size)
        run, own = _sample, (Const(loads),)  # type: ignore[assignment]
    options = {"fills": picks or method == "label" or bool(problem.fill), "weighs": not picks}
    is_packed = loads.channels[-1] >= 0 and (len(loads.channels) == 1 or grid.strides[1][-1] == size)
    options["copies"] = bool(picks and run is _sample and x.dtype == y.dtype and is_packed)
    options["stretches"] = run is _sample and len(mappings) == 1 and method in ("nearest", "linear")
    if picks and x.dtype.itemsize == 1 and len(loads.channels) == 3 and problem.rule.edge != "edge":
        # One load of four bytes can then take a pixel.
        options["is_inset"] = any(x.strides[axis] != 0 for axis in problem.axes.spatial)
    walk, style = plan_reading_walk(problem, x, y, mappings, loads, **options)
    tasks = math.prod(walk.samples) * _count_shares(planes) * count_tiles(walk, style)
    return run(
        Work(tasks, cost_of(problem, y)), walk, place_x(problem, x), problem.fills, planes, *own, style=style
    )


def _count_shares(planes: Planes) -> Any:
    return (planes.grid.size + (_PLANES_A_TASK - 1)) // _PLANES_A_TASK


def _each_tile(
    tasks: Tasks, walk: Walk, x: Placed, fill: Pointer, planes: Planes, style: Style
) -> Iterator[tuple[Tiles, Pointer, Pointer, Pointer]]:
    """Each tile of each group of planes, with the group in x, in y and in the fill."""
    for row, first, stop in runs(tasks.start, tasks.stop, count_tiles(walk, style)):
        sample, share = divmod(row, _count_shares(planes))
        tiles, start = Tiles(walk, style, sample), share * _PLANES_A_TASK
        for tile in loop(first, stop):
            tiles.locate(tile)
            for in_x, in_y, in_fill in planes.grid.walk(
                start, minimum(start + _PLANES_A_TASK, planes.grid.size)
            ):
                yield tiles, x.at(tiles.sample) + in_x, walk.y.at(tiles.sample) + in_y, fill + in_fill


def _each_block(
    tiles: Tiles, x: Pointer, y: Pointer, planes: Planes
) -> Iterator[tuple[Block, Pointer, bool]]:
    """Each of a tile's `blocks`, its place in y, and whether it only fills."""
    next_x, next_y, _ = (strides[-1] for strides in planes.grid.strides)
    for block in tiles.blocks:
        tiles.prefetch(block, x, y, next_x, next_y)
        for only_fills in branch(block.get("kind") == FILLS):
            yield block, y + block.get("y"), only_fills


@kernel
def _sample(
    tasks: Tasks, walk: Walk, x: Placed, fill: Pointer, planes: Planes, loads: Loads, *, style: Style
) -> None:
    """The lanes are neighbouring outputs."""
    dtype, count = walk.y.dtype, len(loads.channels)
    steps = planes.y_step, walk.y.targets[style.along]

    def copy(block: Block, source: Pointer, result: Pointer) -> None:
        for lane in range(style.lanes):
            pixel = source + block.get("offsets", lane).wrap(i64)
            (result + lane * steps[1]).store(pixel.load(unsigned(dtype.itemsize), count))

    for tiles, source, y, fill_at in _each_tile(tasks, walk, x, fill, planes, style):
        fills = [(fill_at + channel * planes.fill_step).load(dtype) for channel in range(count)]
        outside = [splat(_outside(tiles, each), style.lanes) for each in fills]
        for result in tiles.filled(y) if style.stretches and style.rule.fill_margin is not None else ():
            store_entries(result, dtype, outside, *steps)
        for block, result in tiles.inside(source, y) if style.stretches else ():
            if (
                style.copies and count * dtype.itemsize > 4
            ):  # smaller pixels are quicker to store a block at a time
                copy(block, source, result)
            else:
                read = reader(tiles, block, source, x.dtype, loads, room=style.is_inset)
                store_entries(
                    result, dtype, _results(tiles, block, None, read, fills, x, style.lanes), *steps
                )
        for block, result, only_fills in _each_block(tiles, source, y, planes):
            if only_fills:
                store_entries(result, dtype, outside, *steps)
                continue
            for copies in branch(style.copies and block.get("kind") == INTERIOR):
                if copies:
                    copy(block, source, result)
                    continue
                for read in readers(tiles, block, source, x.dtype, loads):
                    store_entries(
                        result, dtype, _results(tiles, block, None, read, fills, x, style.lanes), *steps
                    )


@kernel
def _sample_channels(
    tasks: Tasks,
    walk: Walk,
    x: Placed,
    fill: Pointer,
    planes: Planes,
    channels: Value,
    lanes: int,
    *,
    style: Style,
) -> None:
    """The lanes are channels."""
    dtype = walk.y.dtype
    for tiles, source, y, fill_at in _each_tile(tasks, walk, x, fill, planes, style):
        for block, results, only_fills in _each_block(tiles, source, y, planes):
            for lane in loop(block.get("repeats"), style.lanes):
                result = results + lane * walk.y.targets[style.along]
                first = source if only_fills else source + block.get("offsets", lane).wrap(i64)
                for at in cover(channels, lanes):
                    fills = (fill_at + at * planes.fill_step).load(dtype, lanes, step=planes.fill_step)
                    if only_fills:
                        values = _outside(tiles, fills)
                    else:
                        read = _channel_reader(tiles, block, lane, first + at * x.dtype.itemsize, x, lanes)
                        (values,) = _results(tiles, block, lane, read, [fills], x, lanes)
                    (result + at * planes.y_step).store(values, dtype, step=planes.y_step)


def _channel_reader(
    tiles: Tiles, block: Block, lane: Value, first: Pointer, x: Placed, lanes: int
) -> Callable[[Taps], list[Value]]:
    return lambda taps: [(first + tiles.tap_offset(block, taps, lane)).load(x.dtype, lanes)]


def _outside(tiles: Tiles, fill: Value) -> Value:
    """What `_results` would give, bit for bit, if all the weight were the fill's."""
    if len(tiles.walk.mappings) > 1:  # a constant has no derivative
        return constant(0, fill.dtype, fill.lanes)
    if tiles.style.rule.method == "label":
        return comparable(tiles.language, fill, fill.dtype)
    return fill.to(tiles.style.sums) + 0.0 if tiles.style.weighs else fill


def _results(
    tiles: Tiles,
    block: Block,
    lane: Int | None,
    read: Callable[[Taps], list[Value]],
    fills: Sequence[Value],
    x: Placed,
    lanes: int,
) -> list[Value]:
    """A vector for each of `fills`."""
    style, dtype, language = tiles.style, tiles.walk.y.dtype, language_of(lanes)
    if not style.weighs:
        weight, picked = block.jet("fill", lane, lanes), read((0,) * len(style.spans))
        is_outside = weight.value != 0 if weight.parts else False
        return [select(is_outside, fill, value.to(dtype)) for fill, value in zip(fills, picked)]
    if style.rule.method != "label":
        totals = interpolated(tiles, block, lane, read, fills, x, lanes)
        derivatives = [total.derivative(len(tiles.walk.mappings) - 1, style.sums) for total in totals]
        return [_cast(splat(each, lanes), x.dtype, dtype, style) for each in derivatives]
    weights, fill_weight = block.weights(lane, lanes), block.jet("fill", lane, lanes).value

    def winner(channel: int, fill: Value) -> Value:
        def label(taps: Taps) -> Value:
            return comparable(language, read(taps)[channel], dtype)

        return vote(weights, label, comparable(language, fill, dtype), fill_weight, TIE)

    return [winner(*each) for each in enumerate(fills)]


def _cast(total: Value, source: DType, dtype: DType, style: Style) -> Value:
    if is_float(source) or dtype.kind not in "iu" or dtype.itemsize > 2 or style.sums != f32:
        return stored(language_of(total.lanes), total, dtype, style.rule.rounds_away)
    if style.rule.taps > 2 or source != dtype:
        total = clamp(total, float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    # Next to this number floats lie 1 apart, so the low bits of the sum are the rounded total.
    return (total + 1.5 * 2.0**23).view(i32).wrap(native(dtype))
