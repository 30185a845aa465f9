"""A spline's coefficients, one axis at a time. A task copies a strip with its halo, and filters the copy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from stridewise._cpu.workspace import Workspace
from stridewise._geometry.edges import bring_inside, period_of
from stridewise._geometry.splines import prefilter_taps, transposed_prefilter
from stridewise._jit import (
    DType,
    Grid,
    Operand,
    Pointer,
    Scratch,
    Span,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    fma,
    i64,
    iota,
    kernel,
    known_if,
    local,
    loop,
    maximum,
    minimum,
    runs,
    select,
    spans,
    target,
    unravel,
    when,
)
from stridewise._problems.warp import Warp
from stridewise._runtime.machine import FIRST_CACHE_BYTES

_STRIP_VECTORS = 4  # whole cache lines, since the rows of a strip lie far apart
_STRIP_BYTES = FIRST_CACHE_BYTES * 3 // 4


class Filter(NamedTuple):
    edge: str
    before: float  # a factor for the two ends of the input
    after: float  # and of the result
    radius: int
    sums: DType
    dtypes: tuple[DType, DType, DType]  # of the input, the result and the fill


class Axis(NamedTuple):
    length: Any
    source: Any  # strides
    result: Any


def coefficients_of(problem: Warp, x: Operand, workspace: Workspace) -> tuple[Operand, list[Step]]:
    """What the windows read, and the steps that make it."""
    if not problem.rule.radius or x.size == 0:
        return x, []
    arrays = [x, *_intermediates(problem, workspace)]
    passes = zip(problem.axes.spatial[::-1], arrays, arrays[1:])
    return arrays[-1], [_pass(problem, *each, transposed=False) for each in passes]


def transposed_coefficients(problem: Warp, dx: Operand, workspace: Workspace) -> tuple[Operand, list[Step]]:
    """The gradient of what the windows read, and the steps from it to that of x."""
    if not problem.rule.radius:
        return dx, []
    arrays = [*_intermediates(problem, workspace), dx]
    passes = zip(problem.axes.spatial, arrays, arrays[1:])
    return arrays[0], [_pass(problem, *each, transposed=True) for each in passes]


def _intermediates(problem: Warp, workspace: Workspace) -> list[Operand]:
    """One for each spatial axis, of two arrays in turn. Each of their planes is dense."""
    spatial = problem.axes.spatial
    order = [*[axis for axis, _, _ in problem.axes.passing], *spatial]
    shape, back = (
        tuple([problem.x_shape[axis] for axis in order]),
        sorted(range(len(order)), key=order.__getitem__),
    )
    arrays = [workspace.empty(shape, problem.sums).transpose(back) for _ in spatial[:2]]
    return [arrays[place % 2] for place in range(len(spatial))]


def _pass(problem: Warp, axis: int, source: Operand, result: Operand, transposed: bool) -> Step:
    rule, fills, spatial = problem.rule, problem.fills, problem.axes.spatial
    edge, before, after = rule.edge, 1.0, 1.0
    if transposed:
        fills = np.frombuffer(bytes(fills.itemsize), fills.dtype)
        if source.shape[axis] > 1:
            edge, before, after = transposed_prefilter(edge)
    own = Filter(edge, before, after, rule.radius, problem.sums, (source.dtype, result.dtype, fills.dtype))

    def along(axis: int) -> Axis:
        steps = (known_if(array.strides[axis], array.dtype.itemsize) for array in (source, result))
        return Axis(source.shape[axis], *steps)

    lanes_axis = spatial[-1]
    others = [a for a in [*[x for x, _, _ in problem.axes.passing], *spatial] if a not in (axis, lanes_axis)]
    lines = Grid.of(
        [source.shape[a] for a in others],
        [source.strides[a] for a in others],
        [result.strides[a] for a in others],
        [fills.itemsize if len(fills) > 1 and a == problem.axes.channel else 0 for a in others],
    )
    cost, stage = 8 * result.size * problem.sums.itemsize, Scratch(2 * _STRIP_BYTES)
    if axis == lanes_axis:
        parts = _count(source.shape[axis], _STRIP_BYTES // problem.sums.itemsize)
        return _filter_rows(
            Work(lines.size * parts, cost), source, result, fills, stage, lines, along(axis), own=own
        )
    width, height = _strip_shape(own)
    parts = _count(source.shape[axis], height) * _count(source.shape[lanes_axis], width)
    work = Work(lines.size * parts, cost)
    return _filter_columns(work, source, result, fills, stage, lines, along(axis), along(lanes_axis), own=own)


def _count(length: Any, side: int) -> Any:
    return (length + (side - 1)) // side


def _strip_shape(own: Filter) -> tuple[int, int]:
    return _STRIP_VECTORS * target().lanes(own.sums), _STRIP_BYTES // (_STRIP_VECTORS * target().vector_bytes)


def _extended(edge: str, index: Value, length: Value) -> Value:
    """The sample that stands at an index, or -1 for the constant."""
    if edge == "constant":
        return select((index >= 0) & (index < length), index, -1)
    return bring_inside(edge, index, length, period_of(edge, length))


def _scaled(value: Value, index: Value, length: Value, factor: float) -> Value:
    return value if factor == 1 else select((index == 0) | (index == length - 1), value * factor, value)


def _filtered(centre: Pointer, step: int, lanes: int, own: Filter) -> Value:
    taps = prefilter_taps(own.radius)
    total = None
    for distance in reversed(range(len(taps))):
        pair = (centre + distance * step).load(own.sums, lanes)
        if distance:
            pair += (centre - distance * step).load(own.sums, lanes)
        total = pair * taps[distance] if total is None else fma(pair, taps[distance], total)
    assert total is not None
    return total


@kernel
def _filter_rows(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    fill: Pointer,
    stage: Pointer,
    lines: Grid,
    axis: Axis,
    *,
    own: Filter,
) -> None:
    """Along the axis that the lanes follow."""
    (source, result, fill_dtype), size, radius = own.dtypes, own.sums.itemsize, own.radius
    lanes, side, length = target().lanes(own.sums), _STRIP_BYTES // size, axis.length
    for part, first_line, stop_line in runs(tasks.start, tasks.stop, lines.size):
        start, stop = part * side, minimum(part * side + side, length)
        row = stage + (64 - start) * size  # as if the whole line were there
        halo = local(16 * radius)
        for place in loop(2 * radius):
            (halo + 8 * place).store(_extended(own.edge, _halo_index(place, start, stop, radius), length))
        for in_x, in_y, in_fill in lines.walk(first_line, stop_line):
            for span in spans(stop, lanes, start):
                values = span.load(x + in_x, source, axis.source).to(own.sums)
                (row + span.at * size).store(_scaled(values, _indices(span), length, own.before))
            outside = (fill + in_fill).load(fill_dtype).to(own.sums)
            for place in loop(2 * radius):
                index = halo.item(i64, place)
                value = (x + in_x + maximum(index, 0) * axis.source).load(source).to(own.sums)
                value = select(index < 0, outside, _scaled(value, index, length, own.before))
                (row + _halo_index(place, start, stop, radius) * size).store(value)
            for span in spans(stop, lanes, start):
                total = _filtered(row + span.at * size, size, span.lanes, own)
                span.store(y + in_y, _scaled(total, _indices(span), length, own.after), result, axis.result)


def _halo_index(place: Value, start: Value, stop: Value, radius: int) -> Value:
    return select(place < radius, start, stop) + place - radius


def _indices(span: Span) -> Value:
    return iota(span.lanes, i64) + span.at


@kernel
def _filter_columns(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    fill: Pointer,
    stage: Pointer,
    lines: Grid,
    axis: Axis,
    across: Axis,
    *,
    own: Filter,
) -> None:
    """Along any other axis."""
    (source, result, fill_dtype), size, radius = own.dtypes, own.sums.itemsize, own.radius
    (width, height), lanes, length = _strip_shape(own), target().lanes(own.sums), axis.length
    for task in tasks:
        line, part, strip = unravel(task, [lines.size, _count(length, height), _count(across.length, width)])
        in_x, in_y, in_fill = lines.offsets(line)
        start, stop = part * height, minimum(part * height + height, length)
        left, right = strip * width, minimum(strip * width + width, across.length)
        outside = (fill + in_fill).load(fill_dtype).to(own.sums)
        copy = stage + ((radius - start) * width - left) * size  # as if all the rows were there
        for at in loop(start - radius, stop + radius):
            index = Var(at)
            with when((at < 0) | (at >= length)):
                index.value = _extended(own.edge, at, length)
            for span in spans(right, lanes, left):
                values = span.load(x + in_x + maximum(index.value, 0) * axis.source, source, across.source)
                values = _scaled(values.to(own.sums), index.value, length, own.before)
                (copy + (at * width + span.at) * size).store(select(index.value < 0, outside, values))
        for at in loop(start, stop):
            for span in spans(right, lanes, left):
                total = _filtered(copy + (at * width + span.at) * size, width * size, span.lanes, own)
                span.store(
                    y + in_y + at * axis.result, _scaled(total, at, length, own.after), result, across.result
                )
