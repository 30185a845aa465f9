"""Resizing, its gradient, and the best class of resized scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._conventions import find_peer
from stridewise._conventions.resampling import Extent, is_unchanged, line_of
from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.fill import fill_bytes
from stridewise._geometry.layout import Layout, find_blocks, find_spatial_axes, names_every_axis
from stridewise._geometry.origins import Origin, along, inverse
from stridewise._geometry.spec import Shape, Spec, spec
from stridewise._ops import pictures
from stridewise._ops.resize_options import Options, Settled, find_extents, settle
from stridewise._ops.resize_passes import fill_outside, make_resize
from stridewise._ops.resize_stages import staged
from stridewise._problems.base import Problem
from stridewise._problems.blocked import zero_unused_lanes
from stridewise._problems.labels import TIES, ResizeArgmax, ResizeLabels
from stridewise._problems.resize import Resize
from stridewise._problems.transpose import Transpose

Size: TypeAlias = int | Sequence[int] | None
Scale: TypeAlias = float | Sequence[float] | None
Box: TypeAlias = Sequence[Sequence[float]] | None

_VARYING = ("size", "scale", "box", "factors", "shape")


@operator("x", varying=_VARYING, read_picture=pictures.for_resize)
def resize(
    x: Array,
    size: Size = None,
    *,
    scale: Scale = None,
    method: str | Sequence[str] = "linear",
    antialias: bool | None = None,
    coords: str | None = None,
    box: Box = None,
    cubic_a: float | None = None,
    edge: str | None = None,
    fill: Any = 0,
    nearest_rounding: str | None = None,
    clip: bool | None = None,
    ties: str = "lowest",
    dtype: Any = None,
    factors: Scale = None,
    channels: int | None = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Resize an image, a volume or any other array along its spatial axes.

    Args:
        x: An array of real or complex numbers. `"nearest"` takes any dtype that holds no Python objects.
        size: The new length of each spatial axis, with the height before the width. Give this or `scale`.
        scale: The factor to multiply each length by. The products are rounded down.
        method: The interpolation: `"nearest"`, `"linear"`, `"cubic"`, `"spline"`, `"lanczos"`, `"area"`,
            `"box"` or `"hamming"`. `"label"` is for segmentations, and picks the label with the most linear
            weight. Give one for all spatial axes, or one for each.
        antialias: Whether to widen the filter when shrinking. Default: True.
        coords: Where the outputs lie: `"half_pixel"` (the default), `"align_corners"`, `"asymmetric"`, or
            another of ONNX's coordinate transformation modes.
        box: The region to resize, as a `(start, stop)` pair for each spatial axis, in input pixels.
        cubic_a: The parameter of the cubic filter. Default: -0.5.
        edge: What the filter does at a border. `"drop"`, the default, leaves out the weights that fall
            outside and rescales the rest. `"edge"` (the default for `"spline"`), `"reflect"`, `"symmetric"`
            and `"wrap"` extend `x` as `np.pad` does. `"constant"` acts as `"edge"`, but outputs beyond the
            centres of the outermost pixels are `fill`.
        fill: The value of outputs that lie outside `x`, under `edge="constant"` or
            `coords="tf_crop_and_resize"`. It must fit the result's dtype.
        nearest_rounding: How `"nearest"` rounds a coordinate: `"round_prefer_ceil"` (the default),
            `"round_prefer_floor"`, `"floor"` or `"ceil"`.
        clip: Whether to clamp the results to the input's minimum and maximum, for each item of a batch.
            Default: False, but True under `like="skimage"`.
        ties: Which label wins a tie under `"label"`: the `"lowest"`, the `"highest"` or the `"nearest"`.
        dtype: The result's dtype, by default that of `x`. A cast to integers rounds half to even and
            saturates, and NaN becomes 0.
        factors: The scale that places the outputs, if it is not the new length divided by the old.
        channels: The true number of channels, if the layout is blocked and its last block is not full.
        layout: The axes of `x`, such as `"HWC"`, `"NCDHW"` or `"nChw8c"`.
        axes: The spatial axes, given in place of `layout`. The rest are batch axes.
        like: A library whose result to reproduce, such as `"pillow"`, `"opencv"` or `"torch"`. Its defaults
            apply to the options left at None. `conventions` lists them all.
        out: An array to write the result into.

    Examples:
        >>> sw.resize(np.float32([0, 10, 20, 30, 40]), 2, method="area")
        array([ 8., 32.], dtype=float32)
        >>> sw.resize(np.uint8([[0, 255], [255, 0]]), (4, 4), method="cubic", like="pillow")[1]
        array([ 53,  84, 171, 202], dtype=uint8)
    """
    options = Options(method, antialias, coords, cubic_a, edge, nearest_rounding, dtype, like, clip, fill)
    found = _find_axes(
        x.shape, layout, axes, like, names_every_axis(scale if size is None else size, x.shape)
    )
    settled, extents, inner = _build(x, found, options, size, scale, box, factors)
    element = fill_bytes(fill, settled.dtype)
    arguments.choice("ties", ties, TIES)
    problem: Problem = inner
    casts_complex = x.dtype.kind == "c" and x.dtype != settled.dtype
    if all(map(is_unchanged, settled.style.methods, extents)) and not casts_complex:
        problem = Transpose(x, tuple(range(len(x.shape))), settled.dtype)
    elif settled.votes:
        problem = ResizeLabels(inner.x, tuple(sorted(inner.passes)), ties)
    if settled.fills:
        problem = fill_outside(problem, inner, element)
    if found.block or channels is not None:
        problem = zero_unused_lanes(problem, find_blocks(found, x.shape, channels))
    problem = staged(problem, x, inner, found, settled)
    shape = _resized(x.shape, found, extents)
    return Call(problem, shape, None, True, _factors(extents), lambda _: _origins(x, found, settled, extents))


