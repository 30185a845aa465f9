"""What is kept of a block between finding its windows and reading them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any

from stridewise._cpu.warp.language import language_of
from stridewise._cpu.warp.walks import Style
from stridewise._geometry.warps.jets import Jet
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Pointer,
    Value,
    Var,
    constant,
    loop,
    splat,
)

INTERIOR, EDGE, WRAPS, FILLS = range(4)  # kinds of block. In the third, a window runs off the end of its axis


class Block:
    """The record of one block: named vectors and scalars, each of which gets its place when first stored."""

    def __init__(self, start: Pointer, fields: dict[Hashable, tuple[int, DType, int]], style: Style) -> None:
        self._start, self._fields, self._style = start, fields, style

    def place(self, name: Hashable) -> Pointer:
        return self._start + self._fields[name][0]

    def put(self, name: Hashable, value: Value) -> None:
        if name not in self._fields:
            size = min(value.lanes * value.dtype.itemsize, CACHE_LINE)
            self._fields[name] = -(-record_bytes(self._fields) // size) * size, value.dtype, value.lanes
        self.place(name).store(value)

    def get(self, name: Hashable, lane: Int | None = None) -> Value:
        _, dtype, lanes = self._fields[name]
        return self.place(name).load(dtype, lanes) if lane is None else self.place(name).item(dtype, lane)

    def put_jet(self, name: Hashable, jet: Jet) -> None:
        """The first jet under a name has every part that a later one has."""
        for term in self._terms(name) or jet.parts:
            part = jet.parts[term] if term in jet.parts else constant(0, self._style.sums)
            self.put((name, term), splat(part, self._style.lanes))

    def jet(self, name: Hashable, lane: Int | None = None, lanes: int = 0) -> Jet:
        """With `lane`, that lane's value in each of `lanes`."""
        lanes = lanes or self._style.lanes
        parts = {term: splat(self.get((name, term), lane), lanes) for term in self._terms(name)}
        return Jet(language_of(lanes), parts)

    def weights(self, lane: Int | None = None, lanes: int = 0) -> list[list[Jet]]:
        """A linear window may keep only its second weight."""
        spans = enumerate(self._style.spans)
        rows = [
            [self.jet(f"weight {a} {tap}", lane, lanes) for tap in range(span.width)] for a, span in spans
        ]
        return [row if row[0].parts else [1 - row[1], row[1]] for row in rows]

    def _terms(self, name: Hashable) -> list[Any]:
        return [field[1] for field in self._fields if isinstance(field, tuple) and field[0] == name]


class Records:
    """The records of some blocks of a tile, one after another. All have the same fields."""

    def __init__(self, start: Pointer, style: Style, directions: int) -> None:
        self._start, self._style, self._most = start, style, style.most_record_bytes(directions)
        self._fields: dict[Hashable, tuple[int, DType, int]] = {}
        self._used = Var(0)

    @property
    def _pitch(self) -> int:
        assert record_bytes(self._fields) <= self._most
        return -(-record_bytes(self._fields) // CACHE_LINE) * CACHE_LINE

    @property
    def end(self) -> Pointer:
        return self._start + self._used.value

    @contextmanager
    def another(self) -> Iterator[Block]:
        yield Block(self.end, self._fields, self._style)
        self._used.value += self._pitch

    def __iter__(self) -> Iterator[Block]:
        for at in loop(0, self._used.value, self._pitch):
            yield Block(self._start + at, self._fields, self._style)


def record_bytes(fields: dict[Hashable, tuple[int, DType, int]]) -> int:
    return max([at + lanes * dtype.itemsize for at, dtype, lanes in fields.values()], default=0)
