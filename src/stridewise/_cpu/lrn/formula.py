"""The arithmetic at one place, which both kernels share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from stridewise._cpu.lrn.tiles import Place
from stridewise._jit import Const, DType, Value, fma, sqrt
from stridewise._jit.power import Exponent, power_function, power_minus_three_halves
from stridewise._problems.lrn import Norm

# For each beta: whether to take the root of the scale, and `value * scale ** -beta` from that.
_SHORT_FORMS: dict[float, tuple[bool, Callable[[Value, Value], Value]]] = {
    0.5: (True, lambda value, root: value / root),
    0.75: (True, lambda value, root: value * power_minus_three_halves(root)),
    1.0: (False, lambda value, scale: value / scale),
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
        self.damp: Callable[[Value, Value], Value]  # value * scale ** -beta, from the value and the `root`
        if isinstance(constants.beta, Exponent):
            power = power_function(constants.beta)
            self.takes_root, self.damp = False, lambda value, scale: value * power(scale)
        else:
            self.takes_root, self.damp = _SHORT_FORMS[constants.beta]

    def square(self, place: Place) -> Value:
        x = place.load(place.tile.arrays.x)
        return x * x

    def scale(self, place: Place, squares: Value | None) -> Value:
        """From the window's sum of squares, or else as it is given."""
        arrays = place.tile.arrays
        place.prefetch(arrays.x, arrays.scale)
        if squares is None:
            return place.load(arrays.scale)
        scale = fma(squares, self.weight, self.k)
        if arrays.scale:
            place.store(arrays.scale, scale)
        return scale

    def root(self, scale: Value) -> Value:
        """The slow first step of the power, if it has one."""
        return sqrt(scale) if self.takes_root else scale

    def store_result(self, place: Place, root: Value) -> None:
        arrays = place.tile.arrays
        place.prefetch(arrays.y)
        place.store(arrays.y, self.damp(place.load(arrays.x), root))

    def direct(self, place: Place, root: Value) -> Value:
        """`dy * scale ** -beta`: the term of the gradient that stays at its place."""
        arrays = place.tile.arrays
        place.prefetch(arrays.dy, arrays.y)
        return self.damp(place.load(arrays.dy), root)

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