@operator("dy", varying=_VARYING)
def resize_backward(
    dy: Array,
    shape: Sequence[int],
    *,
    size: Size = None,
    scale: Scale = None,
    method: str | Sequence[str] = "linear",
    antialias: bool | None = None,
    coords: str | None = None,
    box: Box = None,
    cubic_a: float | None = None,
    edge: str | None = None,
    fill: Any = 0,
    nearest_rounding: str | None = None,
    clip: bool | None = None,
    dtype: Any = None,
    factors: Scale = None,
    channels: int | None = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradient of `resize` with respect to its input.

    It applies exactly the transpose of the forward weights. The options not listed here are those of the
    forward call. If none of them names the axes, all are spatial.

    Args:
        dy: The gradient of the resized array, in floats or complex numbers.
        shape: The whole shape of the forward call's input.
        dtype: The result's dtype, which is complex if `dy` is. Default: that of `dy`.

    Examples:
        >>> sw.resize_backward(np.ones(5, "float32"), (2,), method="nearest")
        array([2., 3.], dtype=float32)
    """
    dtypes.require_float("dy", dtypes.part_of(dy.dtype))
    result = dy.dtype if dtype is None else dtypes.as_dtype("dtype", dtype)
    dtypes.require_float("the result", dtypes.part_of(result) if dy.dtype.kind == "c" else result)
    if dy.dtype.kind == "c" != result.kind:
        raise TypeError(f"dtype is {result}, but dy has dtype {dy.dtype}; give a complex dtype, or dy.real")
    x = spec(arguments.shape("shape", shape), result)
    if len(x.shape) != len(dy.shape):
        raise ValueError(f"shape is {x.shape}; it must have as many axes as dy, of shape {dy.shape}")
    found = _find_axes(
        x.shape, layout, axes, like, names_every_axis(scale if size is None else size, x.shape), or_every=True
    )
    if size is None and scale is None:
        size = [dy.shape[axis] for axis in found.spatial]
    options = Options(method, antialias, coords, cubic_a, edge, nearest_rounding, dy.dtype, like, clip)
    settled, extents, forward = _build(x, found, options, size, scale, box, factors)
    if settled.votes:
        raise ValueError("method is 'label', which has no gradient; give a method such as 'linear'")
    if settled.clips:
        raise ValueError(
            "clip is True, and which outputs it changed depends on x; give clip=False, or use autograd"
        )
    if forward.outputs[0].shape != dy.shape:
        raise ValueError(
            f"dy has shape {dy.shape}, but these options resize shape {x.shape} to {forward.outputs[0].shape}"
        )
    fill_bytes(fill, dy.dtype)  # it changes nothing, but is checked as in the forward call
    gradient = staged(forward, x, forward, found, settled).gradient()
    assert gradient is not None
    problem = zero_unused_lanes(gradient.problem, find_blocks(found, x.shape, channels))

    def origins(_: int) -> list[Origin]:
        return inverse(_origins(x, found, settled, extents), len(x.shape))

    return Call(problem, x.shape, None, True, _factors(extents), origins)


@operator("scores", varying=_VARYING)
def resize_argmax(
    scores: Array,
    size: Size = None,
    *,
    scale: Scale = None,
    method: str | Sequence[str] = "linear",
    antialias: bool | None = None,
    coords: str | None = None,
    box: Box = None,
    cubic_a: float | None = None,
    edge: str | None = None,
    fill: Any = 0,
    nearest_rounding: str | None = None,
    clip: bool | None = None,
    dtype: Any = None,
    factors: Scale = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Resize class scores and return the best class of each pixel, without holding the resized scores.

    The result is that of `resize` followed by an argmax over the channels. The options not listed here are
    those of `resize`.

    Args:
        scores: An array with one channel for each class. The channel axis is the `C` of `layout` or `like`,
            or the one axis that is not in `axes`. Boolean masks are resized as float32.
        fill: The label of outputs that lie outside the input.
        dtype: An integer dtype for the labels. Default: uint8 for up to 256 classes, and int32 for more.

    Examples:
        >>> sw.resize_argmax(np.float32([[3, 0], [0, 1]]), 6, layout="CW")
        array([0, 0, 0, 0, 1, 1], dtype=uint8)
    """
    dtypes.require_number("scores", scores.dtype)
    found = _find_axes(scores.shape, layout, axes, like, False, takes_blocks=False)
    others = [axis for axis in range(len(scores.shape)) if axis not in found.spatial]
    channel = others[0] if axes is not None and len(others) == 1 else found.channel
    if channel is None or not scores.shape[channel]:
        raise ValueError(
            f"scores has shape {scores.shape}; it needs at least one class on an axis C, "
            "named by a layout such as 'NCHW' or 'CDHW'"
        )
    classes = scores.shape[channel]
    labels = dtypes.as_dtype("dtype", ("uint8" if classes <= 256 else "int32") if dtype is None else dtype)
    if labels.kind not in "iu" or np.iinfo(labels).max < classes - 1:
        raise ValueError(f"dtype is {labels}; it must be an integer that holds the label {classes - 1}")
    blends = "float32" if scores.dtype.kind == "b" else None
    options = Options(method, antialias, coords, cubic_a, edge, nearest_rounding, blends, like, clip, fill)
    settled, extents, inner = _build(scores, found, options, size, scale, box, factors)
    if settled.votes:
        raise ValueError("method is 'label', which is for labels; scores take a method such as 'linear'")
    element, shape = (
        fill_bytes(fill if settled.padding is None else 0, labels),
        _resized(scores.shape, found, extents),
    )
    problem: Problem = ResizeArgmax(inner, channel, labels)
    problem = fill_outside(problem, inner, element) if settled.fills else problem
    problem = staged(problem, scores, inner, found, settled)

    def origins(_: int) -> list[Origin]:
        return [origin for origin in _origins(scores, found, settled, extents) if origin.axis != channel]

    return Call(problem, shape[:channel] + shape[channel + 1 :], factors=_factors(extents), origins=origins)


def _find_axes(
    shape: Shape,
    layout: Any,
    axes: Any,
    like: Any,
    every: bool,
    or_every: bool = False,
    takes_blocks: bool = True,
) -> Layout:
    """`every`: a size names every axis. `or_every`: all are spatial if nothing says otherwise."""
    peer = find_peer(like, "resize") if layout is None and not every else None
    return find_spatial_axes(
        shape,
        layout,
        axes,
        peer_layout=peer.layouts.get(len(shape)) if peer else None,
        names_every_axis=every or or_every,
        takes_blocks=takes_blocks,
    )


def _build(
    x: Spec, found: Layout, options: Options, size: Any, scale: Any, box: Any, factors: Any
) -> tuple[Settled, list[Extent], Resize]:
    settled = settle(options, x.dtype, len(found.spatial))
    extents = find_extents(settled, [x.shape[axis] for axis in found.spatial], size, scale, box, factors)
    return settled, extents, make_resize(x, found, extents, settled)


def _resized(shape: Shape, found: Layout, extents: list[Extent]) -> Shape:
    """Not the problem's own shape, in which an axis that happens to keep its length has no pass."""
    sizes = {axis: extent.size for axis, extent in zip(found.spatial, extents)}
    return tuple([sizes.get(axis, length) for axis, length in enumerate(shape)])


def _origins(x: Spec, found: Layout, settled: Settled, extents: list[Extent]) -> list[Origin]:
    lines = map(line_of, settled.style.methods, extents)
    return along(range(len(x.shape)), dict(zip(found.spatial, lines)))


def _factors(extents: list[Extent]) -> tuple[float, ...]:
    return tuple([extent.size / extent.length for extent in extents])
