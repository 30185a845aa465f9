"""Pooling with small windows that overlap, as straight code that shares the work of neighbouring windows.

With vectors along channels, the outputs of two rows share their loads. With vectors along the row, a `Strip`
rolls down a band of rows, and keeps in registers what the next window needs of the rows that it has read.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._cpu.pool.arrays import Array, Arrays
from stridewise._cpu.pool.axes import NO_AXIS, Axis, dot, each_in, each_place
from stridewise._cpu.pool.channels import SLAB_BYTES
from stridewise._cpu.pool.formulas import Average, Maximum
from stridewise._cpu.pool.geometry import Geometry, even_part
from stridewise._cpu.pool.reducers import Reducer, State, Sum, kept_if
from stridewise._cpu.pool.strips import LEAST_ROOM, Extent, Strip, padding_of, room_of, strips
from stridewise._cpu.pool.windows import Sliding
from stridewise._geometry.spec import Shape
from stridewise._jit import (
    CACHE_LINE,
    Int,
    Step,
    Tasks,
    Value,
    Var,
    Work,
    clamp,
    fitting_lanes,
    kernel,
    known_if,
    loop,
    maximum,
    minimum,
    select,
    target,
)
from stridewise._jit.barrier import anchored
from stridewise._runtime.machine import PAGE, SECOND_CACHE_BYTES

_LONGEST = 7  # side of a window
_MOST_ROLLED, _MOST_LOADED, _MOST_SUMMED = 49, 27, 9  # places: along the row, along channels, and in a sum
_ROW_BYTES = _BAND_BYTES = 16384
_LEAST_ROWS, _MOST_PIXELS = 8, 128  # of a band

Line: TypeAlias = tuple[Shape, int]  # spots on the axes of a cell, and one on that of its strip


class _Cell(NamedTuple):
    """The outputs from a `corner`, with only one along the last axis."""

    axes: Sequence[Axis]
    extents: Sequence[Extent]
    corner: Sequence[Any]
    follows: bool = False  # another cell, which has looked for NaN in the spots that they share

    def real(self, n: int, spot: int) -> Any:
        """The nearest spot on the nth axis that is not padding."""
        windows, (outputs, before, after) = self.axes[n].windows, self.extents[n]
        start = windows.start(self.corner[n])
        real = maximum(spot, -start) if spot < before else spot
        return (
            minimum(real, windows.length - 1 - start) if spot >= windows.most_read(outputs) - after else real
        )

    def is_new(self, n: int, spot: int) -> bool:
        """Whether it lies past the windows of the cell before this one."""
        return spot >= self.axes[n].windows.size - self.axes[n].windows.stride

    def band(self, stop: Int, leading: int, is_sum: bool = False) -> Iterator[_Cell]:
        """Up to `stop` on the last axis. Past `leading` ones, those without padding get plainer code."""
        (*outer, last), (*corner, start) = self.axes, self.corner
        low = clamp(last.windows.reaching(-1, 0)[1], start + leading, stop)
        high = clamp(last.windows.reaching(last.windows.length, 0)[0], low, stop)
        extents = [*self.extents[:-1], Extent(1)]
        for n, (axis, extent, at) in enumerate(zip(outer, self.extents, corner) if is_sum else ()):
            if extent.before:  # on this axis too, it would cost a sum some masks
                first, end = axis.windows.read_by(at, at + extent.outputs)
                high = select((first >= 0) & (end <= axis.windows.length), high, low)
                outer[n], extents[n] = axis.interior, Extent(extent.outputs)
        for turn in loop(2):
            for at in loop(select(turn == 0, start, high), select(turn == 0, low, stop)):
                yield self._replace(corner=[*corner, at])
            for at in loop(select(turn == 0, low, high), high):
                yield _Cell([*outer, last.interior], extents, [*corner, at], follows=True)


class _Windows:
    """Those of a cell and a strip. Each load and each join is traced once, and `known` lines not at all."""

    def __init__(
        self, image: Array, reducer: Reducer, cell: _Cell, strip: Strip, known: dict[Line, State]
    ) -> None:
        self.image, self.reducer, self.cell, self.strip, self.known = image, reducer, cell, strip, known
        self.row, self.joined = functools.cache(self._row), functools.cache(self._joined)
        self.reduced = functools.cache(self._reduced)
        self.probes: list[Value] = []
        # The axes from the innermost. A sum has the last spatial axis outermost, as `STRANDS` says.
        self.nest = list(range(len(cell.axes)))[::-1]
        self.is_strip_last = isinstance(reducer, Sum) and strip.axis.is_pooled
        if isinstance(reducer, Sum) and not strip.axis.is_pooled:
            self.nest = [*self.nest[1:], self.nest[0]]

    def _row(self, spots: Shape) -> dict[int, State]:
        """The strip's loads."""
        cell, image, (along, first, (lanes, _, _)) = self.cell, self.image, self.strip
        *outer, last = [
            (axis.windows.start(at) + cell.real(n, spots[n])) * axis.image
            for n, (axis, at) in enumerate(zip(cell.axes, cell.corner))
        ]
        last += along.windows.start(first) * along.image
        if along.is_pooled:
            start = anchored(image.start + sum(outer) + last)
        else:
            start = anchored(image.start + sum(outer)) + anchored(last)
            if all(itertools.starmap(cell.is_new, enumerate(spots))):
                image._replace(start=start).prefetch(0, lanes)
        loads, covered = self.strip.loads, 0
        found = {at: self.reducer.of((start + at * along.image).load(image.dtype, lanes)) for at in loads}
        if cell.is_new(-1, spots[-1]) or not cell.follows:
            for at, later in zip(loads, [*loads[1:], math.inf]):
                if later > covered:  # the fewest vectors that hold all elements
                    self.probes.append(found[at][0])
                    covered = at + lanes
        return found

    def _reduced(self, depth: int, place: Shape, at: int) -> State:
        """Along the first `depth` axes of the nest. On those, `place` counts outputs, and elsewhere spots."""
        if not depth:
            row = self.row(place)
            return row[at] if self.is_strip_last else self.strip.reduced(self.reducer, row)
        n = self.nest[depth - 1]
        axis, size, stride = (
            self.cell.axes[n],
            self.cell.axes[n].windows.size,
            self.cell.axes[n].windows.stride,
        )
        start, joined = place[n] * stride, functools.partial(self.joined, depth - 1, _with(place, n, 0), at)
        if isinstance(self.reducer, Sum) or size - stride < 2 or self.cell.extents[n].outputs == 1:
            return joined(start, start + size)
        cut = size - stride if place[n] else stride  # so that two outputs join their common spots only once
        earlier, later = joined(start, start + cut), joined(start + cut, start + size)
        return self.reducer.join(earlier, self.reducer.moved(later, [axis], [cut]))

    def _joined(self, depth: int, place: Shape, at: int, start: int, stop: int) -> State:
        """The spots from `start` to `stop` on the next axis of the nest."""
        n = self.nest[depth]
        if stop == start + 1:
            return self.spot(depth, _with(place, n, start), at)
        earlier, last = (
            self.joined(depth, place, at, start, stop - 1),
            self.joined(depth, place, at, stop - 1, stop),
        )
        return self.reducer.join(earlier, self.reducer.moved(last, [self.cell.axes[n]], [stop - 1 - start]))

    def spot(self, depth: int, place: Shape, at: int) -> State:
        """One on the next axis of the nest, which may be padding."""
        if not depth and (place, at) in self.known:
            return self.known[place, at]
        n, state = self.nest[depth], self.reduced(depth, place, at)
        real = self.cell.real(n, place[n])
        if isinstance(self.reducer, Sum) and isinstance(real, Value):
            return tuple(kept_if(real == place[n], part) for part in state)
        if place[n] < self.cell.extents[n].before:  # a later copy never wins, so its code does not matter
            return self.reducer.moved(state, [self.cell.axes[n]], [real - place[n]])
        return state

    def shared_lines(self) -> list[Line]:
        """With the cell before this one."""
        *outer, last = (axis.windows for axis in self.cell.axes)
        places = itertools.product(*(range(each.size) for each in outer), range(last.size - last.stride))
        return list(itertools.product(places, self.strip.loads if self.is_strip_last else [0]))

    def window(self, outputs: Shape) -> State:
        state = functools.partial(self.reduced, len(outputs), outputs)
        if not self.is_strip_last:
            return self.strip.in_order(self.reducer, state(0))
        columns = {at: state(at) for at in self.strip.loads}
        return self.strip.in_order(self.reducer, self.strip.reduced(self.reducer, columns))


