"""LRN and its gradient."""

from __future__ import annotations

import random

import stridewise as sw
from cliffs import FLOATS, Drawn, image


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, FLOATS)
    options = {"mode": rng.choice(["across", "across", "within"]), "beta": rng.choice([0.75, 0.75, 0.6])}
    op, arrays = rng.choice([(sw.lrn, (x,)), (sw.lrn_backward, (x, x))])
    return Drawn(op, arrays, (rng.choice([3, 5]),), options | {"layout": layout}, view)
