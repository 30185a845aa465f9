"""What every problem answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from stridewise._geometry.dtypes import DType
from stridewise._geometry.spec import Region, Spec


class Gradient(NamedTuple):
    """`problem` maps the first output's gradient `dy`, and the `saved` arrays, to one input's gradient.

    It is linear in `dy`, so its own gradient for `dy` is the forward derivative.
    """

    problem: Problem
    saved: tuple[int, ...] = ()  # places among the forward problem's inputs followed by its outputs
    prepare: Callable[[Any, Any], Any] | None = None  # a linear formula that `dy` goes through first


class Problem(ABC):
    """A map from arrays to arrays: frozen, hashable, picklable, and blind to strides and devices."""

    family: ClassVar[str]  # the module of `_cpu` and of `_gpu` that runs it

    @property
    @abstractmethod
    def inputs(self) -> tuple[Spec, ...]: ...

    @property
    @abstractmethod
    def outputs(self) -> tuple[Spec, ...]:
        """All of one shape, if the problem can be restricted."""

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
    def differentiable_inputs(self) -> tuple[int, ...]:
        """The places of the inputs that have a gradient."""
        return (0,) if self.outputs[0].dtype.kind not in "iub" else ()

    def differentiable(self) -> Problem:
        """This problem, with any further outputs that its gradient needs."""
        return self

    def with_short_indices(self) -> Problem:
        """This problem, with int32 for any output of int64 indices."""
        return self

    def gradient(self, place: int = 0) -> Gradient | None:
        """Of the input at this place; None if no kernel gives it."""
        return None

    @property
    def has_formula(self) -> bool:
        return False

    def formula(self, xp: Any, *inputs: Any) -> tuple[Any, ...]:
        """The outputs in the operations of `xp`, torch or `jax.numpy`, for derivatives with no kernel.

        The inputs are at least as wide as float32, and the caller rounds the outputs.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class Overwritten(Problem):
    """`inner`, and then a constant over some of its outputs. Backends unwrap it."""

    inner: Problem

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.inner.inputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.inner.outputs

    @property
    def sources(self) -> tuple[int | None, ...]:
        return self.inner.sources

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        return self.inner.differentiable_inputs


def require_real(dtype: DType) -> None:
    """For a gradient that sums."""
    if dtype.kind == "c":
        raise TypeError(
            f"x has dtype {dtype} and needs a gradient, which this operator has only for floats; "
            "pass x.real and x.imag in turn"
        )
