"""A run of whole numbers. Unlike `range`, it takes Symbols."""

from __future__ import annotations

from dataclasses import dataclass

from stridewise._jit import clamp, maximum


@dataclass(frozen=True, slots=True)
class Interval:
    start: int
    stop: int  # not below `start`

    @property
    def length(self) -> int:
        return self.stop - self.start

    def __bool__(self) -> bool:
        return self.start < self.stop

    def part(self, places: slice) -> Interval:
        """The numbers at these places, which lie within it."""
        return Interval(self.start + places.start, self.start + places.stop)

    def overlap(self, start: int, stop: int) -> Interval:
        """With the numbers from `start` to `stop`. Even if it is empty, it lies within this interval."""
        start = clamp(start, self.start, self.stop)
        return Interval(start, maximum(clamp(stop, self.start, self.stop), start))

    def places_of(self, inner: Interval) -> slice:
        return slice(inner.start - self.start, inner.stop - self.start)


NOTHING = Interval(0, 0)
