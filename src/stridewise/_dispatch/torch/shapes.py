"""The shape of a result when lengths are symbols.

The call has been checked and planned for the sizes at hand, so a rule here only says how lengths move. What
a rule turns into an `int` is pinned: torch compiles again when it changes. So is everything, if the rule
does not give the planned shape.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from stridewise._conventions import find_peer
from stridewise._conventions.resampling import OURS
from stridewise._dispatch.call import Call
from stridewise._dispatch.request import Request
from stridewise._geometry.arguments import per_axis
from stridewise._geometry.layout import find_spatial_axes, names_every_axis
from stridewise._geometry.pooling import MAX_PLACES
from stridewise._geometry.window import Window

_FREE = ("size", "shape", "stride")  # the options that may stay symbols


def hint(length: Any) -> int:
    """The value at hand, without pinning it."""
    known = length.node.hint if isinstance(length, torch.SymInt) else length
    return int(length if known is None else known)


def _pinned(value: Any) -> Any:
    return tree_map_only(torch.SymFloat, float, tree_map_only(torch.SymInt, int, value))


class _Seen(NamedTuple):
    shape: list[Any]  # of the first input
    options: dict[str, Any]  # all of them, by name
    problem: Any  # for the sizes at hand, and unwrapped
    planned: tuple[int, ...]  # the result's shape for those

    def spatial(self, axes: Sequence[int]) -> list[int]:
        """These axes in the order of the per-axis options."""
        listed = self.options["axes"]
        return (
            sorted(axes) if listed is None else [a % len(self.shape) for a in per_axis("", listed, len(axes))]
        )


def result_shape(request: Request, call: Call, shapes: list[list[Any]]) -> list[Any]:
    name, leading = request.operator.name, request.operator.leading
    bound = inspect.signature(request.operator.body).bind(*leading, *request.args, **request.options)
    bound.apply_defaults()
    options = {key: value if key in _FREE else _pinned(value) for key, value in bound.arguments.items()}
    problem, planned = call.problem.core, call.results[0].shape
    rule = _given if "shape" in options else _RULES.get(name)
    shape = rule(_Seen(list(shapes[0]), options, problem, planned)) if rule else None
    if shape is None or tuple(map(hint, shape)) != planned:
        _pinned([shapes, options])
        return list(planned)
    return shape


def _given(seen: _Seen) -> list[Any]:
    return list(per_axis("shape", seen.options["shape"], len(seen.planned)))


def _in_proportion(seen: _Seen) -> list[Any]:
    ratios = [Fraction(after, hint(before) or 1) for before, after in zip(seen.shape, seen.planned)]
    return [length * ratio.numerator // ratio.denominator for length, ratio in zip(seen.shape, ratios)]


def _permuted(seen: _Seen) -> list[Any]:
    problem, shape = seen.problem, seen.shape
    if not hasattr(problem, "target"):
        return [shape[axis] for axis in problem.axes]
    channels = seen.options["channels"] or shape[problem.channel] * (problem.source.block or 1)
    block = problem.target.block
    shape[problem.channel] = _ceil_divide(channels, block or 1)
    return [shape[axis] for axis in problem.axes] + [block] * bool(block)


def _ceil_divide(length: Any, step: Any) -> Any:
    return (length + step - 1) // step


def _windows(window: Window, length: Any, size: Any, stride: Any, padding: Any, ceil_mode: bool) -> Any:
    if padding in ("same", "same_lower"):
        return _ceil_divide(length, stride)
    room = length + window.before + window.after - (size - 1) * window.dilation - 1
    if not ceil_mode:
        return room // stride + 1
    return torch.sym_min(_ceil_divide(room, stride) + 1, _ceil_divide(length + window.before, stride))


def _pooled(seen: _Seen) -> list[Any]:
    shape, options, pooling = seen.shape, seen.options, seen.problem.pooling
    axes = seen.spatial(pooling.axes)
    sizes = per_axis("size", options["size"], len(axes))
    if pooling.adaptive:
        return [dict(zip(axes, sizes)).get(axis, length) for axis, length in enumerate(shape)]
    peer = find_peer(options["like"], "pool")
    given = options["stride"]
    strides = (peer and peer.pool and peer.pool.stride) or sizes if given is None else given
    for axis, size, stride in zip(axes, sizes, per_axis("stride", strides, len(axes))):
        window = pooling.windows[pooling.axes.index(axis)]
        shape[axis] = _windows(window, shape[axis], size, stride, options["padding"], options["ceil_mode"])
    return shape


def _max_pooled(seen: _Seen) -> list[Any]:
    places = math.prod(per_axis("size", seen.options["size"], len(seen.problem.pooling.axes)))
    _ = bool(places <= 256) or bool(
        places <= MAX_PLACES
    )  # the answers are pinned: they set the index's dtype
    return _pooled(seen)


def _cut(seen: _Seen) -> list[Any] | None:
    options, cut = seen.options, seen.problem.cut
    peer = find_peer(options["like"], "patches")
    padding = (
        peer.patches.padding if options["padding"] is None and peer and peer.patches else options["padding"]
    )
    axes = seen.spatial([slide.axis for slide in cut.slides])
    sizes, strides = (dict(zip(axes, per_axis(key, options[key], len(axes)))) for key in ("size", "stride"))
    gaps = dict(zip(axes, per_axis("inflate", options["inflate"], len(axes))))
    lengths = [*seen.shape, *[sizes[slide.axis] for slide in cut.slides]]
    for slide in cut.slides:
        axis = slide.axis
        inflated = (lengths[axis] - 1) * gaps[axis] + 1
        lengths[axis] = _windows(slide.window, inflated, sizes[axis], strides[axis], padding, False)
    return _merged([lengths[axis] for axis in cut.order], seen.planned)


def _merged(lengths: list[Any], planned: tuple[int, ...]) -> list[Any] | None:
    """Neighbours multiplied as `planned` shows. A length of 1 could go either way, so it is pinned."""
    if len(lengths) == len(planned):
        return lengths
    if 0 in planned:
        return None
    rest = iter([length for length in lengths if length != 1])
    shape = []
    for wanted in planned:
        product = 1
        while hint(product) < wanted:
            product *= next(rest)
        shape.append(product)
    return shape


def _resized(seen: _Seen) -> list[Any]:
    shape, options = seen.shape, seen.options
    size, scale, layout = options["size"], options["scale"], options["layout"]
    peer, hints = find_peer(options["like"], "resize"), tuple(map(hint, shape))
    channel = getattr(seen.problem, "channel", None)
    every = channel is None and names_every_axis(scale if size is None else size, hints)
    own = peer.layouts.get(len(shape)) if peer and not every else None
    found = find_spatial_axes(
        hints, layout, options["axes"], peer_layout=own, names_every_axis=every, takes_blocks=True
    )
    rounded = (peer.resize if peer and peer.resize else OURS).size
    for axis, value in zip(found.spatial, per_axis("", scale if size is None else size, len(found.spatial))):
        shape[axis] = _scaled(shape[axis], float(value), rounded) if size is None else value
    return [length for axis, length in enumerate(shape) if axis != channel]


def _scaled(length: Any, scale: float, rounded: Callable[[Any, float], Any]) -> Any:
    """In whole numbers where the peer's floats are exact, since torch reasons better about those."""
    times, over = scale.as_integer_ratio()
    if over <= 16 and all(rounded(n, scale) == n * times // over for n in range(2 * over)):
        return length * times // over
    return rounded(length, scale)


def _preprocessed(seen: _Seen) -> list[Any] | None:
    options = seen.options
    if _pinned(options["size"]) is None and options["crop"] is None:
        return None
    letters = options["layout"].upper()
    if "C" in letters and len(seen.shape) > 2:
        _pinned(seen.shape[letters.index("C") - len(letters)])
    is_stack = len(seen.shape) > len(letters)
    return [seen.shape[0], *seen.planned[1:]] if is_stack else list(seen.planned)


_RULES: dict[str, Callable[[_Seen], list[Any] | None]] = {
    name: rule
    for names, rule in (
        ("contiguous space_to_depth depth_to_space lrn lrn_backward", _in_proportion),
        ("transpose reorder", _permuted),
        ("avg_pool adaptive_avg_pool adaptive_max_pool adaptive_argmax_pool", _pooled),
        ("max_pool argmax_pool", _max_pooled),
        ("patches", _cut),
        ("resize resize_argmax", _resized),
        ("preprocess", _preprocessed),
    )
    for name in names.split()
}
