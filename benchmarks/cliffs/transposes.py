"""Changes of layout, matrices of any proportions, space to depth, and arrays of many axes."""

from __future__ import annotations

import math
import random

import cv2
import numpy as np
import torch
from timing import Call, aligned, data

import cliffs
import stridewise as sw
from cliffs import NUMBERS, Drawn, image


def copiers(view: np.ndarray, dtype: str | None = None) -> dict[str, Call]:
    """The peers' ways to make a view contiguous."""
    out = aligned(view.astype(dtype or view.dtype))
    peers = {
        "numpy": lambda: np.copyto(out, view),
        "torch": lambda: torch.from_numpy(out).copy_(torch.from_numpy(view)),
    }
    for at in range(1, view.ndim) if out.dtype == view.dtype else ():
        if np.moveaxis(view, range(at), range(view.ndim - at, view.ndim)).flags.c_contiguous:
            rows = math.prod(view.shape[:at])
            source, target = view.reshape(rows, -1).T, out.reshape(rows, -1)
            pair = [each.view(np.uint8).reshape(*each.shape, -1) for each in (source, target)]
            peers["opencv"] = lambda pair=pair: cv2.transpose(*pair)
    return peers


def layouts(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    to, dtype = "".join(rng.sample(layout, len(layout))), rng.choice([None, None, None, "float32"])
    if rng.random() < 0.3:
        return Drawn(sw.reorder, (x,), (layout, layout + rng.choice(["", "8c"])), {"dtype": dtype}, view)
    peers = copiers(x.transpose([layout.index(letter) for letter in to]), dtype)
    return Drawn(sw.reorder, (x,), (layout, to), {"dtype": dtype}, view, peers)


def many_axes(rng: random.Random) -> Drawn:
    dtype = np.dtype(rng.choice([*NUMBERS, "V3", "complex128"]))
    shares = [rng.random() + 0.1 for _ in range(rng.choice([2, 2, 2, 3, 3, 4, 6]))]
    shape = [
        max(round((cliffs.INPUT_BYTES / dtype.itemsize) ** (share / sum(shares))), 2) for share in shares
    ]
    axes = (1, 0) if len(shape) == 2 else tuple(rng.sample(range(len(shape)), len(shape)))
    x = data(tuple(shape), dtype)
    return Drawn(sw.transpose, (x,), (axes,), {}, "", copiers(x.transpose(axes)))


def depth(rng: random.Random) -> Drawn:
    dtype, block, channels = (
        np.dtype(rng.choice(NUMBERS)),
        rng.choice([2, 2, 3, 4, 8]),
        rng.choice([1, 3, 32]),
    )
    side = max(round(math.sqrt(cliffs.INPUT_BYTES / dtype.itemsize / channels) / block), 1)
    if rng.random() < 0.5:
        options, shape, axes = {"layout": "HWC"}, (side, block, side, block, channels), (0, 2, 1, 3, 4)
        flat, deep = (side * block, side * block, channels), (side, side, -1)
    else:
        options = {"layout": "CHW", "like": "torch"}
        shape, axes = (channels, side, block, side, block), (0, 2, 4, 1, 3)
        flat, deep = (channels, side * block, side * block), (-1, side, side)
    x = data(shape, dtype)
    if rng.random() < 0.5:
        return Drawn(sw.space_to_depth, (x.reshape(flat),), (block,), options, "", copiers(x.transpose(axes)))
    x = aligned(x.transpose(axes))
    peers = copiers(x.transpose(np.argsort(axes)))
    return Drawn(sw.depth_to_space, (x.reshape(deep),), (block,), options, "", peers)


def draw(rng: random.Random) -> Drawn:
    return rng.choice([layouts, layouts, layouts, many_axes, many_axes, depth])(rng)
