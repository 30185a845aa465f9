"""A resize that is clipped to the range of its input, as scikit-image's is."""

from __future__ import annotations

from dataclasses import dataclass, replace

from stridewise._geometry.sampling import AVERAGES
from stridewise._geometry.spec import Region, Spec, whole_region
from stridewise._problems.base import Gradient, Problem
from stridewise._problems.clip import Clamp, Range, Widen, ZeroMarked
from stridewise._problems.labels import ResizeArgmax
from stridewise._problems.resize import Resize
from stridewise._problems.stages import Chain, Stage, Staged, chain


@dataclass(frozen=True)
class Clipped(Staged):
    """`padding` and then `inner`, whose resize is clipped to the range of `x` over `axes`.

    If the padding is a `fill` that lies within the range of the unclipped results, the range holds it too.
    The gradient takes the range for a constant, and a clipped output has none.
    """

    padding: tuple[Problem, ...]
    inner: Resize | ResizeArgmax
    axes: tuple[int, ...]
    fill: float | None
    marks: bool = False  # as in Clamp

    @property
    def _unclipped(self) -> Problem:
        return chain(*self.padding, self.inner)

    @property
    def _resize(self) -> Resize:
        return self.inner.resize if isinstance(self.inner, ResizeArgmax) else self.inner

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self._unclipped.inputs

    @property
    def stages(self) -> list[Stage]:
        stages: list[Stage] = []

        def add(problem: Problem, *reads: int) -> int:
            stages.append(Stage(problem, reads))
            return len(stages)

        own, resize, padded = Range(self.inputs[0], self.axes), self._resize, 0
        limits = add(own, 0)
        for problem in self.padding:
            padded = add(problem, padded)
        if self.fill is not None:
            reached = add(Range(resize.outputs[0], self.axes), add(resize, padded))
            limits = add(Widen(own.outputs[0], self.fill), limits, reached)
        clamp = Clamp(resize, own.outputs[0], self.marks)
        add(
            replace(self.inner, scores=clamp) if isinstance(self.inner, ResizeArgmax) else clamp,
            padded,
            limits,
        )
        return stages

    @property
    def sources(self) -> tuple[int | None, ...]:
        """It is not cut as a whole, but each of its stages can be."""
        return (None,) * len(self.inner.sources)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        return self, (whole_region(self.inputs[0].shape),)

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        return self._unclipped.differentiable_inputs

    def differentiable(self) -> Problem:
        """An average leaves the range only by rounding, which should not stop a gradient."""
        averages = all(taps.sampling.filter.shape in AVERAGES for _, taps in self._resize.passes)
        can_leave = self.fill is not None or not averages
        return replace(self, marks=can_leave and bool(self.differentiable_inputs))

    def gradient(self, place: int = 0) -> Gradient | None:
        if not self.marks:
            return self._unclipped.gradient()
        found = Chain((*self.padding, self.inner, ZeroMarked(self.outputs[0]))).gradient()
        return found and found._replace(saved=(2,))
