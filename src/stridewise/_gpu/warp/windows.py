"""From an output to the windows that it reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._geometry.warps import windows
from stridewise._geometry.warps.coordinates import Coordinates, Matrix, project
from stridewise._geometry.warps.jets import Jet, Language, moving
from stridewise._geometry.warps.sampling import Taps
from stridewise._gpu.cells import THREADS
from stridewise._gpu.job import Job
from stridewise._gpu.language.casts import convert, round_even
from stridewise._gpu.language.indices import (
    SECOND,
    Whole,
    coordinates,
    index_of,
    lanes,
    least,
    number,
    program,
    value_of,
)
from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.memory import Point, read, write
from stridewise._gpu.language.values import Mask, Value, constant, divide, fma, repeat, select
from stridewise._gpu.language.views import View
from stridewise._problems.warp import Warp

DOUBLE = np.dtype(np.float64)
_NARROW = 2**30  # lengths below this are safe in 32 bits


def language_of(kernel: Kernel) -> Language:
    def loop(count: int, step: Callable[..., Sequence[Value]], state: Sequence[Value]) -> Any:
        return repeat(count, lambda i, s: tuple(step(value_of(kernel, i, np.int32), s)), tuple(state), False)

    return Language(
        lambda value, dtype: constant(kernel, value, dtype),
        convert,
        Value.cast,
        select,
        Value.differs,
        fma,
        divide,
        lambda value: value.call("floor"),
        round_even,
        loop,
    )


def coordinates_of(
    kernel: Kernel, index: Whole, lengths: Sequence[int], role: str, small: int = 4
) -> list[Whole]:
    """Of a flat index in C order."""
    return coordinates(kernel, index, lengths[::-1], role, small)[::-1]


def each_thread(kernel: Kernel, lengths: Sequence[int]) -> tuple[list[Whole], Mask]:
    """Lay threads over a grid. A spare one has the last place, and a false mask."""
    count = math.prod(lengths)
    kernel.tile, kernel.programs = (1, THREADS), -(-count // THREADS)
    thread, last = (
        program(kernel) * THREADS + lanes(kernel, THREADS, SECOND),
        number(kernel, count - 1, small=-1),
    )
    return coordinates_of(kernel, least(thread, last, always=True), lengths, "grid"), thread <= last


def placed(shape: Sequence[int], *parts: tuple[Sequence[int], Sequence[Whole]]) -> Point:
    """The point with these coordinates on these axes, and 0 on the others."""
    found = {axis: at for axes, coordinates in parts for axis, at in zip(axes, coordinates, strict=True)}
    return tuple(found.get(axis, 0) for axis in range(len(shape)))


def fill_at(job: Job, kernel: Kernel, problem: Warp, x_point: Point) -> Value:
    fills = problem.fills
    bits = fills.view(f"i{fills.itemsize}")
    if len(fills) == 1 or problem.axes.channel is None:
        return constant(kernel, bits[0], bits.dtype).view(fills.dtype)
    table = kernel.once("fill", lambda: job.table(bits))
    return read(kernel, table, [x_point[problem.axes.channel]]).view(fills.dtype)


class Mapping:
    """The matrix or the points, at one sample of the batch."""

    def __init__(self, kernel: Kernel, problem: Warp, views: Sequence[View], sample: Sequence[Whole]) -> None:
        self.kernel, self.problem, self.views, self.language = kernel, problem, views, language_of(kernel)
        self._sample = [axis for _, _, axis in problem.axes.samples], sample
        self.lengths = self._jets(problem.lengths, "length", problem.point_dtype)
        if problem.axes.point_axes is None:
            rank, (rows, columns) = len(problem.lengths), problem.mapping_shape[-2:]
            zero = self.language.jet(constant(kernel, 0, DOUBLE))
            self.given = [
                [self._read((i, j)) if j < columns else zero for j in range(rank + 1)] for i in range(rows)
            ]
            self.sizes = self._jets(problem.sizes, "size", DOUBLE)
            self.matrix: Matrix = problem.coordinates.pixel_matrix(self.given, self.lengths, self.sizes)

    def _jets(self, numbers: Sequence[int], role: str, dtype: DType) -> list[Jet]:
        wholes = [number(self.kernel, n, (role, "whole", axis)) for axis, n in enumerate(numbers)]
        return [self.language.jet(value_of(self.kernel, whole, dtype)) for whole in wholes]

    def place(self, entry: Sequence[int], index: Sequence[Whole] = ()) -> Point:
        axes = self.problem.axes
        return placed(
            self.problem.mapping_shape, self._sample, (axes.entry_axes, entry), (axes.point_axes or (), index)
        )

    def _read(self, entry: Sequence[int], index: Sequence[Whole] = ()) -> Jet:
        values = [read(self.kernel, view, self.place(entry, index)) for view in self.views]
        return moving(self.language, [convert(value, self.problem.point_dtype) for value in values])

    def whole_index(self, index: Sequence[Whole]) -> list[Jet]:
        places = zip(index, self.problem.origin)
        return [self.language.jet(value_of(self.kernel, at + first, DOUBLE)) for at, first in places]

    def point(self, index: Sequence[Whole], slopes: bool = False) -> list[Jet]:
        """With `slopes`, each coordinate that is given, or that the matrix gives, is an unknown."""
        problem, has_points = self.problem, self.problem.axes.point_axes is not None
        if has_points:
            point = [self._read([entry], index) for entry in range(len(problem.lengths))]
        else:
            point = project(self.matrix, self.whole_index(index))[0]
        if slopes:
            point = [at.as_unknown(place) for place, at in enumerate(point)]
        return problem.coordinates.pixel_point(point, self.lengths) if has_points else point


class Box:
    """The windows of a point."""

    def __init__(self, kernel: Kernel, problem: Warp, point: Sequence[Jet], dtype: DType) -> None:
        self._problem, self._language, rule = problem, point[0].language, problem.rule
        indices = np.int32 if all(length < _NARROW for length in problem.lengths) else np.int64
        self._spans = [windows.span_of(rule, extent) for extent in problem.extents]
        self._extents = [
            windows.Extent._make(
                value_of(kernel, number(kernel, n, ("extent", axis)), indices) for n in extent
            )
            for axis, extent in enumerate(problem.extents)
        ]
        self._windows = [
            windows.edge_window(rule, *windows.settle(rule, at, extent), extent, span, dtype)
            for at, extent, span in zip(point, self._extents, self._spans)
        ]
        self.weights = [window.weights for window in self._windows]

    def fill_weight(self) -> Jet:
        return windows.fill_weight(self._windows)

    def tap(self, taps: Taps, plane: Point) -> Point:
        """A point of x, whose other coordinates are those of `plane`."""
        point, problem = list(plane), self._problem
        for axis, tap, window, extent, span in zip(
            problem.axes.spatial, taps, self._windows, self._extents, self._spans
        ):
            held, step = problem.x_shape[axis], tap if isinstance(tap, int) else tap.cast(window.start.dtype)
            if isinstance(tap, int) and not span.wraps:
                point[axis] = index_of(window.start, 0, held - span.width, SECOND) + tap
            else:
                point[axis] = index_of(
                    windows.tap_index(self._language, window.start, step, extent, span), 0, held - 1
                )
        return tuple(point)


def in_pixels(job: Job, problem: Warp, mappings: list[View]) -> tuple[Warp, list[View]]:
    """A peer's matrices are converted by a kernel of their own, which spares every thread the divisions."""
    _, units, inverts = problem.coordinates
    if problem.axes.point_axes is not None or len(mappings) > 1 or not (inverts or units != "pixel"):
        return problem, mappings
    if 0 in problem.mapping_shape:
        return problem, mappings
    kernel, pixels = job.kernel("pixel_matrix"), job.scratch(problem.mapping_shape, DOUBLE)
    sample, _ = each_thread(kernel, [problem.y_shape[axis] for _, axis, _ in problem.axes.samples])
    mapping = Mapping(kernel, problem, mappings, sample)
    entries = [
        (mapping.place((i, j)), entry.value)
        for i, row in enumerate(mapping.matrix)
        for j, entry in enumerate(row)
    ]
    write(kernel, pixels, entries)
    return replace(problem, coordinates=Coordinates(tuple(range(len(problem.lengths))))), [pixels]
