"""Chooses how patches are cut: as a plain copy, line by line, or in blocks from a padded tile."""

from __future__ import annotations

import math

from stridewise._cpu.patches.lines import Axis, Item, copy_lines, line_arguments
from stridewise._cpu.patches.nest import TASK_BYTES, Loop, merged, tiled
from stridewise._cpu.patches.staging import by_blocks
from stridewise._cpu.transpose import copy
from stridewise._geometry.slide import Slide
from stridewise._jit import CACHE_LINE, Operand, Step, Work, gcd, maximum, minimum
from stridewise._problems.patches import Cut, Patches
from stridewise._runtime import machine
from stridewise._runtime.machine import NEAR_BYTES, STREAMING_BYTES

LONG_RUN = 256  # bytes; a shorter run takes less time to copy than to find
ENOUGH_TASKS = 256


def cut_patches(problem: Patches, x: Operand, y: Operand) -> list[Step]:
    loops, slides, x = _loops(problem.cut, x, y)
    if not slides:
        shape, reads, writes = ([each[field] for each in loops] for field in range(3))
        return copy(x.strided(shape, reads), y.strided(shape, writes))
    axes = [Axis.of(slide, x.strides[slide.axis]) for slide in slides]
    size = y.dtype.itemsize
    if loops and loops[-1].axis is None and Item.of(loops[-1], axes, size, problem.fill).joins:
        size *= loops.pop().length
    loops = loops or [Loop(1, size, size)]
    item = Item.of(loops[-1], axes, size, problem.fill)
    cost = y.nbytes + minimum(x.nbytes, y.nbytes)
    if size * (loops[-1].length if item.joins else 1) < LONG_RUN and (
        step := by_blocks(x, y, loops, axes, size, problem.fill, cost)
    ):
        return [step]

    share = maximum(TASK_BYTES, y.nbytes // ENOUGH_TASKS)
    loops = tiled(loops, [1] * len(loops), (math.prod, share // size))
    tasks, streamed = math.prod(each.pieces for each in loops), None
    is_large = cost > STREAMING_BYTES * 3 // 4  # nearly all of this traffic is writing
    if (
        is_large
        and gcd(size, *(each.patches for each in loops)) % CACHE_LINE == 0
        and machine.streams_long_runs()
    ):
        streamed = tasks - tasks * (STREAMING_BYTES // 2) // cost  # the end can stay in the cache
    item = item._replace(is_far=cost > NEAR_BYTES)
    return [copy_lines(Work(tasks, cost), x, y, line_arguments(loops), axes, item, streamed)]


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
