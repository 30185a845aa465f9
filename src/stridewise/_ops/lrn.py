"""Local response normalization."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from stridewise._conventions import find_peer
from stridewise._conventions.peer import LrnRules
from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.layout import (
    Blocks,
    Layout,
    find_blocks,
    find_spatial_axes,
    names_every_axis,
    parse_layout,
)
from stridewise._geometry.origins import unmoved
from stridewise._geometry.spec import Shape, Spec
from stridewise._geometry.sums import count_terms
from stridewise._jit import minimum
from stridewise._problems.blocked import zero_unused_lanes
from stridewise._problems.lrn import Halo, Lrn, LrnBackward, Norm

MAX_WINDOW_AXES = 12  # each adds a loop to every pass of a kernel, and the time to compile it grows steeply


class LrnResult(NamedTuple):
    y: Array
    scale: Array


@operator("x")
def lrn(
    x: Array,
    size: int | Sequence[int],
    *,
    alpha: float | None = None,
    beta: float | None = None,
    k: float | None = None,
    mode: str = "across",
    return_scale: bool = False,
    layout: str | None = None,
    channels: int | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Apply local response normalization.

    The result is `y = x * scale ** -beta`, where `scale = k + alpha / n * s`, and `s` is the sum of `x ** 2`
    over a window of `n` elements.

    Args:
        x: An array of float16, bfloat16, float32 or float64.
        size: The window's length. With `mode="within"`, give one for all spatial axes or one for each. The
            window reaches `(size - 1) // 2` back and `size // 2` forward. At a border it is cut short, but
            `n` stays the same.
        alpha: The weight of the sum. Default: 1e-4.
        beta: The exponent. Default: 0.75.
        k: The constant term. Default: 1.
        mode: Whether the window runs `"across"` the channels, or `"within"` each channel along every spatial
            axis.
        return_scale: Whether to return `(y, scale)`. The scale is float32, or float64 if `x` is.
        layout: The axes of `x`, such as `"NCHW"`, `"HWC"` or `"nChw16c"`.
        channels: The true number of channels, if the layout is blocked and its last block is not full.
        like: A library whose window, defaults and layout to use: `"miopen"`, `"onnx"`, `"torch"`, `"onednn"`
            or `"tensorflow"`. For TensorFlow, `size` is `2 * depth_radius + 1`, and `n` is 1.
        out: An array to write the result into, or a pair of arrays with `return_scale`.

    Examples:
        >>> sw.lrn(np.float32([[1, 2, 3]]), 2, alpha=2, beta=1, layout="NC", return_scale=True).scale
        array([[ 6., 14., 10.]], dtype=float32)
        >>> sw.lrn(np.float32([0, 3, 4]), 3, alpha=3, beta=0.5, k=0, layout="C")
        array([0. , 0.6, 0.8], dtype=float32)
    """
    dtypes.require_float("x", x.dtype)
    norm, blocks = _norm(x.shape, size, alpha, beta, k, mode, layout, channels, like)
    problem = Lrn(x, norm, (0,) * len(x.shape), x.shape, arguments.flag("return_scale", return_scale))
    return Call(
        zero_unused_lanes(problem, blocks), pair=LrnResult, keeps_channels_last=True, origins=unmoved(x)
    )


