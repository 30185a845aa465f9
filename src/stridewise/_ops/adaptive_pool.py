"""Pooling to a given size, and its gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.pooling import Pooling
from stridewise._ops.pool import PerAxis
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


@operator("x", varying=("size",))
def adaptive_max_pool(
    x: Array,
    size: PerAxis,
    *,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Divide each spatial axis into `size` bins, and take the maximum of each bin.

    Along an axis of length `n`, bin `o` runs from `floor(o * n / size)` up to, but not including,
    `ceil((o + 1) * n / size)`. A bin that holds a NaN gives NaN.

    Args:
        x: An array of bool, integers or floats.
        size: The result's length: one number, or one for each spatial axis. A size of 1 is global pooling.
        layout: The axes of `x`, such as `"NHWC"`, `"...HW"` or `"nChw8c"`.
        axes: The spatial axes, given in place of `layout`. The rest are batch axes.
        like: A library whose layout to use, as for `max_pool`.
        channels: The true number of channels, if the layout is blocked and its last block is not full.
        out: An array to write the result into.

    Examples:
        >>> sw.adaptive_max_pool(np.array([1, 2, 9, 4, 5]), 2)
        array([9, 9])
    """
    dtypes.require_number("x", x.dtype)
    return call(MaxPool(_bins(find_image(x.shape, size, layout, axes, like, channels), size), x.dtype))


@operator("x", varying=("size",))
def adaptive_argmax_pool(
    x: Array,
    size: PerAxis,
    *,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Return `(values, indices)`: the result of `adaptive_max_pool`, and where each maximum lies.

    An index is a flat position over the spatial axes of the input.

    Examples:
        >>> sw.adaptive_argmax_pool(np.array([[1, 2], [9, 4]]), (1, 2)).indices
        array([[2, 3]])
    """
    dtypes.require_number("x", x.dtype)
    image = find_image(x.shape, size, layout, axes, like, channels)
    pooling = _bins(image, size)
    return call(MaxPool(pooling, x.dtype, image.encoding(pooling, "plane")))


@operator("x", varying=("size",))
def adaptive_avg_pool(
    x: Array,
    size: PerAxis,
    *,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Divide each spatial axis into `size` bins, and take the average of each bin.

    The bins and the options are those of `adaptive_max_pool`. Integer results are rounded half to even.

    Examples:
        >>> sw.adaptive_avg_pool(np.array([0.0, 10, 20, 30, 40]), 2)
        array([10., 30.])
    """
    require_averageable(x)
    return call(AvgPool(_bins(find_image(x.shape, size, layout, axes, like, channels), size), x.dtype))


@operator("dy", "indices", varying=("shape",))
def adaptive_max_pool_backward(
    dy: Array,
    indices: Array,
    shape: Sequence[int],
    *,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradient of `adaptive_max_pool` for an input of the given `shape`.

    `indices` come from `adaptive_argmax_pool`.

    Examples:
        >>> sw.adaptive_max_pool_backward(np.array([1.0, 2]), np.array([2, 2]), (5,))
        array([0., 0., 3., 0., 0.])
    """
    dtypes.require_float("dy", dy.dtype)
    image = find_image(shape, None, layout, axes, like, channels)
    pooling = bins_of("dy", dy, image)
    require_pooled("dy", dy, pooling)
    return call(Scatter(pooling, dy.dtype, given_indices(indices, pooling, image.encoding(pooling, "plane"))))


@operator("dy", varying=("shape",))
def adaptive_avg_pool_backward(
    dy: Array,
    shape: Sequence[int],
    *,
    layout: str | None = None,
    axes: PerAxis | None = None,
    like: str | None = None,
    channels: int | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradient of `adaptive_avg_pool` for an input of the given `shape`.

    Examples:
        >>> sw.adaptive_avg_pool_backward(np.array([3.0, 6]), (5,))
        array([1., 1., 3., 2., 2.])
    """
    dtypes.require_float("dy", dy.dtype)
    pooling = bins_of("dy", dy, find_image(shape, None, layout, axes, like, channels))
    require_pooled("dy", dy, pooling)
    return call(AvgPoolBackward(pooling, dy.dtype))


def _bins(image: Image, size: Any) -> Pooling:
    return image.bins("size", arguments.wholes_per_axis("size", size, len(image.layout.spatial)))
