"""Local response normalization and its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from stridewise._geometry import dtypes
from stridewise._geometry.layout import Blocks
from stridewise._geometry.spec import Region, Shape, Spec, region_shape, spec
from stridewise._geometry.sums import Sums, sums_for
from stridewise._jit import maximum, minimum
from stridewise._problems.base import Gradient, Problem
from stridewise._problems.formulas import join_blocks, split_blocks, window_sums

SHORT_REACH = 5


class Halo(NamedTuple):
    """The window of position i on `axis` is `i - back` to `i + forward`, cut at the array's ends."""

    axis: int
    back: int
    forward: int

    def mirrored(self) -> Halo:
        """The positions whose windows hold i."""
        return Halo(self.axis, self.forward, self.back)

    def cut_to(self, length: int) -> Halo:
        """Reaching no further than the axis is long. A short one stays, so small arrays share kernels."""
        most = maximum(length - 1, SHORT_REACH)
        return Halo(self.axis, minimum(self.back, most), minimum(self.forward, most))


class Norm(NamedTuple):
    """`scale = k + weight * (sum of x ** 2 over the window)`, and `y = x * scale ** -beta`."""

    window: tuple[Halo, ...]  # a box, by rising axis: the channel axis alone, or the spatial axes
    weight: float
    beta: float
    k: float
    # Set when the window runs over blocked channels. Its one Halo then counts channels, through blocks and
    # lanes; lanes past `blocks.channels` are in no window, and their outputs may hold anything.
    blocks: Blocks | None = None
    terms: int = 1  # that a window's sum takes in a row, in the whole array

    def sums(self, dtype: dtypes.DType) -> Sums:
        """How to sum windows of `dtype` term by term. The rest is computed in the dtype of the sums."""
        return sums_for(self.terms, dtypes.accumulator(dtype))

    def window_sums(self, xp: Any, x: Any, window: Sequence[Halo]) -> Any:
        x = join_blocks(xp, x, self.blocks) if self.blocks else x
        for halo in window:
            x = window_sums(xp, x, *halo)
        return split_blocks(xp, x, self.blocks) if self.blocks else x

    def scale(self, xp: Any, x: Any) -> Any:
        return self.k + self.weight * self.window_sums(xp, x * x, self.window)

    def around(self, box: Region, shape: Shape, halo: tuple[Halo, ...]) -> tuple[Norm, Region]:
        """`box` grown by `halo` within `shape`, and this norm for an array of just that part."""
        need, block = list(box), self.blocks.block if self.blocks else 1
        for axis, back, forward in halo:
            start, stop = box[axis].start + -back // block, box[axis].stop - -forward // block
            need[axis] = slice(max(start, 0), min(stop, shape[axis]))
        if self.blocks is None:
            return self, tuple(need)
        held = need[self.blocks.axis]
        channels = min(self.blocks.channels, held.stop * block) - held.start * block
        return self._replace(blocks=self.blocks._replace(channels=channels)), tuple(need)


@dataclass(frozen=True)
class _Local(Problem):
    """The outputs are the box at `start`, of `shape`, in the result for all of `x`.

    The box is the whole, except in a restriction, where `x` has a halo on the window's axes.
    """

    family = "lrn"
    x: Spec
    norm: Norm
    start: Shape
    shape: Shape

    @property
    def halo(self) -> tuple[Halo, ...]:
        """How far from an output the inputs that it depends on lie."""
        return self.norm.window

    @property
    def sources(self) -> tuple[int | None, ...]:
        axes = range(len(self.shape))
        return (*axes[:-1], None) if self.norm.blocks else tuple(axes)

    @property
    def has_formula(self) -> bool:
        return True

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        box = tuple(slice(part.start + at, part.stop + at) for part, at in zip(region, self.start))
        norm, need = self.norm.around(box, self.x.shape, self.halo)
        x = spec(region_shape(need), self.x.dtype)
        start = tuple(inner.start - outer.start for inner, outer in zip(box, need))
        return replace(self, x=x, norm=norm, start=start, shape=region_shape(box)), (need,) * len(self.inputs)


@dataclass(frozen=True)
class Lrn(_Local):
    """From `x` to `y`, and to `scale` if `returns_scale`."""

    returns_scale: bool = False

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        y = spec(self.shape, self.x.dtype)
        return (y, spec(self.shape, dtypes.accumulator(self.x.dtype))) if self.returns_scale else (y,)

    def gradient(self, place: int = 0) -> Gradient:
        assert self.shape == self.x.shape, "a restriction has no gradient"
        return Gradient(LrnBackward(self.x, self.norm, self.start, self.shape, self.x.dtype), saved=(0,))

    def formula(self, xp: Any, *inputs: Any) -> tuple[Any, ...]:
        (x,) = inputs
        scale = self.norm.scale(xp, x)
        return (x * scale**-self.norm.beta, scale)[: 1 + self.returns_scale]


@dataclass(frozen=True)
class LrnBackward(_Local):
    """`dx = dy * scale ** -beta - 2 * weight * beta * x * (sum of dy * y / scale over the mirrored window)`.

    The inputs are `dy`, `x`, then `y` and `scale` where given, all of one shape. The rest is recomputed.
    """

    dy_dtype: dtypes.DType
    y_dtype: dtypes.DType | None = None  # None: not given
    scale_dtype: dtypes.DType | None = None

    @property
    def inputs(self) -> tuple[Spec, ...]:
        given = (self.dy_dtype, self.x.dtype, self.y_dtype, self.scale_dtype)
        return tuple([spec(self.x.shape, dtype) for dtype in given if dtype is not None])

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(self.shape, self.dy_dtype),)

    @property
    def halo(self) -> tuple[Halo, ...]:
        if self.scale_dtype is not None:
            return tuple(reach.mirrored() for reach in self.norm.window)
        return tuple(Halo(axis, back + forward, back + forward) for axis, back, forward in self.norm.window)

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        return tuple(range(len(self.inputs)))

    def formula(self, xp: Any, *inputs: Any) -> tuple[Any, ...]:
        norm, (dy, x, *given) = self.norm, inputs
        scale = norm.scale(xp, x) if self.scale_dtype is None else given[-1]
        factor = scale**-norm.beta
        y = x * factor if self.y_dtype is None else given[0]
        spread = norm.window_sums(xp, dy * y / scale, [halo.mirrored() for halo in norm.window])
        return (dy * factor - 2 * norm.weight * norm.beta * x * spread,)
