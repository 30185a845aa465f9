"""How the answers for overlapping tiles become one. Tiles arrive in row-major order."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from operator import getitem
from typing import Any, Protocol

import numpy as np

from stridewise._geometry import dtypes
from stridewise._geometry.dtypes import DType
from stridewise._geometry.sums import sums_for
from stridewise._geometry.weights import Weights, window_weights
from stridewise._workflows.map_tiles.grid import Line
from stridewise._workflows.map_tiles.host import Host
from stridewise._workflows.map_tiles.mask import NDArray

_DOUBLE = np.dtype(np.float64)
_TABLE_ENTRIES = 1 << 20  # past this many, a line's tables would outgrow the band
_LIGHTEST_SINGLE = 1e-30  # of the heaviest weight; a lighter one needs float64


class Mixer(Protocol):
    held: DType  # of the canvas
    totals: DType | None  # of the weight that each element has had so far, if that must be kept

    def add(self, numbers: tuple[int, ...], hull: Any, answers: Any, totals: Any) -> None:
        """Mix the answers of a run, whose first tile has these `numbers`, into their box of the canvas."""


class ProfileMean:
    """Weights that are a product of one profile for each axis, so their sums need no array of their own."""

    totals: DType | None = None

    def __init__(self, place: Host, lines: Sequence[Line], weights: Weights, held: DType) -> None:
        self.held, self._blend = held, place.blender(of_profiles=True)
        *self._outer_tables, last = (_profile_table(line, weights) for line in lines)
        self._last = last.astype(held)
        self._outer: tuple[int, ...] | None = None

    def add(self, numbers: tuple[int, ...], hull: Any, answers: Any, totals: Any) -> None:
        if numbers[:-1] != self._outer:
            rows = np.zeros(())  # the weight of earlier rows of tiles, as a multiple of this row's
            for table, number in zip(self._outer_tables, numbers):
                weight, before, total = table[number]
                rows = (rows[..., None] * total + before) / weight
            self._outer, self._rows = numbers[:-1], rows[..., None].astype(self.held)
        self._blend(hull, answers, self._last[numbers[-1] : numbers[-1] + len(answers)], self._rows)


def _profile_table(line: Line, weights: Weights) -> NDArray:
    """For each tile: its weights, the sum of those of the tiles before it, and the sum of all."""
    profile, running = window_weights(weights, (line.size,)), np.zeros(line.starts[-1] + line.size)
    table = np.empty((len(line.starts), 3, line.size))
    for row, start in zip(table, line.starts):
        row[0], row[1] = profile, running[start : start + line.size]
        running[start : start + line.size] += profile
    table[:, 2] = running[np.add.outer(line.starts, np.arange(line.size))]
    return table


class ProfileChoice:
    """The heaviest tile is the one with the nearest centre; if all weigh the same, the first."""

    totals: DType | None = None

    def __init__(self, place: Host, lines: Sequence[Line], weights: Weights, held: DType) -> None:
        self.held, self._copy, self._shares = held, place.copy, []
        self._starts = lines[-1].starts
        for line in lines:
            pairs = itertools.pairwise(line.starts)
            edges = [0, *((a + b + line.size + 1) // 2 if weights else a + line.size for a, b in pairs)]
            bounds = zip(line.starts, edges, [*edges[1:], line.length])
            self._shares.append([slice(low - start, high - start) for start, low, high in bounds])

    def add(self, numbers: tuple[int, ...], hull: Any, answers: Any, totals: Any) -> None:
        *outer, first = numbers
        for number, answer in enumerate(answers, first):
            share = (..., *map(getitem, self._shares, (*outer, number)))
            self._copy(answer[share], hull[..., self._starts[number] - self._starts[first] :][share])


class RunningTotals:
    """Any weights, and any choice of tiles."""

    def __init__(self, place: Host, weights: NDArray, held: DType) -> None:
        self.held, self._blend = held, place.blender()
        self.totals: DType | None = held if dtypes.is_float(held) else _DOUBLE
        scaled = np.divide(weights, weights.max() or 1, dtype=self.totals if weights.itemsize < 8 else None)
        if not dtypes.is_float(held):  # a label of no weight still beats none at all
            scaled = np.maximum(scaled, np.finfo(float).tiny)
        self._weights = place.take("weights", scaled[None].astype(self.totals, "C", copy=False))

    def add(self, numbers: tuple[int, ...], hull: Any, answers: Any, totals: Any) -> None:
        weights = self._weights
        if weights.shape[1:] != answers.shape[2:]:
            weights = weights[:, *map(slice, answers.shape[2:])]
        self._blend(hull, answers, weights, totals)


def mixer(place: Host, lines: Sequence[Line], is_whole: bool, weights: Any, given: DType) -> Mixer:
    """An array of `weights` has a tile's lengths before `fn`. `is_whole` says that no tile is left out."""
    is_float, is_array = dtypes.is_float(given), isinstance(weights, np.ndarray)
    held = sums_for(math.prod(line.depth for line in lines), given).dtype if is_float else given
    if is_whole and not is_array:
        if not is_float:
            return ProfileChoice(place, lines, weights, held)
        if type(place) is Host and all(len(line.starts) * line.size <= _TABLE_ENTRIES for line in lines):
            return ProfileMean(place, lines, weights, held)
    sizes = tuple(line.size for line in lines)
    if not is_array:
        return RunningTotals(place, window_weights(weights, sizes), held)
    for axis, (size, length) in enumerate(zip(sizes, weights.shape)):
        if size != length:
            weights = weights.take((2 * np.arange(size) + 1) * length // (2 * size), axis)
    if is_float and weights[weights < _LIGHTEST_SINGLE * float(weights.max())].any():
        held = _DOUBLE
    return RunningTotals(place, weights, held)
