"""The chain of stages for a kind of resize.

A data loader meets a new size on every call, so a design depends only on a `Kind`, in which long lengths are
rounded down to a power of two, and on a few answers about the tables. Every size with those can use it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stridewise._cpu.resize.across import Pixels, Rows
from stridewise._cpu.resize.along import Windows
from stridewise._cpu.resize.axes import Axis
from stridewise._cpu.resize.chain import Stage, ring_slots, slab_pitch
from stridewise._cpu.resize.choice import EXACT_LENGTH, EXACT_WIDTH, Pass, row_lanes, stage_for
from stridewise._cpu.resize.moves import Move, Sift, move
from stridewise._cpu.resize.pipeline import Form
from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.tiles import tiled
from stridewise._jit import CACHE_LINE

_SHORTEST_RUN = 8  # an array with fewer elements side by side passes through scratch
_SMALL_SLAB, _SMALL_GROUP = 4096, 8
_LONG_RUN = 4096  # in bytes: the hardware's own prefetching follows these well, unless they come from memory


class Kind(NamedTuple):
    axes: tuple[tuple[int, int, int, int], ...]  # reads, writes, width and slope
    places: tuple[int, ...]
    sums: tuple[Sum, ...]
    x_dense: int  # the axis from which on a tile of the input is contiguous
    y_dense: int
    x_strides: tuple[int, int]  # the last two, where they are short and the tile is not contiguous; else 0
    has_sink: bool
    is_gradient: bool
    is_large: bool  # enough to gain by prefetching
    slide: int | None  # the sliding axis, if that was settled before the slabs were tiled


class Design(NamedTuple):
    form: Form
    areas: tuple[int, ...]  # the offsets in scratch of each stage's table and slabs, and the end
    may_tile: bool
    cost: float  # for each element of the input and of the output
    checks: list[tuple[int, int, int, int, int]]  # a place, outputs and groups; bounds on their advance


def _most(length: int, exact: int = EXACT_LENGTH) -> int:
    return length if length < exact else 2 * length - 1


def _slide(kind: Kind) -> int:
    """The outermost axis with a pass, if its slabs are long enough to be blended one by one."""
    first = min(kind.places)
    inner = math.prod([min(axis[:2]) for axis in kind.axes[first + 1 :]])
    return first if kind.has_sink or inner >= min(row_lanes(kind.sums[0]), 64) else first - 1


def _stages(kind: Kind, slide: int, within: Callable[[int, int, int, int], bool]) -> list[Stage]:
    axes = kind.axes[slide:]
    passes = [(place - slide, sum) for place, sum in zip(kind.places, kind.sums)]
    if not kind.sums[0].words and len(passes) > 1:  # picking slabs takes no stage
        places = [place for place, _ in passes if place]
        passes = list(zip(places, kind.sums[-len(places) :]))  # the last sum may cast
    dense, y_dense = max(kind.x_dense - slide, 1), max(kind.y_dense - slide, 1)
    shape, last = [axes[0][1], *(axis[0] for axis in axes[1:])], [axis[1] for axis in axes]
    images = math.prod([axis[0] for axis in kind.axes[:slide]])
    stages: list[Stage] = []
    if dense > 1 and math.prod(shape[dense:]) < _SHORTEST_RUN:
        stages, dense = [move(kind.sums[0].source, shape, kind.x_strides)], 1
    scatters = y_dense > 1 and math.prod(last[y_dense:]) < _SHORTEST_RUN
    for left, (place, sum) in enumerate(passes, 1 - len(passes)):
        before, shape = shape, [*shape[:place], last[place], *shape[place + 1 :]]
        dense = dense if left or scatters else max(dense, y_dense)
        asks = functools.partial(within, slide + place)
        job = Pass(place, sum, *axes[place][2:], before, shape, images, kind.is_gradient, dense, asks)
        stages.append(stage_for(job))
        dense = 1
    return [*stages, move(kind.sums[-1].result, shape)] if scatters else stages


def _sizes(stages: Sequence[Stage], axes: Sequence[Axis]) -> tuple[list[int], list[int]]:
    """The bytes of each stage's table, and of one slab of its result."""
    shape, tables, slabs = [axis.reads for axis in axes], [], []
    for stage in stages:
        size = 0
        if not isinstance(stage, Move | Sift):
            shape[stage.axis], width = axes[stage.axis].writes, axes[stage.axis].width
            size = stage.table_bytes(shape, width)
        tables.append(-(-size // CACHE_LINE) * CACHE_LINE)
        slabs.append(slab_pitch(math.prod(shape[1:]) * stage.result.itemsize))
    return tables, slabs


def _cost(kind: Kind) -> float:
    shape, cost = [axis[0] for axis in kind.axes], 0
    elements = math.prod(shape)
    for place, sum in zip(kind.places, kind.sums):
        _, shape[place], width, _ = kind.axes[place]
        cost += math.prod(shape) * (width + 1) * sum.lane.itemsize
    return cost / (elements + math.prod(shape))


def design(kind: Kind, advance: Callable[[int, int, int], int]) -> Design:
    """`advance(place, outputs, groups)` is the most by which a table's start moves."""
    bounds: dict[tuple[int, int, int], tuple[int, int]] = {}

    def within(place: int, outputs: int, groups: int, limit: int) -> bool:
        low, high = bounds.get((place, outputs, groups), (0, 2**62))
        holds = advance(place, outputs, groups) <= limit
        bounds[place, outputs, groups] = (low, min(high, limit)) if holds else (max(low, limit + 1), high)
        return holds

    slide = _slide(kind) if kind.slide is None else kind.slide
    stages = _stages(kind, slide, within)
    largest = [
        Axis(_most(n), _most(m), _most(n), _most(m), 0, 0, _most(width, EXACT_WIDTH))
        for n, m, width, _ in kind.axes
    ]
    tables, slabs = _sizes(stages, largest[slide:])
    group = max([s.rows if isinstance(s, Pixels | Windows) and not s.together else 1 for s in stages])
    run = (
        math.prod([axis[0] for axis in kind.axes[max(kind.x_dense, slide + 1) :]])
        * kind.sums[0].source.itemsize
    )
    prefetches = kind.is_large or run < _LONG_RUN
    if slide not in kind.places and max(slabs) <= _SMALL_SLAB:
        group, prefetches = _SMALL_GROUP, False
    slots = [group] * (len(stages) - 1) + [group * kind.has_sink]
    for at, stage in enumerate(stages[1:]):
        if isinstance(stage, Rows) and not stage.axis:
            slots[at] = ring_slots(largest[slide].width, group)
    areas = [0]
    for table, slab, count in zip(tables, slabs, slots):
        areas += areas[-1] + table, areas[-1] + table + slab * count
    passes = list(zip(kind.places, kind.sums))
    may_tile = not kind.has_sink and tiled(largest, passes, slide, lambda place, outputs: 0) != largest
    form = _form(len(kind.axes), tuple(passes), slide, tuple(stages), group, prefetches)
    return Design(
        form, tuple(areas), may_tile, _cost(kind), [(*asked, *limits) for asked, limits in bounds.items()]
    )


_form = functools.cache(Form)  # equal forms are one object, and so share a kernel
