"""What every problem answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from stridewise._geometry.spec import Region, Spec


class Gradient(NamedTuple):
    """`problem` maps the first output's gradient, and the `saved` arrays, to the first input's."""

    problem: Problem
    saved: tuple[int, ...] = ()  # places among the forward problem's inputs followed by its outputs


class Problem(ABC):
    """A map from arrays to arrays: frozen, hashable, picklable, and blind to strides and devices."""

    family: ClassVar[str]  # the module of `_cpu` and of `_gpu` that runs it

    @property
    @abstractmethod
    def inputs(self) -> tuple[Spec, ...]: ...

    @property
    @abstractmethod
    def outputs(self) -> tuple[Spec, ...]:
        """All of one shape."""

    @property
    @abstractmethod
    def sources(self) -> tuple[int | None, ...]:
        """For each output axis, the axis of the first input that it runs along.

        None marks an axis that `restrict` cannot cut.
        """

    @abstractmethod
    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        """The problem that gives the very bits of this box of the outputs, and each input's box.

        The box is not empty. The time taken does not grow with the rest of the array.
        """

    @property
    def core(self) -> Problem:
        """Without the problems around it that only overwrite some outputs with a constant."""
        return self

    def differentiable(self) -> Problem:
        """This problem, with any further outputs that its gradient needs."""
        return self

    def gradient(self) -> Gradient:
        raise TypeError(f"{type(self).__name__} has no gradient")
