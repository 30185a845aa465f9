"""A random call of each public operator, from a seed, with what the plain references expect of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from arrays import random_array
from ml_dtypes import bfloat16
from reference import lrn, patches, pool, resize, transpose
from resize_model import problem_of, run_resize
from warp_cases import random_warp

import stridewise as sw

FLOATS = ["f4", "f4", "f4", "f8", "f2", bfloat16]
NUMBERS = [*FLOATS, "u1", "u1", "u1", "i1", "u2", "i2", "i4", "u4"]
MOVABLE = ["u1", "i2", "V3", "f4", "f4", "f8", "c16", "?", "M8[s]"]


class Trial(NamedTuple):
    op: Callable
    arrays: tuple
    args: tuple
    options: dict
    expected: Callable  # gives the results: float64 for arithmetic, and otherwise the very values
    exact: bool = False


class Dice:
    """`scale` is how long the longest axis may be. The references are slow past 40."""

    def __init__(self, seed, scale=24):
        self.rng, self.scale = np.random.default_rng(seed), scale

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def upto(self, most, least=1):
        return int(self.rng.integers(least, max(most, least) + 1))

    def image(self):
        """A shape that starts with a batch axis, its layout, and its spatial axes."""
        spatial = list("DHW"[-self.pick([1, 2, 2, 2, 3]) :])
        letters = ["N", *spatial]
        letters.insert(self.pick([1, 1, len(letters), len(letters), 2]), "C")
        lengths = {"N": self.upto(2), "C": self.pick([1, 2, 3, 3, 4, 7, 16, 19]), "D": self.upto(5)}
        lengths["W"] = self.upto(self.scale * 3 // (len(spatial) + lengths["C"] // 8))
        lengths["H"] = self.upto(self.scale // len(spatial) // 2)
        return tuple(map(lengths.get, letters)), "".join(letters), tuple(map(letters.index, spatial))

    def values(self, shape, dtype, special=True):
        x = random_array(shape, dtype, self.upto(2**30))
        if self.rng.random() < 0.15:
            x = np.broadcast_to(x[tuple(slice(self.pick([1, None])) for _ in shape)], shape).copy()
        if special and (x.dtype.kind == "f" or x.dtype == bfloat16) and self.rng.random() < 0.3:
            for value in (np.nan, np.inf, -np.inf):
                x.flat[self.rng.integers(x.size, size=self.upto(2, 0))] = value
        return x

    def window(self, length):
        """Size, stride, dilation and padding, such that every window meets the axis."""
        while True:
            size, dilation = self.pick([1, 2, 2, 3, 3, 3, 4, 5, 9]), self.pick([1, 1, 1, 2, 3])
            stride, padding = (
                self.pick([1, 1, 2, 2, 3, size]),
                (self.upto(size - 1, 0), self.upto(size - 1, 0)),
            )
            both = [pool.window(length, size, stride, dilation, padding, mode) for mode in (False, True)]
            if all(taps and all(any(0 <= p < length for p in one) for one in taps) for taps in both):
                return size, stride, dilation, padding


def _transposes(dice, name):
    shape, layout, axes = dice.image()
    x = dice.values(shape, dice.pick(MOVABLE))
    if name == "contiguous":
        return (x,), (), {}, lambda: x
    if name == "transpose":
        order = (0, *(1 + dice.rng.permutation(x.ndim - 1)).tolist())
        return (x,), (order,), {}, lambda: x.transpose(order)
    if name == "reorder":
        old, new = (dice.pick(["", "", "4c", "8c", "6c"]) for _ in range(2))
        to, channels = "N" + "".join(dice.rng.permutation(list(layout[1:]))) + new, shape[layout.index("C")]
        blocked = transpose.reorder(x, layout, layout + old)
        return (
            (blocked,),
            (layout + old, to),
            dict(channels=channels),
            lambda: transpose.reorder(x, layout, to),
        )
    sides, like, channel = tuple(dice.upto(3) for _ in axes), dice.pick([None, "torch"]), layout.index("C")
    x = dice.values([n * dict(zip(axes, sides)).get(axis, 1) for axis, n in enumerate(shape)], x.dtype)
    deep = np.moveaxis(transpose.space_to_depth(np.moveaxis(x, channel, 1), sides, like is None), 1, channel)
    given, wanted = (x, deep) if name == "space_to_depth" else (deep, x)
    return (given,), (sides,), dict(layout=layout, like=like), lambda: wanted


def _patches(dice, name):
    shape, layout, axes = dice.image()
    size, stride, dilation, padding = zip(*(dice.window(shape[axis]) for axis in axes))
    edge = dice.pick(["constant"] * 4 + ["edge", "reflect", "symmetric", "wrap"])
    inflate = dice.pick([1] * 5 + [2])
    geometry = zip(axes, size, stride, dilation, padding)
    tables = {axis: patches.taps(shape[axis], *window, edge, inflate) for axis, *window in geometry}
    plain = layout + "".join(layout[axis].lower() for axis in axes)
    order = "N" + "".join(dice.rng.permutation(list(plain[1:])))
    order = dice.pick(
        [order, plain, "N" + layout[1:].replace("C", "") + layout[1:].lower().replace("c", "C")]
    )
    moved = [plain.index(letter) for letter in order]
    options = dict(stride=stride, dilation=dilation, padding=padding, edge=edge, inflate=inflate)
    options |= dict(layout=layout, order=order)
    if name == "patches":
        x = dice.values(shape, dice.pick(MOVABLE))
        return (
            (x,),
            (size,),
            options,
            lambda: patches.patches(x, tables, np.zeros((), x.dtype)).transpose(moved),
        )
    columns, mean = (
        dice.values(patches.patches_shape(shape, tables), dice.pick(FLOATS)),
        dice.pick([False, True]),
    )
    weights = dice.pick([None, dice.rng.random(size) + 0.5])
    options |= dict(reduce="mean" if mean else "sum", weights=weights)
    arrays = (columns.transpose(moved),)
    return (
        arrays,
        (shape, size),
        options,
        lambda: patches.fold(columns.astype("f8"), shape, tables, weights, mean),
    )


def _pooling(dice, name):
    shape, layout, axes = dice.image()
    kind, options, after, index = name.removeprefix("adaptive_"), dict(layout=layout), None, "plane"
    if kind != name:
        size = tuple(dice.pick([1, 2, 7, dice.upto(shape[axis])]) for axis in axes)
        taps, backward_args = {a: pool.bins(shape[a], n) for a, n in zip(axes, size)}, (shape,)
    else:
        size, stride, dilation, padding = zip(*(dice.window(shape[axis]) for axis in axes))
        options |= dict(stride=stride, dilation=dilation, padding=padding, ceil_mode=dice.pick([False, True]))
        geometry = zip(axes, size, stride, dilation, padding)
        taps = {axis: pool.window(shape[axis], *window, options["ceil_mode"]) for axis, *window in geometry}
        backward_args = (shape, size)
        if "avg" in kind and dice.pick([False, True]):
            options["count_padding"], after = True, {axis: pad[1] for axis, pad in zip(axes, padding)}
        if kind in ("argmax_pool", "unpool", "max_pool_backward"):
            options["index"] = index = dice.pick(["window", "plane", "flat"])
    x = dice.values(shape, dice.pick(NUMBERS))
    if kind == "avg_pool":
        return (x,), (size,), options, lambda: pool.avg_pool(x, taps, after)
    if kind in ("max_pool", "argmax_pool"):
        return (x,), (size,), options, lambda: pool.argmax_pool(x, taps, index)[: 1 + (kind == "argmax_pool")]
    dy = dice.values(pool.pooled_shape(shape, taps), dice.pick(NUMBERS if kind == "unpool" else FLOATS))
    if kind == "avg_pool_backward":
        return (dy,), backward_args, options, lambda: pool.avg_pool_backward(dy, shape, taps, after)
    where = (sw.argmax_pool if kind == name else sw.adaptive_argmax_pool)(x, size, **options).indices
    return (dy, where), backward_args, options, lambda: getattr(pool, kind)(dy, where, shape, taps, index)


def _resizes(dice, name):
    shape, layout, axes = dice.image()
    size = tuple(
        dice.pick([n, 2 * n, max(n // 2, 1), *[dice.upto(2 * n + 3)] * 4])
        for n in map(shape.__getitem__, axes)
    )
    choices = dict(method=dice.pick(["nearest", "linear", "linear", "cubic", "lanczos", "area", "hamming"]))
    if is_spline := name == "resize spline" or (name != "resize" and dice.rng.random() < 0.25):
        choices["method"] = tuple(
            dice.pick(["spline", "spline", "spline", "nearest", "linear"]) for _ in axes
        )
    if choices["method"] not in ("nearest", "area"):
        edges = ["edge" if is_spline else "drop", "edge"] * 2 + ["reflect", "symmetric", "wrap"]
        choices |= dict(antialias=dice.pick([True, False]), edge=dice.pick(edges))
        choices |= dict(coords=dice.pick(["half_pixel", "half_pixel", "asymmetric"]))
    options, channel = dict(choices, layout=layout), layout.index("C")
    if name == "resize_backward":
        dy = dice.values(
            [dict(zip(axes, size)).get(axis, n) for axis, n in enumerate(shape)],
            dice.pick(FLOATS),
            not is_spline,
        )
        return (dy,), (shape,), options, lambda: resize.resize_backward(dy, shape, axes, **choices)
    if name == "resize_argmax":
        x, options["clip"] = dice.values(shape, "f8", special=False), dice.pick([False, True])
        return (x,), (size,), options, lambda: sw.resize(x, size, **options).argmax(channel)
    if name == "resize labels":
        x = dice.values(shape, dice.pick(["u1", "i2", "i4"])) % 5
        ties = dice.pick(["lowest", "highest", "nearest"])
        options = dict(method="label", ties=ties, layout=layout)
        return (x,), (size,), options, lambda: resize.resize_labels(x, size, axes, ties)
    x = dice.values(shape, dice.pick(NUMBERS), not is_spline)  # how far a NaN spreads depends on the dtype

    def expected():
        exact, problem = resize.resize(x, size, axes, **choices), problem_of(sw.resize, x, size, **options)
        if problem.family != "resize" or problem.arithmetic.kind != "shorts":
            return exact
        # Fixed point must give the very bytes of its model, and those are within a level of the exact values.
        modelled = run_resize(problem, x).astype("f8")
        assert np.abs(modelled - exact.clip(0, 255)).max(initial=0) < 1
        return modelled

    return (x,), (size,), options, expected


def _clipped_resize(dice, name):
    shape, layout, axes = dice.image()
    x = dice.values(shape, dice.pick(NUMBERS), special=False)
    new = [dice.upto(2 * n + 3) if axis in axes else n for axis, n in enumerate(shape)]
    choices = dict(method=dice.pick(["linear", "spline", "spline"]), antialias=dice.pick([True, False]))
    choices |= dict(
        edge=dice.pick(["constant", "edge", "reflect", "symmetric", "wrap"]), fill=dice.pick([0, 1, 100])
    )

    def expected():
        return np.stack([resize.resize_like_skimage(sample, new[1:], **choices) for sample in x])

    return (x,), (tuple(new[axis] for axis in axes),), dict(choices, like="skimage", layout=layout), expected


def _exact_resize(dice, name):
    from PIL import Image

    x = dice.values(
        (dice.upto(2), dice.upto(dice.scale * 2), dice.upto(dice.scale * 6), dice.pick([1, 3, 3, 4, 5])), "u1"
    )
    size, method = (
        (dice.upto(dice.scale * 2), dice.upto(dice.scale * 6)),
        dice.pick(["linear", "cubic", "lanczos"]),
    )
    resample = Image.Resampling[method.upper() if method == "lanczos" else "BI" + method.upper()]

    def pillow():
        planes = [
            [Image.fromarray(plane).resize(size[::-1], resample) for plane in np.moveaxis(one, -1, 0)]
            for one in x
        ]
        return np.moveaxis(np.array(planes), 1, -1)

    if name == "resize exactly":
        return (x,), (size,), dict(method=method, like="pillow", layout="NHWC"), pillow
    to = dice.pick(["CHW", "HWC"])
    options = dict(method=method, mean=0.25, std=0.5, to=to, channels=x.shape[-1])
    return (x,), (size,), options, lambda: np.moveaxis((pillow() / 255 - 0.25) / 0.5, 3, 1 + to.index("C"))


def _normalization(dice, name):
    shape, layout, axes = dice.image()
    size, mode, beta = (
        dice.upto(6),
        dice.pick(["across", "across", "within"]),
        dice.pick([0.5, 0.75, 0.75, 1, 0.6]),
    )
    window = lrn.centred([layout.index("C")] if mode == "across" else axes, size)
    numbers, options = (window, 0.7 / size ** len(window), beta, 1.5), dict(alpha=0.7, beta=beta, k=1.5)
    options |= dict(mode=mode, layout=layout)
    x = dice.values(shape, dice.pick(FLOATS))
    if name == "lrn":
        return (x,), (size,), options, lambda: lrn.lrn(x, *numbers)[0]
    dy = dice.values(shape, x.dtype)
    return (dy, x), (size,), options, lambda: lrn.lrn_backward(dy, x, *numbers)


def _warps(dice, name):
    return random_warp(dice, name, NUMBERS, FLOATS)


MAKERS = {
    **dict.fromkeys(["transpose", "contiguous", "reorder", "space_to_depth", "depth_to_space"], _transposes),
    **dict.fromkeys(["patches", "fold"], _patches),
    **dict.fromkeys([name for name in sw.__all__ if "pool" in name], _pooling),
    **dict.fromkeys(
        ["resize", "resize spline", "resize labels", "resize_backward", "resize_argmax"], _resizes
    ),
    "resize clipped": _clipped_resize,
    **dict.fromkeys(["resize exactly", "preprocess"], _exact_resize),
    **dict.fromkeys(["lrn", "lrn_backward"], _normalization),
    **dict.fromkeys(["warp", "remap", "warp_backward", "remap_backward"], _warps),
}
_ARITHMETIC = ("spline", "clipped", "fold", "avg", "backward", "lrn", "preprocess", "warp", "remap")


def make_trial(name, dice):
    exact = name != "resize" and not any(word in name for word in _ARITHMETIC)
    return Trial(getattr(sw, name.split()[0]), *MAKERS[name](dice, name), exact)
