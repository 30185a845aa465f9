"""Window sums over a run of rows, kept in registers. A row is a list of vectors laid end to end.

`push` takes the next row, and returns the result for the one `lag` pushes before. The row `nothing` stands
for all that came before the first push. Each sum is made afresh, from its lowest position up.
"""

from __future__ import annotations

from stridewise._cpu.lrn.tiles import Taps
from stridewise._jit import Value, Var, pick

Row = list[Value]


class Delay:
    def __init__(self, lag: int, nothing: Row) -> None:
        self.lag, self.rows = lag, [[Var(part) for part in nothing] for _ in range(lag)]

    def push(self, row: Row) -> Row:
        for held in self.rows:
            row, newer = [part.value for part in held], row
            for part, values in zip(held, newer):
                part.value = values
        return row


class SumOverRows:
    def __init__(self, taps: Taps, nothing: Row) -> None:
        self.lag, self.partial_sums = (
            taps.forward,
            [Delay(1, nothing) for _ in range(taps.back + taps.forward)],
        )

    def push(self, row: Row) -> Row:
        total = row
        for partial_sum in self.partial_sums:
            total = [earlier + values for earlier, values in zip(partial_sum.push(total), row)]
        return total


class SumAlongRow:
    """The window reaches no further than one vector."""

    lag = 0

    def __init__(self, taps: Taps, nothing: Row) -> None:
        self.taps, self.nothing = range(-taps.back, taps.forward + 1), nothing[0]

    def push(self, row: Row) -> Row:
        padded, lanes, sums = [self.nothing, *row, self.nothing], self.nothing.lanes, []
        for start in range(lanes, lanes + len(row) * lanes, lanes):
            first, *rest = (pick(padded, range(start + tap, start + tap + lanes)) for tap in self.taps)
            sums.append(sum(rest, first))
        return sums
