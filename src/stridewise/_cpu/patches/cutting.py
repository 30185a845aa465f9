"""Chooses how patches are cut: as a plain copy, by short rows, line by line, or in bricks from a tile."""

from __future__ import annotations

import math

from stridewise._cpu.patches.lines import ImageAxis, Item, copy_lines, line_arguments
from stridewise._cpu.patches.nest import TASK_BYTES, Loop, merged, tiled
from stridewise._cpu.patches.short_rows import by_short_rows
from stridewise._cpu.patches.staging import by_bricks
from stridewise._cpu.transpose import copy
from stridewise._geometry.slide import Slide
from stridewise._jit import (
    CACHE_LINE,
    Const,
    Operand,
    Scratch,
    Step,
    Work,
    clamp,
    gcd,
    maximum,
    minimum,
    target,
)
from stridewise._problems.patches import Cut, Patches
from stridewise._runtime.machine import FIRST_CACHE_BYTES, NEAR_BYTES, STREAMING_BYTES, is_cold
from stridewise._runtime.tuning import choose

LONG_RUN = 256  # bytes; a shorter run takes less time to copy than to find
SEARCH_COST = 32  # bytes that a plain copy moves while one item is found
STAGE_BYTES = FIRST_CACHE_BYTES // 2
ENOUGH_TASKS, MOST_TASK_BYTES = 256, 16 << 20


def cut_short_rows(problem: Patches, x: Operand, y: Operand) -> list[Step] | None:
    """Where this applies, it is faster than repacking the planes."""
    loops, slides, x = _loops(problem.cut, x, y)
    axes = [ImageAxis.of(slide, x.strides[slide.axis]) for slide in slides]
    step = by_short_rows(x, y, loops, axes, problem.fill) if loops else None
    return [step] if step else None


def cut_patches(problem: Patches, x: Operand, y: Operand) -> list[Step]:
    loops, slides, x = _loops(problem.cut, x, y)
    if not slides:
        shape, reads, writes = ([each[field] for each in loops] for field in range(3))
        return copy(x.strided(shape, reads), y.strided(shape, writes))
    axes = [ImageAxis.of(slide, x.strides[slide.axis]) for slide in slides]
    size = y.dtype.itemsize
    if loops and loops[-1].axis is None and Item.of(loops[-1], axes, size, problem.fill).joins:
        size *= loops.pop().length if size * loops[-1].length <= MOST_TASK_BYTES else 1
    loops = loops or [Loop(1, size, size)]
    item = Item.of(loops[-1], axes, size, problem.fill)
    cost = y.nbytes + minimum(x.nbytes, y.nbytes)
    joins_lines = _joins_lines(loops, axes, item)
    run = size * (loops[-1].length * (loops[-2].length if joins_lines else 1) if item.joins else 1)
    if run < LONG_RUN and (step := by_bricks(x, y, loops, axes, size, problem.fill, cost)):
        return [step]

    (way, fronts), stage = _way_to_write(loops, size, y, cost, joins_lines), None
    share = STAGE_BYTES if way == "stage" else clamp(y.nbytes // ENOUGH_TASKS, TASK_BYTES, MOST_TASK_BYTES)
    if fronts > 1:  # each needs some length to get going
        share = maximum(share, minimum(y.nbytes // 16, 8 * TASK_BYTES))
    loops = tiled(loops, [1] * len(loops), (math.prod, share // size))
    tasks, streamed = math.prod(each.pieces for each in loops), None
    if way in ("stream", "stage"):
        streamed = tasks - tasks * (STREAMING_BYTES // 2) // cost  # the end can stay in the cache
        stage = Scratch(STAGE_BYTES + CACHE_LINE) if way == "stage" else None
    item = item._replace(
        most_lines=maximum(FIRST_CACHE_BYTES // 4 // (loops[-1].length * size), 1),
        joins_lines=joins_lines and loops[-1].pieces == 1 and way != "stream",
        fronts=Const(fronts),
        prefetches=way in ("prefetch", "stream"),
    )
    work = Work(tasks, cost + SEARCH_COST * _searches(loops, slides, item))
    return [copy_lines(work, x, y, line_arguments(loops), axes, item, streamed, stage)]


def _searches(loops: list[Loop], slides: list[Slide], item: Item) -> int:
    """About how many copies the kernel has to find one by one."""
    line, items = loops[-1], math.prod(each.length for each in loops)
    if not item.joins:
        return items
    if line.axis is None or (slide := slides[line.axis]).edge == "constant":
        return 0
    padding = maximum(slide.window.before + slide.window.after, 0)
    return items // (slide.window.length + padding) * padding


def _way_to_write(loops: list[Loop], size: int, y: Operand, cost: int, joins_lines: bool) -> tuple[str, int]:
    """A plain "store", or a "prefetch" first; or past the caches, as a "stream" or by way of a "stage".

    And on how many fronts.
    """
    ways = [("store", 1)]
    if cost > NEAR_BYTES:
        has_fronts = loops[-1].axis is None or loops[-1].window
        fronts = [("store", count) for count in ((4, 2) if is_cold(cost) else (2, 4)) if has_fronts]
        ways = [*fronts, *ways]
        ways.insert(int(has_fronts and target().vector_bytes < CACHE_LINE), ("prefetch", 1))
    if cost > STREAMING_BYTES * 3 // 4:  # nearly all of this traffic is writing
        is_dense = size + sum((each.length - 1) * each.patches for each in loops) == y.nbytes
        past = [("stream", 1)] * (gcd(size, *(each.patches for each in loops)) % CACHE_LINE == 0)
        past += [("stage", 1)] * (is_dense and size <= STAGE_BYTES)
        ways = [*past, *ways][:4]
    return choose("lines", ways, cost, joins_lines)


def _joins_lines(loops: list[Loop], axes: list[ImageAxis], item: Item) -> bool:
    """So it is where each place in the window makes a shifted copy of a plane."""
    if (
        len(loops) < 2
        or not item.joins
        or None in (pair := (loops[-2].axis, loops[-1].axis))
        or pair[0] == pair[1]
    ):
        return False
    outer, line = loops[-2:]
    return (
        not outer.window
        and outer.image * axes[outer.axis].stride == outer.patches == line.length * line.patches
    )


def _loops(cut: Cut, x: Operand, y: Operand) -> tuple[list[Loop], list[Slide], Operand]:
    """The loops in the order of `y`'s memory, the axes that they treat as spatial, and where `x` starts.

    An axis with no padding is just two strides. It is taken so if the patches are no larger than the image,
    or if its window is one element.
    """
    once = cut.is_a_view
    loops = [Loop(0, stride, 0) for stride in x.strides]
    slides: list[Slide] = []
    for slide in cut.slides:
        window, stride = slide.window, x.strides[slide.axis]
        if once or (window.size == window.stride == 1 and slide.is_inside):
            x = x.strided(x.shape, x.strides, (slide.positions().start - slide.held.start) * stride)
            loops[slide.axis] = Loop(0, window.stride * stride, 0)
            loops.append(Loop(0, window.dilation * stride, 0))
        else:
            loops[slide.axis] = Loop(0, window.stride, 0, len(slides))
            loops.append(Loop(0, window.dilation, 0, len(slides), window=True))
            slides.append(slide)
    loops = [loops[at]._replace(length=n, patches=step) for at, n, step in zip(cut.order, y.shape, y.strides)]
    return merged(sorted(loops, key=lambda each: -abs(each.patches))), slides, x
