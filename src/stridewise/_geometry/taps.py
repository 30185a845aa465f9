"""A table of taps along one axis, named by a small hashable recipe."""

from __future__ import annotations

from typing import NamedTuple

from stridewise._geometry.sampling import Filter, Place, Sampling
from stridewise._geometry.tables import Table, build_table, transposed_table


class Taps(NamedTuple):
    """Rows `first` to `first + outputs` of a whole axis's table, over inputs `low` to `low + inputs`.

    Equal recipes give equal tables.
    """

    sampling: Sampling
    transposed: bool  # the table of the gradient: it reads `sampling`'s outputs and gives its inputs
    first: int
    outputs: int
    low: int
    inputs: int

    def _whole(self) -> Table:
        return transposed_table(self.sampling) if self.transposed else build_table(self.sampling)

    def table(self) -> Table:
        """A slice of the whole axis's table, so a part has the very weights and width of the whole."""
        whole = self._whole()
        if self.outputs == len(whole.starts) and not self.low:
            return whole
        rows = slice(self.first, self.first + self.outputs)
        starts = whole.starts[rows]
        return Table(starts - self.low if self.low else starts, whole.weights[rows], whole.bits)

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
        low = max(int(whole.starts[first]), self.low)
        high = min(int(whole.starts[stop - 1]) + whole.width, self.low + self.inputs)
        part = Taps(self.sampling, self.transposed, first, stop - first, low, high - low)
        return part, slice(low - self.low, high - self.low)

    def transpose(self) -> Taps:
        """The taps of the gradient. Only the taps of a whole axis have them."""
        if self != whole_taps(self.sampling, self.transposed):
            raise TypeError("a part of a resize has no gradient; restrict the whole resize's gradient")
        return whole_taps(self.sampling, not self.transposed)


def whole_taps(sampling: Sampling, transposed: bool = False) -> Taps:
    if transposed:
        return Taps(sampling, True, 0, sampling.length, 0, sampling.size)
    return Taps(sampling, False, 0, sampling.size, 0, sampling.length)


def same_taps(length: int, weights: str, bits: int = 0) -> Taps:
    """Taps that leave an axis as it is."""
    place = Place(0.0, 1.0, 1.0, 0.0, 0.0, 1.0)
    return whole_taps(Sampling(length, length, place, Filter("nearest", weights=weights, bits=bits)))
