"""The plan of a walk over a warp's outputs, and how its kernel sees the arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._geometry.warps import windows
from stridewise._geometry.warps.coordinates import Coordinates
from stridewise._geometry.warps.windows import Extent, Interpolation, Span
from stridewise._jit import (
    CACHE_LINE,
    DType,
    Int,
    Operand,
    Pointer,
    Scratch,
    Value,
    f32,
    i32,
    i64,
    known_if,
    target,
)
from stridewise._problems.warp import Warp

_TILE_BLOCKS = 32  # whose windows leave most of the first cache to the samples
_STRETCHED_BLOCKS = 128  # enough to pay for finding the stretches; their records are short
_TILE_ROWS = 8
_SHORT_ROW = 8
_NARROW = 2**30  # indices and offsets below this are safe in 32 bits


class Placed(NamedTuple):
    """An array, with its strides along the mapping's batch axes, y's spatial axes, and a mapping's own."""

    start: Any
    dtype: DType
    samples: tuple[Any, ...]
    targets: tuple[Any, ...] = ()
    entries: tuple[Any, ...] = ()

    def at(self, sample: Sequence[Value], index: Sequence[Int] = ()) -> Pointer:
        return self.start + dot(sample, self.samples) + dot(index, self.targets)


class Walk(NamedTuple):
    """The lengths and arrays of a walk, which are known when it runs."""

    samples: tuple[Any, ...]
    shape: tuple[Any, ...]
    origin: tuple[Any, ...]
    sizes: tuple[Any, ...]
    extents: list[Extent]
    strides: list[Any]  # of x, along the spatial axes
    y: Placed
    mappings: list[Placed]  # the mapping, then each direction
    records: Any


class Style(NamedTuple):
    """What is compiled in."""

    rule: Interpolation
    coordinates: Coordinates
    spans: tuple[Span, ...]
    rows: int  # of the matrix; 0 for points
    columns: int
    targets: int  # how many spatial axes y has
    along: int  # the one that the lanes follow
    across: int | None  # the one along which a tile has several rows
    lanes: int
    indices: DType
    points: DType
    sums: DType
    fills: bool = False  # whether the weight of the fill is kept
    weighs: bool = True  # whether those of the taps are
    copies: bool = False  # whether an output in the interior is a copy of one sample
    slopes: bool = False  # whether each coordinate is an unknown
    stretches: bool = False  # whether rows are cut into stretches, so that most blocks need no check
    is_inset: bool = False  # whether each pixel in a stretch of the interior has neighbours on all sides
    clamps: bool = (
        False  # whether that stretch is the whole row, whose points are clamped to the nearest pixel
    )

    @property
    def blocks(self) -> int:
        """Of a tile."""
        return _STRETCHED_BLOCKS if self.stretches else _TILE_BLOCKS

    @property
    def height(self) -> int:
        """Of a tile."""
        return 1 if self.across is None else _TILE_ROWS

    @property
    def sides(self) -> list[int]:
        """Of a tile."""
        sides = {self.across: self.height, self.along: self.lanes * self.blocks // self.height}
        return [sides.get(axis, 1) for axis in range(self.targets)]

    def most_record_bytes(self, directions: int) -> int:
        rank = len(self.spans)
        jets = 2 * sum(span.width for span in self.spans) + 3 * rank + 1  # weights, the fill's, and slopes
        return ((jets << directions) + rank + self.targets + 4) * max(8 * self.lanes, CACHE_LINE)

    def tile_counts(self, shape: Sequence[Any]) -> list[Any]:
        return [(length + (side - 1)) // side for length, side in zip(shape, self.sides)]


def dot(index: Sequence[Any], strides: Sequence[Any]) -> Any:
    return sum([at * stride for at, stride in zip(index, strides)])


def place_mapping(problem: Warp, mapping: Operand, along: int) -> Placed:
    axes, size, rank = problem.axes, mapping.dtype.itemsize, len(problem.lengths)
    samples = tuple([mapping.strides[axis] for _, _, axis in axes.samples])
    entries: list[Any] = [mapping.strides[axis] for axis in axes.entry_axes]
    targets: list[Any] = [mapping.strides[axis] for axis in axes.point_axes or ()]
    if targets:
        targets[along], entries[0] = known_if(targets[along], size, rank * size), known_if(entries[0], size)
    return Placed(mapping, mapping.dtype, samples, tuple(targets), tuple(entries))


def place_x(problem: Warp, x: Operand) -> Placed:
    return Placed(x, x.dtype, tuple([x.strides[axis] for axis, _, _ in problem.axes.samples]))


def plan_walk(
    problem: Warp,
    strides: Sequence[int],
    y: Operand,
    mappings: Sequence[Operand],
    group: int,
    **options: Any,
) -> tuple[Walk, Style]:
    """For an x with these spatial strides. The order of the tiles depends on no stride."""
    axes, extents = problem.axes, problem.extents
    shape = tuple([y.shape[axis] for axis in axes.targets])
    along = len(shape) - 1
    for axis in reversed(range(along)):
        if shape[along] < _SHORT_ROW and shape[axis] > shape[along]:
            along = axis
    lanes = next(lanes for lanes in (target().lanes(f32), 4, 1) if shape[along] >= lanes or lanes == 1)
    across = max([axis for axis in range(len(shape)) if axis != along and shape[axis] > 1], default=None)
    rank, rows, columns = len(extents), 0, 0
    if axes.point_axes is None:
        rows, columns = (rank + bool(length > rank) for length in problem.mapping_shape[-2:])
    reach = sum([extent.held * abs(stride) + extent.length for extent, stride in zip(extents, strides)])
    style = Style(
        rule=problem.rule,
        coordinates=problem.coordinates,
        spans=tuple([windows.span_of(problem.rule, extent) for extent in extents]),
        rows=rows,
        columns=columns,
        targets=len(shape),
        along=along,
        across=across,
        lanes=lanes,
        indices=i32 if reach < _NARROW else i64,
        points=problem.point_dtype,
        sums=problem.sums,
    )._replace(**options)
    stretches = style.stretches and rows > 0 and lanes > 1
    clamps = stretches and not style.weighs and style.indices == i32 and style.rule.fill_margin is None
    style = style._replace(stretches=stretches, clamps=clamps and style.rule.edge == "edge")
    steps: list[Any] = [y.strides[axis] for axis in axes.targets]
    steps[along] = known_if(steps[along], y.dtype.itemsize, group * y.dtype.itemsize)
    walk = Walk(
        tuple([y.shape[axis] for _, axis, _ in axes.samples]),
        shape,
        problem.origin,
        problem.sizes,
        extents,
        list(strides),
        Placed(y, y.dtype, tuple([y.strides[axis] for _, axis, _ in axes.samples]), tuple(steps)),
        [place_mapping(problem, mapping, along) for mapping in mappings],
        Scratch(style.blocks * style.most_record_bytes(len(mappings) - 1)),
    )
    return walk, style


def cost_of(problem: Warp, y: Operand) -> int:
    """In bytes of copying."""
    return 16 * y.size * (2 + problem.rule.taps ** (len(problem.lengths) - 1))


def count_tiles(walk: Walk, style: Style) -> Any:
    return math.prod(style.tile_counts(walk.shape))
