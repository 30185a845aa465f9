"""Whole numbers, as sums of multiples of symbols whose ranges are known.

That form decides much while a kernel is written: which bounds checks are needed, which offsets need 64 bits,
which divisions come out even, and which elements are neighbours in memory.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.values import TRUTH, Mask, Value, both, constant, select

Whole: TypeAlias = "Index | int"
FIRST, SECOND = 1, 2  # the dimensions of a tile, as bits
_SMALL = 4  # extents up to this are constants in every kernel: they are channels, more often than not


class Symbol(NamedTuple):
    name: str
    low: int
    high: int
    dimensions: int  # those along which it varies; none for a scalar
    wide: bool = False


def _needs_64_bits(*bounds: int) -> bool:
    return max(map(abs, bounds)) >= 2**31 - 1


def _typed(symbol: Symbol, wide: bool) -> str:
    return symbol.name if symbol.wide == wide else f"{symbol.name}.to(tl.int{64 if wide else 32})"


class Index:
    """`constant + sum(symbol * factor)`. Arithmetic that leaves no symbol gives a plain int."""

    __slots__ = ("constant", "kernel", "terms")

    def __init__(self, kernel: Kernel, terms: dict[Symbol, int], constant: int = 0) -> None:
        self.kernel, self.terms, self.constant = kernel, terms, constant

    @property
    def low(self) -> int:
        return self.constant + sum([f * (s.low if f > 0 else s.high) for s, f in self.terms.items()])

    @property
    def high(self) -> int:
        return self.constant + sum([f * (s.high if f > 0 else s.low) for s, f in self.terms.items()])

    @property
    def key(self) -> tuple[Any, ...]:
        return (self.constant, *sorted(self.terms.items()))

    def with_terms(self, terms: dict[Symbol, int], constant: int = 0) -> Whole:
        terms = {symbol: factor for symbol, factor in terms.items() if factor}
        return Index(self.kernel, terms, constant) if terms else constant

    def symbol(self) -> Symbol:
        """Write the sum out."""
        terms = sorted(self.terms.items(), key=lambda term: (term[0].dimensions, term[0].name))
        if len(terms) == 1 and terms[0][1] == 1 and not self.constant:
            return terms[0][0]
        wide = _needs_64_bits(abs(self.constant) + sum([abs(f) * max(-s.low, s.high, 1) for s, f in terms]))
        name, dimensions = "", 0
        for symbol, factor in terms:
            term = _typed(symbol, wide) + (f" * {factor}" if factor != 1 else "")
            name = self.kernel.let(f"{name} + {term}" if name else term) if name or " " in term else term
            dimensions |= symbol.dimensions
        if self.constant:
            name = self.kernel.let(f"{name} + {self.constant}")
        return Symbol(name, self.low, self.high, dimensions, wide)

    def __add__(self, other: Whole) -> Whole:
        if isinstance(other, int):
            return Index(self.kernel, self.terms, self.constant + other)
        terms = self.terms.copy()
        for symbol, factor in other.terms.items():
            terms[symbol] = terms.get(symbol, 0) + factor
        return self.with_terms(terms, self.constant + other.constant)

    def __mul__(self, other: Whole) -> Whole:
        if isinstance(other, int):
            return self.with_terms({s: f * other for s, f in self.terms.items()}, self.constant * other)
        right, product = other.symbol(), other * self.constant
        for left, factor in self.terms.items():
            ends = [a * b for a in (left.low, left.high) for b in (right.low, right.high)]
            wide = _needs_64_bits(*ends)
            text = f"{_typed(left, wide)} * {_typed(right, wide)}"
            product += (
                define(self.kernel, text, min(ends), max(ends), left.dimensions | right.dimensions, wide)
                * factor
            )
        return product

    def __sub__(self, other: Whole) -> Whole:
        return self + other * -1

    def __rsub__(self, other: int) -> Whole:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    def __divmod__(self, divisor: Whole) -> tuple[Whole, Whole]:
        """Floor division by a positive constant or argument."""
        size = low_of(divisor)
        even: Whole = 0
        rest: Whole = self
        if isinstance(divisor, int):
            even = self.with_terms({s: f // size for s, f in self.terms.items() if not f % size})
            rest = self - even * size
            if (turns := low_of(rest) // size) == high_of(rest) // size:
                return even + turns, rest - turns * size
        turns = min(low_of(rest) // size, 0)  # unsigned division is the quicker
        rest = rest - divisor * turns
        assert isinstance(rest, Index)
        top = rest.symbol()
        wide = _needs_64_bits(top.high, size)
        bits = 64 if wide else 32
        bottom = divisor if isinstance(divisor, int) else f"{divisor.symbol().name}.to(tl.uint{bits})"
        quotient, remainder = (
            define(
                self.kernel,
                f"({top.name}.to(tl.uint{bits}) {sign} {bottom}).to(tl.int{bits})",
                *ends,
                top.dimensions,
                wide,
            )
            for sign, ends in (("//", (top.low // size, top.high // size)), ("%", (0, size - 1)))
        )
        if isinstance(divisor, int):
            self.kernel.divisions.append((quotient.symbol(), remainder.symbol(), size, rest))
        return even + turns + quotient, remainder

    def __floordiv__(self, divisor: Whole) -> Whole:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: Whole) -> Whole:
        return divmod(self, divisor)[1]

    def __rdivmod__(self, dividend: int) -> tuple[Whole, Whole]:
        return divmod(index_of(constant(self.kernel, dividend, np.int64), dividend, dividend), self)

    def __rfloordiv__(self, dividend: int) -> Whole:
        return self.__rdivmod__(dividend)[0]

    def __rmod__(self, dividend: int) -> Whole:
        return self.__rdivmod__(dividend)[1]

    def __lt__(self, other: Whole) -> Mask:
        gap = self - other
        if isinstance(gap, int) or gap.high < 0 or gap.low >= 0:
            return high_of(gap) < 0
        # In lowest terms, the checks of the elements of one vector are the same expression.
        step = math.gcd(*gap.terms.values())
        sign = 1 if max(gap.terms.items(), key=lambda term: term[0].dimensions)[1] > 0 else -1
        left = Index(self.kernel, {s: sign * f // step for s, f in gap.terms.items()}).symbol()
        bound = -(gap.constant // step)
        test = f"< {bound}" if sign > 0 else f">= {1 - bound}"
        return Value(self.kernel, self.kernel.let(f"{left.name} {test}"), TRUTH)

    def __gt__(self, other: Whole) -> Mask:
        return other - self < 0

    def __le__(self, other: Whole) -> Mask:
        return self < other + 1

    def __ge__(self, other: Whole) -> Mask:
        return self > other - 1

    def rejoined(self) -> Whole:
        """The same number, with `quotient * divisor + remainder` put back together wherever it occurs."""
        result: Whole = self
        for quotient, remainder, divisor, dividend in reversed(self.kernel.divisions):
            terms = result.terms if isinstance(result, Index) else {}
            if (factor := terms.get(remainder)) and terms.get(quotient) == factor * divisor:
                result += (dividend - Index(self.kernel, {quotient: divisor, remainder: 1})) * factor
        return result


def low_of(number: Whole) -> int:
    return number if isinstance(number, int) else number.low


def high_of(number: Whole) -> int:
    return number if isinstance(number, int) else number.high


def define(
    kernel: Kernel, expression: str, low: int, high: int, dimensions: int, wide: bool = False
) -> Index:
    return Index(kernel, {Symbol(kernel.let(expression), low, high, dimensions, wide): 1})


def number(kernel: Kernel, value: int, role: Any = None, small: int = _SMALL) -> Whole:
    """An extent or a stride: a constant in a tailored kernel, else an argument, one for each `role`."""
    if kernel.tailored or 0 <= value <= small:
        return value

    def add() -> Index:
        kernel.numbers.append(value)
        return Index(kernel, {Symbol(f"n{len(kernel.numbers) - 1}", value, value, 0, abs(value) >= 2**31): 1})

    return add() if role is None else kernel.once((role, value), add)


def program(kernel: Kernel) -> Whole:
    return define(kernel, "tl.program_id(0)", 0, kernel.programs - 1, 0)


def lanes(kernel: Kernel, count: int, dimension: int) -> Whole:
    """0 to `count - 1`, along a dimension of the tile."""
    axes = ":, None" if dimension == FIRST else "None, :"
    return define(kernel, f"tl.arange(0, {count})[{axes}]", 0, count - 1, dimension) if count > 1 else 0


@contextlib.contextmanager
def counter(kernel: Kernel, count: Whole) -> Iterator[Index]:
    wide = _needs_64_bits(high_of(count))
    bound = str(count) if isinstance(count, int) else count.symbol().name
    if isinstance(count, Index) and count.symbol().dimensions:
        bound = kernel.let(f"tl.max({bound})")
    with kernel.loop(f"for {{}} in range({bound}):") as name:
        yield define(kernel, f"tl.cast({name}, tl.int{64 if wide else 32})", 0, high_of(count) - 1, 0, wide)


def value_of(kernel: Kernel, index: Whole, dtype: Any) -> Value:
    if isinstance(index, int):
        return constant(kernel, index, dtype)
    symbol = index.symbol()
    name = symbol.name if symbol.dimensions else kernel.let(f"{symbol.name} + tl.full((1, 1), 0, tl.int32)")
    return Value(kernel, name, np.dtype(np.int64 if symbol.wide else np.int32)).cast(dtype)


def index_of(value: Value, low: int, high: int, dimensions: int = FIRST | SECOND) -> Index:
    """A value that the caller knows to lie from `low` to `high`, wherever it is used."""
    wide = _needs_64_bits(low, high)
    name = value.cast(np.int64 if wide else np.int32).name
    return Index(value.kernel, {Symbol(name, low, high, dimensions, wide): 1})


def dimensions_of(*numbers: Whole) -> int:
    bits = 0
    for each in numbers:
        for symbol in each.terms if isinstance(each, Index) else ():
            bits |= symbol.dimensions
    return bits


def choose(mask: Mask, yes: Whole, no: Whole) -> Whole:
    if isinstance(mask, bool):
        return yes if mask else no
    low, high = min(low_of(yes), low_of(no)), max(high_of(yes), high_of(no))
    dtype = np.int64 if _needs_64_bits(low, high) else np.int32
    return index_of(select(mask, *(value_of(mask.kernel, side, dtype) for side in (yes, no))), low, high)


def least(a: Whole, b: Whole, always: bool = False) -> Whole:
    """With `always`, it is written out even if the ranges tell the answer."""
    if not always and (high_of(a) <= low_of(b) or high_of(b) <= low_of(a)):
        return a if high_of(a) <= low_of(b) else b
    kernel = next(side.kernel for side in (a, b) if isinstance(side, Index))
    dtype = np.int64 if _needs_64_bits(low_of(a), low_of(b), high_of(a), high_of(b)) else np.int32
    smaller = value_of(kernel, a, dtype).call("minimum", value_of(kernel, b, dtype))
    bounds = min(low_of(a), low_of(b)), min(high_of(a), high_of(b))
    return index_of(smaller, *bounds, dimensions_of(a, b) or SECOND)


def greatest(a: Whole, b: Whole) -> Whole:
    return 0 - least(0 - a, 0 - b)


def inside(position: Whole, length: Whole) -> Mask:
    return both(position >= 0, position < length)


def dot(point: Iterable[Whole], steps: Iterable[Whole]) -> Whole:
    result: Whole = 0
    for coordinate, step in zip(point, steps, strict=True):
        result = result + coordinate * step
    return result


def unravel(index: Whole, lengths: Sequence[Whole]) -> list[Whole]:
    """Coordinates, fastest first. The last takes all that is left, so it shows an index past the end."""
    point: list[Whole] = []
    for length in lengths[:-1]:
        index, coordinate = divmod(index, length)
        point.append(coordinate)
    return [*point, index] if lengths else []
