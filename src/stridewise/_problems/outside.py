"""Outputs that fall outside the input take a constant."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from stridewise._geometry.spec import Region, whole_region
from stridewise._problems.base import Gradient, Overwritten, Problem


@dataclass(frozen=True)
class FillOutside(Overwritten):
    """`fill` over every output outside a box.

    The tables of `inner` give those outputs no weight, so its gradient is the gradient of the whole.
    """

    family = "outside"
    inside: tuple[tuple[int, int], ...]  # the start and stop on each axis of the output
    fill: bytes  # one element of the output's dtype

    def outside(self) -> Iterator[Region]:
        """Boxes, none empty, that together hold every output to fill."""
        whole = whole_region(self.outputs[0].shape)
        for axis, (start, stop) in enumerate(self.inside):
            for part in (slice(0, start), slice(stop, whole[axis].stop)):
                if part.start < part.stop:
                    yield (*whole[:axis], part, *whole[axis + 1 :])

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        inner, needs = self.inner.restrict(region)
        inside = tuple(
            (_within(start, part), _within(stop, part)) for (start, stop), part in zip(self.inside, region)
        )
        return FillOutside(inner, inside, self.fill), needs

    def gradient(self, place: int = 0) -> Gradient | None:
        return self.inner.gradient(place)


def _within(place: int, part: slice) -> int:
    return min(max(place, part.start), part.stop) - part.start
