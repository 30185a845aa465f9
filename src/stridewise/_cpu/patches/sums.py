"""The kernels of fold and of its gradient. Each chunk of the image visits the taps that read it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from stridewise._cpu.patches.nest import Loop, nest, tile_bounds
from stridewise._cpu.patches.reach import InverseWindow, all_taps
from stridewise._cpu.patches.sweeps import AlongGrid, AlongPatches, Line, Part, Sweep, unweave, weave
from stridewise._geometry.sums import Sums, Total
from stridewise._jit import DType, Pointer, Tasks, Value, constant, kernel, select
from stridewise._jit.barrier import anchored


class Taps(NamedTuple):
    """Where a chunk's taps lie: `sweep` finds them along the lanes, `reaches` along the other axes."""

    reaches: list[InverseWindow]
    sweep: Sweep
    weights: Any

    def of(self, chunk: Chunk, wide: DType) -> Iterator[tuple[Part, Pointer, Value | None]]:
        """Each part, where its line starts, and its weights if there are any."""
        for offset, place in all_taps(self.reaches, chunk.elements):
            origin = anchored(chunk.patches + offset)
            for part in self.sweep.parts(chunk.number, chunk.lanes):
                if self.weights is None:
                    weight = None
                elif isinstance(self.sweep, AlongPatches):
                    weight = part.line._replace(step=wide.itemsize).load(self.weights + place, wide)
                else:
                    weight = select(part.line.mask, (self.weights + place).item(wide, part.place), 0)
                yield part, origin + part.offset, weight


class Chunk(NamedTuple):
    image: Pointer  # its row
    patches: Pointer
    elements: list[Value]  # along the axes of `Taps.reaches`
    number: Value
    lanes: int


class Row(NamedTuple):
    """Of the image, along the lanes."""

    length: Any
    step: Any

    def lines(self, chunk: Chunk, vectors: int) -> list[Line]:
        first = chunk.number * vectors * chunk.lanes
        return [Line(first + at * chunk.lanes, chunk.lanes, self.length, self.step) for at in range(vectors)]


def _chunks(
    tasks: Tasks, image: Pointer, patches: Pointer, loops: list[Loop], axes: int, lanes: int
) -> Iterator[Chunk]:
    """The last loop counts a row's chunks."""
    for task in tasks:
        for *indices, number in nest(tile_bounds(task, loops)):
            row, origin = image, patches
            elements: list[Any] = [constant(0, number.dtype)] * axes
            for each, index in zip(loops, indices):
                row += index * each.image
                if each.axis is None:
                    origin += index * each.patches
                else:
                    elements[each.axis] = index
            yield Chunk(row, origin, elements, number, lanes)


def _zeros(taps: Taps, sums: Sums, lanes: int) -> list[Total]:
    return [Total(constant(0, sums.dtype, lanes), sums.compensated) for _ in range(taps.sweep.vectors)]


def _counted(part: Part, weight: Value | None, wide: DType) -> Value:
    return select(part.line.mask, constant(1, wide), 0) if weight is None else weight


@kernel
def gather(
    tasks: Tasks,
    image: Pointer,
    patches: Pointer,
    loops: list[Loop],
    row: Row,
    taps: Taps,
    fill: Pointer | None,
    dense_bytes: Value | None,
    *,
    dtype: DType,
    sums: Sums,
    lanes: int,
    is_far: bool,
) -> None:
    """The sum of each element's taps; with `fill`, their mean."""
    wide = sums.dtype
    for chunk in _chunks(tasks, image, patches, loops, len(taps.reaches), lanes):
        summed, totals = _zeros(taps, sums, lanes), _zeros(taps, sums, lanes)
        for part, start, weight in taps.of(chunk, wide):
            part.line.prefetch(start, part.ahead)
            if dense_bytes is None:
                values = part.line.load(start, dtype).to(wide)
            else:
                values = part.line.load_within(start, dtype, patches, dense_bytes).to(wide)
            summed[part.vector].add(values if weight is None else select(weight != 0, weight * values, 0))
            totals[part.vector].add(_counted(part, weight, wide))
        if fill is None:
            results = [each.value.to(dtype) for each in summed]
        else:
            results = [
                select(total.value == 0, fill.load(dtype), (each.value / total.value).to(dtype))
                for each, total in zip(summed, totals)
            ]
        results = weave(results) if isinstance(taps.sweep, AlongGrid) else results
        for line, result in zip(row.lines(chunk, len(results)), results):
            if is_far and isinstance(line.step, int):
                (chunk.image + line.at * line.step).will_write()
            line.store(chunk.image, result, dtype)


@kernel
def spread(
    tasks: Tasks,
    image: Pointer,
    patches: Pointer,
    loops: list[Loop],
    row: Row,
    taps: Taps,
    counted: Taps | None,
    *,
    dtype: DType,
    sums: Sums,
    lanes: int,
) -> None:
    """Each tap gets its element times its weight; with `counted`, over the total weight of those taps.

    Taps just past the end of a row may get zero.
    """
    wide = sums.dtype
    for chunk in _chunks(tasks, image, patches, loops, len(taps.reaches), lanes):
        lines = row.lines(chunk, taps.sweep.vectors)
        shares, covered = (
            [line.load(chunk.image, dtype).to(wide) for line in lines],
            [line.mask for line in lines],
        )
        if isinstance(taps.sweep, AlongGrid):
            shares, covered = unweave(shares), unweave(covered)
        if counted is not None:
            totals = _zeros(taps, sums, lanes)
            for part, _, weight in counted.of(chunk, wide):
                totals[part.vector].add(_counted(part, weight, wide))
            covered = [real & (total.value != 0) for real, total in zip(covered, totals)]
            shares = [
                select(real, share / total.value, 0) for real, share, total in zip(covered, shares, totals)
            ]
        for part, start, weight in taps.of(chunk, wide):
            part.line.prefetch(start, part.ahead)
            share = shares[part.vector]
            if weight is not None:
                share = select((weight != 0) & covered[part.vector], share * weight, 0)
            part.line.store(start, share.to(dtype), dtype)
