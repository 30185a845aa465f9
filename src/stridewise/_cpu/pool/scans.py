"""Reductions across rows that cost the same for any window: the method of van Herk, and of Gil and Werman.

The results along an axis are cut into *segments*, whose windows all hold one position, the *pivot*. Running
totals go away from it in both directions, and each window is a total from below joined to one from above.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._cpu.pool.axes import Axis, Box, dot, each_in
from stridewise._cpu.pool.reducers import Reducer, State, repeated, usual_counts
from stridewise._cpu.pool.vectors import Vector
from stridewise._cpu.pool.windows import Run
from stridewise._jit import Int, Var, loop, maximum, minimum

Source: TypeAlias = Callable[[Sequence[Int], Vector], State]  # at places on the outer axes, and in the row


class Buffer(NamedTuple):
    """Scratch for a box of rows."""

    parts: Sequence[Any]  # an array for each part of a state
    pitches: Sequence[Any]  # in elements, for each outer axis


class Rows(NamedTuple):
    """A box of rows of sources."""

    box: Box
    vectors: Callable[[], Iterator[Vector]]  # along a row
    element: Callable[[Vector], Int]  # where one lies in a row of scratch
    lanes: int

    def _offset(self, buffer: Buffer, places: Sequence[Int], vector: Vector) -> Any:
        within = [at - start for at, (start, _) in zip(places, self.box)]
        return dot(within, buffer.pitches) + self.element(vector)

    def load(self, reducer: Reducer, buffer: Buffer, places: Sequence[Int], vector: Vector) -> State:
        return reducer.load(buffer.parts, self._offset(buffer, places, vector), self.lanes)

    def store(
        self, reducer: Reducer, buffer: Buffer, places: Sequence[Int], row: Callable[[Vector], State]
    ) -> None:
        for vector in self.vectors():
            reducer.store(buffer.parts, self._offset(buffer, places, vector), row(vector))


def kept(rows: Rows, reducer: Reducer, source: Source, buffer: Buffer) -> Source:
    """The same sources, worked out once."""
    for places in each_in(rows.box):
        rows.store(reducer, buffer, places, functools.partial(source, places))
    return functools.partial(rows.load, reducer, buffer)


def scanned(
    rows: Rows, reducer: Reducer, source: Source, axis: Axis, n: int, end: Int, buffers: Sequence[Buffer]
) -> Source:
    """The sources reduced along `axis`, the nth. Its results in the box lie in one segment, up to `end`."""
    (start, stop), plain, apart = rows.box[n], reducer.plain, axis.windows.reader_gap

    def numbered(state: State, run: Run, position: Int, sign: int = 1) -> State:
        """A total serves many windows, so its codes count from the start of the axis."""
        return plain.moved(state, [axis], [sign * (position // run.gap)])

    def scan(places: list[Int], buffer: Buffer, is_rising: bool) -> None:
        def at(place: Int) -> list[Int]:
            return [*places[:n], place, *places[n + 1 :]]

        def extended(earlier: Int, more: Run, vector: Vector) -> State:
            def add(total: State, tap: Int) -> State:
                position = more.at(tap if is_rising else more.count - 1 - tap)
                term = numbered(reducer.checked(source(at(position), vector)), more, position)
                return plain.join(total, term) if is_rising else plain.join(term, total)

            return repeated(more.count, add, rows.load(plain, buffer, at(earlier), vector))

        first, count = places[n], (stop - 1 - places[n]) // apart + 1
        pivot = axis.reads(first + (end - 1 - first) // apart * apart)
        rows.store(plain, buffer, at(stop), lambda _: numbered(plain.empty(rows.lanes), pivot, pivot.first))
        edge, earlier = Var(pivot.first), Var(stop)  # the totals start from that spare row
        for number in loop(count):
            result = first + (number if is_rising else count - 1 - number) * apart
            run = axis.reads(result)
            low = maximum(run.first, edge.value) if is_rising else run.first
            high = run.at(run.count) if is_rising else minimum(run.at(run.count), edge.value)
            more = Run(low, (high - low) // run.gap, run.gap, usual=None if reducer.is_rare else 1)
            for (taps,) in usual_counts([more]):
                total = functools.partial(extended, earlier.value, more._replace(count=taps))
                rows.store(plain, buffer, at(result), total)
            edge.value = maximum(edge.value, high) if is_rising else minimum(edge.value, low)
            earlier.value = result

    def window(places: Sequence[Int], vector: Vector) -> State:
        run = axis.reads(places[n])
        below, above = (rows.load(plain, each, places, vector) for each in buffers)
        return numbered(plain.join(below, above), run, run.first, -1)

    for places in each_in([*rows.box[:n], (start, minimum(start + apart, stop)), *rows.box[n + 1 :]]):
        scan(places, buffers[0], is_rising=False)
        scan(places, buffers[1], is_rising=True)
    return window
