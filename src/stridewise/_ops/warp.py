"""Resampling at points that a matrix or an array gives, and its gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import dtypes
from stridewise._geometry.origins import NEW, Origin, along
from stridewise._geometry.spec import Spec
from stridewise._ops import pictures
from stridewise._ops.warp_options import Options, make_warp
from stridewise._problems.warp import Axes


class WarpGradients(NamedTuple):
    dx: Array
    dmatrix: Array


class RemapGradients(NamedTuple):
    dx: Array
    dpoints: Array


@operator("x", "matrix", varying=("size",), read_picture=pictures.for_warp)
def warp(
    x: Array,
    matrix: Array,
    size: int | Sequence[int] | None = None,
    *,
    method: str = "linear",
    edge: str = "constant",
    fill: Any = 0,
    coords: str | None = None,
    dtype: Any = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Resample an array through an affine or a perspective matrix.

    The output at index `i` is sampled at the point `matrix @ [*i, 1]` of the input. Coordinates are in the
    order of the spatial axes, and pixel centres lie at whole numbers. A warp does not antialias.

    Args:
        x: An array of real or complex numbers.
        matrix: For `d` spatial axes, an affine matrix of shape `(d, d + 1)` or a perspective matrix of shape
            `(d + 1, d + 1)`. Batch axes in front give each item of a batch its own matrix.
        size: The length of each spatial axis of the result. Default: that of `x`.
        method: The interpolation: `"nearest"`, `"linear"`, `"cubic"` or `"spline"` (the cubic B-spline
            through the samples). `"label"` is for segmentations, and picks the label with the most linear
            weight, or the lowest on a tie.
        edge: What lies outside `x`, as in `np.pad`: `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` or
            `"wrap"`. `"extent"` repeats the border for half a pixel, and is `fill` beyond that.
        fill: The value outside `x`, and at a point that is not finite: one number, or one for each channel.
        coords: Only for `like="torch"` and `like="onnx"`: whether -1 and 1 are the outer edges of the array
            (`"half_pixel"`, the default) or the centres of its outermost pixels (`"align_corners"`).
        dtype: The result's dtype, by default that of `x`. A cast to integers rounds half to even and
            saturates, and NaN becomes 0.
        layout: The axes of `x`, such as `"HWC"` or `"NCDHW"`. By default all axes are spatial.
        axes: The spatial axes, given in place of `layout`. The rest are batch axes.
        like: `"scipy"`, `"torch"`, `"opencv"`, `"pillow"`, `"skimage"`, `"itk"` or `"onnx"`. The matrix and
            the names for `edge` then mean what they mean in that library.
        out: An array to write the result into.

    Examples:
        >>> sw.warp(np.float32([[1, 2, 3], [4, 5, 6]]), [[0, -1, 1], [1, 0, 0]], (3, 2))
        array([[4., 1.],
               [5., 2.],
               [6., 3.]], dtype=float32)
        >>> sw.warp(np.float32([10, 20, 30]), [[1, 0.5]])
        array([15., 25., 15.], dtype=float32)
    """
    options = Options(method, edge, fill, coords, layout, axes, like)
    return _forward(x, "matrix", matrix, size, dtype, options)


