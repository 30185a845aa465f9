"""Chooses how patches are cut: as a plain copy, line by line, or in blocks from a padded tile."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stridewise._cpu.patches.blocks import MOST_ROWS, MOST_VECTORS, SLACK, Side, best_block, copy_blocks
from stridewise._cpu.patches.lines import Axis, Item, copy_lines
from stridewise._cpu.patches.nest import TASK_BYTES, Loop, merged, tiled
from stridewise._cpu.transpose import copy
from stridewise._geometry.slide import Slide
from stridewise._jit import CACHE_LINE, Const, Operand, Scratch, Step, Work, fitting_lanes, known_if, target
from stridewise._problems.patches import Patches
from stridewise._runtime.memory import STREAMING_BYTES

LONG_RUN = 256  # bytes; a shorter run takes less time to copy than to find
TILE_BYTES = 24 << 10  # stays in the first cache
MOST_TILE_BYTES = 256 << 10  # stays in the second
SHORT_ROW = 16  # patches; so few do not fill a vector, and a block takes several rows
MOST_STEP = 4  # items between those that one vector gathers


def cut_patches(problem: Patches, x: Operand, y: Operand) -> list[Step]:
    cut = problem.cut
    inside = all(slide.is_inside for slide in cut.slides)
    loops, slides, x = _loops(
        problem, x, y, inside and all(s.window.span <= s.window.stride for s in cut.slides)
    )
    if not slides:
        shape = [each.length for each in loops]
        return copy(
            x.strided(shape, [each.image for each in loops]),
            y.strided(shape, [each.patches for each in loops]),
        )
    axes = [Axis.of(slide, x.strides[slide.axis]) for slide in slides]
    size = y.dtype.itemsize
    if loops and loops[-1][1:4] == (size, size, None) and _repeats(problem.fill):
        size *= loops.pop().length
    loops = loops or [Loop(1, size, size)]
    run = size * (loops[-1].length if _joins(loops[-1], axes, size) else 1)
    step = _by_blocks(x, y, loops, axes, size, problem.fill) if run < LONG_RUN else None
    return [step or _by_lines(x, y, loops, axes, size, problem.fill)]


def _loops(problem: Patches, x: Operand, y: Operand, plain: bool) -> tuple[list[Loop], list[Slide], Operand]:
    """The loops in the order of `y`'s memory, the axes that they treat as spatial, and where `x` starts.

    An axis with no padding is just two strides. It is taken so if its window is one element, or with `plain`.
    """
    cut = problem.cut
    steps: list[tuple[Any, ...]] = [(stride, None, False) for stride in x.strides]
    slides: list[Slide] = []
    for slide in cut.slides:
        window, stride, number = slide.window, 1, len(slides)
        if plain or (window.size == window.stride == 1 and slide.is_inside):
            stride, number = x.strides[slide.axis], None
            x = x.strided(x.shape, x.strides, (slide.positions().start - slide.held.start) * stride)
        else:
            slides.append(slide)
        steps[slide.axis] = (window.stride * stride, number, False)
        steps.append((window.dilation * stride, number, number is not None))
    loops = [
        Loop(n, steps[at][0], stride, *steps[at][1:]) for at, n, stride in zip(cut.order, y.shape, y.strides)
    ]
    return merged(sorted(loops, key=lambda each: -abs(each.patches))), slides, x


def _repeats(fill: bytes) -> bool:
    """Whether any one vector of padding serves for all."""
    return 16 % len(fill) == 0 or len(set(fill)) == 1


def _joins(line: Loop, axes: list[Axis], size: int) -> bool:
    stride = 1 if line.axis is None else axes[line.axis].stride
    holes = line.axis is not None and axes[line.axis].inflate != Const(1)
    return line.image * stride == line.patches == size and not holes


def _item(line: Loop, axes: list[Axis], size: int, fill: bytes) -> Item:
    joins = _joins(line, axes, size) and _repeats(fill)
    known = size == len(fill) or (size <= CACHE_LINE and not (joins and axes[0].edge == "constant"))
    padding = np.frombuffer(fill * -(-CACHE_LINE // len(fill)), np.uint8)
    return Item(Const(size) if known else size, Const(math.gcd(size, 2 * CACHE_LINE)), joins, padding)


def _arguments(loops: list[Loop]) -> list[Loop]:
    """The line's step is compiled in if it is a common one, since the kernel divides by it."""
    *outer, line = [each.argument() for each in loops]
    return [*outer, line if loops[-1].axis is None else line._replace(image=known_if(line.image, 1, 2))]


def _work(loops: list[Loop], x: Operand, y: Operand) -> Work:
    return Work(math.prod(each.pieces for each in loops), y.nbytes + min(x.nbytes, y.nbytes))


