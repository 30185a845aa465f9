"""Resampling whose answer is a label: a vote among labels, or the best of resized scores."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Spec, region_shape, spec
from stridewise._geometry.tables import Table
from stridewise._problems.base import Problem
from stridewise._problems.clip import Clamp
from stridewise._problems.resize import Pass, Resize, resized_shape, restrict_passes

TIE = 2.0**-30  # totals this close are equal, so that rounding and the order of sums decide no vote
TIES = ("lowest", "highest", "nearest")


def heaviest_inputs(table: Table) -> NDArray[np.int64]:
    """For each output, the input that it gives the most weight; the last, if several have as much."""
    return (table.starts + table.width - 1 - table.weights[:, ::-1].argmax(1)).astype(np.int64)


@dataclass(frozen=True)
class ResizeLabels(Problem):
    """Each output is the value that holds the most weight among its taps.

    A tap's weight is the product of its weights in the passes' tables, which are float64, never negative,
    and sum to 1. Values whose totals are within TIE of the greatest tie, and `ties` says which wins: the
    "lowest", the "highest", or the "nearest". That is the value of the heaviest tap if it is among them, and
    otherwise the lowest. Values are bool, integers or floats; -0.0 is 0.0, and all NaNs are one value, the
    highest. `passes` are in the order of their axes.
    """

    family = "labels"
    x: Spec
    passes: tuple[Pass, ...]
    ties: str = "lowest"

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(resized_shape(self.x, self.passes), self.x.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return tuple(range(len(self.x.shape)))

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        return ()

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        passes, need = restrict_passes(self.passes, region)
        return replace(self, x=spec(region_shape(need), self.x.dtype), passes=passes), (need,)


@dataclass(frozen=True)
class ResizeArgmax(Problem):
    """`np.argmax` over the axis `channel` of what `scores` gives: the first maximum, or the first NaN.

    No pass runs along `channel`, and the output lacks that axis.
    """

    family = "labels"
    scores: Resize | Clamp
    channel: int
    dtype: DType

    @property
    def resize(self) -> Resize:
        return self.scores.resize if isinstance(self.scores, Clamp) else self.scores

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.scores.inputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        shape = self.scores.outputs[0].shape
        return (spec(shape[: self.channel] + shape[self.channel + 1 :], self.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return tuple(axis for axis in range(len(self.resize.x.shape)) if axis != self.channel)

    def restrict(self, region: Region) -> tuple[ResizeArgmax, tuple[Region, ...]]:
        classes = slice(0, self.resize.x.shape[self.channel])
        scores, needs = self.scores.restrict((*region[: self.channel], classes, *region[self.channel :]))
        return ResizeArgmax(scores, self.channel, self.dtype), needs
