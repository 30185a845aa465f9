"""The bins of adaptive pooling along one axis."""

from __future__ import annotations

from typing import NamedTuple

from stridewise._jit import minimum


class Bins(NamedTuple):
    """Bin o of the whole axis is `[floor(o * whole / bins), ceil((o + 1) * whole / bins))`.

    A restriction holds `outputs` bins from bin `first`, and `length` positions from position `origin`.
    """

    length: int
    outputs: int
    whole: int
    bins: int
    first: int = 0
    origin: int = 0

    def start(self, output: int) -> int:
        return (self.first + output) * self.whole // self.bins - self.origin

    def stop(self, output: int) -> int:
        return -(-(self.first + output + 1) * self.whole // self.bins) - self.origin

    @property
    def size(self) -> int:
        """No bin is longer."""
        return minimum(-(-self.whole // self.bins) + minimum(self.whole % self.bins, 1), self.whole)

    @property
    def readers(self) -> int:
        """No position is in more bins."""
        return -(-self.bins // self.whole) + 1

    def reaching(self, inputs: slice) -> slice:
        """The outputs whose bins meet these positions."""
        first = (self.origin + inputs.start) * self.bins // self.whole - self.first
        stop = -(-(self.origin + inputs.stop) * self.bins // self.whole) - self.first
        first = min(max(first, 0), self.outputs)
        return slice(first, max(first, min(stop, self.outputs)))

    def restrict(self, outputs: slice) -> tuple[Bins, slice]:
        """The bins that give just these outputs, and the positions that they read."""
        low, high = self.start(outputs.start), self.stop(outputs.stop - 1)
        part = self._replace(
            length=high - low,
            outputs=outputs.stop - outputs.start,
            first=self.first + outputs.start,
            origin=self.origin + low,
        )
        return part, slice(low, high)
