"""Integer sums whose lanes share their weights, two taps at a time and a register of int16 at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from stridewise._cpu.resize.sums import Pairs, Sum
from stridewise._jit import (
    Int,
    Value,
    Var,
    as_value,
    constant,
    i8,
    i16,
    i32,
    loop,
    pack_blocks,
    splat,
    u8,
    zip_blocks,
)
from stridewise._jit.quads import dot_byte_pairs, has_byte_pairs


def splits(sum: Sum) -> bool:
    """Whether a weight's digit above the low 16 bits is multiplied as a byte, which takes half as long.

    Its sum may wrap in 16 bits, since those are the top bits of the whole sum.
    """
    return sum.words == 2 and has_byte_pairs()


def pair_words(sum: Sum, weights: Sequence[Value]) -> list[Value]:
    words = sum.pack(weights)
    if not splits(sum):
        return words
    return [words[0], (words[1] & 0xFF | words[1] >> 8 & 0xFF00) * 0x10001]


def spread(sum: Sum, pairs: Value) -> list[Value]:
    """What `PairTotals.add` takes, from a register that holds two bytes of each column."""
    halves = [half.view(i32) for half in zip_blocks(pairs, constant(0, u8, pairs.lanes))]
    return [*halves, pairs.view(i32)] if splits(sum) else halves


def peeled(stop: Int, step: int = 1) -> Iterator[Int]:
    """`loop`, for at least one turn. The first is traced apart, so that it adds to no total."""
    yield 0
    yield from loop(step, stop, step)


class PairTotals:
    """Of twice `lanes` columns: the first four of every eight, then the last four."""

    def __init__(self, sum: Sum, lanes: int, scale: Int) -> None:
        self.sum, self.scale, self.high = sum, scale, None
        if splits(sum):
            self.sum = Pairs(u8, i16, i32, False, "down")
            self.high = Var(splat(1 << as_value(scale - 17).wrap(i16), 2 * lanes))  # a half
        self.halves = [self.sum.start(lanes, scale) for _ in range(2)]

    def add(self, operands: Sequence[Value], words: Sequence[Value]) -> None:
        for totals, values in zip(self.halves, operands):
            self.sum.add(totals, values, words)
        if self.high:
            self.high.value += dot_byte_pairs(
                operands[2].view(u8), splat(words[1], operands[2].lanes).view(i8)
            )

    def finish(self) -> Value:
        """As int16, with the columns in order."""
        first, second = (self.sum.finish(totals, 16 if self.high else self.scale) for totals in self.halves)
        packed = pack_blocks(first, second, i16)
        return packed + self.high.value >> as_value(self.scale - 16).wrap(i16) if self.high else packed
