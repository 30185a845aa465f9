"""Random calls, each with its peers. A family is a module here with a function `draw(rng) -> Drawn`."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from timing import Call, aligned

INPUT_BYTES = 1 << 20  # `--bytes` sets it
FLOATS = ["float32"] * 4 + ["float16", "float64"]
NUMBERS = [*FLOATS, "uint8", "uint8", "uint8", "int16"]
VIEWS = ["dense"] * 8 + ["cropped", "mirrored", "every other", "channels reversed", "permuted"]


class Drawn(NamedTuple):
    """`op(*arrays, *args, **options)`. A peer that raises an error, as for a dtype it lacks, is left out."""

    op: Callable[..., Any]
    arrays: tuple[Any, ...]
    args: tuple[Any, ...]
    options: dict[str, Any]
    note: str = ""  # what the arguments do not show, such as the kind of view
    peers: Mapping[str, Call] = {}  # each does the same job on the same arrays


def image(rng: random.Random, dtypes: list[str]) -> tuple[np.ndarray, str, str]:
    """An array of about INPUT_BYTES, its layout, and the kind of view that it is."""
    dtype, view = np.dtype(rng.choice(dtypes)), rng.choice(VIEWS)
    spatial, channels = (
        rng.choice(["W", "HW", "HW", "HW", "HW", "DHW"]),
        rng.choice([1, 2, 3, 3, 4, 10, 32, 100]),
    )
    layout, pixels = rng.choice([f"NC{spatial}", f"N{spatial}C"]), INPUT_BYTES // dtype.itemsize // channels
    side = min(pixels ** (1 / len(spatial)), rng.choice([7, 14, 40, math.inf, math.inf, math.inf]))
    lengths = {letter: max(round(side * rng.uniform(0.8, 1.25)), 6) for letter in spatial}
    lengths |= {"N": max(pixels // math.prod(lengths.values()), 1), "C": channels}
    wide = {"cropped": lengths["W"] + 5, "every other": 2 * lengths["W"]}.get(view, lengths["W"])
    stored = layout if view != "permuted" else f"NC{spatial}" if layout[-1] == "C" else f"N{spatial}C"
    values = np.random.default_rng(0).integers(0, 100, [(lengths | {"W": wide})[letter] for letter in stored])
    x = aligned(values.astype(dtype)).transpose([stored.index(letter) for letter in layout])
    cuts = {"cropped": ("W", slice(2, -3)), "mirrored": ("W", slice(None, None, -1))}
    cuts |= {"every other": ("W", slice(None, None, 2)), "channels reversed": ("C", slice(None, None, -1))}
    axis, cut = cuts.get(view, ("N", slice(None)))
    return x[(slice(None),) * layout.index(axis) + (cut,)], layout, view


def window(rng: random.Random, x: np.ndarray) -> tuple[int, dict[str, Any]]:
    size = rng.choice([2, 3] if x.ndim == 5 else [2, 2, 3, 3, 4, 5])
    options = {"stride": rng.choice([1, 2, size]), "padding": rng.choice(["valid", "same"])}
    return size, options | ({"dilation": 2} if size == 3 and rng.random() < 0.2 else {})


def as_tensor(x: np.ndarray, layout: str) -> Any:
    """The same memory, with the channels second. torch takes no negative stride, so that costs it a copy."""
    import torch

    x = x if min(x.strides) >= 0 else x.copy()
    return torch.from_numpy(x).movedim(layout.index("C"), 1)
