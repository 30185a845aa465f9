"""Transposes, layout changes, and moves between space and depth."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from stridewise._conventions import find_peer
from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.layout import Layout, find_blocks, find_spatial_axes, parse_layout, split_layout
from stridewise._geometry.origins import Origin, along, cells, inverse, unmoved
from stridewise._geometry.spec import Spec, spec
from stridewise._problems.transpose import Reblock, Side, Transpose


@operator("x")
def transpose(x: Array, axes: Sequence[int] | None = None, *, out: Array = None) -> Call:
    """Return a contiguous copy of `np.transpose(x, axes)`.

    Args:
        x: An array of any dtype that holds no Python objects.
        axes: For each axis of the result, the axis of `x` that it comes from. By default the order is
            reversed.
        out: An array to write the result into.

    Examples:
        >>> sw.transpose(np.arange(6).reshape(2, 3))
        array([[0, 3],
               [1, 4],
               [2, 5]])
    """
    dtypes.require_movable("x", x.dtype)
    rank = len(x.shape)
    order = tuple(reversed(range(rank))) if axes is None else arguments.axis_numbers("axes", axes, rank)
    if len(order) != rank:
        raise ValueError(f"axes is {axes!r}; it must name all {rank} axes of shape {x.shape}")
    return Call(Transpose(x, order, x.dtype), origins=lambda _: along(order))


@operator("x")
def contiguous(x: Array, *, out: Array = None) -> Call:
    """Return a C-contiguous copy of any view.

    Examples:
        >>> sw.contiguous(np.arange(6)[::-2])
        array([5, 3, 1])
    """
    dtypes.require_movable("x", x.dtype)
    return Call(Transpose(x, tuple(range(len(x.shape))), x.dtype), origins=unmoved(x))


@operator("x")
def reorder(
    x: Array, layout: str, to: str, *, channels: int | None = None, dtype: Any = None, out: Array = None
) -> Call:
    """Convert an array to another layout with the same letters, plain or blocked, and optionally cast it.

    Args:
        x: An array of any dtype that holds no Python objects.
        layout: The axes of `x`, such as `"NHWC"`, `"...HWC"` or `"nChw8c"`.
        to: The axes of the result. If they are blocked, the unused part of the last block is zero.
        channels: The true number of channels, if the layout is blocked and its last block is not full.
        dtype: The result's dtype, by default that of `x`. A cast to integers rounds half to even and
            saturates, and NaN becomes 0.
        out: An array to write the result into.

    Examples:
        >>> sw.reorder(np.float32([[0.5, 1.5, 300]]), "NC", "nC2c", dtype="uint8")
        array([[[  0,   2],
                [255,   0]]], dtype=uint8)
    """
    dtypes.require_movable("x", x.dtype)
    cast = x.dtype if dtype is None else dtypes.as_dtype("dtype", dtype)
    if cast != x.dtype:
        dtypes.require_number("x, to be cast,", x.dtype)
        dtypes.require_number("the result", cast)
    source = parse_layout(layout, x.shape)
    dots, letters, block = split_layout("to", to)
    if dots != layout.startswith("...") or sorted(letters) != sorted(source.letters.lstrip(".")):
        raise ValueError(f"to is {to!r}; it must have the same letters as layout {layout!r}")
    axes = (*range(source.letters.count(".")), *map(source.letters.index, letters))
    blocks = find_blocks(source, x.shape, channels)
    if source.channel is None or not (blocks or block):
        return Call(Transpose(x, axes, cast), origins=lambda _: along(axes))
    shape = list(x.shape[: len(axes)])
    if blocks:
        shape[blocks.axis] = blocks.channels
    problem = Reblock(tuple(shape), source.channel, axes, Side(x.dtype, source.block), Side(cast, block))
    lanes = [Origin(source.channel, None, "lane")] if block else []
    return Call(problem, origins=lambda _: along(axes, {problem.channel: None}) + lanes)


@operator("x")
def space_to_depth(
    x: Array,
    block: int | Sequence[int],
    *,
    layout: str | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Move each block of neighbouring pixels into the channels.

    Args:
        x: An array whose spatial lengths are multiples of `block`.
        block: The block size: one number, or one for each spatial axis.
        layout: The axes of `x` and of the result. One of them must be `C`.
        like: By default, as in `"tensorflow"` and `"onnx"`, the channels of each pixel stay together. With
            `"torch"`, as in `pixel_unshuffle`, the pixels of each channel stay together.
        out: An array to write the result into.

    Examples:
        >>> sw.space_to_depth(np.arange(8).reshape(2, 2, 2), 2, layout="HWC")
        array([[[0, 1, 2, 3, 4, 5, 6, 7]]])
    """
    found, sides, block_first = _depth_options(x, block, layout, like)
    shape = list(x.shape)
    for axis, side in sides.items():
        if shape[axis] % side:
            raise ValueError(f"block is {block!r}, which does not divide axis {axis} of shape {x.shape}")
        shape[axis] //= side
    problem = _into_depth(spec(tuple(shape), x.dtype), found, sides, block_first)
    shape[_channel(found)] *= math.prod(sides.values())
    return Call(problem, tuple(shape), origins=lambda _: _blocks(found, sides, len(shape)))


