"""Maxima and averages over windows or bins, their gradients, and moves by index."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._geometry.pooling import MAX_PLACES, Encoding, Pooling, position_encoding, window_encoding
from stridewise._geometry.spec import Region, Shape, Spec, region_shape, spec, whole_region
from stridewise._problems.base import Gradient, Problem


@dataclass(frozen=True)
class PoolProblem(Problem):
    family = "pool"
    pooling: Pooling
    dtype: DType

    @property
    def sources(self) -> tuple[int | None, ...]:
        return tuple(range(len(self.pooling.shape)))

    @property
    def image(self) -> Spec:
        return spec(self.pooling.shape, self.dtype)

    @property
    def pooled(self) -> Spec:
        return spec(self.pooling.pooled, self.dtype)


@dataclass(frozen=True)
class MaxPool(PoolProblem):
    """The first NaN of each window in scan order, else its first maximum; with an encoding, its index too."""

    encoding: Encoding | None = None

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.image,)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        values = self.pooled
        return (values, spec(values.shape, self.encoding.dtype)) if self.encoding else (values,)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        pooling, reads = self.pooling.restrict(region)
        return MaxPool(pooling, self.dtype, self.encoding and self.encoding.shifted(reads)), (reads,)

    def differentiable(self) -> Problem:
        if self.encoding:
            return self
        if self.pooling.adaptive or self.pooling.places > MAX_PLACES:
            return replace(self, encoding=position_encoding(self.pooling.shape, self.pooling.axes))
        return replace(self, encoding=window_encoding(self.pooling))

    def with_short_indices(self) -> Problem:
        if not self.encoding or self.encoding.dtype.itemsize <= 4:
            return self
        if self.encoding.limit > 2**31:
            raise ValueError(f"indices up to {self.encoding.limit - 1} need int64; set jax_enable_x64")
        return replace(self, encoding=self.encoding._replace(dtype=np.dtype(np.int32)))

    def gradient(self, place: int = 0) -> Gradient:
        assert self.encoding, "take the gradient of differentiable()"
        return Gradient(Scatter(self.pooling, self.dtype, self.encoding, checks=False), saved=(2,))


@dataclass(frozen=True)
class AvgPool(PoolProblem):
    """The sum of each window over `divisor`, or else over the number of its taps.

    Those are the taps in `[0, length)`, or with `count_padding` in `[-before, length + after)`.
    """

    count_padding: bool = False
    divisor: int | None = None

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.image,)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (self.pooled,)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        pooling, reads = self.pooling.restrict(region)
        return replace(self, pooling=pooling), (reads,)

    def gradient(self, place: int = 0) -> Gradient:
        return Gradient(AvgPoolBackward(self.pooling, self.dtype, self.count_padding, self.divisor))


@dataclass(frozen=True, kw_only=True)
class IntoImage(PoolProblem):
    """A problem from pooled arrays to the image. A restriction gives only a box of its pooling's image."""

    crop: tuple[tuple[int, int], ...] | None = None  # a start and a stop for every axis

    @property
    def box(self) -> Region:
        return tuple(slice(*ends) for ends in self.crop) if self.crop else whole_region(self.pooling.shape)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(region_shape(self.box), self.dtype),)

    def _around(self, region: Region) -> tuple[Pooling, tuple[tuple[int, int], ...] | None, Region, Region]:
        """`Pooling.around` for a region of the output, with the crop that leaves that region."""
        box = tuple(slice(at.start + p.start, at.start + p.stop) for at, p in zip(self.box, region))
        pooling, outputs, hull = self.pooling.around(box)
        crop = tuple((p.start - at.start, p.stop - at.start) for at, p in zip(hull, box))
        return pooling, None if box == hull else crop, outputs, hull


@dataclass(frozen=True)
class AvgPoolBackward(IntoImage):
    """The adjoint of `AvgPool`: each element sums `dy / divisor` over the windows that hold it."""

    count_padding: bool = False
    divisor: int | None = None

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.pooled,)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        pooling, crop, outputs, _ = self._around(region)
        return replace(self, pooling=pooling, crop=crop), (outputs,)

    def gradient(self, place: int = 0) -> Gradient:
        assert self.crop is None, "a restriction has no gradient"
        return Gradient(AvgPool(self.pooling, self.dtype, self.count_padding, self.divisor))


@dataclass(frozen=True)
class Scatter(IntoImage):
    """Pooled values go where their indices say, into zeros. They add, or the last in C order stays.

    An index must name an element of its own window, unless it may point `anywhere` below the encoding's
    limit. Any other raises `bad_index()` before anything is written. Unused lanes are passed over.

    A gradient's indices were made or checked by the forward pass, so it `checks` none. Still, no kernel
    follows a bad one out of the arrays.
    """

    encoding: Encoding
    adds: bool = True
    checks: bool = True

    @property
    def anywhere(self) -> bool:
        return not self.adds and self.encoding.steps is not None

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.pooled, spec(self.pooling.pooled, self.encoding.dtype))

    @property
    def sources(self) -> tuple[int | None, ...]:
        return _cut_outside(self.pooling.shape, _indexed_axes(self.encoding) if self.anywhere else ())

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        if self.anywhere:
            pooling, _, outputs = self.pooling.uncut(region)
            return replace(self, pooling=pooling), (outputs, outputs)
        pooling, crop, outputs, hull = self._around(region)
        part = replace(self, pooling=pooling, crop=crop, encoding=self.encoding.shifted(hull))
        return part, (outputs, outputs)

    def gradient(self, place: int = 0) -> Gradient:
        assert self.crop is None, "a restriction has no gradient"
        return Gradient(Gather(self.pooling, self.dtype, self.encoding, self.adds), saved=(1,))

    def bad_index(self) -> ValueError:
        within = "" if self.anywhere else " and name an element of its own window, not padding"
        return ValueError(
            f"indices holds an index that is out of range; each must be from 0 to {self.encoding.limit - 1}"
            f"{within}. Give the options of the call that made them"
        )


@dataclass(frozen=True)
class Gather(PoolProblem):
    """The adjoint of the `Scatter` with the same fields, for indices that it accepts.

    Each output is the element that its index names. Without `adds`, it is 0 if a later index names that too.
    """

    encoding: Encoding
    adds: bool = True

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.image, spec(self.pooling.pooled, self.encoding.dtype))

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (self.pooled,)

    @property
    def sources(self) -> tuple[int | None, ...]:
        rivals = () if self.adds else (*self.pooling.axes, *_indexed_axes(self.encoding))
        return _cut_outside(self.pooling.shape, rivals)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        if self.adds:
            pooling, reads = self.pooling.restrict(region)
            return replace(self, pooling=pooling, encoding=self.encoding.shifted(reads)), (reads, region)
        pooling, reads, _ = self.pooling.uncut(region)
        return replace(self, pooling=pooling), (reads, region)

    def gradient(self, place: int = 0) -> Gradient:
        return Gradient(Scatter(self.pooling, self.dtype, self.encoding, self.adds, checks=False), saved=(1,))


def _indexed_axes(encoding: Encoding) -> tuple[int, ...]:
    return tuple(axis for axis, step in enumerate(encoding.steps or ()) if step)


def _cut_outside(shape: Shape, whole: tuple[int, ...]) -> tuple[int | None, ...]:
    return tuple(None if axis in whole else axis for axis in range(len(shape)))
