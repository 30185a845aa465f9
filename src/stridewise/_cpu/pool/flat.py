"""The gradient of a maximum whose windows move by one and leave the shape as it is, as one long row.

If all arrays lie alike, tap t of every window is a fixed number of elements from that window's output. So an
element takes its shares from fixed distances in memory. Those that cross the end of a row or of a plane meet
windows whose tap t is padding, which no index names. So only the two ends of the whole array need care.
"""

from __future__ import annotations

from collections.abc import Sequence

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import Axis, dot
from stridewise._cpu.pool.cells import Shares, compiled_pattern, load_code
from stridewise._cpu.pool.formulas import Numbering, finished
from stridewise._cpu.pool.geometry import Geometry
from stridewise._cpu.pool.reducers import State, Sum
from stridewise._cpu.pool.windows import narrowed
from stridewise._jit import (
    Int,
    Step,
    Tasks,
    Value,
    Work,
    clamp,
    kernel,
    known_if,
    loop,
    maximum,
    select,
)

_TASK = 4096  # elements
_LEAST_REACHES = 512  # in the array, since its ends are done one element at a time


@kernel
def spread_flat(
    tasks: Tasks,
    arrays: Arrays,
    shares: Shares,
    axes: Sequence[Axis],
    length: Value,
    reach: Value,
    *,
    lanes: int,
) -> None:
    """The axes' strides count elements. No tap is further than `reach` from its output."""
    rule, (size, _, index_size) = shares.rule, arrays.sizes
    assert isinstance(rule, Numbering)
    strides, sizes = [axis.image for axis in axes], [axis.windows.size for axis in axes]
    before = dot([axis.windows.before for axis in axes], strides)

    def write(at: Int, lanes: int, is_inside: bool) -> None:
        def share(*turns: int) -> State:
            """Sums nest as those of `cells` do: the last axis outermost, and the earliest window first."""
            taps = [n - 1 - turn for n, turn in zip(sizes, reversed(turns))]
            output = at + before - dot([tap * axis.windows.gap for tap, axis in zip(taps, axes)], strides)
            read = output if is_inside else clamp(output, 0, length - 1)
            value = arrays.pooled.load(read * size, lanes, size).to(shares.dtype)
            index = load_code(arrays, rule, read * index_size, lanes, index_size)
            is_named = index == narrowed(dot(taps, map(rule.weight, axes)), rule.code)
            return (select(is_named if is_inside else is_named & (read == output), value, 0),)

        (total,) = Sum(shares.dtype).fold(lanes, sizes[::-1], share)
        arrays.image.store(at * size, finished(total, overlaps=True), size)

    for task in tasks:
        start = task * _TASK
        stop = select(start + 2 * _TASK > length, length, start + _TASK)
        low, high = clamp(reach, start, stop), clamp(length - reach, start, stop)
        high = low + (high - low) // lanes * lanes
        for at in loop(low, high, lanes):
            write(at, lanes, is_inside=True)
        for at in loop(start, stop - (high - low)):
            write(select(at < low, at, at + high - low), 1, is_inside=False)


def _reach(geometry: Geometry) -> int:
    furthest = [maximum(a.windows.before, a.windows.span - 1 - a.windows.before) for a in geometry.spatial]
    return dot(furthest, [axis.image for axis in geometry.spatial]) // geometry.arrays.sizes[0]


def suits(geometry: Geometry) -> bool:
    """For sliding windows, and indices that are not positions."""
    image, pooled = geometry.arrays.image.start, geometry.arrays.pooled.start
    if geometry.has_channels or image.shape != pooled.shape:
        return False
    inside = 1  # elements
    for axis in sorted([*geometry.batch, *geometry.spatial], key=lambda axis: axis.image):
        is_dense = axis.strides == tuple([inside * size for size in geometry.arrays.sizes])
        windows = axis.windows  # in one that is longer than its axis, two taps may lie at one distance
        if not (is_dense and windows.stride == 1 and windows.span <= windows.length == axis.results):
            return False
        inside *= axis.results
    return image.size >= _LEAST_REACHES * _reach(geometry)


def plan(geometry: Geometry, shares: Shares) -> Step:
    arrays, length = geometry.arrays, geometry.arrays.image.start.size
    axes = [axis._replace(image=axis.image // arrays.sizes[0]) for axis in geometry.spatial]
    return spread_flat(
        Work(maximum(length // _TASK, 1), geometry.cost(geometry.taps)),
        arrays,
        shares,
        [compiled_pattern(axis, shares)._replace(image=known_if(axis.image, 1)) for axis in axes],
        length,
        _reach(geometry),
        lanes=shares.register,
    )