def _with(place: Shape, n: int, value: int) -> Shape:
    return (*place[:n], value, *place[n + 1 :])


def _write(
    arrays: Arrays,
    formula: Maximum | Average,
    reducer: Reducer,
    cell: _Cell,
    strip: Strip,
    known: dict[Line, State],
) -> _Windows:
    windows, axes = _Windows(arrays.image, reducer.plain, cell, strip, known), [*cell.axes, strip.axis]
    for numbers in itertools.product(*(range(extent.outputs) for extent in cell.extents)):
        outputs = list(map(operator.add, cell.corner, numbers))
        each_lane = [*outputs, strip.axis.lanes_from(strip.first, range(strip.extent.outputs))]
        results = formula.results(windows.window(numbers), axes, each_lane)
        arrays.store_pooled(results, axes, [*outputs, strip.first])
    reducer.probe(windows.probes)
    return windows


def _roll(
    arrays: Arrays,
    formula: Maximum | Average,
    reducer: Reducer,
    top: _Cell,
    stop: Int,
    along: Iterator[Strip],
) -> None:
    """Each strip down a band. Meanwhile the next band is prefetched, in the order of its addresses."""
    last, nexts = top.axes[-1].windows, [*top.corner[:-1], stop]
    reads = [*(a.windows.start(at) for a, at in zip(top.axes, nexts[:-1])), last.read_by(0, stop)[1]]
    ahead = [Var(dot(nexts if n else reads, [axis.strides[n] for axis in top.axes])) for n in range(3)]
    plain = Arrays._make(array and array._replace(ahead=None) for array in arrays)
    for strip in along:
        windows = _Windows(arrays.image, reducer.plain, top, strip, {})
        held = {line: list(map(Var, windows.spot(0, *line))) for line in windows.shared_lines()}
        reducer.probe(windows.probes)
        for cell in top.band(stop, leading=0):
            for n, (array, offset) in enumerate(zip(filter(None, arrays), ahead)):
                elements = strip.extent.outputs * (1 if n else last.stride * strip.axis.windows.stride)
                array.prefetch(offset.value, elements, write=n > 0)
                offset.value += elements * array.dtype.itemsize
            known = {line: tuple(each.value for each in parts) for line, parts in held.items()}
            windows = _write(plain, formula, reducer, cell, strip, known)
            for ((*outer, spot), at), parts in held.items():
                for each, part in zip(parts, windows.spot(0, (*outer, spot + last.stride), at)):
                    each.value = part