@operator("dy", "x", optional=("y", "scale"))
def lrn_backward(
    dy: Array,
    x: Array,
    size: int | Sequence[int],
    *,
    y: Array = None,
    scale: Array = None,
    alpha: float | None = None,
    beta: float | None = None,
    k: float | None = None,
    mode: str = "across",
    layout: str | None = None,
    channels: int | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Compute the gradient of `lrn` with respect to `x`.

    The options not listed here are those of the forward call.

    Args:
        dy: The gradient of the forward result, with the shape and dtype of `x`.
        x: The forward call's input.
        y: The forward result, which is used as it is. By default it is recomputed, which moves less memory.
        scale: The forward call's scale, in any float dtype, which is used as it is. By default it is
            recomputed.

    Examples:
        >>> sw.lrn_backward(np.float32([1, 0]), np.float32([1, 1]), 3, alpha=3, beta=1, k=0, layout="C")
        array([ 0. , -0.5], dtype=float32)
    """
    dtypes.require_float("x", x.dtype)
    for name, array in (("dy", dy), ("y", y), ("scale", scale)):
        if array is not None:
            _require_like_x(name, array, x, any_float=name == "scale")
    norm, blocks = _norm(x.shape, size, alpha, beta, k, mode, layout, channels, like)
    given = (None if array is None else array.dtype for array in (y, scale))
    problem = LrnBackward(x, norm, (0,) * len(x.shape), x.shape, dy.dtype, *given)
    return Call(zero_unused_lanes(problem, blocks), keeps_channels_last=True, origins=unmoved(x))


def _require_like_x(name: str, array: Spec, x: Spec, any_float: bool) -> None:
    dtypes.require_float(name, array.dtype)
    if array.shape != x.shape:
        raise ValueError(f"{name} has shape {array.shape}; it must have the shape of x, {x.shape}")
    if not any_float and dtypes.native(array.dtype) != dtypes.native(x.dtype):
        raise TypeError(f"{name} has dtype {array.dtype}; it must have the dtype of x, {x.dtype}")


def _norm(
    shape: Shape, size: Any, alpha: Any, beta: Any, k: Any, mode: Any, layout: Any, channels: Any, like: Any
) -> tuple[Norm, Blocks | None]:
    peer = find_peer(like, "lrn")
    rules = peer.lrn if peer and peer.lrn else LrnRules()
    across = arguments.choice(f"mode, like {like!r}," if peer else "mode", mode, rules.modes) == "across"
    if layout is None and peer:
        layout = peer.layouts.get(len(shape))
    found, sizes = _across(shape, size, layout) if across else _within(shape, size, layout)
    if rules.odd_only and not all(length % 2 for length in sizes.values()):
        raise ValueError(f"size is {size!r}; like {like!r}, it must be odd: 2 * depth_radius + 1")
    blocks = find_blocks(found, shape, channels)
    weight = rules.alpha if alpha is None else arguments.real("alpha", alpha)
    if rules.averages:
        weight /= math.prod(map(float, sizes.values()))
    # With no weight, a neighbour's NaN must not arrive.
    halos = [Halo(axis, *rules.reach(length if weight else 1)) for axis, length in sizes.items()]
    beta = rules.beta if beta is None else arguments.real("beta", beta)
    k = rules.k if k is None else arguments.real("k", k)
    through = blocks if across else None
    lengths = [through.channels if through else shape[halo.axis] for halo in halos]
    window = tuple(map(Halo.cut_to, halos, lengths))
    sides = [minimum(back + forward + 1, length) for (_, back, forward), length in zip(window, lengths)]
    return Norm(window, weight, beta, k, through, count_terms(sides)), blocks


def _across(shape: Shape, size: Any, layout: Any) -> tuple[Layout, dict[int, int]]:
    if layout is None:
        raise ValueError(
            f"say which axis of shape {shape} holds the channels: give layout= (such as 'NCHW' or 'HWC')"
        )
    found = parse_layout(layout, shape)
    if found.channel is None:
        raise ValueError(f"layout is {layout!r}; mode 'across' needs a channel axis C, as in 'NCHW' or 'HWC'")
    return found, {found.channel: arguments.whole("size", size)}


def _within(shape: Shape, size: Any, layout: Any) -> tuple[Layout, dict[int, int]]:
    every_axis = names_every_axis(size, shape)
    if layout is None and not every_axis and len(shape) != 1:
        raise ValueError(
            f"say which axes of shape {shape} are spatial: give layout= (such as 'NCHW' or 'HW')"
        )
    found = find_spatial_axes(shape, layout, None, names_every_axis=every_axis, takes_blocks=True)
    if len(found.spatial) > MAX_WINDOW_AXES:
        raise ValueError(f"size is {size!r}; a window may have at most {MAX_WINDOW_AXES} axes")
    return found, dict(zip(found.spatial, arguments.wholes_per_axis("size", size, len(found.spatial))))
