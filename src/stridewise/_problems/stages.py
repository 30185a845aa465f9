"""Problems that are other problems, one after another."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from stridewise._geometry.spec import Region, Spec
from stridewise._problems.base import Gradient, Problem


class Stage(NamedTuple):
    """An array that it reads may have more or fewer axes of length 1 at the end than its input has."""

    problem: Problem
    reads: tuple[int, ...]  # places among the whole problem's inputs, followed by the earlier stages' outputs


class Staged(Problem):
    family = "stages"

    @property
    @abstractmethod
    def stages(self) -> list[Stage]:
        """The last gives the outputs. Each of the others gives one array."""

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.stages[-1].problem.outputs


@dataclass(frozen=True)
class Chain(Staged):
    """Each link is linear in its first input, which is the output of the link before.

    Any further inputs of the links are the chain's further inputs, and all that their gradients save.
    """

    links: tuple[Problem, ...]

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.links[0].inputs[0], *[array for link in self.links for array in link.inputs[1:]]

    @property
    def stages(self) -> list[Stage]:
        firsts, further = itertools.chain([0], itertools.count(len(self.inputs))), itertools.count(1)
        return [Stage(link, (next(firsts), *[next(further) for _ in link.inputs[1:]])) for link in self.links]

    @property
    def sources(self) -> tuple[int | None, ...]:
        sources = self.links[-1].sources
        for link in self.links[-2::-1]:
            sources = tuple([None if axis is None else link.sources[axis] for axis in sources])
        return sources

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        links: list[Problem] = []
        further: list[Region] = []
        for link in reversed(self.links):
            rank = len(link.outputs[0].shape)
            part, (region, *boxes) = link.restrict((*region, *[slice(0, 1)] * rank)[:rank])
            links, further = [part, *links], [*boxes, *further]
        return Chain(tuple(links)), (region, *further)

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        return self.links[-1].differentiable_inputs if self.inputs[0].dtype.kind not in "iub" else ()

    def gradient(self, place: int = 0) -> Gradient | None:
        gradients = [found.problem for link in reversed(self.links) if (found := link.gradient())]
        if len(gradients) < len(self.links):
            return None
        return Gradient(Chain(tuple(gradients)), tuple(range(len(self.inputs) - 1, 0, -1)))


def chain(*links: Problem) -> Problem:
    return Chain(links) if len(links) > 1 else links[0]
