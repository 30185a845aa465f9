"""Cutting slabs into tiles that stay in cache."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from stridewise._cpu.resize.axes import Axis
from stridewise._cpu.resize.chain import ring_slots
from stridewise._cpu.resize.choice import ROWS
from stridewise._cpu.resize.columns import strip_rows
from stridewise._cpu.resize.sums import Passes
from stridewise._geometry.tables import Table
from stridewise._jit import maximum, minimum
from stridewise._runtime.machine import FIRST_CACHE_BYTES, SECOND_CACHE_BYTES

# Slabs should stay in the first cache, but not at the price of short runs in the arrays. Together with the
# tables they should stay in the second, at almost any price.
_SLAB_BYTES, _SLAB_RUN = FIRST_CACHE_BYTES * 5 // 8, 4096
_ALL_BYTES, _ALL_RUN = SECOND_CACHE_BYTES, 256
_LEAST_OVERLAPS = 4  # a tile reads this many times what it shares with the next


def _scratch_bytes(axes: Sequence[Axis], passes: Passes, slide: int) -> tuple[int, int]:
    """Roughly: of the slabs between stages, and of the stages' tables."""
    shape, group, size, slabs, ring, tables = [axis.reads for axis in axes], 1, 0, 0, 0, 0
    for place, sum in passes:
        slabs, ring = (slabs, size) if place == slide else (slabs + size, ring)
        shape[place] = axes[place].writes
        size, pixel = math.prod(shape[slide + 1 :]) * sum.result.itemsize, math.prod(shape[place + 1 :])
        if place == slide + 1 and pixel < 64:
            group = strip_rows() if sum.paired.depth == 2 else ROWS
        if place > slide and pixel < 16:
            tables += shape[place] * pixel * (16 + 4 * axes[place].width)
    return slabs * group + ring * ring_slots(axes[slide].width, group), tables


def tiled(whole: Sequence[Axis], passes: Passes, slide: int, taps: Mapping[int, Table]) -> list[Axis]:
    """Cut the axes inside `slide`, outermost first."""
    axes, size = list(whole), min(passes[0][1].source.itemsize, passes[-1][1].result.itemsize)
    for place in range(slide + 1, len(axes)):
        axis, (slabs, tables) = axes[place], _scratch_bytes(axes, passes, slide)
        shorter, longer = minimum(axis.reads, axis.writes), maximum(axis.reads, axis.writes)
        inner = size * math.prod([each.writes for each in axes[place + 1 :]])
        parts = maximum(
            minimum(-(-slabs // _SLAB_BYTES), shorter * inner // _SLAB_RUN),
            minimum(-(-(slabs + tables) // _ALL_BYTES), longer * inner // _ALL_RUN),
        )
        parts = minimum(minimum(parts, axis.writes), longer // maximum(_LEAST_OVERLAPS * (axis.width - 1), 1))
        if parts > 1:
            writes = -(-axis.outputs // parts)
            reads = (
                minimum(taps[place].advance(writes - 1) + axis.width, axis.inputs)
                if place in taps
                else writes
            )
            axes[place] = axis._replace(reads=reads, writes=writes)
    return axes
