"""Checks the options that all the images share."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stridewise._conventions import find_peer
from stridewise._conventions.resampling import Extent
from stridewise._geometry import arguments, dtypes
from stridewise._geometry.dtypes import DType, accumulator
from stridewise._geometry.fill import fill_bytes
from stridewise._geometry.framing import CROP_ROUNDS, Framing
from stridewise._geometry.layout import Layout
from stridewise._geometry.spec import Shape, spec
from stridewise._jit import maximum
from stridewise._ops.pictures import method_name
from stridewise._ops.resize_options import Options, Settled, settle
from stridewise._ops.resize_passes import make_resize
from stridewise._problems.labels import ResizeLabels
from stridewise._problems.preprocess import COLUMNS, ROWS, SOURCE, Batch, Colours
from stridewise._problems.resize import Resize
from stridewise._workflows.preprocess.shapes import Axes

_USUAL_CHANNELS = 4  # more suggest that `layout` is wrong
_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_LAYOUT = Layout((ROWS, COLUMNS), SOURCE.index("C"), None, SOURCE)
_MOST_FIXED_TAPS = 2**15  # so many weights, each rounded to Pillow's 22 bits, may err by a whole level


@functools.lru_cache(256)
def _settled(options: Options) -> Settled:
    return settle(options, options.dtype, 2)


@dataclass(frozen=True)
class Resizer:
    methods: tuple[str, ...]
    antialias: bool | None
    like: str | None
    dtype: DType

    def settled(self, like: str | None) -> Settled:
        return _settled(Options(self.methods, self.antialias, dtype=self.dtype, like=like))

    def __call__(self, shape: Shape, size: Shape) -> Resize | ResizeLabels:
        x, settled = spec(shape, self.dtype), self.settled(self.like)
        extents = Extent(shape[ROWS], size[0]), Extent(shape[COLUMNS], size[1])
        resize = make_resize(x, _LAYOUT, extents, settled, every=True)
        if settled.votes and resize.arithmetic.kind != "copy":
            return ResizeLabels(x, tuple(sorted(resize.passes)))
        is_pillows = self.like == "pillow" and resize.arithmetic.kind == "bytes"
        if is_pillows and maximum(*[taps.sampling.reach for _, taps in resize.passes]) > _MOST_FIXED_TAPS:
            return make_resize(x, _LAYOUT, extents, self.settled(None), every=True)
        return resize


def check_options(
    options: Mapping[str, Any],
    axes: Axes,
    kinds: Collection[DType],
    held: Sequence[int],
    data: Collection[str],
) -> Batch:
    """For images of these dtypes and counts of channels. `data` names the options that are arrays."""
    own, *others = kinds
    if others:
        raise TypeError(
            f"images has dtypes {' and '.join(sorted(map(str, kinds)))}; convert them to one dtype"
        )
    dtypes.require_number("images", own)
    arguments.flag("return_placement", options["return_placement"])
    channels = _count_channels(sorted(set(map(int, held))), options["channels"])
    if channels > 1 and not axes.has_channels:
        raise ValueError(f"to is {axes.to!r}; {channels} channels need an axis C, as in 'CHW'")
    step = -1 if axes.is_sideways else 1

    def pair(name: str) -> Shape | None:
        value = options.get(name)
        return None if value is None else arguments.wholes_per_axis(name, value, 2)[::step]

    colours = _colours(options, own, channels)
    resizer = _resizer(options, own, step)
    if resizer.settled(resizer.like).votes and colours.sums is not None:
        raise ValueError(
            f"method is 'label', which is for labels; give dtype='{own}', or a method such as 'linear'"
        )
    return Batch(
        resizer, _framing(options, pair, data, axes), colours, axes.source, axes.target, pair("patch")
    )


def _count_channels(held: list[int], channels: Any) -> int:
    if channels is None and held[-1] > _USUAL_CHANNELS:
        raise ValueError(
            f"images has {held[-1]} channels; if layout is right, confirm that with channels={held[-1]}"
        )
    count = held[-1] if channels is None else arguments.whole("channels", channels, most=2**16)
    if not count or set(held) - ({count} if channels is None else {count, 1}):
        raise ValueError(
            f"channels is {channels}, but the images have {' or '.join(map(str, held))}; "
            "each must have that many, or one channel for channels= to repeat"
        )
    return count


def _resizer(options: Mapping[str, Any], own: DType, step: int) -> Resizer:
    methods = tuple(map(method_name, arguments.per_axis("method", options["method"], 2)))[::step]
    peer, antialias = find_peer(options["like"], "resize"), options["antialias"]
    if peer and peer.resize and peer.resize.clips:
        raise ValueError(f"like is {options['like']!r}, whose clip preprocess lacks; call resize first")
    if any([isinstance(name, str) and name == "label" for name in methods]):  # the other peers lack it
        peer = None
    if antialias is not None:
        antialias = arguments.flag("antialias", antialias)
    elif peer and peer.resize and peer.resize.antialiases:
        antialias = True
    like = peer and peer.name
    if not all([isinstance(name, str) for name in methods]):
        settle(Options(methods, like=like), own, 2)  # it says what a method may be
    return Resizer(methods, antialias, like, own)


def _colours(options: Mapping[str, Any], own: DType, count: int) -> Colours:
    result, fill = dtypes.as_dtype("dtype", options["dtype"]), options["fill"]
    reverses = arguments.flag("reverse_channels", options["reverse_channels"])
    rescale, mean, std = options["rescale"], options["mean"], options["std"]
    means, spreads = (
        [arguments.real(name, each) for each in _per_channel(name, options[name], count)]
        for name in ("mean", "std")
    )
    fills = None
    if not isinstance(fill, str):
        fills = tuple([fill_bytes(each, own) for each in _per_channel("fill", fill, count)])
    elif fill != "mean":
        raise ValueError(f"fill is {fill!r}; it must be 'mean', a number, or one for each channel")
    if result == own and not dtypes.is_float(own):
        if rescale is not None or any(means) or set(spreads) != {1} or fills is None:
            raise ValueError(
                f"dtype is {own}, which is not normalized; leave out rescale, mean, std and fill='mean', "
                "or give a float dtype"
            )
        return Colours(reverses, (1.0,) * count, (0.0,) * count, fills, None, result)
    if not dtypes.is_float(result):
        raise TypeError(f"dtype is {result}; it must be a float such as float32, or the images' own, {own}")
    if rescale is None and own != "uint8":
        raise ValueError(f"images has dtype {own}, so give rescale=, such as 1.0 or 1 / 65535")
    unit = 1 / 255 if rescale is None else arguments.real("rescale", rescale)
    if 0 in spreads:
        raise ValueError(f"std is {std!r}; it must not be zero")
    gains, biases = tuple([unit / s for s in spreads]), tuple([-m / s for m, s in zip(means, spreads)])
    if max(map(abs, gains + biases)) > _MAX_FLOAT32:
        raise ValueError(
            f"rescale is {rescale!r}, mean is {mean!r} and std is {std!r}; "
            "rescale / std and mean / std must fit float32"
        )
    only_casts = result.itemsize > 2 and set(gains) == {1} and not any(biases)  # which must round just once
    sums = accumulator(result) if only_casts else np.promote_types(accumulator(own), accumulator(result))
    return Colours(reverses, gains, biases, fills, sums, result)


def _per_channel(name: str, value: Any, count: int) -> list[Any]:
    listed = value.reshape(-1).tolist() if hasattr(value, "tolist") else value  # an array or a tensor
    values = list(listed) if arguments.is_sequence(listed) else [listed]
    if len(values) not in (1, count):
        raise ValueError(f"{name} is {value!r}; give one number, or one for each of the {count} channels")
    return values * (count // len(values))


def _framing(options: Mapping[str, Any], pair: Any, data: Collection[str], axes: Axes) -> Framing:
    size, pad, flip = pair("size"), options["pad"], options.get("flip")
    sides = {name: options[name] for name in ("shortest", "longest")}
    for name, side in sides.items():
        if side is not None:
            sides[name] = arguments.whole(name, side)
            if size or "size" in data:
                raise ValueError(f"size is given, and {name} is {side!r}; give only one of them")
    is_largest = isinstance(pad, str)
    if is_largest and pad != "largest":
        raise ValueError(f"pad is {pad!r}; it must be 'largest', a size, or a height and a width")
    return Framing(
        size,
        sides["shortest"],
        sides["longest"],
        pair("crop"),
        arguments.choice("crop_round", options["crop_round"], CROP_ROUNDS),
        flip is not None and arguments.flag("flip", flip),
        None if is_largest else pair("pad"),
        is_largest,
        arguments.whole("multiple", options["multiple"]),
        arguments.choice("anchor", options["anchor"], ("center", "start")) == "center",
        axes.is_sideways,
    )