def _by_lines(x: Operand, y: Operand, loops: list[Loop], axes: list[Axis], size: int, fill: bytes) -> Step:
    loops = tiled(loops, lambda tile: math.prod(tile) * size <= TASK_BYTES, [1] * len(loops))
    work = _work(loops, x, y)
    whole_lines = math.gcd(size, *(each.patches for each in loops)) % CACHE_LINE == 0
    item = _item(loops[-1], axes, size, fill)
    streamed = None
    if work.cost > STREAMING_BYTES * 3 // 4 and whole_lines and _repeats(fill):
        streamed = work.tasks - work.tasks * (STREAMING_BYTES // 2) // work.cost  # the end can stay in cache
    return copy_lines(work, x, y, _arguments(loops), axes, item, streamed)


def _by_blocks(
    x: Operand, y: Operand, loops: list[Loop], axes: list[Axis], size: int, fill: bytes
) -> Step | None:
    """None if a tile would be too large, or mostly unread."""
    spatial = [at for at, each in enumerate(loops) if each.axis is not None]
    if not spatial:
        return None
    # The tile's axes: those that are not spatial and come early, the spatial ones, and those that come last.
    last = {loops[at].axis: at for at in spatial}
    early = [at for at in range(spatial[-1]) if at not in spatial]
    late = list(range(spatial[-1] + 1, len(loops)))
    order = [*early, *sorted(last.values()), *late]

    def tile_shape(tile: list[int]) -> list[int]:
        spans = dict.fromkeys(last, 1)
        for at in spatial:
            spans[loops[at].axis] += (tile[at] - 1) * loops[at].image
        return [spans.get(loops[at].axis, tile[at]) for at in order]

    def fits(tile: list[int]) -> bool:
        return math.prod(tile_shape(tile)) * size <= room and math.prod(tile) * size <= 4 * TASK_BYTES

    unit = math.gcd(size, 8)
    pixel = size * math.prod(loops[at].length for at in late)
    sides = _sides(loops, late, size, unit, pixel)
    block = best_block(unit, sides, target())
    line = len(loops) - len(sides) + 1
    least = [
        each.length if each.window or at > min(line, spatial[-1]) else 1 for at, each in enumerate(loops)
    ]
    least[line] = max(least[line], block.sides[0].length)
    room = max(TILE_BYTES, min(2 * math.prod(tile_shape(least)) * size, MOST_TILE_BYTES))
    loops = tiled(loops, fits, least)
    tile = [each.tile for each in loops]
    shape = tile_shape(tile)
    if math.prod(shape) > min(MOST_TILE_BYTES // size, 4 * math.prod(tile)):
        return None

    strides = {at: size * math.prod(shape[place + 1 :]) for place, at in enumerate(order)}
    pitches = [
        strides[at] if each.axis is None else strides[last[each.axis]] * each.image
        for at, each in enumerate(loops)
    ]
    walked = [*early, *late, *sorted(last.values())]
    staged = tuple([None if at in spatial else at for at in walked])
    staging = [Loop(0, 1 if at in spatial else loops[at].image, strides[at], loops[at].axis) for at in walked]
    item = _item(staging[-1], axes, size, fill)
    units = Loop(size // unit, 0, unit)
    arguments = (
        [each.argument() for each in (*loops, units)],
        [*pitches, unit],
        _arguments(staging),
        axes,
        item,
    )
    scratch = Scratch(math.prod(shape) * size + 2 * SLACK)
    return copy_blocks(_work(loops, x, y), x, y, scratch, *arguments, staged=staged, block=block)


def _sides(loops: list[Loop], late: list[int], size: int, unit: int, pixel: int) -> tuple[Side, ...]:
    """The most turns of the loop around the block, the innermost loops that form it, and an item's units."""
    along = loops[len(loops) - len(late) - 1].axis
    sides, dense, rows = [Side(size // unit, 1)], size, 1
    for at, each in reversed(list(enumerate(loops))):
        step = dense // unit if at in late else each.image * pixel // unit if each.axis == along else None
        if step is not None and (pixel > CACHE_LINE and at not in late or step * unit > 16 * max(dense, 16)):
            step = None
        rows *= each.length if step is None else 1
        if each.patches != dense:
            return (Side(1, None), *sides)
        small = dense * each.length <= MOST_VECTORS * target().vector_bytes // 2 and rows <= MOST_ROWS
        most = each.length if each.window else 4 if each.axis is None else SHORT_ROW * (len(sides) == 1)
        if not (at and small and each.length <= most):
            return (Side(fitting_lanes(each.length, 64), step), *sides)
        sides.insert(0, Side(each.length, step))
        dense *= each.length
    raise AssertionError("the first loop is never part of a block")