@operator("x")
def depth_to_space(
    x: Array,
    block: int | Sequence[int],
    *,
    layout: str | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Spread the channels over blocks of neighbouring pixels.

    This is the inverse of `space_to_depth`, and takes the same options. With `like="torch"` it is
    `pixel_shuffle`.

    Examples:
        >>> sw.depth_to_space(np.arange(4).reshape(4, 1, 1), 2, layout="CHW")
        array([[[0, 1],
                [2, 3]]])
    """
    found, sides, block_first = _depth_options(x, block, layout, like)
    shape, channel, volume = list(x.shape), _channel(found), math.prod(sides.values())
    if shape[channel] % volume:
        raise ValueError(
            f"block is {block!r}, so the {shape[channel]} channels must be a multiple of {volume}"
        )
    shape[channel] //= volume
    problem = _into_depth(spec(tuple(shape), x.dtype), found, sides, block_first).gradient().problem
    spread, rank = tuple(length * sides.get(axis, 1) for axis, length in enumerate(shape)), len(shape)
    return Call(problem, spread, origins=lambda _: inverse(_blocks(found, sides, rank), rank))


def _blocks(layout: Layout, sides: dict[int, int], rank: int) -> list[Origin]:
    return along(range(rank), {_channel(layout): None} | {axis: cells(side) for axis, side in sides.items()})


def _channel(layout: Layout) -> int:
    if layout.channel is None:
        raise ValueError("layout must name a channel axis C, as in 'NHWC' or 'NCHW'")
    return layout.channel


def _depth_options(x: Spec, block: Any, layout: Any, like: Any) -> tuple[Layout, dict[int, int], bool]:
    dtypes.require_movable("x", x.dtype)
    peer = find_peer(like, "depth")
    peer_layout = peer.layouts.get(len(x.shape)) if peer else None
    if layout is None and peer_layout is None:
        raise ValueError(f"say what the axes of shape {x.shape} are: give layout= (such as 'HWC' or 'NCHW')")
    found = find_spatial_axes(x.shape, layout, None, peer_layout=peer_layout)
    sides = dict(zip(found.spatial, arguments.wholes_per_axis("block", block, len(found.spatial))))
    return found, sides, peer.depth.block_first if peer and peer.depth else True


def _into_depth(coarse: Spec, layout: Layout, sides: dict[int, int], block_first: bool) -> Transpose:
    """The transpose that moves blocks into the channels; `coarse` has one element for each block."""
    shape: list[int] = []
    kept, within = [], []
    for axis, length in enumerate(coarse.shape):
        kept.append(len(shape))
        shape.append(length)
        if axis in sides:
            within.append(len(shape))
            shape.append(sides[axis])
    at = _channel(layout) + (not block_first)
    return Transpose(spec(tuple(shape), coarse.dtype), (*kept[:at], *within, *kept[at:]), coarse.dtype)