@kernel
def pool_stencil(
    tasks: Tasks,
    arrays: Arrays,
    formula: Maximum | Average,
    axes: Sequence[Axis],
    along: Axis,
    counts: Sequence[Int],
    band: Int,
    tile: Int,
    *,
    extents: tuple[Extent, ...],
    vector: Extent,
) -> None:
    """A task is a band of cells on the last of `axes`, for a tile of the axis that vectors lie `along`."""
    for *numbers, which_band, part in each_place(counts, tasks):
        corner = [
            minimum(n * extent.outputs, a.results - extent.outputs)
            for n, a, extent in zip(numbers, axes, extents)
        ]
        start, stop = which_band * band, minimum((which_band + 1) * band, axes[-1].results)
        top, ends = (
            _Cell(axes, extents, [*corner, start]),
            (part * tile, minimum((part + 1) * tile, along.results)),
        )
        cells: Iterator[_Cell]
        for reducer in formula.attempts(vector.outputs, in_order=True):
            if reducer.is_rare:
                box = [*((at, at + extent.outputs) for at, extent in zip(corner, extents)), (start, stop)]
                cells = (
                    _Cell(axes, [extent._replace(outputs=1) for extent in extents], at) for at in each_in(box)
                )
            elif along.is_pooled:
                _roll(arrays, formula, reducer, top, stop, strips(along, vector, *ends))
                continue
            else:
                cells = top.band(stop, leading=1, is_sum=isinstance(formula, Average))
            for cell in cells:
                for strip in strips(along, vector, *ends):
                    _write(arrays, formula, reducer, cell, strip, {})


