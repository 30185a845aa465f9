"""From a resize to a step. This runs for every new size, so it does little more than find a design."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from stridewise._cpu.resize.axes import Axis, Layout, advance
from stridewise._cpu.resize.choice import EXACT_LENGTH, EXACT_WIDTH
from stridewise._cpu.resize.design import Design, Kind, design
from stridewise._cpu.resize.moves import SHORT_STRIDE
from stridewise._cpu.resize.pipeline import Sink, resize
from stridewise._cpu.resize.sums import Sum, sums_of
from stridewise._cpu.resize.tiles import tiled
from stridewise._jit import DType, Operand, Scratch, Step, Work, i64, target
from stridewise._problems.resize import Resize
from stridewise._runtime.memory import LARGE_RESULT_BYTES, STREAMING_BYTES

_KINDS_KEPT = 4096
_designs: dict[tuple[object, ...], list[Design]] = {}


def _short_strides(axes: Sequence[Axis]) -> tuple[int, int]:
    pixel, channel = (axis.x_stride if abs(axis.x_stride) <= SHORT_STRIDE else 0 for axis in axes[-2:])
    return pixel, channel


def _design(
    layout: Layout, sums: tuple[Sum, ...], has_sink: bool, slide: int | None = None
) -> tuple[Design, int]:
    """With the number of elements that are read or written."""
    axes, places, tables, is_gradient = layout
    x_run, y_run = x_size, y_size = sums[0].source.itemsize, sums[-1].result.itemsize
    x_dense = y_dense = place = len(axes)
    rounded, read, written = [], 1, 1
    for _, outputs, n, m, x_stride, y_stride, width, slope, _, _, _ in reversed(axes):
        if x_dense == place and (x_stride == x_run or n == 1):
            x_dense, x_run = place - 1, x_run * n
        if y_dense == place and (y_stride == y_run or m == 1 or has_sink):
            y_dense, y_run = place - 1, y_run * m
        place, read, written = place - 1, read * (n * outputs // m), written * outputs
        rounded.append((
            n if n < EXACT_LENGTH else 1 << n.bit_length() - 1,
            m if m < EXACT_LENGTH else 1 << m.bit_length() - 1,
            width if width < EXACT_WIDTH else 1 << width.bit_length() - 1,
            slope if slope < EXACT_LENGTH else EXACT_LENGTH,
        ))  # fmt: skip
    strides = _short_strides(axes) if x_dense >= len(axes) - 1 else (0, 0)
    result_bytes = written * y_size
    writes_far = result_bytes > LARGE_RESULT_BYTES and not target().is_skylake_server
    is_large = writes_far or 2 * (read * x_size + result_bytes) > STREAMING_BYTES
    kind = (
        tuple(rounded[::-1]),
        places,
        sums,
        x_dense,
        y_dense,
        strides,
        has_sink,
        is_gradient,
        is_large,
        slide,
    )

    def advance_on(place: int, outputs: int, groups: int) -> int:
        return advance(tables[places.index(place)].starts, outputs, groups, axes[place].reads)

    known = _designs.get(kind, [])
    for found in known:
        for place, outputs, groups, low, high in found.checks:
            if not low <= advance_on(place, outputs, groups) <= high:
                break
        else:
            return found, read + written
    if len(_designs) >= _KINDS_KEPT:
        _designs.clear()
    found = design(Kind(*kind), advance_on)
    _designs[kind] = [*known, found]
    return found, read + written


def _tiles(layout: Layout, sums: Sequence[Sum], slide: int) -> list[Axis]:
    axes, places, tables, _ = layout
    return tiled(
        axes, list(zip(places, sums)), slide, lambda place, n: advance(tables[places.index(place)].starts, n)
    )


def schedule(
    problem: Resize, layout: Layout, x: Operand, y: Operand, result: DType, sink: Sink | None = None
) -> Step:
    arithmetic = problem.arithmetic
    if arithmetic.factor != 1:
        arithmetic = arithmetic._replace(factor=0.0)
    long_weights = arithmetic.kind == "bytes" and any(
        [t.sampling.filter.weights == "fixed" for _, t in problem.passes]
    )
    sums = sums_of(arithmetic, len(layout.places), x.dtype, result, long_weights, target())
    found, elements = _design(layout, sums, sink is not None)
    axes, tiles, slide = layout.axes, 1, found.form.slide
    if found.may_tile and (axes := _tiles(layout, sums, slide)) != layout.axes:
        found, elements = _design(layout._replace(axes=axes), sums, False, slide)
        for axis in axes:
            tiles *= -(-axis.outputs // axis.writes)
    tasks = tiles
    for axis in axes[: slide + 1]:
        tasks *= axis.outputs
    numbers = sum(axes, found.areas)
    table = np.frombuffer(struct.pack(f"{len(numbers)}q", *numbers), i64)
    work = Work(tasks, int(elements * found.cost))
    step = resize(work, x, y, table, Scratch(found.areas[-1]), sink, form=found.form)
    step.tables.append(layout.tables)
    return step
