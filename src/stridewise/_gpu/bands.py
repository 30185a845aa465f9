"""A table of taps, rewritten for a thread that computes several neighbouring outputs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry.taps import Taps
from stridewise._runtime.cache import SIZES


class Band(NamedTuple):
    """Output `side * c + r` weighs input `starts[c] + s` by `weights[r, s, c]`.

    All outputs of a cell count from one start, so they read the same expressions and share them. Only taps of
    weight zero are added or dropped, which changes no sum.
    """

    starts: NDArray[Any]
    weights: NDArray[Any]
    step: int | None  # set if starts[c] is starts[0] + c * step

    @property
    def taps(self) -> int:
        """How many products a cell takes."""
        return int(self.weights.any(axis=2).sum())


_bands: dict[tuple[Taps, int, int], Band] = {}


def band_of(taps: Taps, side: int, grain: int = 1) -> Band:
    """Starts that follow no step are multiples of `grain`, so that a thread can load whole vectors."""
    if (band := _bands.get((taps, side, grain))) is None:
        band = _band(taps, side, grain)
        SIZES.keep(_bands, (taps, side, grain), band, band.starts.nbytes + band.weights.nbytes)
    return band


def _band(taps: Taps, side: int, grain: int) -> Band:
    table = taps.table()
    outputs, places = np.nonzero(table.weights)
    inputs, (cell, row) = table.starts[outputs] + places, np.divmod(outputs, side)
    cells = -(-taps.outputs // side)

    def counted_from(starts: NDArray[Any], step: int | None) -> Band:
        shifts = inputs - starts[cell]
        first = int(shifts.min()) if len(shifts) and step is not None else 0
        weights = np.zeros((side, int(shifts.max(initial=first)) - first + 1, cells), table.weights.dtype)
        weights[row, shifts - first, cell] = table.weights[outputs, places]
        return Band((starts + first).astype(np.int32), weights, step)

    starts = table.starts[::side]
    steps = np.unique(np.diff(starts[cells // 4 : cells - cells // 4]))
    if len(steps) == 1 and np.ptp(starts - (even := np.arange(cells) * int(steps[0]))) <= 2 * table.width:
        regular = counted_from(even, int(steps[0]))
        if regular.taps <= side * (table.width + 1):
            return regular
    return counted_from(starts // grain * grain, None)


def period_of(taps: Taps) -> int | None:
    """The fewest outputs, if they are few, after which the taps repeat."""
    return next(
        (
            side
            for side in (1, 2, 3, 4, 8)
            if 6 * side <= taps.outputs and band_of(taps, side).step is not None
        ),
        None,
    )
