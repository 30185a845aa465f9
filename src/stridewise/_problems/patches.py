"""Cutting an image into patches, and folding patches back into an image."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.dtypes import DType
from stridewise._geometry.slide import Slide
from stridewise._geometry.spec import Region, Shape, Spec, region_shape, spec
from stridewise._geometry.sums import Sums, sums_for
from stridewise._geometry.weights import Weights, window_weights
from stridewise._problems.base import Gradient, Problem, require_real


class Cut(NamedTuple):
    """Which element of an image each element of an array of patches stands for."""

    shape: Shape  # of the image
    slides: tuple[Slide, ...]  # in the image's axis order
    # The axes of the patches. Below the image's rank: that axis of the image, or the grid along it if it is
    # spatial. `rank + i`: the window of `slides[i]`.
    order: tuple[int, ...]

    @property
    def window_shape(self) -> Shape:
        return tuple([slide.window.size for slide in self.slides])

    @property
    def patches_shape(self) -> Shape:
        lengths = [*self.shape, *self.window_shape]
        for slide in self.slides:
            lengths[slide.axis] = slide.grid.length
        return tuple([lengths[axis] for axis in self.order])

    @property
    def image_axes(self) -> tuple[int | None, ...]:
        """For each axis of the patches, the image's axis that it runs along; None for the window's."""
        return tuple(axis if axis < len(self.shape) else None for axis in self.order)

    @property
    def is_a_view(self) -> bool:
        """Whether strides alone give the patches, and repeat no element."""
        return all(slide.is_inside and slide.window.size <= slide.window.stride for slide in self.slides)

    def for_patches(self, region: Region) -> tuple[Cut, Region]:
        """The cut of this box of the patches, and the box of the image that it reads (maybe empty)."""
        need = [region[self.order.index(axis)] for axis in range(len(self.shape))]
        slides = tuple(slide.with_grid(need[slide.axis]) for slide in self.slides)
        for old, new in zip(self.slides, slides):
            need[old.axis] = old.held.places_of(new.held)
        return Cut(region_shape(tuple(need)), slides, self.order), tuple(need)

    def for_image(self, region: Region) -> tuple[Cut, Region]:
        """The cut of this box of the image, and the box of the patches that reach it (maybe empty)."""
        need = [*region, *(slice(0, size) for size in self.window_shape)]
        slides = tuple(slide.with_held(region[slide.axis]) for slide in self.slides)
        for old, new in zip(self.slides, slides):
            need[old.axis] = old.grid.places_of(new.grid)
        return Cut(region_shape(region), slides, self.order), tuple(need[axis] for axis in self.order)


@dataclass(frozen=True)
class Patches(Problem):
    """Each tap's element, or `fill` where it has none."""

    family = "patches"
    cut: Cut
    dtype: DType
    fill: bytes  # one element

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (spec(self.cut.shape, self.dtype),)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(self.cut.patches_shape, self.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return self.cut.image_axes

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        cut, need = self.cut.for_patches(region)
        return replace(self, cut=cut), (need,)

    def gradient(self, place: int = 0) -> Gradient:
        require_real(self.dtype)
        return Gradient(Fold(self.cut, self.dtype, None, False, bytes(self.dtype.itemsize)))


@dataclass(frozen=True)
class Fold(Problem):
    """For each element, the sum of `weight * value` over the taps that read it, made as `sums` says.

    The sum starts from zero and skips taps of weight zero. Along one axis, the taps on the element itself
    come first, then those on each position in the padding that repeats it, in rising order; taps on one
    position go by place in the window. The image's first spatial axis varies slowest. With `mean` the sum is
    divided by the element's total, the same sum of weights alone; a total of zero gives `fill`.
    """

    family = "patches"
    cut: Cut
    dtype: DType
    weights: Weights
    mean: bool
    fill: bytes  # one element

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (spec(self.cut.patches_shape, self.dtype),)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(self.cut.shape, self.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return tuple(map(self.cut.order.index, range(len(self.cut.shape))))

    @property
    def sums(self) -> Sums:
        terms = math.prod([slide.readers for slide in self.cut.slides])
        rounded = 2 if self.mean and self.weights is not None else 1  # then the total is rounded too
        return sums_for(rounded * terms, self.dtype)

    def weight_table(self) -> np.ndarray[Any, Any]:
        """The weights in the window's shape, in the dtype of the sums."""
        return window_weights(self.weights, self.cut.window_shape).astype(self.sums.dtype)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        cut, need = self.cut.for_image(region)
        return replace(self, cut=cut), (need,)

    def gradient(self, place: int = 0) -> Gradient:
        zero = bytes(self.dtype.itemsize)
        if self.weights is None and not self.mean:
            return Gradient(Patches(self.cut, self.dtype, zero))
        return Gradient(FoldGradient(replace(self, fill=zero)))


@dataclass(frozen=True)
class FoldGradient(Problem):
    """The gradient of a weighted or averaging fold: each tap is `dy / total * weight` of its element.

    Without `mean` there is no division. Totals count the window's whole grid, whatever part the cut holds.
    A tap is zero if it has no element, or if its weight or that total is zero.
    """

    family = "patches"
    fold: Fold

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self.fold.outputs

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.fold.inputs

    @property
    def sources(self) -> tuple[int | None, ...]:
        return self.fold.cut.image_axes

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        cut, need = self.fold.cut.for_patches(region)
        return FoldGradient(replace(self.fold, cut=cut)), (need,)

    def gradient(self, place: int = 0) -> Gradient:
        return Gradient(self.fold)
