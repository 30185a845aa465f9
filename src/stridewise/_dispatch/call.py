"""What an operator's body returns, and the calls that its gradient needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._geometry.origins import Origin
from stridewise._geometry.spec import Shape, Spec, spec
from stridewise._problems.base import Problem

Array: TypeAlias = Any  # any kind of array from a caller; its Spec inside an operator's body

# Steps from one call to another. Any other step is the place of an input, and leads to its gradient.
DIFFERENTIABLE, SHORT_INDICES = -1, -2


class Call(NamedTuple):
    """A problem, and how the caller sees its arrays.

    The caller's shapes may differ from the problem's only by merging neighbouring axes and by axes of
    length 1, so the problem's view of an array with any strides needs no copy. The results' shapes must come
    from the lengths without a branch, because `torch.compile` takes them as formulas.
    """

    problem: Problem
    shape: Shape | None = None  # of every result; None: the problem's own
    pair: Callable[[Any, Any], Any] | None = None  # the named tuple that holds two results
    keeps_channels_last: bool = False  # for torch tensors
    factors: tuple[float, ...] | None = None  # a resize's output over input, for each spatial axis
    origins: Callable[[int], Sequence[Origin]] | None = None  # of each axis of the result at a place
    # A body leaves the rest alone.
    inputs: tuple[Spec, ...] = ()
    saved: tuple[int, ...] = ()  # as in Gradient
    prepare: Callable[[Any, Any], Any] | None = None

    @property
    def results(self) -> tuple[Spec, ...]:
        outputs = self.problem.outputs
        return outputs if self.shape is None else tuple([spec(self.shape, out.dtype) for out in outputs])

    def derived(self, step: int) -> Call | None:
        """This call with the further results that its gradient needs, with int32 indices, or its gradient."""
        if step == DIFFERENTIABLE:
            return self._replace(problem=self.problem.differentiable())
        if step == SHORT_INDICES:
            return self._replace(problem=self.problem.with_short_indices())
        if (gradient := self.problem.gradient(step)) is None:
            return None
        problem, saved, prepare = gradient
        arrays, dy = (*self.inputs, *self.results), problem.inputs[0] if prepare else self.results[0]
        inputs = (dy, *[arrays[place] for place in saved])
        return Call(problem, self.inputs[step].shape, inputs=inputs, saved=saved, prepare=prepare)


def pack(pair: Callable[[Any, Any], Any] | None, results: Any) -> Any:
    """One result alone, or two as a pair."""
    if len(results) == 1:
        return results[0]
    return tuple(results) if pair is None else pair(*results)
