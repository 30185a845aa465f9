"""The stage for a few long rows, such as those of a sound: a lane is one of a row's outputs.

Each output's taps lie side by side, and so do their weights. A square of each is loaded and turned, so that
every lane still adds its taps in their order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.resize.sums import Sum
from stridewise._cpu.resize.views import Taps, View, walk
from stridewise._geometry.tables import Table
from stridewise._jit import DType, Pointer, Value, i32, iota, loop, minimum, select, transpose_square


class Signals(NamedTuple):
    """A row is the pass's axis, which is dense in the source. An output has at least `lanes` taps."""

    axis: int
    sum: Sum
    lanes: int

    @property
    def result(self) -> DType:
        return self.sum.result

    def table_bytes(self, shape: Sequence[int], table: Table) -> int:
        return 0

    def apply(self, source: View, result: View, taps: Taps, table: Pointer) -> None:
        length = result.shape[self.axis]
        for (row,), (out,) in walk(source, result, range(self.axis)):
            for first in loop(0, length, self.lanes):
                outputs = [minimum(first + lane, length - 1) for lane in range(self.lanes)]
                sums = self._blend(row, taps, outputs).to(self.result)
                for lane, output in enumerate(outputs):
                    (out + output * result.strides[self.axis]).store(sums[lane], self.result)

    def _blend(self, row: Pointer, taps: Taps, outputs: Sequence[Value]) -> Value:
        sum, lanes, width = self.sum, self.lanes, taps.axis.width
        inputs = [row + taps.start(output) * sum.source.itemsize for output in outputs]
        weights = [taps.weights(sum.weight, output) for output in outputs]
        totals = sum.start(lanes, taps.axis.scale)
        for wanted in loop(0, width, lanes):
            at = minimum(wanted, width - lanes)  # the last square moves back, and gives no tap a weight twice
            values = [(each + at * sum.source.itemsize).load(sum.source, lanes) for each in inputs]
            own = [(each + at * sum.weight.itemsize).load(sum.weight, lanes) for each in weights]
            is_new = iota(lanes) >= (wanted - at).wrap(i32)
            for column, weight in zip(
                transpose_square([each.to(sum.lane) for each in values]),
                transpose_square([select(is_new, each, 0) for each in own]),
            ):
                sum.add_any(totals, column, sum.pack([weight]))
        return sum.finish(totals, taps.axis.scale)
