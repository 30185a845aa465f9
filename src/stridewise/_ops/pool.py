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
    """The maximum of each window. Padding never wins, and NaN wins over all.

    Args:
        x: An array of bool, integers or floats.
        size: The window's side, or one for each spatial axis.
        stride: The step between windows. Default: `size`; 1 for ONNX.
        dilation: The step between the taps of a window.
        padding: `"valid"` (the default), `"same"`, `"same_lower"`, a number, or a number or a
            `(before, after)` pair for each spatial axis. No window may hold only padding.
        ceil_mode: Keep a last window that hangs over the end, unless it starts in the padding.
        layout: The axes of `x`, such as `"NHWC"`, `"...HW"` or `"nChw8c"`.
        axes: The spatial axes, in place of `layout`.
        like: `"torch"`, `"tensorflow"`, `"onnx"`, `"onednn"` or `"xnnpack"`.
        channels: The true number of channels in a blocked layout. Default: every lane.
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
    """`(values, indices)`: the result of `max_pool`, whose options it takes, and where each maximum lies.

    Of equal values, or of several NaNs, the first in row-major order wins.

    Args:
        index: `"window"` (the default) is the row-major place in the window: uint8 up to 256 places, else
            int32. The others are int64 flat positions: `"plane"` among the spatial axes, `"sample"` among
            those and the channels, `"flat"` in the whole array.
        storage_order: 1 numbers the spatial axes of a position in column-major order, as ONNX can.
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
    """The average of each window, with the options of `max_pool`. Integers round half to even.

    Args:
        count_padding: Count taps in the padding as zeros. Default: False; True for torch. Taps that
            `ceil_mode` puts past the padding never count.
        divisor: Divide every sum by this instead, as torch's `divisor_override` does.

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
    """Put each value where its index says, in zeros of `shape`. Of several at one place the last stays.

    It takes the options of the `argmax_pool` that made `indices`. An index that is a position may point
    outside its own window, and then `size` may be None, with no other option of a window, for `values` of
    any spatial lengths.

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
    """The gradient of `max_pool` for an input of `shape`: each `dy` is added where its index says.

    It takes the options of the `argmax_pool` that made `indices`. Each must lie in its own window.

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
    """The gradient of `avg_pool`, with its options, for an input of `shape`.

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
