"""The kernel for outputs that have little to share: it makes each from its own taps, with nothing in between.

That is so where a filter that is not widened skips most inputs, where whole pixels are only picked, and where
large pixels shrink by windows that hardly overlap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from stridewise._cpu.resize.axes import Axis, Layout, cost_of
from stridewise._cpu.resize.sums import Passes
from stridewise._cpu.resize.views import Taps, Window
from stridewise._jit import (
    Const,
    Int,
    Operand,
    Pointer,
    Step,
    Tasks,
    Value,
    Work,
    cover,
    fitting_lanes,
    kernel,
    known_if,
    loop,
    maximum,
    runs,
    target,
    unravel,
    unrolled,
)
from stridewise._runtime.machine import STREAMING_BYTES

_KNOWN_WIDTHS = (1, 2, 4)  # those of filters that are not widened
_FEW_CHANNELS = 4
_FEW_PRODUCTS, _MOST_PRODUCTS = 9, 64  # of an output
# For each tap, from one output to the next: from here, blending whole rows takes longer; and so do windows.
_APART_BYTES, _FAR_BYTES = 32, 128
_SPARSE_PICKS = 64  # inputs for each output
_LONGEST_TASK = 2**14  # outputs
_LARGE_PIXEL = 16  # bytes: no permute moves several of these at once


def _sample(corner: Pointer, windows: Sequence[Window], lanes: int) -> Value:
    """The result of these passes, the last of which sums the results of the others."""
    *earlier, last = windows
    sum, axis = last.sum, last.taps.axis
    totals = sum.start(lanes, axis.scale)
    for tap in unrolled(axis.width):
        place = corner + last.distance(tap) * axis.x_stride
        values = _sample(place, earlier, lanes) if earlier else place.load(sum.source, lanes)
        sum.add_any(totals, values, last.words(tap))
    return sum.finish(totals, axis.scale).to(sum.result)


@kernel
def resize_directly(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    axes: list[Axis],
    run: Int,
    y_step: Int,
    *,
    passes: Passes,
    split: int,
    lanes: int,
) -> None:
    """A task is one place on the axes up to `split`. Each output is `run` elements, side by side in `x`."""
    sums, first, last = dict(passes), passes[0][1], passes[-1][1]

    def visit(source: Pointer, result: Pointer, windows: dict[int, Window], outputs: Sequence[Any]) -> None:
        """Goes in by one axis. `outputs` has the places of the next axes, or their loops."""
        place = len(axes) - len(outputs)
        if not outputs:
            for at in cover(run, lanes):
                values = _sample(source + at * first.source.itemsize, [windows[own] for own in sums], lanes)
                (result + at * y_step).store(values, last.result, step=y_step)
            return
        for output in outputs[0]:
            axis, index = axes[place], output
            if place in sums:
                whole = Taps(axis._replace(reads=axis.inputs), 0, 0)
                known_width = axis.width if isinstance(axis.width, int) else 0
                windows = windows | {place: Window.of(whole, sums[place], output, known_width)}
                index = windows[place].start
            visit(source + index * axis.x_stride, result + output * axis.y_stride, windows, outputs[1:])

    for row, start, stop in runs(tasks.start, tasks.stop, axes[split].outputs):
        outer = [[place] for place in unravel(row, [axis.outputs for axis in axes[:split]])] if split else []
        visit(x, y, {}, [*outer, loop(start, stop), *(loop(axis.outputs) for axis in axes[split + 1 :])])


def _gains(layout: Layout, passes: Passes, pixel: int, is_dense: bool, y: Operand) -> bool:
    """Over the stages of the other kernel, with `pixel` bytes side by side."""
    inner = max(layout.tables)
    along, (first, sum) = layout.axes[inner], passes[0]
    if not sum.words and pixel >= _LARGE_PIXEL:
        return y.nbytes <= STREAMING_BYTES  # only the stages can stream
    if sum.lane.kind == "f" and len(passes) > 1 and pixel >= target().vector_bytes:
        products = _products(layout)
        own = y.size * (products + layout.tables[passes[-1][0]].width + 1) * sum.lane.itemsize
        if products <= _FEW_PRODUCTS and 4 * own <= 5 * cost_of(
            layout.axes, passes
        ):  # it has no ring to keep
            return True
    if not sum.words and not is_dense:  # the stages would first copy all that it skips
        shrink = math.prod([layout.axes[place].reads / layout.axes[place].outputs for place in layout.tables])
        if shrink >= _SPARSE_PICKS:
            return True
    # A pass along the rows skips inputs too, but only if it comes first and needs no copy of them.
    skips_too = is_dense and (first == inner or not sum.words)
    channels = layout.axes[-1].reads if inner < len(layout.axes) - 1 else 1  # in any order, they are no gap
    apart = along.width * maximum(
        _FAR_BYTES if skips_too else _APART_BYTES, 2 * channels * sum.source.itemsize
    )
    if along.outputs == 1:  # what it skips then lies between the rows
        skips = not inner or abs(layout.axes[inner - 1].x_stride) >= apart
    else:
        skips = along.reads * abs(along.x_stride) >= (along.outputs - 1) * apart
    return skips and _products(layout) <= _MOST_PRODUCTS


def _products(layout: Layout) -> int:
    return math.prod([table.width for table in layout.tables.values()])


def directly(layout: Layout, passes: Passes, x: Operand, y: Operand) -> Step | None:
    """None, if the other kernel does better."""
    axes, inner, size = layout.axes, max(layout.tables), x.dtype.itemsize
    has_run = inner < len(axes) - 1 and axes[-1].x_stride == size
    pixel = axes[-1].outputs * size if has_run and axes[-1].y_stride == y.dtype.itemsize else size
    if not _gains(layout, passes, pixel, axes[-2 if pixel > size else -1].x_stride == pixel, y):
        return None
    # Where only `x` has the run, its sums must be long enough to pay for storing it lane by lane.
    has_run = has_run and (pixel > size or (passes[0][1].lane.kind == "f" and _products(layout) >= 4))
    y_step = known_if(axes[-1].y_stride if has_run else y.dtype.itemsize, y.dtype.itemsize)
    axes, run = (axes[:-1], axes[-1].outputs) if has_run else (axes, 1)
    lanes = int(run) if run <= _FEW_CHANNELS else fitting_lanes(run, 2 * target().lanes(passes[0][1].lane))
    axes = [
        axis._replace(width=known_if(axis.width, *_KNOWN_WIDTHS)) if place in layout.tables else axis
        for place, axis in enumerate(axes)
    ]
    split = inner if axes[inner].outputs > _LONGEST_TASK else inner - 1
    cost = y.size // run * (_products(layout) + 1) * (16 + run * size)
    work = Work(math.prod([axis.outputs for axis in axes[: split + 1]]), cost)
    known_run = Const(run) if run <= 2 * lanes else run
    return resize_directly(work, x, y, axes, known_run, y_step, passes=passes, split=split, lanes=lanes)
