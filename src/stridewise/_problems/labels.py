"""Resampling whose answer is a label: a vote among labels, or the best of resized scores."""

from __future__ import annotations

from dataclasses import dataclass

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Spec, region_shape, spec
from stridewise._problems.base import Problem
from stridewise._problems.resize import Pass, Resize, resized_shape, restrict_passes

TIE = 2.0**-30  # totals this close are equal, so that rounding and the order of sums decide no vote


@dataclass(frozen=True)
class ResizeLabels(Problem):
    """Each output is the value that holds the most weight among its taps.

    A tap's weight is the product of its weights in the passes' tables, which are float64, never negative,
    and sum to 1. The lowest value whose total is within TIE of the greatest wins. Values are bool, integers
    or floats; -0.0 is 0.0, and all NaNs are one value, the highest. `passes` are in the order of their axes.
    """

    family = "labels"
    x: Spec
    passes: tuple[Pass, ...]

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
        return ResizeLabels(spec(region_shape(need), self.x.dtype), passes), (need,)


@dataclass(frozen=True)
class ResizeArgmax(Problem):
    """`np.argmax` over the axis `channel` of what `scores` gives: the first maximum, or the first NaN.

    No pass runs along `channel`, and the output lacks that axis.
    """

    family = "labels"
    scores: Resize
    channel: int
    dtype: DType

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.scores.inputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        shape = self.scores.outputs[0].shape
        return (spec(shape[: self.channel] + shape[self.channel + 1 :], self.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return tuple(axis for axis in range(len(self.scores.x.shape)) if axis != self.channel)

    def restrict(self, region: Region) -> tuple[ResizeArgmax, tuple[Region, ...]]:
        classes = slice(0, self.scores.x.shape[self.channel])
        scores, needs = self.scores.restrict((*region[: self.channel], classes, *region[self.channel :]))
        return ResizeArgmax(scores, self.channel, self.dtype), needs
