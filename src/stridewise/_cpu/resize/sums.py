"""What one pass does with its taps: a class for each formula of `Arithmetic`.

A pass takes its taps `depth` at a time. `pack` turns their weights into `words` words, `add` brings them
into as many running totals, and `finish` makes the result of those.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from stridewise._geometry.dtypes import accumulator
from stridewise._geometry.sums import corrected, two_sum
from stridewise._jit import (
    DType,
    Int,
    Number,
    Value,
    Var,
    as_value,
    clamp,
    constant,
    dot_pairs,
    f32,
    floor,
    fma,
    i8,
    i16,
    i32,
    multiply_high,
    select,
    shuffle,
    splat,
    target,
    u8,
    unsigned,
)
from stridewise._jit.quads import add_byte_quads, has_byte_quads
from stridewise._jit.targets import Target
from stridewise._problems.resize import Arithmetic

_WHOLE = 1.5 * 2**23


def decode(raw: Value, dtype: DType) -> Value:
    """Elements of this dtype, from their bytes as they lie in memory."""
    if dtype.kind == "b":
        return raw != 0
    if dtype.isnative:
        return raw.view(dtype)
    swapped = [byte ^ dtype.itemsize - 1 for byte in range(raw.lanes * dtype.itemsize)]
    return shuffle(raw.view(u8), swapped).view(dtype.newbyteorder("="))


@dataclass(frozen=True, eq=False)  # `sums_of` makes each once, so identity is a cheap key
class Sum:
    source: DType
    result: DType
    lane: DType  # of the words and totals

    depth = 1
    words = 1
    clips = False  # its table may reach outside the axis

    @property
    def weight(self) -> DType:
        """Of the table."""
        return self.lane if self.lane.kind == "f" else i32

    @property
    def paired(self) -> Sum:
        """The same sum with two taps in a lane, if the machine can multiply those at once."""
        return self

    @property
    def packed(self) -> Sum:
        """The same sum, with as many taps in a lane as the machine can multiply at once."""
        return self

    def pack(self, weights: Sequence[Value]) -> list[Value]:
        return [weights[0].to(self.lane)]

    def start(self, lanes: int, scale: Int) -> list[Var]:
        return [Var(constant(0, self.lane, lanes))]

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        """No weight is zero."""
        raise NotImplementedError

    def add_any(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        self.add(totals, values, words)

    def finish(self, totals: list[Var], scale: Int) -> Value:
        """What is stored, once it is converted to `result`."""
        return totals[0].value


Passes: TypeAlias = tuple[tuple[int, Sum], ...]  # in order: the place of each one's axis, and its sum


@dataclass(frozen=True, eq=False)
class Copy(Sum):
    words = 0

    def pack(self, weights: Sequence[Value]) -> list[Value]:
        return []

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        totals[0].value = values


@dataclass(frozen=True, eq=False)
class Cast(Copy):
    """The last pass of a copy into another dtype."""

    given: DType  # what the words of `source` hold

    def finish(self, totals: list[Var], scale: Int) -> Value:
        return decode(totals[0].value, self.given)


@dataclass(frozen=True, eq=False)
class Floats(Sum):
    fused: bool
    finite: bool  # the values come from integers
    ties_away: bool
    factor: DType | None  # in which to multiply by the factor, if `scale` is one

    def _added(self, total: Value, values: Value, weight: Value) -> Value:
        return fma(values, weight, total) if self.fused else total + values * weight

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        totals[0].value = self._added(totals[0].value, values.to(self.lane), words[0])

    def add_any(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        total, values, weight = totals[0].value, values.to(self.lane), splat(words[0], values.lanes)
        if self.finite:
            totals[0].value = self._added(total, values, weight)
        elif target().has_masks:
            totals[0].value = select(weight != 0, self._added(total, values, weight), total)
        else:  # adding -0.0 changes nothing, not even the sign of a zero
            counts = weight != 0
            totals[0].value = self._added(total, select(counts, values, 0.0), select(counts, weight, -0.0))

    def finish(self, totals: list[Var], scale: Int) -> Value:
        total = totals[0].value
        if self.factor is not None:
            total = total.to(self.factor) * as_value(scale).to(self.factor)
        if self.ties_away:
            size = floor(abs(total) + 0.5)
            total = select(total < 0, -size, size)
        if (self.lane, self.result) == (f32, u8):  # int32 lanes pack into bytes faster
            return _nearest_whole(clamp(total, 0.0, 255.0), 1.0)
        return total


class Compensated(Floats):
    """The second total is what the first has lost."""

    def start(self, lanes: int, scale: Int) -> list[Var]:
        return [Var(constant(0, self.lane, lanes)) for _ in range(2)]

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        totals[0].value, lost = two_sum(totals[0].value, values.to(self.lane) * words[0])
        totals[1].value += lost

    def add_any(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        self.add(totals, select(splat(words[0], values.lanes) != 0, values.to(self.lane), 0.0), words)

    def finish(self, totals: list[Var], scale: Int) -> Value:
        return super().finish([Var(corrected(totals[0].value, totals[1].value))], scale)


@dataclass(frozen=True, eq=False)
class Integers(Sum):
    """Drops `scale` bits of the total."""

    long_weights: bool  # they may not fit int16
    halves: str  # where they go: "up"; to "even", by way of float32; or "down", with every other fraction

    @functools.cached_property
    def paired(self) -> Sum:
        return self if self.source == i32 else Pairs(*astuple(self))

    @functools.cached_property
    def packed(self) -> Sum:
        return Quads(*astuple(self)) if self.long_weights and has_byte_quads() else self.paired

    def start(self, lanes: int, scale: Int) -> list[Var]:
        half = (1 << as_value(scale).wrap(i32)) >> 1 if self.halves == "up" else constant(0, i32)
        return [Var(splat(half, lanes)), *(Var(constant(0, i32, lanes)) for _ in range(self.words - 1))]

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        totals[0].value += values.wrap(i32) * words[0]

    def finish(self, totals: list[Var], scale: Int) -> Value:
        digits = [total.value << 32 // self.depth * place for place, total in enumerate(totals)]
        total, bits = functools.reduce(operator.add, digits), as_value(scale).wrap(i32)
        if self.halves == "even":
            return _nearest_whole(total.to(f32), (127 - bits << 23).view(f32))
        return total if self.result == i32 else total >> bits


def _nearest_whole(value: Value, power_of_two: Number) -> Value:
    """Their product, under 2**22 in size, as int32. Next to _WHOLE, floats lie 1 apart."""
    return fma(value, power_of_two, _WHOLE).view(i32) - constant(_WHOLE, f32).view(i32)


class _Digits(Integers):
    """Weights are cut into signed digits, and a word holds one digit of each of `depth` taps."""

    def pack(self, weights: Sequence[Value]) -> list[Value]:
        size = 32 // self.depth
        signs = sum(1 << size * (place + 1) - 1 for place in range(self.words))
        digits = [weight + signs ^ signs for weight in weights]  # a negative digit has borrowed from the next

        def word(place: int) -> Value:
            fields = [
                (each >> size * place & (1 << size) - 1) << size * tap for tap, each in enumerate(digits)
            ]
            return functools.reduce(operator.or_, fields)

        return [word(place) for place in range(self.words)]


class Pairs(_Digits):
    """A lane holds two taps, each in 16 bits."""

    depth = 2
    words = property(lambda self: 1 + self.long_weights)

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        for total, word in zip(totals, words):
            total.value += dot_pairs(values.view(i16), splat(word, values.lanes).view(i16))


class Quads(_Digits):
    """A lane holds four taps."""

    depth, words = 4, 3

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        for total, word in zip(totals, words):
            total.value = add_byte_quads(total.value, values.view(u8), splat(word, values.lanes).view(i8))


@dataclass(frozen=True, eq=False)
class Truncated(Sum):
    """The second pass of that arithmetic."""

    clips = True

    def start(self, lanes: int, scale: Int) -> list[Var]:
        return [Var(constant(2, i16, lanes))]

    def add(self, totals: list[Var], values: Value, words: Sequence[Value]) -> None:
        totals[0].value += multiply_high(values, words[0])

    def finish(self, totals: list[Var], scale: Int) -> Value:
        return totals[0].value >> 2


@functools.cache
def sums_of(
    arithmetic: Arithmetic, passes: int, source: DType, result: DType, long_weights: bool, machine: Target
) -> tuple[Sum, ...]:
    """The sum of each pass. Of the factor it only matters whether it is 1."""
    if arithmetic.kind == "copy":
        word = unsigned(source.itemsize)
        copy = Copy(word, word, word)
        return (*[copy] * (passes - 1), copy if source == result else Cast(word, result, word, source))
    if arithmetic.kind == "bytes":
        return (Integers(u8, u8, i32, long_weights, "up"),) * passes
    if arithmetic.kind == "shorts":
        dtypes = pairwise([u8, *[i16] * (passes - 1), u8])
        return tuple(Integers(a, b, i32, False, "even" if b == u8 else "up") for a, b in dtypes)
    if arithmetic.kind == "wide":
        return Integers(u8, i32, i32, False, "down"), Integers(i32, u8, i32, False, "up")
    if arithmetic.kind == "truncated":
        return Integers(u8, i16, i32, False, "down"), Truncated(i16, u8, i16)
    lane = np.dtype(arithmetic.sums)
    between = result.newbyteorder("=") if arithmetic.rounds_passes else lane
    kind = Compensated if arithmetic.compensated else Floats
    floats = functools.partial(kind, lane=lane, fused=arithmetic.fused, finite=source.kind in "biu")
    sources = [source, *[between] * (passes - 1)]
    rounds = arithmetic.ties_away and arithmetic.rounds_passes
    factor = accumulator(source) if arithmetic.factor != 1 else None
    return (
        *(floats(each, between, ties_away=rounds, factor=None) for each in sources[:-1]),
        floats(sources[-1], result, ties_away=arithmetic.ties_away, factor=factor),
    )