@operator("x", "points", read_picture=pictures.for_warp)
def remap(
    x: Array,
    points: Array,
    *,
    method: str = "linear",
    edge: str = "constant",
    fill: Any = 0,
    coords: str | None = None,
    dtype: Any = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Sample an array at the given points.

    The output at index `i` is sampled at `points[i]`. The options are those of `warp`.

    Args:
        x: An array of real or complex numbers.
        points: For `d` spatial axes, coordinates of shape `(*size, d)`, or `(d, *size)` under `like="scipy"`.
            If `size` has `d` axes, batch axes in front give each item of a batch its own points.

    Examples:
        >>> sw.remap(np.float32([[1, 2], [3, 4]]), [[0, 0], [0.5, 0.5], [np.nan, 0]], fill=-1)
        array([ 1. ,  2.5, -1. ], dtype=float32)
    """
    return _forward(x, "points", points, None, dtype, Options(method, edge, fill, coords, layout, axes, like))


@operator("dy", "x", "matrix", varying=("size",))
def warp_backward(
    dy: Array,
    x: Array,
    matrix: Array,
    size: int | Sequence[int] | None = None,
    *,
    method: str = "linear",
    edge: str = "constant",
    fill: Any = 0,
    coords: str | None = None,
    dtype: Any = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradients `(dx, dmatrix)` of `warp`.

    The arguments not listed here are those of the forward call.

    Args:
        dy: The gradient of the forward result, in floats.
        dtype: The float dtype of `dx`. Default: that of `x` if it is a float, and otherwise that of `dy`.
        out: A pair of arrays to write the results into.

    Examples:
        >>> sw.warp_backward(np.float32([1, 0, 0]), np.float32([10, 20, 30]), [[1, 0.5]])
        WarpGradients(dx=array([0.5, 0.5, 0. ], dtype=float32), dmatrix=array([[ 0., 10.]]))
    """
    options = Options(method, edge, fill, coords, layout, axes, like)
    return _backward(dy, x, "matrix", matrix, size, dtype, options)._replace(pair=WarpGradients)


@operator("dy", "x", "points")
def remap_backward(
    dy: Array,
    x: Array,
    points: Array,
    *,
    method: str = "linear",
    edge: str = "constant",
    fill: Any = 0,
    coords: str | None = None,
    dtype: Any = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradients `(dx, dpoints)` of `remap`. The options are those of `warp_backward`.

    Examples:
        >>> sw.remap_backward(np.float32([2]), np.float32([10, 20, 30]), np.float32([[1.25]]))
        RemapGradients(dx=array([0. , 1.5, 0.5], dtype=float32), dpoints=array([[20.]], dtype=float32))
    """
    options = Options(method, edge, fill, coords, layout, axes, like)
    return _backward(dy, x, "points", points, None, dtype, options)._replace(pair=RemapGradients)


def _forward(x: Spec, name: str, mapping: Spec, size: Any, dtype: Any, options: Options) -> Call:
    result = x.dtype if dtype is None else dtypes.as_dtype("dtype", dtype)
    if x.dtype.char not in "FD":
        dtypes.require_number("x", x.dtype)
        dtypes.require_number("the result", result)
    elif result.char not in "FD" or options.method == "label":
        raise TypeError(f"x has dtype {x.dtype}, which needs a complex dtype and a method other than 'label'")
    problem = make_warp(x, name, mapping, size, None, result, options)
    return Call(problem, keeps_channels_last=True, origins=lambda _: _origins(problem.axes))


def _origins(axes: Axes) -> list[Origin]:
    """The spatial axes keep their names, if there are as many, but lie on no line."""
    found = {y: Origin(x) for x, y, _ in axes.passing}
    if len(axes.targets) == len(axes.spatial):
        found |= {y: Origin(x, None) for x, y in zip(axes.spatial, axes.targets)}
    return [found.get(axis, NEW) for axis in range(len(axes.passing) + len(axes.targets))]


def _backward(dy: Spec, x: Spec, name: str, mapping: Spec, size: Any, dtype: Any, options: Options) -> Call:
    dtypes.require_float("dy", dy.dtype)
    dtypes.require_number("x", x.dtype)
    if dtype is None:
        dtype = (x if dtypes.is_float(x.dtype) else dy).dtype
    dtypes.require_float("the result", dx := dtypes.as_dtype("dtype", dtype))
    forward = make_warp(x, name, mapping, size, dy.shape, dy.dtype, options)
    if forward.rule.method == "label":
        raise ValueError("method is 'label', which has no gradient")
    if forward.y_shape != dy.shape:
        raise ValueError(f"dy has shape {dy.shape}; the forward call gives shape {forward.y_shape}")
    dmapping = mapping.dtype if dtypes.is_float(mapping.dtype) else np.dtype(np.float64)
    problem = replace(
        forward, takes=(("y", dy.dtype), *forward.takes), gives=(("x", dx), ("mapping", dmapping))
    )

    def origins(place: int) -> list[Origin]:
        return along(range(len((x, mapping)[place].shape)), array=1 + place)

    return Call(problem, keeps_channels_last=True, origins=origins)
