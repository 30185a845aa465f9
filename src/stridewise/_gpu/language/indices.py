"""Whole numbers, as sums of multiples of symbols whose ranges are known.

That form decides much while a kernel is written: which bounds checks are needed, which offsets need 64 bits,
which divisions come out even, and which elements are neighbours in memory.

A general kernel must not change with the size, so its ranges are those of all sizes, and often unbounded.
Only the choice of 64 bits goes by the size at hand, through each symbol's `most`. That may be a tape's
number. A tape's number that gets anywhere else is pinned, and costs a compile for each value: pass it to
`number`.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stridewise._gpu.language.kernel import Kernel
from stridewise._gpu.language.values import TRUTH, Mask, Value, both, constant, select
from stridewise._jit import maximum, minimum

Whole: TypeAlias = "Index | int"
FIRST, SECOND = 1, 2  # the dimensions of a tile, as bits
_SMALL = 4  # extents up to this are constants in every kernel: they are channels, more often than not
_UNBOUNDED = 2**200  # so large that it stays so after any division


class Symbol(NamedTuple):
    name: str
    low: int
    high: int
    dimensions: int  # those along which it varies; none for a scalar
    wide: bool = False


def _needs_64_bits(most: int) -> bool:
    return most >= 2**31 - 1


def _symbol(kernel: Kernel, name: str, low: int, high: int, dimensions: int, wide: bool, most: int) -> Symbol:
    """`most` is its greatest magnitude at this size."""
    low, high = [end if abs(end) < 2**100 else _UNBOUNDED * (1 if end > 0 else -1) for end in (low, high)]
    symbol, bound = Symbol(name, low, high, dimensions, wide), max(-low, high)
    kernel.magnitudes[symbol] = most if bound == _UNBOUNDED else bound
    return symbol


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
    def most(self) -> int:
        """No magnitude of it, or of a part of its sum, is greater at this size."""
        known = self.kernel.magnitudes
        return sum([known[symbol] * abs(factor) for symbol, factor in self.terms.items()]) + abs(
            self.constant
        )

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
        most = self.most
        wide = _needs_64_bits(most)
        name, dimensions = "", 0
        for symbol, factor in terms:
            term = _typed(symbol, wide) + (f" * {factor}" if factor != 1 else "")
            name = self.kernel.let(f"{name} + {term}" if name else term) if name or " " in term else term
            dimensions |= symbol.dimensions
        if self.constant:
            name = self.kernel.let(f"{name} + {self.constant}")
        return _symbol(self.kernel, name, self.low, self.high, dimensions, wide, most)

    def __add__(self, other: Whole) -> Whole:
        if not isinstance(other, Index):
            return Index(self.kernel, self.terms, self.constant + int(other))
        terms = self.terms.copy()
        for symbol, factor in other.terms.items():
            terms[symbol] = terms.get(symbol, 0) + factor
        return self.with_terms(terms, self.constant + other.constant)

    def __mul__(self, other: Whole) -> Whole:
        if not isinstance(other, Index):
            other = int(other)
            return self.with_terms({s: f * other for s, f in self.terms.items()}, self.constant * other)
        kernel, right, product = self.kernel, other.symbol(), other * self.constant
        for left, factor in self.terms.items():
            ends = [a * b for a in (left.low, left.high) for b in (right.low, right.high)]
            most = kernel.magnitudes[left] * kernel.magnitudes[right]
            wide = _needs_64_bits(most)
            text, dimensions = (
                f"{_typed(left, wide)} * {_typed(right, wide)}",
                left.dimensions | right.dimensions,
            )
            product += _define(kernel, text, min(ends), max(ends), dimensions, wide, most) * factor
        return product

    def __sub__(self, other: Whole) -> Whole:
        return self + other * -1

    def __rsub__(self, other: int) -> Whole:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__

    def __divmod__(self, divisor: Whole) -> tuple[Whole, Whole]:
        """Floor division by a positive constant or argument."""
        kernel, size = self.kernel, low_of(divisor)
        even: Whole = 0
        rest: Whole = self
        if not isinstance(divisor, Index):
            divisor = size
            even = self.with_terms({s: f // size for s, f in self.terms.items() if not f % size})
            rest = self - even * size
            if (turn := low_of(rest) // size) == high_of(rest) // size:
                return even + turn, rest - turn * size
        assert isinstance(rest, Index)
        # Unsigned division is the quicker, so whole turns are added first.
        turns: Whole = -min(rest.low // size, 0)
        if rest.low < -(2**100):
            turns = number(kernel, rest.most // most_of(divisor) + 1, ("turns", rest.key), small=-1)
        rest = rest + divisor * turns
        assert isinstance(rest, Index)
        top, most = rest.symbol(), rest.most
        wide = _needs_64_bits(maximum(most, most_of(divisor)))
        whole, left = _division(top, divisor, wide)
        ends = max(top.low, 0) // high_of(divisor), top.high // size
        quotient = _define(kernel, whole, *ends, top.dimensions, wide, most // most_of(divisor))
        remainder = _define(kernel, left, 0, high_of(divisor) - 1, top.dimensions, wide, most_of(divisor))
        if not isinstance(divisor, Index):
            kernel.divisions.append((quotient.symbol(), remainder.symbol(), size, rest))
        return even - turns + quotient, remainder

    def __floordiv__(self, divisor: Whole) -> Whole:
        return divmod(self, divisor)[0]

    def __mod__(self, divisor: Whole) -> Whole:
        return divmod(self, divisor)[1]

    def __rdivmod__(self, dividend: int) -> tuple[Whole, Whole]:
        known, kernel = int(dividend), self.kernel
        return divmod(
            _ranged(constant(kernel, known, np.int64), known, known, FIRST | SECOND, abs(known)), self
        )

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
        dtype = np.int64 if left.wide or _needs_64_bits(abs(bound)) else np.int32
        value = value_of(self.kernel, Index(self.kernel, {left: 1}), dtype)
        return value.like(f"{value} {test}", TRUTH)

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


def _division(top: Symbol, divisor: Whole, wide: bool) -> tuple[str, str]:
    """The quotient and the remainder of a number that is not negative."""
    bits = 64 if wide else 32
    unsigned = f"{top.name}.to(tl.uint{bits})"
    if wide or not isinstance(divisor, Index):
        bottom = f"{divisor.symbol().name}.to(tl.uint{bits})" if isinstance(divisor, Index) else divisor
        return f"({unsigned} // {bottom}).to(tl.int{bits})", f"({unsigned} % {bottom}).to(tl.int{bits})"
    # A GPU has no instruction that divides, so the host gives the reciprocal, as a compiler would.
    kernel, bottom = divisor.kernel, divisor.symbol().name
    excess, shift = kernel.once(bottom, lambda: [kernel.argument(n, False) for n in reciprocal(divisor.most)])
    factor = f"{excess}.to(tl.uint32) + {2**31}"
    whole = f"(tl.umulhi({unsigned} << 1, {factor}) >> {shift}.to(tl.uint32)).to(tl.int32)"
    return whole, f"{_typed(top, False)} - {kernel.let(whole)} * {bottom}"


def reciprocal(divisor: int) -> tuple[int, int]:
    """Below 2**31, `n // divisor` is `n * (2**31 + excess) >> 31 + shift`. No step is too long for a tape."""
    shift = (divisor - 1).bit_length()
    upper, rest = divmod(2**15 * (1 << shift), divisor)
    return (upper - 2**15) * 2**16 + (rest * 2**16 + divisor - 1) // divisor, shift


def low_of(number: Whole) -> int:
    return number.low if isinstance(number, Index) else int(number)


def high_of(number: Whole) -> int:
    return number.high if isinstance(number, Index) else int(number)


def most_of(number: Whole) -> int:
    return number.most if isinstance(number, Index) else abs(int(number))


def _define(kernel: Kernel, text: str, low: int, high: int, dimensions: int, wide: bool, most: int) -> Index:
    return Index(kernel, {_symbol(kernel, kernel.let(text), low, high, dimensions, wide, most): 1})


def number(kernel: Kernel, value: int, role: Any = None, small: int = _SMALL) -> Whole:
    """An extent or a stride: a constant in a tailored kernel, else an argument, one for each `role`.

    A role holds no length, since a tape's numbers have no hash.
    """
    if kernel.tailored or (value <= small and value >= 0):
        return int(value)
    known = [] if role is None else kernel.once(("number", role), list)
    for other, index in known:
        if other == value:
            return index
    low, most = (small + 1, value) if value >= 0 else (-_UNBOUNDED, -value)
    wide = _needs_64_bits(most)
    name = kernel.argument(value, wide)
    known.append((value, Index(kernel, {_symbol(kernel, name, low, _UNBOUNDED, 0, wide, most): 1})))
    return known[-1][1]


def program(kernel: Kernel) -> Whole:
    last = kernel.programs - 1
    return _define(kernel, "tl.program_id(0)", 0, last if kernel.tailored else _UNBOUNDED, 0, False, last)


def lanes(kernel: Kernel, count: int, dimension: int) -> Whole:
    """0 to `count - 1`, along a dimension of the tile."""
    axes, count = ":, None" if dimension == FIRST else "None, :", int(count)
    text = f"tl.arange(0, {count})[{axes}]"
    return _define(kernel, text, 0, count - 1, dimension, False, count - 1) if count > 1 else 0


@contextlib.contextmanager
def counter(kernel: Kernel, count: Whole) -> Iterator[Index]:
    most = most_of(count)
    wide = _needs_64_bits(most)
    bound = count.symbol().name if isinstance(count, Index) else str(int(count))
    if isinstance(count, Index) and count.symbol().dimensions:
        bound = kernel.let(f"tl.max({bound})")
    with kernel.loop(f"for {{}} in range({bound}):") as name:
        yield _define(
            kernel, f"tl.cast({name}, tl.int{64 if wide else 32})", 0, high_of(count) - 1, 0, wide, most
        )


def value_of(kernel: Kernel, index: Whole, dtype: Any) -> Value:
    if not isinstance(index, Index):
        return constant(kernel, index, dtype)
    symbol = index.symbol()
    name = symbol.name if symbol.dimensions else kernel.let(f"{symbol.name} + tl.full((1, 1), 0, tl.int32)")
    return Value(kernel, name, np.dtype(np.int64 if symbol.wide else np.int32)).cast(dtype)


def index_of(value: Value, low: int, high: int, dimensions: int = FIRST | SECOND) -> Index:
    """A value that the caller knows to lie from `low` to `high` at this size, wherever it is used."""
    most = maximum(-low, high)
    if not value.kernel.tailored:
        low, high = 0 if low >= 0 else -_UNBOUNDED, _UNBOUNDED
    return _ranged(value, low, high, dimensions, most)


def _ranged(value: Value, low: int, high: int, dimensions: int, most: int) -> Index:
    wide = _needs_64_bits(most)
    name = value.cast(np.int64 if wide else np.int32).name
    return Index(value.kernel, {_symbol(value.kernel, name, low, high, dimensions, wide, most): 1})


def dimensions_of(*numbers: Whole) -> int:
    bits = 0
    for each in numbers:
        for symbol in each.terms if isinstance(each, Index) else ():
            bits |= symbol.dimensions
    return bits


def choose(mask: Mask, yes: Whole, no: Whole) -> Whole:
    if isinstance(mask, bool):
        return yes if mask else no
    most = maximum(most_of(yes), most_of(no))
    dtype = np.int64 if _needs_64_bits(most) else np.int32
    chosen = select(mask, *(value_of(mask.kernel, side, dtype) for side in (yes, no)))
    return _ranged(chosen, min(low_of(yes), low_of(no)), max(high_of(yes), high_of(no)), FIRST | SECOND, most)


def least(a: Whole, b: Whole, always: bool = False) -> Whole:
    """With `always`, it is written out even if the ranges tell the answer."""
    if not always and (high_of(a) <= low_of(b) or high_of(b) <= low_of(a)):
        return a if high_of(a) <= low_of(b) else b
    kernel = next(side.kernel for side in (a, b) if isinstance(side, Index))
    most = maximum(most_of(a), most_of(b))
    dtype = np.int64 if _needs_64_bits(most) else np.int32
    smaller = value_of(kernel, a, dtype).call("minimum", value_of(kernel, b, dtype))
    low, high = min(low_of(a), low_of(b)), min(high_of(a), high_of(b))
    most = minimum(most_of(a), most_of(b)) if low >= 0 else most
    return _ranged(smaller, low, high, dimensions_of(a, b) or SECOND, most)


def greatest(a: Whole, b: Whole) -> Whole:
    return 0 - least(0 - a, 0 - b)


def inside(position: Whole, length: Whole) -> Mask:
    return both(position >= 0, position < length)


def dot(point: Iterable[Whole], steps: Iterable[Whole]) -> Whole:
    result: Whole = 0
    for coordinate, step in zip(point, steps, strict=True):
        result = result + coordinate * step
    return result


def coordinates(
    kernel: Kernel, index: Whole, lengths: Sequence[int], role: Any, small: int = _SMALL
) -> list[Whole]:
    """`unravel`, with lengths that a general kernel takes as arguments. It has no need of the last."""
    known = [number(kernel, length, (role, place), small) for place, length in enumerate(lengths[:-1])]
    return unravel(index, [*known, *lengths[-1:]])


def unravel(index: Whole, lengths: Sequence[Whole]) -> list[Whole]:
    """Coordinates, fastest first. The last takes all that is left, so it shows an index past the end."""
    point: list[Whole] = []
    for length in lengths[:-1]:
        index, coordinate = divmod(index, length)
        point.append(coordinate)
    return [*point, index] if lengths else []
