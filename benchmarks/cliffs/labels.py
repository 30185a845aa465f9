"""The best class of resized scores, and votes among labels."""

from __future__ import annotations

import random

import numpy as np
import torch
import torch.nn.functional as F

import stridewise as sw
from cliffs import NUMBERS, Drawn, as_tensor, image
from cliffs.resize import drawn_size, with_torch

_LABELS = 5


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    lengths = [length for length, letter in zip(x.shape, layout) if letter not in "NC"]
    size = drawn_size(rng, lengths)
    resize = with_torch(x, size, "linear", any(new < old for new, old in zip(size, lengths)))
    if x.shape[layout.index("C")] > 1:
        peers = {"torch": lambda: resize(as_tensor(x, layout)).max(1).indices}
        return Drawn(sw.resize_argmax, (x,), (size,), {"layout": layout}, view, peers)
    labels = (np.indices(x.shape).sum(0) // 9 % _LABELS).astype(rng.choice(["uint8", "int32"]))

    def by_masks() -> torch.Tensor:
        masks = F.one_hot(as_tensor(labels, layout)[:, 0].long(), _LABELS).movedim(-1, 1)
        return resize(masks.float()).max(1).indices

    return Drawn(
        sw.resize, (labels,), (size,), {"method": "label", "layout": layout}, "", {"torch": by_masks}
    )
