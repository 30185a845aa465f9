"""A kernel's numbers together with their derivatives."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from stridewise._geometry.dtypes import DType

Value: TypeAlias = Any  # of a CPU kernel, of a GPU kernel, or a NumPy array. It stands left of an operator.

# Which derivative a part of a jet is. Each number from 0 names a direction in which the mapping moves; they
# mix, to any order. Each negative number names an unknown whose slope is wanted; a term has at most one.
Term: TypeAlias = tuple[int, ...]


class Language(NamedTuple):
    """What the formulas ask of a kernel's values, beyond `+`, `-`, `*`, `&`, `|`, `~` and ordering."""

    constant: Callable[[float, DType], Value]
    convert: Callable[[Value, DType], Value]  # rounds and saturates
    cast: Callable[[Value, DType], Value]  # a whole float that fits, to an integer
    select: Callable[[Value, Any, Any], Value]
    differs: Callable[[Value, Any], Value]
    fma: Callable[[Value, Value, Value], Value]
    divide: Callable[[Value, Value], Value]
    floor: Callable[[Value], Value]
    round_even: Callable[[Value], Value]
    # `state = step(turn, state)` in a loop of the kernel. The turn is an int32.
    repeat: Callable[[int, Callable[[Value, Sequence[Value]], Sequence[Value]], Sequence[Value]], Any]

    def jet(self, value: Value) -> Jet:
        return Jet(self, {(): value})

    def clamp(self, value: Value, low: Any, high: Any) -> Value:
        value = self.select(value > low, value, low)
        return self.select(value < high, value, high)


def joined(a: Term, b: Term) -> Term | None:
    """The term of a product, or None if it vanishes."""
    term = tuple(sorted(a + b))
    return None if len(set(term)) < len(term) or (len(term) > 1 and term[1] < 0) else term


def product_terms(factors: Iterable[Iterable[Term]]) -> list[Term]:
    terms: set[Term | None] = {()}
    for factor in factors:
        terms = {joined(a, b) for b in factor for a in terms if a is not None}
    return sorted(term for term in terms if term is not None)


class Jet:
    """A number, under the empty term, and its derivatives. A part that is not listed is zero."""

    __slots__ = ("language", "parts")

    def __init__(self, language: Language, parts: dict[Term, Value]) -> None:
        self.language, self.parts = language, parts

    @property
    def value(self) -> Value:
        return self.parts[()]

    def map(self, change: Callable[[Value], Value]) -> Jet:
        return Jet(self.language, {term: change(part) for term, part in self.parts.items()})

    def to(self, dtype: DType) -> Jet:
        return self.map(lambda part: self.language.convert(part, dtype))

    def with_value(self, value: Value) -> Jet:
        return Jet(self.language, self.parts | {(): value})

    def where(self, mask: Value, otherwise: Jet | None = None) -> Jet:
        """This jet where the mask holds. Elsewhere it is the other, or zero."""
        yes, no = self.parts, otherwise.parts if otherwise else {}
        select = self.language.select
        return Jet(
            self.language, {term: select(mask, yes.get(term, 0), no.get(term, 0)) for term in yes | no}
        )

    def as_unknown(self, number: int) -> Jet:
        """Results of this jet will have a `slope(number)`."""
        return Jet(self.language, self.parts | {(~number,): self.language.constant(1, self.value.dtype)})

    def slope(self, number: int) -> Jet:
        parts = {term[1:]: part for term, part in self.parts.items() if term[:1] == (~number,)}
        return Jet(self.language, parts)

    def derivative(self, directions: int, dtype: DType) -> Value:
        """Along each of so many directions in turn; with none, the value."""
        return self.part(tuple(range(directions)), dtype)

    def part(self, term: Term, dtype: DType) -> Value:
        return self.parts[term] if term in self.parts else self.language.constant(0, dtype)

    def __add__(self, other: Jet | float) -> Jet:
        if not isinstance(other, Jet):
            return self.with_value(self.value + other) if other else self
        parts = self.parts.copy()
        for term, part in other.parts.items():
            parts[term] = parts[term] + part if term in parts else part
        return Jet(self.language, parts)

    def __mul__(self, other: Jet | float) -> Jet:
        if not isinstance(other, Jet):
            return self if other == 1 else self.map(lambda part: part * other)
        product = Jet(self.language, {})
        for term, left, right in self._pairs(other):
            product += Jet(self.language, {term: left * right})
        return product

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Jet | float) -> Jet:
        return self + other * -1

    def __rsub__(self, other: float) -> Jet:
        return self * -1 + other

    def __truediv__(self, other: Jet) -> Jet:
        def divided(jet: Jet) -> Jet:
            return jet.map(lambda part: self.language.divide(part, other.value))

        # With `other = value * (1 + small)`, the series of 1 / (1 + small) ends when its terms vanish.
        small = divided(Jet(self.language, {term: part for term, part in other.parts.items() if term}))
        quotient = power = divided(self)
        while (power := power * small * -1).parts:
            quotient += power
        return quotient

    def plus_product(self, weight: Jet, factor: Jet, is_finite: bool = False) -> Jet:
        """`self + weight * factor`. A weight of zero adds nothing, even if the factor is NaN or infinite."""
        language, parts = self.language, self.parts.copy()
        for term, left, right in weight._pairs(factor):
            before = parts[term] if term in parts else language.constant(0, left.dtype)
            after = language.fma(left, right, before)
            parts[term] = after if is_finite else language.select(language.differs(left, 0), after, before)
        return Jet(language, parts)

    def _pairs(self, other: Jet) -> Iterable[tuple[Term, Value, Value]]:
        for a, left in sorted(self.parts.items(), key=_by_term):
            for b, right in sorted(other.parts.items(), key=_by_term):
                if (term := joined(a, b)) is not None:
                    yield term, left, right


def _by_term(item: tuple[Term, Value]) -> Term:
    return item[0]


def direction_terms(directions: int) -> list[Term]:
    """Every mixture of so many directions."""
    return product_terms([(), (direction,)] for direction in range(directions))


def parts_of(jets: Iterable[Jet], terms: Sequence[Term], dtype: DType) -> list[Value]:
    """These parts of each jet in turn, as a loop carries them."""
    return [jet.part(term, dtype) for jet in jets for term in terms]


def jets_of(language: Language, terms: Sequence[Term], parts: Sequence[Value]) -> list[Jet]:
    """The inverse of `parts_of`."""
    return [Jet(language, dict(zip(terms, parts[at:]))) for at in range(0, len(parts), len(terms))]


def moving(language: Language, values: Sequence[Value]) -> Jet:
    """The jet of an entry of the mapping, which is followed by that entry of each direction."""
    return Jet(language, {(): values[0]} | {(number,): value for number, value in enumerate(values[1:])})
