"""Loading the taps of a block: one load for each lane takes all the taps and channels that lie together."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from stridewise._cpu.warp.blocks import WRAPS, Block
from stridewise._cpu.warp.tiles import Tiles
from stridewise._cpu.warp.walks import Placed, Style, Walk, plan_walk
from stridewise._geometry.dtypes import is_float
from stridewise._geometry.warps.jets import Jet
from stridewise._geometry.warps.sampling import Taps, is_unrolled, weighted_sums
from stridewise._geometry.warps.windows import span_of
from stridewise._jit import Const, DType, Grid, Int, Operand, Pointer, Value, branch, i64, known_if
from stridewise._jit.gathers import gather_fields
from stridewise._problems.warp import Warp

FEW_CHANNELS = 4
_MOST_SPARE = 8  # bytes: a load is less than twice as long as what is wanted of it


class Loads(NamedTuple):
    channels: tuple[int, ...] = (0,)  # the offsets of the planes that are read together
    axis: int | None = None  # the spatial axis whose taps lie together
    stride: int = 0
    # A spatial axis with several taps. Beyond each of them but the last in memory there is more of the array,
    # and before that one too, so a load may be longer than it need be.
    spare_axis: int | None = None
    spare_sign: int = 1


class Planes(NamedTuple):
    """The planes of x, of y and of the fill: a grid of groups, and the steps within a group."""

    grid: Grid
    y_step: Any
    fill_step: Any


def _small(value: int, choices: Sequence[int]) -> int | None:
    return next((choice for choice in choices if value == choice), None)


def plane_grid(problem: Warp, x: Operand, y: Operand, fill_size: int, in_order: bool) -> Grid:
    """Unless they must stay `in_order`, the planes that lie closest in x come last."""
    axes, varies = problem.axes.planes, len(problem.fill) > 1
    if not in_order:
        axes = sorted(axes, key=lambda pair: -abs(x.strides[pair[0]]))
    return Grid.of(
        [x.shape[axis] for axis, _ in axes],
        [x.strides[axis] for axis, _ in axes],
        [y.strides[axis] for _, axis in axes],
        [fill_size if varies and axis == problem.axes.channel else 0 for axis, _ in axes],
    )


def without_last_axis(grid: Grid, y_size: int, fill_size: int) -> Planes:
    outer = Grid.of(grid.shape[:-1], *[strides[:-1] for strides in grid.strides])
    return Planes(outer, known_if(grid.strides[1][-1], y_size), known_if(grid.strides[2][-1], 0, fill_size))


def plan_loads(problem: Warp, x: Operand, y: Operand, grid: Grid, fill_size: int) -> tuple[Planes, Loads]:
    size = x.dtype.itemsize
    planes, loads = Planes(grid, 0, 0), Loads()
    count, step = (
        _small(grid.shape[-1], range(2, FEW_CHANNELS + 1)),
        _small(grid.strides[0][-1], (size, -size)),
    )
    if count and step:
        planes, loads = (
            without_last_axis(grid, y.dtype.itemsize, fill_size),
            Loads(tuple(range(0, count * step, step))),
        )
    widths = [span_of(problem.rule, extent).width for extent in problem.extents]
    axes = [a for a in reversed(range(len(widths))) if widths[a] > 1 and is_unrolled(widths, a)]
    strides = [x.strides[axis] for axis in problem.axes.spatial]
    close = [sign * size * n for n in range(1, FEW_CHANNELS + 1) for sign in (1, -1)]
    for axis in axes:
        if loads.axis is None and (stride := _small(strides[axis], close)):
            loads = loads._replace(axis=axis, stride=stride)
        elif loads.spare_axis is None and abs(strides[axis]) >= _MOST_SPARE:
            loads = loads._replace(spare_axis=axis, spare_sign=1 if strides[axis] > 0 else -1)
    return planes, loads


def plan_reading_walk(
    problem: Warp, x: Operand, y: Operand, mappings: Sequence[Operand], loads: Loads, **options: bool
) -> tuple[Walk, Style]:
    strides = [x.strides[axis] for axis in problem.axes.spatial]
    walk, style = plan_walk(problem, strides, y, mappings, len(loads.channels), **options)
    if loads.axis is not None:
        walk.strides[loads.axis] = Const(loads.stride)
    return walk, style


def interpolated(
    tiles: Tiles,
    block: Block,
    lane: Int | None,
    read: Callable[[Taps], list[Value]],
    fills: Sequence[Value],
    x: Placed,
    lanes: int,
) -> list[Jet]:
    """For each of `fills`, the weighted sum of a block, or of one of its outputs with channels for lanes."""
    sums, fill_weight = tiles.style.sums, block.jet("fill", lane, lanes)

    def values(taps: Taps) -> list[Value]:
        return [value.to(sums) for value in read(taps)]

    totals = weighted_sums(block.weights(lane, lanes), values, len(fills), not is_float(x.dtype))
    return [
        total.plus_product(fill_weight, total.language.jet(fill.to(sums)), not is_float(fill.dtype))
        for total, fill in zip(totals, fills)
    ]


def readers(
    tiles: Tiles, block: Block, x: Pointer, dtype: DType, loads: Loads
) -> Iterator[Callable[[Taps], Any]]:
    """A function from taps to a vector for each channel. A block that wraps takes a branch with another."""
    for wraps in branch(block.get("kind") == WRAPS if tiles.wraps else False):
        yield reader(tiles, block, x, dtype, Loads(loads.channels) if wraps else loads, wraps)


def reader(
    tiles: Tiles, block: Block, x: Pointer, dtype: DType, loads: Loads, wraps: bool = False, room: int = 0
) -> Callable[[Taps], list[Value]]:
    """Each pixel is known to be followed by `room` more bytes of x."""
    spans, count = tiles.style.spans, len(loads.channels)
    runs: dict[Any, list[Value]] = {}

    def read(taps: Taps) -> list[Value]:
        first, place, width = list(taps), 0, 1
        if loads.axis is not None and isinstance(taps[loads.axis], int):
            first[loads.axis], place, width = 0, taps[loads.axis], spans[loads.axis].width
        if (key := tuple(map(str, first))) not in runs:
            spare = room
            if loads.spare_axis is not None and isinstance(tap := taps[loads.spare_axis], int):
                is_last = tap == (spans[loads.spare_axis].width - 1 if loads.spare_sign > 0 else 0)
                spare = -_MOST_SPARE if is_last else _MOST_SPARE
            pointers = [
                x + tiles.tap_offset(block, first, lane, wraps) + block.get("offsets", lane).wrap(i64)
                for lane in range(tiles.style.lanes)
            ]
            offsets = [tap * loads.stride + channel for tap in range(width) for channel in loads.channels]
            runs[key] = gather_fields(pointers, dtype, offsets, spare)
        return runs[key][place * count : (place + 1) * count]

    return read
