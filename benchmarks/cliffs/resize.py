"""Resizes and their gradient."""

from __future__ import annotations

import random

import stridewise as sw
from cliffs import NUMBERS, Drawn, image


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    scale = rng.choice([0.2, 0.5, 0.7, 1.3, 2])
    options = {"method": rng.choice(["nearest", "linear", "linear", "cubic", "area"]), "layout": layout}
    if x.dtype.kind != "f" or rng.random() < 0.75:
        return Drawn(sw.resize, (x,), (), options | {"scale": scale}, view)
    return Drawn(sw.resize_backward, (sw.resize(x, scale=scale, **options),), (x.shape,), options)
