"""Patches of an image, and the fold that puts them back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from stridewise._conventions import find_peer
from stridewise._conventions.peer import PatchRules
from stridewise._dispatch.call import Array, Call
from stridewise._dispatch.operator import operator
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.edges import EDGES
from stridewise._geometry.fill import fill_bytes
from stridewise._geometry.interval import Interval
from stridewise._geometry.layout import SPATIAL, Layout, find_spatial_axes, names_every_axis
from stridewise._geometry.origins import NEW, Origin, along, centres, inverse
from stridewise._geometry.slide import Slide
from stridewise._geometry.spec import Shape
from stridewise._geometry.weights import check_weights
from stridewise._geometry.window import Window, make_windows
from stridewise._jit import maximum
from stridewise._problems.patches import Cut, Fold, Patches

MAX_AXES = 64  # NumPy's own limit
MAX_PADDED = 2**60  # keeps a mirrored position within a signed 64-bit integer


@operator("x")
def patches(
    x: Array,
    size: int | Sequence[int],
    *,
    stride: int | Sequence[int] = 1,
    dilation: int | Sequence[int] = 1,
    padding: Any = None,
    edge: str = "constant",
    fill: Any = 0,
    inflate: int | Sequence[int] = 1,
    order: str | None = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Copy out every sliding window of `x`. This is also known as im2col or unfold.

    The result has the batch axes, then the axes that count the patches, and then one patch in the axis order
    of `x`. So `NHWC` gives `(N, OH, OW, KH, KW, C)`, and `NCHW` gives `(N, OH, OW, C, KH, KW)`.

    Args:
        x: An array of any dtype that holds no Python objects.
        size: The kernel size: one number, or one for each spatial axis.
        stride: The step between patches.
        dilation: The step between the elements of one patch.
        padding: `"valid"` (the default, which adds none), `"same"`, `"same_lower"`, a number, a number for
            each spatial axis, or a `(before, after)` pair for each.
        edge: What the padding holds, as in `np.pad`: `"constant"`, `"edge"`, `"reflect"`, `"symmetric"` or
            `"wrap"`.
        fill: The value of constant padding, and of the elements that `inflate` adds.
        inflate: Before padding, put `inflate - 1` elements of `fill` between neighbours.
        order: The result's axes in the letters of `layout`, such as `"NChwHW"`. A capital spatial letter
            counts patches, and a small one runs within a patch.
        layout: The axes of `x`, such as `"HWC"` or `"NCHW"`.
        axes: The spatial axes, given in place of `layout`. The rest are batch axes.
        like: A library whose result to reproduce. `"torch"` and `"onnx"` give `(N, C*KH*KW, OH*OW)`, and
            `"tensorflow"` gives `(N, OH, OW, KH*KW*C)`. `"eigen"` gives `(N, OH*OW, KH, KW, C)`, with
            `"same"` padding by default.
        out: An array to write the result into.

    Examples:
        >>> sw.patches(np.arange(1, 5), 3, padding="same", edge="reflect")
        array([[2, 1, 2],
               [1, 2, 3],
               [2, 3, 4],
               [3, 4, 3]])
    """
    dtypes.require_movable("x", x.dtype)
    cut, groups = _cut(x.shape, size, stride, dilation, padding, edge, inflate, order, layout, axes, like)
    problem = Patches(cut, x.dtype, fill_bytes(fill, x.dtype))
    return Call(problem, _seen_shape(cut, groups), origins=lambda _: _origins(cut, groups))


@operator("patches", varying=("shape",))
def fold(
    patches: Array,
    shape: Sequence[int],
    size: int | Sequence[int],
    *,
    reduce: str = "sum",
    weights: Any = None,
    stride: int | Sequence[int] = 1,
    dilation: int | Sequence[int] = 1,
    padding: Any = None,
    edge: str = "constant",
    fill: Any = 0,
    inflate: int | Sequence[int] = 1,
    order: str | None = None,
    layout: str | None = None,
    axes: int | Sequence[int] | None = None,
    like: str | None = None,
    out: Array = None,
) -> Call:
    """Put patches back together into an image. This is also known as col2im.

    The options not listed here are those of the call of `patches` that made them.

    Args:
        patches: Integers or floats, in the shape that `patches` gives with these options.
        shape: The whole shape of the result, which `layout` or `axes` describes.
        size: The kernel size: one number, or one for each spatial axis.
        reduce: `"sum"` adds overlapping patches, and is the gradient of `patches`. `"mean"` then divides by
            the sum of the weights, and so undoes `patches`.
        weights: A weight for each position in a patch: `"gaussian"`, `"hann"`, or an array of the kernel's
            shape.
        fill: With `"mean"`, the value of the elements that no patch covers.
        out: An array to write the result into.

    Examples:
        >>> two = np.float32([[1, 1], [3, 3]])
        >>> sw.fold(two, (3,), 2)
        array([1., 4., 3.], dtype=float32)
        >>> sw.fold(two, (3,), 2, reduce="mean", weights=[1, 3])
        array([1. , 1.5, 3. ], dtype=float32)
    """
    dtype = patches.dtype
    if dtype.kind not in "iu" and not dtypes.is_float(dtype):
        raise TypeError(
            f"patches has dtype {dtype}; it must be an integer, float16, bfloat16, float32 or float64"
        )
    mean = arguments.choice("reduce", reduce, ("sum", "mean")) == "mean"
    shape = arguments.shape("shape", shape)
    cut, groups = _cut(shape, size, stride, dilation, padding, edge, inflate, order, layout, axes, like)
    if patches.shape != (expected := _seen_shape(cut, groups)):
        raise ValueError(
            f"patches has shape {patches.shape}, but with these options shape {shape} has patches of "
            f"shape {expected}"
        )
    problem = Fold(cut, dtype, check_weights(weights, cut.window_shape), mean, fill_bytes(fill, dtype))
    return Call(problem, origins=lambda _: inverse(_origins(cut, groups), len(shape)))


