"""Blocked layouts: the lanes past the last channel are zero in every result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from stridewise._geometry.layout import Blocks
from stridewise._geometry.spec import Region
from stridewise._problems.base import Gradient, Overwritten, Problem
from stridewise._problems.formulas import join_blocks, split_blocks


@dataclass(frozen=True)
class ZeroUnusedLanes(Overwritten):
    """Zeros over the unused lanes of each output."""

    family = "blocked"
    blocks: Blocks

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

    def with_short_indices(self) -> Problem:
        return ZeroUnusedLanes(self.inner.with_short_indices(), self.blocks)

    def gradient(self, place: int = 0) -> Gradient | None:
        inner = self.inner.gradient(place)
        return inner and inner._replace(problem=ZeroUnusedLanes(inner.problem, self.blocks))

    @property
    def has_formula(self) -> bool:
        return self.inner.has_formula

    def formula(self, xp: Any, *inputs: Any) -> tuple[Any, ...]:
        def zeroed(x: Any) -> Any:
            return split_blocks(xp, join_blocks(xp, x, self.blocks), self.blocks)

        return tuple(map(zeroed, self.inner.formula(xp, *map(zeroed, inputs))))


def zero_unused_lanes(problem: Problem, blocks: Blocks | None) -> Problem:
    return ZeroUnusedLanes(problem, blocks) if blocks and blocks.channels % blocks.block else problem
