"""From a caller's matrix or points to the point that an output reads, in pixels and in the array's order."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from stridewise._geometry.warps.jets import Jet

Matrix: TypeAlias = list[list[Jet]]  # a row for each axis of x, then maybe one for a perspective's divisor

# "pixel": centres lie at whole numbers. "corner": they lie halfway between. The others run from -1 to 1:
# between the array's outer edges, and between its outermost centres.
Units: TypeAlias = Literal["pixel", "corner", "half_pixel", "align_corners"]


class Coordinates(NamedTuple):
    """What the numbers in a mapping mean."""

    order: tuple[int, ...]  # for each spatial axis, the place of its coordinate among the caller's
    units: Units = "pixel"
    inverts: bool = False  # the matrix, which is for two axes, says where an input lands

    @property
    def is_normalized(self) -> bool:
        return self.units in ("half_pixel", "align_corners")

    def _span(self, length: Jet) -> Jet:
        """The pixels from -1 to 1."""
        return length - 1 if self.units == "align_corners" else length

    def pixel_point(self, given: Sequence[Jet], lengths: Sequence[Jet]) -> list[Jet]:
        point = [given[place] for place in self.order]
        if self.is_normalized:
            point = [(at + 1) * (self._span(length) * 0.5) for at, length in zip(point, lengths)]
        return [at - 0.5 for at in point] if self.units in ("corner", "half_pixel") else point

    def pixel_matrix(self, given: Matrix, lengths: Sequence[Jet], sizes: Sequence[Jet]) -> Matrix:
        """From an output's index, with a 1 after it, to its point. `sizes` are the lengths of the result."""
        rank = len(self.order)
        places = (*self.order, rank)
        matrix = [[given[row][column] for column in places] for row in places[: len(given)]]
        if self.inverts:
            matrix = _inverse(matrix)
        if self.units == "pixel":
            return matrix
        zeros_in: Sequence[Any] = [-0.5] * rank  # where the caller's zero lies, in x and in the result
        zeros_out = zeros_in
        if self.is_normalized:
            zeros_in, zeros_out = ([(n - 1) * 0.5 for n in each] for each in (lengths, sizes))
            spans = [self._span(size) for size in sizes]
            spans = [span.where(span.value > 0, size) for span, size in zip(spans, sizes)]
            scales: list[Any] = [*map(self._span, lengths), 2]
            for row, scale in zip(matrix, scales):
                row[:rank] = [entry * scale / span for entry, span in zip(row, spans)]
                row[rank] *= scale * 0.5
        for row in matrix:
            row[rank] -= _sum([entry * zero for entry, zero in zip(row, zeros_out)])
        for row, zero in zip(matrix, zeros_in):
            if len(matrix) > rank:
                row[:] = [entry + below * zero for entry, below in zip(row, matrix[rank])]
            else:
                row[rank] += zero
        return matrix

    def matrix_gradient(
        self, given: Matrix, lengths: Sequence[Jet], sizes: Sequence[Jet], gradient: Sequence[Jet]
    ) -> Matrix:
        """From the gradient of the pixel matrix, row by row, to that of the caller's."""
        width = len(given[0])
        numbers = [[i * width + j for j in range(width)] for i in range(len(given))]
        unknowns = [list(map(Jet.as_unknown, *row)) for row in zip(given, numbers)]
        total = Jet(given[0][0].language, {})
        for weight, entry in zip(gradient, itertools.chain(*self.pixel_matrix(unknowns, lengths, sizes))):
            total = total.plus_product(weight, entry)
        return [[total.slope(number) for number in row] for row in numbers]


def _sum(terms: Sequence[Jet]) -> Jet:
    return functools.reduce(operator.add, terms)


def _inverse(matrix: Matrix) -> Matrix:
    """Of a matrix for two axes. That of a singular one is not finite."""
    rows: list[Any] = [*matrix, [0, 0, 1]]

    def cofactor(row: int, column: int) -> Any:
        (_, a, b), (_, c, d) = ((rows[(row + step) % 3] * 2)[column : column + 3] for step in (1, 2))
        return a * d - b * c

    determinant = _sum([cofactor(2, column) * rows[2][column] for column in range(3)])
    return [[cofactor(column, row) / determinant for column in range(3)] for row in range(len(matrix))]


def project(matrix: Matrix, index: Sequence[Jet]) -> tuple[list[Jet], Jet | None]:
    """The point of an output, and for a perspective the reciprocal of its divisor.

    No product is fused, so every machine finds the same point. The order of the sums is SciPy's.
    """
    sums = [_sum([row[-1], *[entry * at for entry, at in zip(row, index)]]) for row in matrix]
    if len(sums) == len(index):
        return sums, None
    language, divisor = sums[0].language, sums.pop()
    reciprocal = language.jet(language.constant(1, divisor.value.dtype)) / divisor
    return [each * reciprocal for each in sums], reciprocal


def add_to_matrix_gradient(
    totals: Sequence[Jet], matrix: Matrix, index: Sequence[Jet], slopes: Sequence[Jet]
) -> list[Jet]:
    """The entries `totals`, row by row, plus the share of an output whose point has this gradient."""
    point, reciprocal = project(matrix, index)
    rows = list(slopes)
    if reciprocal:
        last = zero = Jet(reciprocal.language, {})
        rows = [zero.plus_product(slope, reciprocal) for slope in slopes]
        for row, at in zip(rows, point):
            last = last.plus_product(row, at * -1)
        rows.append(last)
    factors: list[Jet | float] = [*index, 1]
    return list(map(operator.add, totals, [row * factor for row in rows for factor in factors]))
