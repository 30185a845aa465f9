"""One brick of a transpose, in registers.

Shuffles within 16 bytes are the cheap ones. So squares of that size are transposed by zipping their rows, and
are otherwise moved whole: by the loads themselves in a narrow brick, and by a second stage in a square one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from stridewise._cpu.transpose.move import plus_zero
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    concat,
    constant,
    fitting_lanes,
    local,
    lookup_blocks,
    minimum,
    opaque,
    shuffle,
    target,
    u8,
    unrolled,
)

RowStarts: TypeAlias = Callable[
    [Int, int], Iterator[Pointer]
]  # where so many rows start, from the first given
Store: TypeAlias = Callable[[Pointer, Value], None]


class Cell(NamedTuple):
    """What a transpose keeps together: `run` elements. In registers it is padded to a power of two."""

    source: DType
    target: DType
    run: int
    adds_zero: bool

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

    def padding(self, count: int) -> list[int]:
        """For each lane of so many padded cells, its element."""
        return [at * self.run + min(i, self.run - 1) for at in range(count) for i in range(self.padded_run)]

    def load(self, place: Pointer, count: int) -> Value:
        lanes, padded = count * self.run, count * self.padded_run
        if lanes == padded:
            return place.load(self.source, lanes).to(self.target)
        values = (
            place.load(self.source, padded, count=lanes)
            if target().has_masks
            else place.load(self.source, lanes)
        )
        return opaque(shuffle(opaque(values), self.padding(count)).to(self.target))

    def stream(self, place: Pointer, values: Value) -> None:
        place.stream(plus_zero(values, self.adds_zero), self.target)

    def store(self, place: Pointer, values: Value) -> None:
        values = plus_zero(values, self.adds_zero)
        if self.run == self.padded_run:
            return place.store(values, self.target)
        # Close the gaps within each 16 bytes, and then those between them, unless one shuffle does both.
        group = min(16 // values.dtype.itemsize, values.lanes)
        group = values.lanes if "avx512vbmi" in target().features else group
        kept, starts = (
            [i for i in range(group) if i % self.padded_run < self.run],
            range(0, values.lanes, group),
        )
        within = [start + i for start in starts for i in (kept + kept)[:group]]
        between = [start + i for start in starts for i in range(len(kept))]
        values = opaque(shuffle(opaque(values), within))
        return place.store(shuffle(values, between), self.target)


class Brick(NamedTuple):
    """`height` rows of `width` cells.

    A narrow brick is 16 bytes wide and needs the fewest shuffles. A square one is a register or a cache
    line wide, so it reads each line less often from rows that push each other out of the first cache.
    """

    cell: Cell
    height: int
    width: int
    is_square: bool

    @staticmethod
    def rows_of(cell: Cell) -> int:
        """Of a narrow brick. The last brick overlaps the one before, so a higher one would waste more."""
        return min(CACHE_LINE // cell.padded_bytes, 32)

    @staticmethod
    def of(cell: Cell, height: int, width: int, square_bytes: int) -> Brick:
        """For a matrix of this height and width. It is narrow if `square_bytes` is 0."""
        is_padded = cell.run != cell.padded_run
        if square_bytes or (is_padded and (cell.source != cell.target or minimum(height, width) < 8)):
            side = fitting_lanes(minimum(height, width), (square_bytes or CACHE_LINE) // cell.padded_bytes)
            return Brick(cell, side, side, True)
        height = fitting_lanes(height, Brick.rows_of(cell))
        across = 16 // (cell.padded_run * _held(cell).itemsize)
        return Brick(cell, height, fitting_lanes(width, min(across, height)), False)

    def move(self, rows: RowStarts, columns: RowStarts, store: Store, left: Int) -> None:
        """`left` cells of the matrix lie to the left of the brick."""
        if self.is_square:
            _move_square(rows, columns, store, self.cell, self.width)
            return
        held, width = _held(self.cell), self.width
        pieces = max(target().vector_bytes // (width * self.cell.padded_run * held.itemsize), 1)
        high, places = min(pieces * width, self.height), rows(0, self.height)  # a register holds `high` cells
        parts = [
            _transpose_small(self._load([next(places) for _ in range(high)], left), self.cell.padded_run)
            for _ in range(self.height // high)
        ]
        for place, *column in zip(columns(0, width), *parts):
            store(place, concat(column))

    def _load(self, places: list[Pointer], left: Int) -> list[Value]:
        """A register for each row of a small square, with that row of every square."""
        cell, width = self.cell, self.width
        if cell.run == cell.padded_run:
            pieces = [place.load(cell.source, width * cell.run).to(_held(cell)) for place in places]
            return [opaque(concat(pieces[row::width])) for row in range(width)]
        # Load whole pieces of 16 bytes, from so far back that they end within the matrix.
        size, back = cell.source.itemsize, minimum(left * cell.source_bytes, 16 - width * cell.source_bytes)
        pieces = [(place - back).load(u8, 16) for place in places]
        picks = [element * size + byte for element in cell.padding(width) for byte in range(size)]
        shifted = constant(picks * (len(places) // width), u8) + back.wrap(u8)
        return [lookup_blocks(concat(pieces[row::width]), shifted).view(cell.source) for row in range(width)]


def _held(cell: Cell) -> DType:
    """A narrow brick casts before it shuffles or after, whichever leaves less to shuffle."""
    dtype = cell.source if cell.source.itemsize < cell.target.itemsize else cell.target
    return u8 if cell.source.kind == "b" and dtype is cell.source else dtype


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


def _move_square(rows: RowStarts, columns: RowStarts, store: Store, cell: Cell, side: int) -> None:
    """Where the registers cannot hold all the rows, the two stages loop and meet on the stack."""
    small = min(side, 16 // cell.padded_bytes)
    width = side * cell.padded_bytes
    limit = side if side * width <= target().registers * target().vector_bytes // 2 else 1
    between = local(side * width)
    for band in unrolled(side // small, limit):
        loaded = [cell.load(place, side) for place in rows(band * small, small)]
        for i, values in enumerate(_transpose_small(loaded, cell.padded_run)):
            (between + (band * small + i) * width).store(opaque(values))
    for i in unrolled(small, limit):
        bands = [
            (between + (at + i) * width).load(values.dtype, values.lanes) for at in range(0, side, small)
        ]
        for band, values in enumerate(_transpose_parts(bands)):
            store(next(columns(band * small + i, 1)), values)
