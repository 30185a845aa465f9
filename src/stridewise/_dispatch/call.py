"""What an operator's body returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from stridewise._geometry.spec import Shape, Spec, spec
from stridewise._problems.base import Problem

Array: TypeAlias = Any  # any kind of array from a caller; its Spec inside an operator's body


class Call(NamedTuple):
    """A problem, and how the caller sees its arrays.

    The caller's shapes may differ from the problem's only by merging neighbouring axes and by axes of
    length 1, so the problem's view of an array with any strides needs no copy.
    """

    problem: Problem
    shape: Shape | None = None  # of the results; None: the problem's own
    pair: Callable[[Any, Any], Any] | None = None  # the named tuple that holds two results
    keeps_channels_last: bool = False  # for torch tensors
    factors: tuple[float, ...] | None = None  # a resize's output over input, for each spatial axis

    @property
    def results(self) -> tuple[Spec, ...]:
        outputs = self.problem.outputs
        return outputs if self.shape is None else tuple([spec(self.shape, out.dtype) for out in outputs])

    def pack(self, results: Any) -> Any:
        """One result alone, or two as a pair."""
        if len(results) == 1:
            return results[0]
        return tuple(results) if self.pair is None else self.pair(*results)
