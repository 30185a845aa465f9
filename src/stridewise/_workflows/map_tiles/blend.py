"""How the answers for overlapping tiles become one. Tiles arrive in row-major order."""

from __future__ import annotations

import bisect
import functools
import itertools
from typing import Any, Protocol

import numpy as np

from stridewise._cpu.tiles import blend
from stridewise._dispatch.runner import NDArray
from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Shape
from stridewise._geometry.weights import Weights, window_weights
from stridewise._runtime.program import Programs
from stridewise._workflows.map_tiles.grid import Line


class Mixer(Protocol):
    def add(self, numbers: tuple[int, ...], canvas: NDArray, answer: NDArray) -> None:
        """Mix a tile's answer into its box of the canvas. Both have the tile's axes, without padding."""


class ProfileMean:
    """Weights that are a product of one profile for each axis, so their sums need no array of their own."""

    def __init__(self, lines: list[Line], places: list[int], shape: Shape, weights: Weights, sums: DType):
        """`places` are the lines' axes in a tile of `shape`."""
        self._blend = Programs(blend)
        self._sums, self._outer, self._lines = sums, (), np.zeros((1,) * len(shape), sums)
        self._tables = []  # for each line and tile: its weights, those of the tiles before it, those of all
        for line, place in zip(lines, places):
            profile, running = window_weights(weights, (line.size,))[: line.kept], np.zeros(line.length)
            table = np.empty((len(line.starts), 3, line.kept))
            for number, row in enumerate(table):
                row[:2] = profile, running[line.span(number)]
                running[line.span(number)] += profile
            table[:, 2] = running[np.add.outer(line.starts, np.arange(line.kept))]
            self._tables.append(table.reshape(-1, 3, *[n if a == place else 1 for a, n in enumerate(shape)]))
        # The last line's weights repeat over channels that follow it, so that a row is one run of memory.
        row_shape = [n if axis >= places[-1] else 1 for axis, n in enumerate(shape)]
        self._rows = np.broadcast_to(self._tables.pop(), (len(lines[-1].starts), 3, *row_shape)).astype(
            sums, "C"
        )

    def add(self, numbers: tuple[int, ...], canvas: NDArray, answer: NDArray) -> None:
        if numbers[:-1] != self._outer:
            lines: Any = 0.0  # the weight of earlier rows of tiles, as a multiple of this row's
            for table, number in zip(self._tables, numbers):
                weight, before, total = table[number]
                lines = (lines * total + before) / weight
            self._outer, self._lines = numbers[:-1], lines.astype(self._sums)  # type: ignore[assignment]
        weight, before, total = self._rows[numbers[-1]]
        self._blend(canvas, answer, weight, before, self._lines, total)


class ProfileChoice:
    """The heaviest tile is the one with the nearest centre; if all weigh the same, the first."""

    def __init__(self, lines: list[Line], places: list[int], shape: Shape, weights: Weights) -> None:
        self._shares = [[slice(None)] for _ in shape]
        self._places = places
        for line, place in zip(lines, places):
            pairs = itertools.pairwise(line.starts)
            edges = [0, *((a + b + line.size + 1) // 2 if weights else a + line.size for a, b in pairs)]
            self._shares[place] = [
                slice(low - start, high - start)
                for start, low, high in zip(line.starts, edges, [*edges[1:], line.length])
            ]

    def add(self, numbers: tuple[int, ...], canvas: NDArray, answer: NDArray) -> None:
        chosen = dict(zip(self._places, numbers))
        share = tuple([row[chosen.get(place, 0)] for place, row in enumerate(self._shares)])
        canvas[share] = answer[share]


class ArrayMixer:
    """Any weights. Those of the earlier tiles are worked out for each arrangement of neighbours."""

    def __init__(
        self, lines: list[Line], places: list[int], shape: Shape, weights: NDArray, sums: DType | None
    ):
        """Without `sums`, the heaviest tile wins."""
        self._blend = Programs(blend)
        self._lines, self._sums = lines, sums
        self._shape = [length if axis in places else 1 for axis, length in enumerate(shape)]
        kept = weights[tuple(slice(line.kept) for line in lines)]
        self._weights = kept if sums is None else (kept / (kept.max() or 1)).astype(sums)
        self._earlier = functools.lru_cache(8)(self._find_earlier)

    def _find_earlier(self, offsets: tuple[tuple[int, ...], ...]) -> NDArray:
        """The sum, or else the greatest, of the weights of the earlier tiles among those at `offsets`."""
        weights, join = self._weights, np.maximum if self._sums is None else np.add
        earlier = np.full_like(weights, -1 if self._sums is None else 0)
        for shifts in itertools.takewhile(any, itertools.product(*offsets)):
            here, there = (
                tuple(slice(max(sign * s, 0), n + min(sign * s, 0)) for s, n in zip(shifts, weights.shape))
                for sign in (1, -1)
            )
            join(earlier[here], weights[there], out=earlier[here])
        return earlier.reshape(self._shape)

    def add(self, numbers: tuple[int, ...], canvas: NDArray, answer: NDArray) -> None:
        earlier = self._earlier(tuple(map(_neighbours, self._lines, numbers)))
        weights = self._weights.reshape(self._shape)
        if self._sums is None:
            np.copyto(canvas, answer, where=weights > earlier)
        else:
            zero = np.zeros((1,) * canvas.ndim, self._sums)
            self._blend(canvas, answer, weights, earlier, zero, zero)


def _neighbours(line: Line, number: int) -> tuple[int, ...]:
    """How far from this tile each tile that overlaps it starts."""
    start = line.starts[number]
    first, stop = (bisect.bisect_left(line.starts, start + gap) for gap in (1 - line.kept, line.kept))
    return tuple([other - start for other in line.starts[first:stop]])


def mixer(
    lines: list[Line], places: list[int], shape: Shape, weights: Weights | NDArray, sums: DType | None
) -> Mixer:
    """An array of `weights` has a tile's lengths before `fn`; `sums` is None for answers that are labels."""
    if not isinstance(weights, np.ndarray):
        if sums is None:
            return ProfileChoice(lines, places, shape, weights)
        return ProfileMean(lines, places, shape, weights, sums)
    picks = [(2 * np.arange(line.size) + 1) * n // (2 * line.size) for line, n in zip(lines, weights.shape)]
    return ArrayMixer(lines, places, shape, weights[np.ix_(*picks)], sums)
