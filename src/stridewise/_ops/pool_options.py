"""The checks that the pooling operators share."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise._conventions import find_peer
from stridewise._conventions.peer import PoolRules
from stridewise._dispatch.call import Array, Call
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.bins import Bins
from stridewise._geometry.layout import Blocks, Layout, find_blocks, find_spatial_axes, names_every_axis
from stridewise._geometry.origins import Origin, along, centres, inverse
from stridewise._geometry.pooling import (
    MAX_PLACES,
    Encoding,
    Pooling,
    position_encoding,
    window_encoding,
)
from stridewise._geometry.spec import Shape, Spec
from stridewise._geometry.window import Window, holds_only_padding, make_windows
from stridewise._problems.blocked import zero_unused_lanes
from stridewise._problems.pool import IntoImage, PoolProblem

MAX_BINNED = 2**31 - 1  # the length of an axis, before and after adaptive pooling


class Maxima(NamedTuple):
    """The maxima of a pooling, and where each was found."""

    values: Array
    indices: Array


class Image(NamedTuple):
    """The input of the forward pass: its axes, and the rules of the peer."""

    shape: Shape
    layout: Layout
    blocks: Blocks | None
    rules: PoolRules

    def pooling(self, windows: tuple[Window | Bins, ...], column_major: bool = False) -> Pooling:
        scan = sorted(zip(self.layout.spatial, windows), key=lambda pair: pair[0], reverse=column_major)
        axes, ordered = zip(*scan)
        return Pooling(self.shape, axes, ordered, self.blocks)

    def windows(self, size: Any, stride: Any, dilation: Any, padding: Any, ceil_mode: Any) -> Pooling:
        axes = self.layout.spatial
        if stride is None:
            stride = self.rules.stride or size
        lengths = tuple(self.shape[axis] for axis in axes)
        ceil_mode = arguments.flag("ceil_mode", ceil_mode)
        windows = make_windows(lengths, axes, size, stride, dilation, padding, ceil_mode=ceil_mode)
        for axis, window in zip(axes, windows):
            if holds_only_padding(window):
                raise ValueError(
                    f"padding is {padding!r}, so on axis {axis} of shape {self.shape} a window of size "
                    f"{window.size} with dilation {window.dilation} holds only padding; use less padding"
                )
        pooling = self.pooling(windows, self.rules.column_major)
        if self.rules.refuses_trivial:
            if pooling.places == 1:
                raise ValueError(f"size is {size!r}; this peer needs a window of at least two elements")
            if self.layout.channel is not None and not self.shape[self.layout.channel]:
                raise ValueError(f"shape {self.shape} has no channels; this peer needs at least one")
        return pooling

    def bins(self, name: str, counts: Shape) -> Pooling:
        """`counts` bins along the spatial axes; `name` is the argument that gave them."""
        lengths = tuple(self.shape[axis] for axis in self.layout.spatial)
        if not all(1 <= n <= MAX_BINNED for n in lengths + counts):
            raise ValueError(
                f"{name} has spatial lengths {counts}, and shape {self.shape} has {lengths}; "
                f"each must be from 1 to {MAX_BINNED}"
            )
        return self.pooling(tuple(Bins(n, count, n, count) for n, count in zip(lengths, counts)))

    def encoding(self, pooling: Pooling, index: Any, storage_order: Any = 0) -> Encoding:
        index = self.rules.index if index is None else index
        arguments.choice("index", index, ("window", "plane", "sample", "flat"))
        transposed = arguments.whole("storage_order", storage_order, 0, 1)
        if index == "window":
            if transposed:
                raise ValueError("storage_order is 1, which needs index='plane', 'sample' or 'flat'")
            return self._window_encoding(pooling)
        spatial = sorted(self.layout.spatial)
        axes = spatial
        if index == "flat":
            axes = list(range(len(self.shape)))
        elif index == "sample" and self.layout.channel is not None:
            lanes = [len(self.shape) - 1] if self.layout.block else []
            axes = sorted([*spatial, self.layout.channel, *lanes])
        mirror = dict(zip(spatial, reversed(spatial))) if transposed else {}
        encoding = position_encoding(self.shape, tuple(mirror.get(axis, axis) for axis in axes))
        if encoding.limit > arguments.MAX_LENGTH:
            raise ValueError(f"index is {index!r}, but shape {self.shape} has over 2**62 such positions")
        return encoding

    def _window_encoding(self, pooling: Pooling) -> Encoding:
        if pooling.adaptive:
            raise ValueError(
                "index is 'window', which needs a size; without one give index='plane' or 'flat'"
            )
        if pooling.places > MAX_PLACES:
            raise ValueError(
                f"index is 'window', but size gives {pooling.places} places, over 2**31; give index='plane'"
            )
        gaps = [window.dilation for window in pooling.windows if isinstance(window, Window)]
        if self.rules.repeats_edge and max(gaps) > 1:
            raise ValueError(f"dilation is {max(gaps)}; this peer's indices need a dilation of 1")
        encoding = window_encoding(pooling)
        dtype = dtypes.as_dtype("index", self.rules.window_index_dtype or encoding.dtype)
        return encoding._replace(dtype=dtype, repeats_edge=self.rules.repeats_edge)


def find_image(shape: Any, size: Any, layout: Any, axes: Any, like: Any, channels: Any) -> Image:
    """`size` is None for a function that takes none."""
    shape = arguments.shape("shape", shape)
    peer = find_peer(like, "pool")
    found = find_spatial_axes(
        shape,
        layout,
        axes,
        peer_layout=peer.layouts.get(len(shape)) if peer else None,
        names_every_axis=size is None or names_every_axis(size, shape),
        takes_blocks=True,
    )
    blocks = find_blocks(found, shape, channels)
    unused = blocks if blocks and blocks.channels % blocks.block else None
    return Image(shape, found, unused, peer.pool if peer and peer.pool else PoolRules())


def bins_of(name: str, pooled: Spec, image: Image) -> Pooling:
    """The bins that turn the image into an array like `pooled`."""
    if len(pooled.shape) != len(image.shape):
        raise ValueError(
            f"shape is {image.shape}; it must have as many axes as {name}, which is {pooled.shape}"
        )
    return image.bins(name, tuple(pooled.shape[axis] for axis in image.layout.spatial))


def require_averageable(x: Spec) -> None:
    dtypes.require_number("x", x.dtype)
    if x.dtype.kind == "b":
        raise TypeError("x has dtype bool, which has no average; convert it to a float or an integer")


def require_pooled(name: str, array: Spec, pooling: Pooling) -> None:
    if array.shape != pooling.pooled:
        raise ValueError(
            f"{name} has shape {array.shape}, but these options pool {pooling.shape} to {pooling.pooled}"
        )


def given_indices(indices: Spec, pooling: Pooling, encoding: Encoding) -> Encoding:
    """The encoding of indices from a caller, which may be any integers."""
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices has dtype {indices.dtype}; it must be an integer")
    require_pooled("indices", indices, pooling)
    return encoding._replace(dtype=indices.dtype)


def call(problem: PoolProblem) -> Call:
    pooling, rank = problem.pooling, len(problem.pooling.shape)

    def origins(_: int) -> list[Origin]:
        pooled = along(range(rank), dict(zip(pooling.axes, map(centres, pooling.windows))))
        return inverse(pooled, rank) if isinstance(problem, IntoImage) else pooled

    zeroed = zero_unused_lanes(problem, pooling.blocks)
    return Call(zeroed, pair=Maxima, keeps_channels_last=True, origins=origins)