def _cut(
    shape: Shape,
    size: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    edge: Any,
    inflate: Any,
    order: Any,
    layout: Any,
    axes: Any,
    like: Any,
) -> tuple[Cut, list[list[int]]]:
    """The cut of an image of `shape`, and the axes of `Cut.order` in each axis that the caller sees."""
    peer = find_peer(like, "patches")
    rules = peer.patches if peer else None
    peer_layout = peer.layouts.get(len(shape)) if peer else None
    found = find_spatial_axes(
        shape, layout, axes, peer_layout=peer_layout, names_every_axis=names_every_axis(size, shape)
    )
    count = len(found.spatial)
    if len(shape) + count > MAX_AXES:
        raise ValueError(
            f"{len(shape)} axes, {count} of them spatial, give patches of more than {MAX_AXES} axes; "
            "merge some batch axes"
        )
    arguments.choice("edge", edge, EDGES)
    if padding is None and rules:
        padding = rules.padding
    gaps = arguments.wholes_per_axis("inflate", inflate, count)
    lengths = tuple(
        [
            shape[axis] if gap == 1 else maximum((shape[axis] - 1) * gap + 1, 0)
            for axis, gap in zip(found.spatial, gaps)
        ]
    )
    windows = make_windows(lengths, found.spatial, size, stride, dilation, padding)
    if rules and rules.volumes_crop and count == 3 and isinstance(padding, str) and padding == "same":
        windows = tuple(map(_centred, windows))
    slides = []
    for axis, window, gap in sorted(zip(found.spatial, windows, gaps)):
        if (padded := window.before + window.length + window.after) > MAX_PADDED:
            raise ValueError(f"axis {axis} is {padded} long after inflate and padding; the limit is 2**60")
        if edge != "constant" and not window.length:
            raise ValueError(f"edge is {edge!r}, but axis {axis} is empty; only 'constant' can pad it")
        slides.append(Slide(axis, window, gap, edge, Interval(0, shape[axis]), Interval(0, window.outputs)))

    groups = _default_axes(found, len(shape), rules) if order is None else _named_axes(found, order)
    return Cut(shape, tuple(slides), tuple([axis for group in groups for axis in group])), groups


def _seen_shape(cut: Cut, groups: list[list[int]]) -> Shape:
    extents = dict(zip(cut.order, cut.patches_shape))
    return tuple([math.prod([extents[axis] for axis in group]) for group in groups])


def _origins(cut: Cut, groups: list[list[int]]) -> list[Origin]:
    grid = along(range(len(cut.shape)), {s.axis: centres(s.window, s.inflate) for s in cut.slides})
    every = grid + [Origin(slide.axis, None, "window") for slide in cut.slides]
    return [every[group[0]] if len(group) == 1 else NEW for group in groups]


def _centred(window: Window) -> Window:
    """A "same" window that crops both ends when its steps leave elements over."""
    spare = window.length - (window.outputs - 1) * window.stride - window.span
    return window._replace(before=-(spare // 2)) if spare > 0 else window


def _default_axes(layout: Layout, rank: int, rules: PatchRules | None) -> list[list[int]]:
    """For each axis that the caller sees, the axes of `Cut.order` that it merges."""
    grid = sorted(layout.spatial)
    window = list(range(rank, rank + len(grid)))
    channel = [] if layout.channel is None else [layout.channel]
    groups = [[axis] for axis in range(rank) if axis not in grid + channel]
    if rules is None:
        taps = dict(zip(grid, window))
        return (
            groups + [[axis] for axis in grid] + [[taps.get(axis, axis)] for axis in sorted(grid + channel)]
        )
    parts = {"G": grid, "w": window, "C": channel}
    for rule in rules.axes:
        merged = [axis for letter in rule.rstrip("*") for axis in parts[letter]]
        groups += [[axis] for axis in merged] if rule.endswith("*") or not merged else [merged]
    return groups


def _named_axes(layout: Layout, order: Any) -> list[list[int]]:
    if not isinstance(order, str):
        raise TypeError(f"order is {order!r}; it must be a string such as 'NChwHW'")
    if not layout.letters:
        raise ValueError(f"order is {order!r}, but the axes have no letters; name them with layout=")
    rank, dots = len(layout.letters), layout.letters.count(".")
    named = {letter: axis for axis, letter in enumerate(layout.letters) if letter != "."}
    named |= {layout.letters[axis].lower(): rank + place for place, axis in enumerate(layout.spatial)}
    letters = [c if c.upper() in SPATIAL else c.upper() for c in order.removeprefix("...")]
    if sorted(letters) != sorted(named) or (dots and not order.startswith("...")):
        raise ValueError(
            f"order is {order!r}; it must hold each letter of {'...' * bool(dots) + ''.join(named)!r} once, "
            "with capitals for the grid and small letters for the window"
        )
    return [[axis] for axis in (*range(dots), *map(named.__getitem__, letters))]
