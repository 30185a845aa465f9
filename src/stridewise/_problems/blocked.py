"""Blocked layouts: the lanes past the last channel are zero in every result."""

from __future__ import annotations

from dataclasses import dataclass

from stridewise._geometry.layout import Blocks
from stridewise._geometry.spec import Region, Spec
from stridewise._problems.base import Gradient, Problem


@dataclass(frozen=True)
class ZeroUnusedLanes(Problem):
    """`inner`, then zeros over the unused lanes of each output. Backends unwrap it."""

    family = "blocked"
    inner: Problem
    blocks: Blocks

    @property
    def core(self) -> Problem:
        return self.inner.core

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.inner.inputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.inner.outputs

    @property
    def sources(self) -> tuple[int | None, ...]:
        return (*self.inner.sources[:-1], None)

    @property
    def unused(self) -> Region:
        return self.blocks.unused(self.outputs[0].shape)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        inner, needs = self.inner.restrict(region)
        axis, block, channels = self.blocks
        held = min(channels, region[axis].stop * block) - region[axis].start * block
        return zero_unused_lanes(inner, Blocks(axis, block, held)), needs

    def differentiable(self) -> Problem:
        return ZeroUnusedLanes(self.inner.differentiable(), self.blocks)

    def gradient(self) -> Gradient:
        inner, saved = self.inner.gradient()
        return Gradient(ZeroUnusedLanes(inner, self.blocks), saved)


def zero_unused_lanes(problem: Problem, blocks: Blocks | None) -> Problem:
    return ZeroUnusedLanes(problem, blocks) if blocks and blocks.channels % blocks.block else problem
