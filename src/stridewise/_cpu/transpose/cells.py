"""One square of a transpose, in registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    local,
    opaque,
    shuffle,
    target,
    unrolled,
)


class Cell(NamedTuple):
    """What a transpose keeps together: `run` elements. In registers it is padded to a power of two."""

    source: DType
    target: DType
    run: int

    @property
    def padded_run(self) -> int:
        return 1 << (self.run - 1).bit_length()

    @property
    def source_bytes(self) -> int:
        return self.run * self.source.itemsize

    @property
    def target_bytes(self) -> int:
        return self.run * self.target.itemsize

    @property
    def padded_bytes(self) -> int:
        return self.padded_run * self.target.itemsize

    def load(self, place: Pointer, count: int) -> Value:
        lanes, padded = count * self.run, count * self.padded_run
        if lanes == padded:
            return place.load(self.source, lanes).to(self.target)
        values = (
            place.load(self.source, padded, count=lanes)
            if target().has_masks
            else place.load(self.source, lanes)
        )
        picks = [at * self.run + min(i, self.run - 1) for at in range(count) for i in range(self.padded_run)]
        return opaque(shuffle(opaque(values), picks).to(self.target))

    def store(self, place: Pointer, values: Value) -> None:
        picks = [lane for lane in range(values.lanes) if lane % self.padded_run < self.run]
        if len(picks) == values.lanes:
            place.store(values, self.target)
        else:
            packed = opaque(shuffle(opaque(values), [*picks, *[None] * (values.lanes - len(picks))]))
            place.store(packed[: len(picks)], self.target)


def _transpose_small(rows: list[Value], cell: int) -> list[Value]:
    """Transpose each square of `len(rows)` cells a side, where a cell is `cell` lanes, by zipping rows."""
    half, lanes, square = len(rows) // 2, rows[0].lanes, len(rows) * cell
    low = [
        start + at // 2 * cell + at % 2 * lanes + lane
        for start in range(0, lanes, square)
        for at in range(len(rows))
        for lane in range(cell)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:])
        rows = [shuffle(pair, [lane + skip for lane in low]) for pair in pairs for skip in (0, square // 2)]
    return rows


def _transpose_parts(rows: list[Value]) -> list[Value]:
    """Cut each row into as many parts as there are rows, and transpose those, by unzipping."""
    lanes, part = rows[0].lanes, rows[0].lanes // len(rows)
    even = [start + lane for start in range(0, 2 * lanes, 2 * part) for lane in range(part)]
    for _ in range(len(rows).bit_length() - 1):
        pairs = list(zip(rows[::2], rows[1::2]))
        rows = [opaque(shuffle(pair, [lane + skip for lane in even])) for skip in (0, part) for pair in pairs]
    return rows


def transpose_cells(
    row: Callable[[Int], Pointer], write: Callable[[Int, Value], None], cell: Cell, side: int
) -> None:
    """Read `side` rows of `side` cells, and `write` each column.

    Shuffles within 16 bytes are the cheap ones, so squares of that size are transposed first, and then
    moved whole. Where the registers cannot hold all the rows, the two stages loop and meet on the stack.
    """
    small = min(side, 16 // cell.padded_bytes)
    width = side * cell.padded_bytes
    limit = side if side * width <= target().registers * target().vector_bytes // 2 else 1
    between = local(side * width)
    for band in unrolled(side // small, limit):
        rows = [cell.load(row(band * small + i), side) for i in range(small)]
        for i, values in enumerate(_transpose_small(rows, cell.padded_run)):
            (between + (band * small + i) * width).store(opaque(values))
    for i in unrolled(small, limit):
        bands = [
            (between + (at + i) * width).load(values.dtype, values.lanes) for at in range(0, side, small)
        ]
        for band, values in enumerate(_transpose_parts(bands)):
            write(band * small + i, values)
