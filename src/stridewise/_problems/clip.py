"""Clipping a resize to the range of its input.

An array of *limits* is float64, and has the input's axes and one more, for the least and the greatest value.
Its length is 1 on the axes that a range spans. Where there is no number, it holds infinity and then minus
infinity, which clip nothing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from stridewise._geometry.spec import Region, Spec, region_shape, spec, whole_region
from stridewise._problems.base import Gradient, Problem
from stridewise._problems.resize import Resize

MARKS = np.dtype(np.uint8)


@dataclass(frozen=True)
class Range(Problem):
    """The limits of `x` over these axes. NaN does not count, and -0.0 counts as 0.0."""

    family = "clip"
    x: Spec
    axes: tuple[int, ...]

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        shape = [1 if axis in self.axes else length for axis, length in enumerate(self.x.shape)]
        return (spec((*shape, 2), np.dtype(np.float64)),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return *[None if axis in self.axes else axis for axis in range(len(self.x.shape))], None

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        whole = whole_region(self.x.shape)
        need = tuple([part if axis in self.axes else region[axis] for axis, part in enumerate(whole)])
        return replace(self, x=spec(region_shape(need), self.x.dtype)), (need,)


@dataclass(frozen=True)
class Widen(Problem):
    """The first limits, widened to hold `fill` wherever the second do."""

    family = "clip"
    limits: Spec
    fill: float

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.limits, self.limits

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (self.limits,)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return *range(len(self.limits.shape) - 1), None

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        return replace(self, limits=spec(region_shape(region), self.limits.dtype)), (region, region)


@dataclass(frozen=True)
class Clamp(Problem):
    """`resize`, kept within the limits, which are first cast as its results are. NaN stays.

    With `marks`, a second output is 1 where the result was changed, and 0 elsewhere.
    """

    family = "clip"
    resize: Resize
    limits: Spec
    marks: bool = False

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.resize.x, self.limits

    @property
    def outputs(self) -> tuple[Spec, ...]:
        (y,) = self.resize.outputs
        return (y, spec(y.shape, MARKS)) if self.marks else (y,)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return self.resize.sources

    def restrict(self, region: Region) -> tuple[Clamp, tuple[Region, ...]]:
        resize, (need,) = self.resize.restrict(region)
        box = (*[slice(0, 1) if n == 1 else part for n, part in zip(self.limits.shape, region)], slice(0, 2))
        return Clamp(resize, spec(region_shape(box), self.limits.dtype), self.marks), (need, box)


@dataclass(frozen=True)
class ZeroMarked(Problem):
    """`x`, but zero where the second input is not."""

    family = "clip"
    x: Spec

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.x, spec(self.x.shape, MARKS)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (self.x,)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return tuple(range(len(self.x.shape)))

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        return ZeroMarked(spec(region_shape(region), self.x.dtype)), (region, region)

    def gradient(self, place: int = 0) -> Gradient:
        return Gradient(self, (1,))
