"""Resampling: one table of taps for each axis that changes, applied in a fixed order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from stridewise._geometry.dtypes import DType, part_of
from stridewise._geometry.spec import Region, Spec, region_shape, spec
from stridewise._geometry.sums import SHORT_SUM, count_terms, sums_for
from stridewise._geometry.taps import Taps
from stridewise._problems.base import Gradient, Problem


class Arithmetic(NamedTuple):
    """How passes sum and round. `w` is a row of a pass's table, `x` what it reads, `bits` the table's.

    "copy": every table is one tap wide, and `y = x[starts[o]]`. Weights and `sums` are not read,
    and the order of the passes does not matter. Input and output have one dtype, of any kind, or else each
    number is cast once, as a transpose casts it.

    "float": every table is float32, or every one is float64, and `sums` says which. The input is converted
    to that type, and it is kept between passes. A pass starts at +0.0 and adds `w[j] * x[j]` for j = 0, 1,
    ..., by a fused multiply-add where the machine has one. A tap of weight zero adds nothing, even if it
    reads NaN or infinity. The last pass's sum is cast to the output's dtype: half to even, saturating, NaN
    to 0. With `compensated`, each product is rounded and the sums are as `Sums` says. Four more fields vary
    this; each is at its default unless the output is an integer.

        fused=False          each product is rounded before it is added
        factor               the last sum is multiplied by this, both as the input's `accumulator`
        ties_away=True       casts round halves away from zero
        rounds_passes=True   the sums of every pass are cast to the output's dtype, and converted back

    The other kinds take uint8 to uint8, with int32 tables and sums. `clip8` clips to 0..255.

    "bytes": each pass gives `clip8((sum(w * x) + (1 << bits - 1)) >> bits)`. Weights may need 24 bits.

    "shorts": between passes, values are int16 with `fraction` bits after the point, and nothing is clipped.
    A pass sums `s = sum(w * x)`, with weights that fit int16, and rounds s to that many bits, halves up. The
    last converts s to float32 instead, scales it and casts it as "float" does.

    "wide": two passes, `h = sum(w * x)` and then `s = sum(w * h)`, neither rounded. With b the sum of the
    two tables' bits, `y = clip8((s + (1 << b - 1)) >> b)`. Weights fit int16.

    "truncated": two passes of at most two taps each, with 11 bits and no negative weight:
    `h = sum(w * x)`, then `y = (sum((w * (h >> 4)) >> 16) + 2) >> 2`. Because each product is cut, the
    second table, alone among all tables, keeps its edge taps apart: it is two wide, its starts run from -1
    to `inputs - 1`, and the reader clips each tap's index to the axis.
    """

    kind: Literal["copy", "float", "bytes", "shorts", "wide", "truncated"]
    sums: Literal["float32", "float64", "int32"]
    fused: bool = True
    factor: float = 1.0
    ties_away: bool = False
    rounds_passes: bool = False
    compensated: bool = False
    fraction: int = 0

    def shifts(self, bits: Sequence[int]) -> list[int]:
        """The low bits that each pass's sum drops, from the bits of each one's table."""
        if self.kind == "wide":
            return [0, sum(bits)]
        if self.kind == "truncated":
            return [4, 2]
        gains = [self.fraction * ((at < len(bits) - 1) - (at > 0)) for at in range(len(bits))]
        return [own - gain for own, gain in zip(bits, gains)]


class Pass(NamedTuple):
    axis: int
    taps: Taps


def resized_shape(x: Spec, passes: tuple[Pass, ...]) -> tuple[int, ...]:
    shape = list(x.shape)
    for axis, taps in passes:
        shape[axis] = taps.outputs
    return tuple(shape)


def restrict_passes(passes: tuple[Pass, ...], region: Region) -> tuple[tuple[Pass, ...], Region]:
    """The passes that give this box of the output, and the box of the input that they read."""
    need, parts = list(region), []
    for axis, taps in passes:
        part, need[axis] = taps.restrict(region[axis])
        parts.append(Pass(axis, part))
    return tuple(parts), tuple(need)


@dataclass(frozen=True)
class Resize(Problem):
    """`passes` in order, each along its own axis; other axes pass through. There is at least one pass.

    The real and imaginary parts of complex numbers are resized apart. The gradient of a resize is a resize.
    """

    family = "resize"
    x: Spec
    passes: tuple[Pass, ...]
    arithmetic: Arithmetic
    dtype: DType

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(resized_shape(self.x, self.passes), self.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return tuple(range(len(self.x.shape)))

    def restrict(self, region: Region) -> tuple[Resize, tuple[Region, ...]]:
        passes, need = restrict_passes(self.passes, region)
        return Resize(spec(region_shape(need), self.x.dtype), passes, self.arithmetic, self.dtype), (need,)

    def of_parts(self) -> Resize | None:
        """For complex numbers that are not just moved: the same on floats, with one more axis of 2."""
        if self.dtype.kind != "c" or (self.arithmetic.kind == "copy" and self.x.dtype == self.dtype):
            return None
        return replace(self, x=spec((*self.x.shape, 2), part_of(self.x.dtype)), dtype=part_of(self.dtype))

    def summing(self, terms: int) -> Resize:
        """With float sums, and tables to match, that stay accurate over so many terms in all the passes."""
        dtype, compensated = sums_for(terms, self.x.dtype, self.dtype)
        is_single = dtype.itemsize == 4 and self.arithmetic.sums == "float32"
        arithmetic = self.arithmetic._replace(
            sums="float32" if is_single else "float64", compensated=compensated
        )
        passes = [Pass(axis, taps.with_weights(arithmetic.sums, compensated)) for axis, taps in self.passes]
        return replace(self, passes=tuple(passes), arithmetic=arithmetic)

    def gradient(self, place: int = 0) -> Gradient:
        if self.arithmetic.sums == "int32":
            raise TypeError("a resize in fixed point has no gradient")
        passes = tuple([Pass(axis, taps.transpose()) for axis, taps in reversed(self.passes)])
        short = Resize(self.outputs[0], passes, Arithmetic("float", "float32"), self.x.dtype).summing(1)
        terms = count_terms([taps.table().width for _, taps in short.passes])
        return Gradient(short.summing(terms) if terms > SHORT_SUM else short)
