"""One step of blending tiles."""

from __future__ import annotations

from dataclasses import dataclass

from stridewise._geometry.spec import Region, Spec, whole_region
from stridewise._problems.base import Problem

TIE = 1 + 1e-9  # a label must be heavier by this factor, since equal weights may be rounded apart


@dataclass(frozen=True)
class Blend(Problem):
    """Mixes an answer with `weights` into a canvas whose weights so far are `totals`, and updates both.

    The first axis is the channels, of which the weights and totals have one. A float canvas becomes the
    weighted mean. In any other the heavier label wins, and the totals are the greatest weights.
    """

    canvas: Spec
    answer: Spec
    weights: Spec
    totals: Spec

    family = "tiles"

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.answer, self.weights

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.canvas, self.totals

    @property
    def sources(self) -> tuple[int | None, ...]:
        return (None,) * len(self.canvas.shape)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        return self, tuple(whole_region(spec.shape) for spec in self.inputs)
