"""The kernels of fold and of its gradient. Each stretch of the image visits the taps that read it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from stridewise._cpu.patches.nest import Loop, nest, tile_bounds
from stridewise._cpu.patches.reach import InverseWindow, all_taps
from stridewise._cpu.patches.sweeps import AlongGrid, AlongPatches, LinePiece, Sweep, Term, unweave, weave
from stridewise._geometry.sums import Sums, Total
from stridewise._jit import DType, Pointer, Tasks, Value, constant, i64, kernel, select
from stridewise._jit.barrier import anchored


class TapSearch(NamedTuple):
    """Where a stretch's taps lie: `sweep` finds them along the lanes, `reaches` along the other axes."""

    reaches: list[InverseWindow]
    sweep: Sweep
    weights: Any

    def of(self, stretch: Stretch, wide: DType) -> Iterator[tuple[Term, Pointer, Value | None]]:
        """Each term, where its line starts, and its weights if there are any."""
        for offset, place in all_taps(self.reaches, stretch.elements):
            origin = anchored(stretch.patches + offset)
            for term in self.sweep.terms(stretch.number, stretch.lanes):
                if self.weights is None:
                    weight = None
                elif isinstance(self.sweep, AlongPatches):
                    weight = term.line._replace(step=wide.itemsize).load(self.weights + place, wide)
                else:
                    weight = select(term.line.mask, (self.weights + place).item(wide, term.place), 0)
                yield term, origin + term.offset, weight


class Stretch(NamedTuple):
    image: Pointer  # its row
    patches: Pointer
    elements: list[Value]  # along the axes of `TapSearch.reaches`
    number: Value
    lanes: int


class ImageRow(NamedTuple):
    """Of the image, along the lanes."""

    length: Any
    step: Any

    def lines(self, stretch: Stretch, vectors: int) -> list[LinePiece]:
        first = stretch.number * vectors * stretch.lanes
        return [
            LinePiece(first + at * stretch.lanes, stretch.lanes, self.length, self.step)
            for at in range(vectors)
        ]


def stretches(
    tasks: Tasks, image: Pointer, patches: Pointer, loops: list[Loop], axes: int, lanes: int
) -> Iterator[Stretch]:
    """The last loop counts a row's stretches."""
    for task in tasks:
        is_single = isinstance(loops[-1].length, int)  # then the masks are the same throughout
        for indices in nest(tile_bounds(task, loops[:-1] if is_single else loops)):
            number = constant(0, i64) if is_single else indices.pop()
            row, origin = image, patches
            elements: list[Any] = [constant(0, number.dtype)] * axes
            for each, index in zip(loops, indices):
                row += index * each.image
                if each.axis is None:
                    origin += index * each.patches
                else:
                    elements[each.axis] = index
            yield Stretch(row, origin, elements, number, lanes)


def _zeros(taps: TapSearch, sums: Sums, lanes: int) -> list[Total]:
    return [Total(constant(0, sums.dtype, lanes), sums.compensated) for _ in range(taps.sweep.vectors)]


def _counted(term: Term, weight: Value | None, wide: DType) -> Value:
    return select(term.line.mask, constant(1, wide), 0) if weight is None else weight


@kernel
def gather(
    tasks: Tasks,
    image: Pointer,
    patches: Pointer,
    loops: list[Loop],
    row: ImageRow,
    taps: TapSearch,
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
    for stretch in stretches(tasks, image, patches, loops, len(taps.reaches), lanes):
        summed, totals = _zeros(taps, sums, lanes), _zeros(taps, sums, lanes)
        for term, start, weight in taps.of(stretch, wide):
            term.line.prefetch(start, term.ahead)
            if dense_bytes is None:
                values = term.line.load(start, dtype).to(wide)
            else:
                values = term.line.load_within(start, dtype, patches, dense_bytes).to(wide)
            summed[term.vector].add(values if weight is None else select(weight != 0, weight * values, 0))
            totals[term.vector].add(_counted(term, weight, wide))
        if fill is None:
            results = [each.value.to(dtype) for each in summed]
        else:
            results = [
                select(total.value == 0, fill.load(dtype), (each.value / total.value).to(dtype))
                for each, total in zip(summed, totals)
            ]
        results = weave(results) if isinstance(taps.sweep, AlongGrid) else results
        for line, result in zip(row.lines(stretch, len(results)), results):
            if is_far and isinstance(line.step, int):
                (stretch.image + line.at * line.step).will_write()
            line.store_start(stretch.image, result, dtype)


@kernel
def spread(
    tasks: Tasks,
    image: Pointer,
    patches: Pointer,
    loops: list[Loop],
    row: ImageRow,
    taps: TapSearch,
    counted: TapSearch | None,
    *,
    dtype: DType,
    sums: Sums,
    lanes: int,
) -> None:
    """Each tap gets its element times its weight; with `counted`, over the total weight of those taps.

    Taps just past the end of a row may get zero.
    """
    wide = sums.dtype
    for stretch in stretches(tasks, image, patches, loops, len(taps.reaches), lanes):
        lines = row.lines(stretch, taps.sweep.vectors)
        shares, covered = (
            [line.load(stretch.image, dtype).to(wide) for line in lines],
            [line.mask for line in lines],
        )
        if isinstance(taps.sweep, AlongGrid):
            shares, covered = unweave(shares), unweave(covered)
        if counted is not None:
            totals = _zeros(taps, sums, lanes)
            for term, _, weight in counted.of(stretch, wide):
                totals[term.vector].add(_counted(term, weight, wide))
            covered = [real & (total.value != 0) for real, total in zip(covered, totals)]
            shares = [
                select(real, share / total.value, 0) for real, share, total in zip(covered, shares, totals)
            ]
        for term, start, weight in taps.of(stretch, wide):
            term.line.prefetch(start, term.ahead)
            share = shares[term.vector]
            if weight is not None:
                share = select((weight != 0) & covered[term.vector], share * weight, 0)
            term.line.store(start, share.to(dtype), dtype)
