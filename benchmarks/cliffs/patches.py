"""Patches and fold, with small windows and with wide ones."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from timing import Call

import stridewise as sw
from cliffs import NUMBERS, Drawn, as_tensor, image, window


def array_peers(
    x: np.ndarray, y: np.ndarray, size: int, options: dict[str, Any], folds: bool
) -> dict[str, Call]:
    """A copy of a strided view of the padded image; or, to fold, an addition for each tap."""
    layout, stride, dilation = options["layout"], options["stride"], options.get("dilation", 1)
    axes, span = [at for at, letter in enumerate(layout) if letter not in "NC"], (size - 1) * dilation + 1
    pads, mode = [(0, 0)] * x.ndim, options.get("edge", "constant")
    for axis in axes if options["padding"] == "same" else ():
        extra = max((-(-x.shape[axis] // stride) - 1) * stride + span - x.shape[axis], 0)
        pads[axis] = (extra // 2, extra - extra // 2)
    letters, grid = layout + "".join(layout[axis].lower() for axis in axes), layout.replace("C", "")[1:]
    patch = "".join(letter if letter == "C" else letter.lower() for letter in layout[1:])
    order = f"NC{grid.lower()}{grid}" if "like" in options else f"N{grid}{patch}"
    steps = [slice(None, None, stride if axis in axes else 1) for axis in range(x.ndim)]

    def windows(padded: np.ndarray) -> np.ndarray:
        view = sliding_window_view(padded, [span] * len(axes), axes, writeable=True)
        view = view[(*steps, *[slice(None, None, dilation)] * len(axes))]
        return view.transpose([letters.index(letter) for letter in order])

    def cut() -> np.ndarray:
        return windows(np.pad(x, pads, mode) if any(map(any, pads)) else x)

    def add() -> None:
        view = windows(np.zeros([length + sum(pad) for length, pad in zip(x.shape, pads)], x.dtype))
        for place in np.ndindex(*[size] * len(axes)):
            index = tuple(dict(zip(grid.lower(), place)).get(letter, slice(None)) for letter in order)
            view[index] += out[index]

    out = y.reshape(cut().shape).copy()
    if folds:
        return {"numpy": add}
    return {
        "numpy": lambda: np.copyto(out, cut()),
        "torch/view": lambda: torch.from_numpy(out).copy_(torch.from_numpy(cut())),
    }


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    size, options = window(rng, x)
    shortest = min(length for length, letter in zip(x.shape, layout) if letter not in "NC")
    if shortest >= 32 and rng.random() < 0.4:
        size = rng.choice([7, 8, 11, 14, 16, 32])
        options = {"stride": rng.choice([size // 2, size, size, size + 3]), "padding": options["padding"]}
    options |= {"layout": layout} | rng.choice([{}, {}, {"edge": "reflect"}, {"like": "torch"}])
    y, folds = sw.patches(x, size, **options), x.dtype.kind == "f" and rng.random() < 0.45
    peers = array_peers(x, y, size, options, folds)
    if "like" in options and options["padding"] == "valid":
        geometry = size, options.get("dilation", 1), 0, options["stride"]
        if folds:
            peers["torch"] = lambda: F.fold(torch.from_numpy(y), as_tensor(x, layout).shape[2:], *geometry)
        elif x.ndim == 4:
            peers["torch"] = lambda: F.unfold(as_tensor(x, layout), *geometry)
    if folds:
        return Drawn(sw.fold, (y,), (x.shape, size), options, "", peers)
    return Drawn(sw.patches, (x,), (size,), options, view, peers)
