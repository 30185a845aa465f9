"""Pooling by a sliding window, its gradients, and unpooling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import arguments, dtypes
from stridewise._ops.pool_options import (
    Image,
    bins_of,
    call,
    find_image,
    given_indices,
    require_averageable,
    require_pooled,
)
from stridewise._problems.pool import AvgPool, AvgPoolBackward, MaxPool, Scatter

PerAxis: TypeAlias = int | Sequence[int]


@operator("x")
def max_pool(
    x: Array,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Any = None,
    ceil_mode: bool = False,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Take the maximum of each sliding window.

    Padding is never the maximum. A window that holds a NaN gives NaN.

    Args:
        x: An array of bool, integers or floats.
        size: The kernel size: one number, or one for each spatial axis.
        stride: The step between windows. Default: `size`, but 1 under `like="onnx"`.
        dilation: The step between the elements of one window.
        padding: `"valid"` (the default, which adds none), `"same"`, `"same_lower"`, a number, a number for
            each spatial axis, or a `(before, after)` pair for each. No window may hold only padding.
        ceil_mode: Whether to keep a last window that reaches past the end, unless it starts in the padding.
        layout: The axes of `x`, such as `"NHWC"`, `"...HW"` or `"nChw8c"`.
        axes: The spatial axes, given in place of `layout`. The rest are batch axes.
        like: A library whose result to reproduce: `"torch"`, `"tensorflow"`, `"onnx"`, `"onednn"` or
            `"xnnpack"`.
        channels: The true number of channels, if the layout is blocked and its last block is not full.
        out: An array to write the result into.

    Examples:
        >>> sw.max_pool(np.array([1, 5, 2, 4, 3]), 2, ceil_mode=True)
        array([5, 4, 3])
    """
    dtypes.require_number("x", x.dtype)
    image = find_image(x.shape, size, layout, axes, like, channels)
    return call(MaxPool(image.windows(size, stride, dilation, padding, ceil_mode), x.dtype))


