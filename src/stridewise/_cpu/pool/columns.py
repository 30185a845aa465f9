"""The gradient of a maximum on many tiny planes, whose rows would leave a search's vectors mostly idle.

It follows each index, but one column of windows at a time, so that its sums nest as those of `cells` do.
"""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import Axis, dot
from stridewise._cpu.pool.cells import Shares, compiled_pattern
from stridewise._cpu.pool.formulas import Numbering, finished
from stridewise._cpu.pool.geometry import Geometry, even_part
from stridewise._cpu.pool.walker import FOLLOWING_COST
from stridewise._jit import (
    Pointer,
    Scratch,
    Step,
    Tasks,
    Value,
    Work,
    constant,
    cover,
    fitting_lanes,
    i64,
    kernel,
    loop,
    minimum,
    target,
    u64,
    when,
)

_TASK = 2048  # elements
_LARGEST_PLANE = 256


@kernel
def scatter_columns(
    tasks: Tasks,
    arrays: Arrays,
    shares: Shares,
    axes: Sequence[Axis],
    count: Value,
    totals: Pointer,
    column: Pointer,
    *,
    lanes: int,
) -> None:
    """A task is a `count` of planes. The `axes` are theirs, and the two spatial ones."""
    (planes, side, row), rule, dtype = axes, shares.rule, shares.dtype
    assert isinstance(rule, Numbering)
    size, width, zero = dtype.itemsize, row.results, constant(0, dtype, lanes)
    area = side.results * width

    def position(index: Value, place: Sequence[Value]) -> Value:
        """In its plane."""
        if rule.by_position:
            return index - rule.number([planes], place, i64)
        corner = side.windows.start(place[1]) * width + row.windows.start(place[2])
        return corner + index + (index.view(u64) // row.windows.size).view(i64) * (width - row.windows.size)

    for at in loop(0, count * area * size, lanes * size):
        (column + at).store(zero)
    for task in tasks:
        first = minimum(task * count, planes.results - count)
        for at in loop(0, count * area * size, lanes * size):
            (totals + at).store(zero)
        for across in loop(row.windows.outputs):
            sums = column.where(across > 0, totals)
            for down in loop(side.windows.outputs):
                for plane in loop(count):
                    place = [first + plane, down, across]
                    value = arrays.pooled.load(dot(place, [axis.pooled for axis in axes]), 1, 0)
                    index = arrays.indices.load(dot(place, [axis.indices for axis in axes]), 1, 0).wrap(i64)
                    # Even a bad index stays in the plane.
                    at = minimum(position(index, place).view(u64), area.view(u64) - 1).view(i64)
                    element = sums + (plane * area + at) * size
                    element.store(element.load(dtype) + value.to(dtype))
            with when(across > 0):
                for at in loop(0, count * area * size, lanes * size):
                    (totals + at).store((totals + at).load(dtype, lanes) + (column + at).load(dtype, lanes))
                    (column + at).store(zero)
        for at in cover(count * area, lanes):
            total = finished((totals + at * size).load(dtype, lanes), overlaps=True)
            arrays.image.store((first * area + at) * arrays.sizes[0], total, arrays.sizes[0])


def suits(geometry: Geometry, by_position: bool) -> bool:
    """For sliding windows that overlap. Each column costs a pass over the plane, so there must be few."""
    if len(geometry.batch) != 1 or len(geometry.spatial) != 2:
        return False
    (side, row), size = geometry.spatial, geometry.arrays.sizes[0]
    area, most = side.results * row.results, 7 if row.windows.size > 2 else 4
    if area > _LARGEST_PLANE or row.windows.stride > 1 or row.windows.outputs > most:
        return False
    if (side.index_step, row.index_step) != (row.results if by_position else row.windows.size, 1):
        return False
    is_whole = all(axis.results == axis.windows.length and axis.windows.gap == 1 for axis in (side, row))
    return is_whole and (geometry.fastest.image, side.image, row.image) == (
        area * size,
        row.results * size,
        size,
    )


def plan(geometry: Geometry, shares: Shares) -> Step:
    arrays, planes = geometry.arrays, geometry.fastest
    area = planes.image // arrays.sizes[0]
    count = even_part(planes.results, _TASK // area)
    lanes = fitting_lanes(count * area, target().lanes(shares.dtype))
    return scatter_columns(
        Work(-(-planes.results // count), arrays.nbytes + arrays.pooled.start.size * FOLLOWING_COST),
        arrays,
        shares,
        [planes.compiled(), *(compiled_pattern(axis, shares) for axis in geometry.spatial)],
        count,
        *[Scratch((count * area + lanes) * shares.dtype.itemsize)] * 2,
        lanes=lanes,
    )
