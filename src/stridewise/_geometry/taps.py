"""A table of taps along one axis, named by a few hashable numbers."""

from __future__ import annotations

from typing import NamedTuple

from stridewise._geometry.sampling import Filter, Place, Sampling
from stridewise._geometry.tables import Table, build_table, transposed_table
from stridewise._jit import maximum, minimum


class Taps(NamedTuple):
    """Rows `first` to `first + outputs` of a whole axis's table, over inputs `low` to `low + inputs`.

    Equal taps give equal tables.
    """

    sampling: Sampling
    # For a gradient: the first and the count of `sampling`'s outputs that it reads. It gives its inputs.
    transposed: tuple[int, int] | None
    first: int
    outputs: int
    low: int
    inputs: int

    def _whole(self) -> Table:
        return (
            transposed_table(self.sampling, *self.transposed)
            if self.transposed
            else build_table(self.sampling)
        )

    def table(self) -> Table:
        """A slice of the whole axis's table, so a part has the very weights and width of the whole."""
        return self._whole().rows(self.first, self.outputs, self.low)

    def crop(self, first: int, outputs: int) -> Taps:
        """The taps of just these outputs, over the same inputs."""
        return Taps(self.sampling, self.transposed, self.first + first, outputs, self.low, self.inputs)

    def with_weights(self, weights: str, compensated: bool) -> Taps:
        own = self.sampling.filter._replace(weights=weights, bits=0, compensated=compensated)
        return self._replace(sampling=self.sampling._replace(filter=own))

    def restrict(self, outputs: slice) -> tuple[Taps, slice]:
        """The taps of just these outputs, and the inputs that they read."""
        whole = self._whole()
        first, stop = self.first + outputs.start, self.first + outputs.stop
        low = maximum(whole.start(first), self.low)
        high = minimum(whole.start(stop - 1) + whole.width, self.low + self.inputs)
        part = Taps(self.sampling, self.transposed, first, stop - first, low, high - low)
        return part, slice(low - self.low, high - self.low)

    def transpose(self) -> Taps:
        """The taps of the gradient. Those of a crop have them, but not those of a restriction."""
        sampling, length = self.sampling, self.sampling.length
        if self.low or (self.outputs if self.transposed else self.inputs) != length:
            raise TypeError("a part of a resize has no gradient; restrict the whole resize's gradient")
        if self.transposed:
            return Taps(sampling, None, *self.transposed, 0, length)
        return Taps(sampling, (self.first, self.outputs), 0, length, 0, self.outputs)


def whole_taps(sampling: Sampling) -> Taps:
    return Taps(sampling, None, 0, sampling.size, 0, sampling.length)


def same_taps(length: int, weights: str, bits: int = 0) -> Taps:
    """Taps that leave an axis as it is."""
    place = Place(0.0, 1.0, 1.0, 0.0, 0.0, 1.0)
    return whole_taps(Sampling(length, length, place, Filter("nearest", weights=weights, bits=bits)))