@operator("x")
def argmax_pool(
    x: Array,
    size: PerAxis,
    *,
    index: str | None = None,
    storage_order: int = 0,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Any = None,
    ceil_mode: bool = False,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Return `(values, indices)`: the result of `max_pool`, and where each maximum lies.

    Among equal values, or several NaNs, the first in row-major order wins. The options not listed here are
    those of `max_pool`.

    Args:
        index: What an index counts. `"window"`, the default, is the row-major position within the window. It
            is uint8 for a window of up to 256 elements, and int32 for a larger one. The others are flat int64
            positions in the input: `"plane"` counts over the spatial axes, `"sample"` over those and the
            channels, and `"flat"` over the whole array.
        storage_order: With 1, a position counts the spatial axes in column-major order, as in ONNX.
        out: A pair of arrays to write the results into.

    Examples:
        >>> sw.argmax_pool(np.array([1, 5, 4, 4]), 2)
        Maxima(values=array([5, 4]), indices=array([1, 0], dtype=uint8))
        >>> sw.argmax_pool(np.array([1, 5, 4, 4]), 2, index="plane").indices
        array([1, 2])
    """
    dtypes.require_number("x", x.dtype)
    image = find_image(x.shape, size, layout, axes, like, channels)
    pooling = image.windows(size, stride, dilation, padding, ceil_mode)
    return call(MaxPool(pooling, x.dtype, image.encoding(pooling, index, storage_order)))


@operator("x")
def avg_pool(
    x: Array,
    size: PerAxis,
    *,
    count_padding: bool | None = None,
    divisor: int | None = None,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Any = None,
    ceil_mode: bool = False,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Take the average of each sliding window.

    Integer results are rounded half to even. The options not listed here are those of `max_pool`.

    Args:
        count_padding: Whether the padding counts as zeros in the average. Default: False, but True under
            `like="torch"`. The part of a window that `ceil_mode` puts past the padding never counts.
        divisor: A number to divide every sum by instead, like torch's `divisor_override`.

    Examples:
        >>> sw.avg_pool(np.array([1.0, 2, 3, 4, 5]), 2, ceil_mode=True)
        array([1.5, 3.5, 5. ])
    """
    require_averageable(x)
    image = find_image(x.shape, size, layout, axes, like, channels)
    pooling = image.windows(size, stride, dilation, padding, ceil_mode)
    return call(AvgPool(pooling, x.dtype, *_divisor(image, count_padding, divisor)))


@operator("values", "indices", varying=("shape",))
def unpool(
    values: Array,
    indices: Array,
    shape: Sequence[int],
    size: PerAxis | None,
    *,
    index: str | None = None,
    storage_order: int = 0,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Any = None,
    ceil_mode: bool = False,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Return zeros of the given `shape`, with each value at the position that its index names.

    If several values have the same position, the last one stays. The options are those of the call of
    `argmax_pool` that made `indices`.

    An index other than a `"window"` index may point outside its own window. With such indices `size` may be
    None, so that `values` can have any spatial lengths. `stride`, `dilation`, `padding` and `ceil_mode` must
    then be left out.

    Examples:
        >>> values, indices = sw.argmax_pool(np.array([1, 5, 4, 2, 9]), 2)
        >>> sw.unpool(values, indices, (5,), 2)
        array([0, 5, 4, 0, 0])
    """
    dtypes.require_number("values", values.dtype)
    image = find_image(shape, size, layout, axes, like, channels)
    if size is None:
        gaps = {*arguments.wholes_per_axis("dilation", dilation, len(image.layout.spatial))}
        window = {"stride": stride, "padding": padding, "dilation": None if gaps == {1} else dilation}
        for name, value in (window | {"ceil_mode": arguments.flag("ceil_mode", ceil_mode) or None}).items():
            if value is not None:
                raise ValueError(
                    f"{name} is {value!r}, but size is None, so there is no window; leave {name} out"
                )
        pooling = bins_of("values", values, image)
    else:
        pooling = image.windows(size, stride, dilation, padding, ceil_mode)
    require_pooled("values", values, pooling)
    encoding = given_indices(indices, pooling, image.encoding(pooling, index, storage_order))
    return call(Scatter(pooling, values.dtype, encoding, adds=False))


@operator("dy", "indices", varying=("shape",))
def max_pool_backward(
    dy: Array,
    indices: Array,
    shape: Sequence[int],
    size: PerAxis,
    *,
    index: str | None = None,
    storage_order: int = 0,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Any = None,
    ceil_mode: bool = False,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradient of `max_pool` for an input of the given `shape`.

    Each element of `dy` is added at the position that its index names, which must lie in its own window. The
    options are those of the call of `argmax_pool` that made `indices`.

    Examples:
        >>> _, indices = sw.argmax_pool(np.array([1.0, 5, 4]), 2, stride=1)
        >>> sw.max_pool_backward(np.array([10.0, 1]), indices, (3,), 2, stride=1)
        array([ 0., 11.,  0.])
    """
    dtypes.require_float("dy", dy.dtype)
    image = find_image(shape, size, layout, axes, like, channels)
    pooling = image.windows(size, stride, dilation, padding, ceil_mode)
    require_pooled("dy", dy, pooling)
    encoding = given_indices(indices, pooling, image.encoding(pooling, index, storage_order))
    return call(Scatter(pooling, dy.dtype, encoding))


@operator("dy", varying=("shape",))
def avg_pool_backward(
    dy: Array,
    shape: Sequence[int],
    size: PerAxis,
    *,
    count_padding: bool | None = None,
    divisor: int | None = None,
    stride: PerAxis | None = None,
    dilation: PerAxis = 1,
    padding: Any = None,
    ceil_mode: bool = False,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradient of `avg_pool`, with the same options, for an input of the given `shape`.

    Examples:
        >>> sw.avg_pool_backward(np.array([2.0, 4]), (3,), 2, stride=1)
        array([1., 3., 2.])
    """
    dtypes.require_float("dy", dy.dtype)
    image = find_image(shape, size, layout, axes, like, channels)
    pooling = image.windows(size, stride, dilation, padding, ceil_mode)
    require_pooled("dy", dy, pooling)
    return call(AvgPoolBackward(pooling, dy.dtype, *_divisor(image, count_padding, divisor)))


def _divisor(image: Image, count_padding: Any, divisor: Any) -> tuple[bool, int | None]:
    counts = image.rules.count_padding if count_padding is None else count_padding
    if divisor is not None:
        divisor = arguments.whole("divisor", divisor, least=-arguments.MAX_OPTION)
        if not divisor:
            raise ValueError("divisor is 0; it must be another whole number, or None to count the taps")
    return arguments.flag("count_padding", counts), divisor
