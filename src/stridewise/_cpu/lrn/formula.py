"""The arithmetic at one place, which all the kernels share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from stridewise._cpu.lrn.tiles import Place
from stridewise._jit import Const, DType, Value, fma, sqrt
from stridewise._jit.power import Exponent, power_function, power_minus_three_quarters
from stridewise._problems.lrn import Norm

_SHORT_FORMS: dict[float, Callable[[Value, Value], Value]] = {
    0.5: lambda value, scale: value / sqrt(scale),
    0.75: lambda value, scale: value * power_minus_three_quarters(scale),
    1.0: lambda value, scale: value / scale,
}


class Constants(NamedTuple):
    """A Norm as a kernel's argument."""

    weight: Any
    k: Any
    coupling: Any  # the factor of the gradient's window sum
    beta: Any  # a constant with a short form, or the Exponent of -beta
    dtype: DType

    @staticmethod
    def of(norm: Norm, dtype: DType) -> Constants:
        short = norm.beta in _SHORT_FORMS and norm.weight >= 0  # roots differ from powers at a scale of -inf
        beta = Const(norm.beta) if short else Exponent.of(-norm.beta, dtype, usual=norm.k or 1.0)
        return Constants(norm.weight, norm.k, -2 * norm.weight * norm.beta, beta, dtype)


class Formula:
    def __init__(self, constants: Constants) -> None:
        self.weight, self.k, self.coupling = (number.to(constants.dtype) for number in constants[:3])
        self.damp: Callable[[Value, Value], Value]  # value * scale ** -beta
        if isinstance(constants.beta, Exponent):
            power = power_function(constants.beta)
            self.damp = lambda value, scale: value * power(scale)
        else:
            self.damp = _SHORT_FORMS[constants.beta]

    def square(self, place: Place) -> Value:
        place.prefetch(place.tile.arrays.x)
        x = place.load(place.tile.arrays.x)
        return x * x

    def scale(self, squares: Value) -> Value:
        return fma(squares, self.weight, self.k)

    def given_scale(self, place: Place) -> Value:
        place.prefetch(place.tile.arrays.x, place.tile.arrays.scale)
        return place.load(place.tile.arrays.scale)

    def store_result(self, place: Place, scale: Value) -> None:
        arrays = place.tile.arrays
        place.prefetch(arrays.y, arrays.scale)
        place.store(arrays.y, self.damp(place.load(arrays.x), scale))
        if arrays.scale:
            place.store(arrays.scale, scale)

    def direct(self, place: Place, scale: Value) -> Value:
        """`dy * scale ** -beta`: the term of the gradient that stays at its place."""
        arrays = place.tile.arrays
        place.prefetch(arrays.dy, arrays.y)
        return self.damp(place.load(arrays.dy), scale)

    def share(self, place: Place, scale: Value, direct: Value) -> Value:
        """`dy * y / scale`: the term that goes to every place in the window."""
        arrays = place.tile.arrays
        return (
            place.load(arrays.dy) * place.load(arrays.y) if arrays.y else direct * place.load(arrays.x)
        ) / scale

    def store_gradient(self, place: Place, direct: Value, shares: Value) -> None:
        arrays = place.tile.arrays
        place.prefetch(arrays.dx)
        place.store(arrays.dx, fma(place.load(arrays.x) * self.coupling, shares, direct))