def _collide(pitch: int) -> bool:
    """Whether lines that lie so far apart evict each other from the first cache."""
    return abs(pitch) > PAGE // 4 and (pitch + 16) % (PAGE // 2) <= 32


def suits(geometry: Geometry, formula: Maximum | Average) -> bool:
    windows, row = [axis.windows for axis in geometry.spatial], geometry.row
    if not all(isinstance(each, Sliding) and each.gap == 1 and each.size <= _LONGEST for each in windows):
        return False
    places, is_sum = math.prod(each.size for each in windows), isinstance(formula, Average)
    if geometry.readers == 1 or any(each.stride > _LONGEST for each in windows):
        return False
    if geometry.has_channels:
        most = _MOST_SUMMED if is_sum and row.windows.stride == 1 else _MOST_LOADED
        return geometry.fastest.strides == geometry.arrays.sizes and places <= most
    if (
        geometry.interleaved != 1
        or row is not geometry.spatial[-1]
        or places > (_MOST_SUMMED if is_sum else _MOST_ROLLED)
    ):
        return False
    if row.windows.length * row.image > _ROW_BYTES or any(_collide(a.image) for a in geometry.sides[-1:]):
        return False
    is_short = (
        row.windows.stride <= minimum(row.windows.size, 2)
        and max(padding_of(row.windows)) <= formula.register
    )
    return is_short and room_of(row.windows) >= LEAST_ROOM


def plan(geometry: Geometry, formula: Maximum | Average) -> Step:
    arrays, size, register = geometry.arrays, geometry.arrays.sizes[0], formula.register
    axes = [*geometry.batch, *geometry.spatial]
    along = axes.pop(len(geometry.batch) - 1 if geometry.has_channels else -1)
    axes = axes or [NO_AXIS]
    extents, last = (
        [Extent(1, *[max(padding_of(a.windows))] * 2) if a.is_pooled else Extent(1) for a in axes],
        axes[-1],
    )
    if along.is_pooled:
        vector, tile = (
            Extent(fitting_lanes(room_of(along.windows), register), *padding_of(along.windows)),
            along.results,
        )
        band = maximum(_BAND_BYTES // (along.windows.length * last.windows.stride * size), _LEAST_ROWS)
        arrays = arrays.tuned(
            backward=False, ahead=0, reads=arrays.image.start.nbytes > 2 * SECOND_CACHE_BYTES
        )
    else:
        wide = min(2 * register, max(CACHE_LINE // size, register))  # only whole cache lines can stream
        vector = Extent(wide if along.results % wide == 0 else fitting_lanes(along.results, register))
        tile, band = SLAB_BYTES // size, _MOST_PIXELS
        # Values and indices for two whole rows are too many streams at once.
        arrays = arrays.tuned(backward=False, streams=not formula.has_pairs or last.windows.stride > 1)
        may_share = len(axes) > 1 and axes[-2].windows.most_readers > 1 and axes[-2].results > 1
        if may_share and not _collide(last.image):
            extents[-2] = extents[-2]._replace(outputs=2)
    if isinstance(formula, Average) and not target().has_masks and geometry.taps % 2:
        formula = formula._replace(factor=formula.factor or 1)  # the divider is idle, so it divides
    band = even_part(last.results, band)
    lengths = [*(extent.outputs for extent in extents[:-1]), band, tile]
    counts = [-(-axis.results // n) for axis, n in zip([*axes, along], lengths)]
    return pool_stencil(
        Work(math.prod(counts), geometry.cost(geometry.taps // 2)),
        arrays,
        formula,
        [axis.unclipped.compiled("size", "stride") for axis in axes],
        along.unclipped.compiled("size", "stride", sizes=arrays.sizes),
        [known_if(count, 1) for count in counts],
        band,
        tile,
        extents=tuple(extents),
        vector=vector,
    )
