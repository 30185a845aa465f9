"""The gradient of x. Each task owns a band of a few planes, and adds to it in the order of the outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._cpu.warp.blocks import FILLS, Block
from stridewise._cpu.warp.language import add_in_memory
from stridewise._cpu.warp.reads import plane_grid
from stridewise._cpu.warp.tiles import Tiles
from stridewise._cpu.warp.walks import (
    Placed,
    Style,
    Walk,
    cost_of,
    count_tiles,
    place_x,
    plan_walk,
)
from stridewise._geometry.dtypes import accumulator
from stridewise._geometry.spec import dense_strides
from stridewise._geometry.sums import corrected
from stridewise._geometry.warps.jets import Jet
from stridewise._geometry.warps.sampling import Taps, scatter
from stridewise._geometry.warps.windows import Extent, span_of
from stridewise._jit import (
    CACHE_LINE,
    Grid,
    Operand,
    Pointer,
    Scratch,
    Step,
    Tasks,
    Value,
    Work,
    any_of,
    branch,
    concat,
    constant,
    f64,
    i64,
    interleave,
    kernel,
    known_if,
    local,
    loop,
    minimum,
    runs,
    spans,
    splat,
    target,
    u8,
    when,
)
from stridewise._problems.warp import Warp

_TASKS_WANTED = 4  # every band goes over all the points, so there are bands only where planes are too few
_LEAST_BAND = 16
_JOINED_BYTES = 64 << 20  # a thread does neighbouring bands in one go, if their sums fit in this


class Sums(NamedTuple):
    """Running sums in float64: for each element of a band, one for each plane of a group."""

    start: Any
    bands: Any
    joined: Any  # the most bands that fit
    dx_strides: list[Any]


def spread(problem: Warp, dx: Operand, dy: Operand, mappings: Sequence[Operand]) -> Step:
    planes, extents = plane_grid(problem, dx, dy, 0, in_order=False), problem.extents
    group = next(
        group for group in (1, 2, 4, 8) if planes.size <= group or group == max(target().lanes(f64), 4)
    )
    compensated = problem.sums == f64 and dx.dtype.itemsize == 8
    shape = tuple([extent.held for extent in extents])
    strides = dense_strides(shape, 8 * group << compensated)
    walk, style = plan_walk(problem, strides, dy, mappings, 1, sums=f64)
    walk.strides[-1] = known_if(strides[-1], 8 * group << compensated)
    rows = math.prod(walk.samples) * _count_groups(planes, group)
    bands, is_banded = 1, False
    if (
        rows < _TASKS_WANTED
        and shape[0] >= _TASKS_WANTED * _LEAST_BAND
        and not span_of(problem.rule, extents[0]).wraps
    ):
        bands, is_banded = _TASKS_WANTED // rows, True
    joined = bands if shape[0] * strides[0] <= _JOINED_BYTES else 1
    size = (shape[0] * joined // bands + 1) * strides[0] + 16 * CACHE_LINE  # whole vectors run past the end
    dx_strides: list[Any] = [dx.strides[axis] for axis in problem.axes.spatial]
    dx_strides[-1] = known_if(dx_strides[-1], dx.dtype.itemsize)
    return _spread(
        Work(rows * bands, 2 * cost_of(problem, dy) + dx.nbytes),
        walk,
        place_x(problem, dx),
        planes,
        Sums(Scratch(size), bands, joined, dx_strides),
        style=style,
        group=group,
        compensated=compensated,
        is_banded=is_banded,
    )


def _count_groups(planes: Grid, group: int) -> Any:
    return (planes.size + (group - 1)) // group


@kernel
def _spread(
    tasks: Tasks,
    walk: Walk,
    dx: Placed,
    planes: Grid,
    sums: Sums,
    *,
    style: Style,
    group: int,
    compensated: bool,
    is_banded: bool,
) -> None:
    length, _, rows = walk.extents[0]
    for row, first, stop in runs(tasks.start, tasks.stop, sums.bands):
        sample, number = divmod(row, _count_groups(planes, group))
        # A group that is short of planes repeats the last.
        in_dx, in_dy, _ = zip(
            *[planes.offsets(minimum(number * group + g, planes.size - 1)) for g in range(group)]
        )
        for band in loop(first, stop, sums.joined):
            low, high = (at * rows // sums.bands for at in (band, minimum(band + sums.joined, stop)))
            tiles = Tiles(walk, style, sample, Extent(length, low, high - low) if is_banded else None)
            for at in loop(0, (high - low) * walk.strides[0], CACHE_LINE):
                (sums.start + at).store(constant(0, u8, CACHE_LINE))
            for tile in loop(count_tiles(walk, style)):
                tiles.locate(tile)
                for block in tiles.blocks:
                    with when(block.get("kind") != FILLS):
                        dy = walk.y.at(tiles.sample) + block.get("y")
                        _add_block(tiles, block, [dy + at for at in in_dy], sums.start, compensated)
            results = [dx.at(tiles.sample) + at + low * sums.dx_strides[0] for at in in_dx]
            _store_band(walk, sums, high - low, results, dx, compensated)


def _add_block(tiles: Tiles, block: Block, planes: list[Pointer], sums: Pointer, compensated: bool) -> None:
    style, dy, group = tiles.style, tiles.walk.y, len(planes)
    for plane in planes:
        tiles.prefetch_below(plane, dy)
    vectors = [plane.load(dy.dtype, style.lanes, step=dy.targets[style.along]) for plane in planes]
    vectors = [vector.to(accumulator(dy.dtype)) for vector in vectors]
    by_lane = local(8 * group * style.lanes)
    for place, vector in enumerate(_zipped(vectors)):
        (by_lane + 8 * style.lanes * place).store(vector, f64)
    total = sum(vectors[1:], vectors[0])
    for is_wild in branch(any_of(total - total != 0)):
        for lane in loop(block.get("repeats"), style.lanes):
            values = (by_lane + 8 * group * lane).load(f64, group)
            _add_output(tiles, block, lane, values, sums, compensated, is_finite=not is_wild)


def _add_output(
    tiles: Tiles, block: Block, lane: Value, dy: Value, sums: Pointer, compensated: bool, is_finite: bool
) -> None:
    first = sums + block.get("offsets", lane).wrap(i64)

    def add(taps: Taps, weight: Jet, factor: Jet) -> None:
        product = Jet(weight.language, {}).plus_product(weight, factor, is_finite)
        term = splat(product.derivative(len(tiles.walk.mappings) - 1, f64), dy.lanes)
        add_in_memory(first + tiles.tap_offset(block, taps, lane), term, compensated)

    scatter(block.weights(lane, dy.lanes), dy, add, is_finite)


def _zipped(vectors: list[Value]) -> list[Value]:
    """`interleave`, of a power of two of vectors, in rounds of two at a time."""
    half = len(vectors) // 2
    for _ in range(half.bit_length() if vectors[0].lanes > 1 else 0):
        vectors = [part for pair in zip(vectors[:half], vectors[half:]) for part in interleave(pair)]
    return vectors


def _store_band(
    walk: Walk, sums: Sums, rows: Value, results: list[Pointer], dx: Placed, compensated: bool
) -> None:
    shape, lanes = [rows, *[extent.held for extent in walk.extents[1:]]], target().lanes(f64)
    lines = Grid((1, *shape[:-1]), ((0, *walk.strides[:-1]), (0, *sums.dx_strides[:-1])))
    for in_sums, in_dx in lines.walk(0, lines.size):
        for span in spans(shape[-1], lanes):
            start, count = sums.start + in_sums + span.at * walk.strides[-1], len(results) << compensated
            parts = [(start + 8 * span.lanes * part).load(f64, span.lanes) for part in range(count)]
            for _ in range(count.bit_length() - 1 if span.lanes > 1 else 0):
                pairs = [concat(pair) for pair in zip(parts[::2], parts[1::2])]
                parts = [pair[odd::2] for odd in (0, 1) for pair in pairs]
            for place, result in enumerate(results):
                total = corrected(parts[place], parts[place + len(results)]) if compensated else parts[place]
                span.store(result + in_dx, total, dx.dtype, sums.dx_strides[-1])
