"""Tables of taps, built from their recipes and kept in a bounded cache."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Table(NamedTuple):
    """Output o is the sum over j of `weights[o, j] * x[starts[o] + j]`.

    Starts never decrease. Rows are padded with zeros, before or after, and windows at the edges are slid
    inward, so every tap is in bounds. Both arrays are C-contiguous and shared: never write to them.
    """

    starts: NDArray[Any]  # int32, (outputs,)
    weights: NDArray[Any]  # float32, float64 or int32, (outputs, width)
    bits: int = 0  # int32 weights count units of 2**-bits

    @property
    def width(self) -> int:
        return self.weights.shape[1]


build_table = transposed_table = None
