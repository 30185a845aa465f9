"""Resampling at points that are data: a warp, and its derivatives of every order.

All are one function, `sum(y * warp(x, mapping))`, differentiated along some directions of the mapping. A
problem gives the gradient of that number with respect to `y`, which is the warp itself, or to `x` or the
mapping, and takes all the other arrays. So the gradient of a problem is a problem with two roles exchanged.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from stridewise._geometry.dtypes import DType, accumulator, is_float
from stridewise._geometry.spec import Region, Shape, Spec, region_shape, spec, whole_region
from stridewise._geometry.warps import bounds
from stridewise._geometry.warps.coordinates import Coordinates
from stridewise._geometry.warps.windows import Extent, Interpolation
from stridewise._problems.base import Gradient, require_real
from stridewise._problems.guided import Guided

Role: TypeAlias = Literal["x", "y", "mapping", "direction"]  # a direction has the mapping's shape
T = TypeVar("T")


class Axes(NamedTuple):
    """The axes that are not spatial run through x and y in the same order."""

    spatial: tuple[int, ...]  # of x, rising
    targets: tuple[int, ...]  # the spatial axes of y, rising; points may give it more or fewer than x has
    passing: tuple[
        tuple[int, int, int | None], ...
    ]  # each other axis in x, in y, and in a mapping that has it
    point_axes: tuple[int, ...] | None  # for each target, its axis of the points; None for a matrix
    entry_axes: tuple[int, ...]  # of the mapping: that of a point's coordinates, or a matrix's two
    channel: int | None = None  # the axis of x along which the fill varies

    @property
    def samples(self) -> list[tuple[int, int, int]]:
        """The passing axes along which the mapping varies."""
        return [(x, y, mapping) for x, y, mapping in self.passing if mapping is not None]

    @property
    def planes(self) -> list[tuple[int, int]]:
        """The passing axes that share a mapping."""
        return [(x, y) for x, y, mapping in self.passing if mapping is None]


@dataclass(frozen=True)
class Warp(Guided):
    """`x_shape` and `y_shape` are boxes, at `lows` and `origin`, of spatial axes of `lengths` and `sizes`."""

    family = "warp"
    takes: tuple[tuple[Role, DType], ...]
    gives: tuple[tuple[Role, DType], ...]
    x_shape: Shape
    y_shape: Shape
    mapping_shape: Shape
    axes: Axes
    coordinates: Coordinates
    rule: Interpolation
    fill: tuple[bytes, ...]  # as elements of y: one, or one for each channel; none for zero
    lengths: Shape
    lows: Shape
    sizes: Shape
    origin: Shape

    def _specs(self, arrays: Sequence[tuple[Role, DType]]) -> tuple[Spec, ...]:
        shapes = {"x": self.x_shape, "y": self.y_shape}
        return tuple([spec(shapes.get(role, self.mapping_shape), dtype) for role, dtype in arrays])

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return self._specs(self.takes)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self._specs(self.gives)

    def dtype_of(self, role: Role) -> DType:
        return next(dtype for own, dtype in self.takes + self.gives if own == role)

    def taken(self, role: Role, arrays: Sequence[T]) -> list[T]:
        """Those of the inputs that have a role."""
        return [array for (own, _), array in zip(self.takes, arrays) if own == role]

    @property
    def sums(self) -> DType:
        """The float of the weights, and of a sum over taps."""
        return sums_of(self.rule, self.dtype_of("x"), self.dtype_of("y"))

    @property
    def point_dtype(self) -> DType:
        """Points stay in float32 if they come so and it holds every half index. A matrix gives float64."""
        is_short = self.axes.point_axes is not None and all([length <= 2**22 for length in self.lengths])
        return max(accumulator(self.dtype_of("mapping")), self.sums) if is_short else np.dtype(np.float64)

    @property
    def extents(self) -> list[Extent]:
        return [
            Extent(n, low, self.x_shape[a]) for n, low, a in zip(self.lengths, self.lows, self.axes.spatial)
        ]

    @property
    def fills(self) -> np.ndarray[Any, Any]:
        dtype = self.dtype_of("y")
        return np.frombuffer(b"".join(self.fill) or bytes(dtype.itemsize), dtype)

    @property
    def is_complex(self) -> bool:
        return self.dtype_of("y").kind == "c"

    def part(self, number: int) -> Warp:
        """The warp of the real parts (0) or of the imaginary ones (1) of complex numbers."""
        (_, x), mapping = self.takes
        y = _real(self.dtype_of("y"))
        fill = [element[number * y.itemsize :][: y.itemsize] for element in self.fill]
        return replace(self, takes=(("x", _real(x)), mapping), gives=(("y", y),), fill=tuple(fill))

    def apart(self) -> list[tuple[Guided, tuple[int, ...]]]:
        found: list[tuple[Guided, tuple[int, ...]]] = []
        for given in self.gives:
            places = [place for place, (role, _) in enumerate(self.takes) if (role, given[0]) != ("x", "x")]
            takes = tuple([self.takes[place] for place in places])
            fill = () if given[0] == "x" else self.fill
            found.append((replace(self, takes=takes, gives=(given,), fill=fill), tuple(places)))
        return found

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        if self.is_complex:
            return (0, 1)  # so that asking for a gradient is an error, and not a silent zero
        if self.rule.method == "label" or not is_float(self.gives[0][1]):
            return ()
        return tuple([place for place, (_, dtype) in enumerate(self.takes) if is_float(dtype)])

    def gradient(self, place: int = 0) -> Gradient | None:
        require_real(self.dtype_of("x"))
        if len(self.gives) > 1 or place not in self.differentiable_inputs:
            return None
        (given, given_dtype), (role, dtype) = self.gives[0], self.takes[place]
        saved = tuple([other for other in range(len(self.takes)) if other != place or role == "mapping"])
        first: tuple[Role, DType] = ("direction" if given == "mapping" else given, given_dtype)
        problem = replace(
            self,
            takes=(first, *[self.takes[other] for other in saved]),
            gives=(("mapping" if role == "direction" else role, dtype),),
            fill=() if role == "x" else self.fill,
        )
        return Gradient(problem, saved)

    def _own_axes(self, role: Role) -> dict[int, int]:
        """The axes of an array that run along one of y's, with that axis."""
        axes = self.axes
        if role == "y":
            return {axis: axis for axis in range(len(self.y_shape))}
        if role == "x":
            return {x: y for x, y, _ in axes.passing}
        return {mapping: y for _, y, mapping in axes.samples} | dict(zip(axes.point_axes or (), axes.targets))

    def sources_in(self, place: int) -> tuple[int | None, ...]:
        role = self.takes[place][0]
        found = {y: axis for axis, y in self._own_axes(role).items()}
        if role == "x":  # only roughly, which is enough to choose chunks
            found |= dict(zip(self.axes.targets, self.axes.spatial))
        own = self._own_axes(self.gives[0][0])
        return tuple([found.get(own.get(axis, -1)) for axis in range(len(self.outputs[0].shape))])

    def restrict(self, region: Region) -> tuple[Warp, tuple[Region, ...]]:
        return self._restricted(self._box_of_y(region), [slice(0, extent.held) for extent in self.extents])

    @property
    def guide(self) -> int | None:
        roles = [role for role, _ in self.takes]
        return roles.index("mapping") if "x" in roles else None

    def restrict_knowing(
        self, region: Region, guide: np.ndarray[Any, Any]
    ) -> tuple[Warp, tuple[Region, ...]]:
        box, axes = self._box_of_y(region), self.axes
        mapping = guide[self._box("mapping", box)]
        if axes.point_axes is None:
            outputs = [slice(box[a].start + at, box[a].stop + at) for a, at in zip(axes.targets, self.origin)]
            points = bounds.matrix_bounds(self.coordinates, mapping, self.lengths, self.sizes, outputs)
        else:
            points = bounds.point_bounds(
                self.coordinates, np.moveaxis(mapping, axes.entry_axes, 0), self.lengths
            )
        is_plain = self.gives[0][0] == "y" and len(self.takes) == 2
        needs = [bounds.samples_read(self.rule, *each, is_plain) for each in zip(points, self.lengths)]
        assert not any(self.lows), "only a whole problem is restricted by its mapping"
        return self._restricted(box, needs)

    def _box_of_y(self, region: Region) -> Region:
        """The elements of y on which a box of the output depends."""
        box = list(whole_region(self.y_shape))
        for axis, along in self._own_axes(self.gives[0][0]).items():
            box[along] = region[axis]
        return tuple(box)

    def _box(self, role: Role, box_of_y: Region) -> Region:
        box = list(whole_region(self._specs([(role, self.sums)])[0].shape))
        for axis, along in self._own_axes(role).items():
            box[axis] = box_of_y[along]
        return tuple(box)

    def _restricted(self, y: Region, needs: Sequence[slice]) -> tuple[Warp, tuple[Region, ...]]:
        axes, mapping = self.axes, self._box("mapping", y)
        spatial = dict(zip(axes.spatial, needs))
        x = tuple([spatial.get(axis, part) for axis, part in enumerate(self._box("x", y))])
        part = replace(
            self,
            x_shape=region_shape(x),
            y_shape=region_shape(y),
            mapping_shape=region_shape(mapping),
            fill=self.fill if axes.channel is None else self.fill[x[axes.channel]],
            lows=tuple([low + need.start for low, need in zip(self.lows, needs)]),
            origin=tuple([at + y[axis].start for at, axis in zip(self.origin, axes.targets)]),
        )
        return part, tuple([{"x": x, "y": y}.get(role, mapping) for role, _ in self.takes])


def sums_of(rule: Interpolation, x: DType, y: DType) -> DType:
    is_wide = rule.method == "label" or rule.rounds_away or y.char in "dD"
    return np.dtype(np.float64) if is_wide else accumulator(_real(x))


def _real(dtype: DType) -> DType:
    return np.empty(0, dtype).real.dtype
