"""Pooling, its gradients and unpooling."""

from __future__ import annotations

import random

import stridewise as sw
from cliffs import NUMBERS, Drawn, image, window


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    size, options = window(rng, x)
    options["layout"] = layout
    kind = rng.choice(["max", "argmax", "avg", "adaptive", *["backward"] * 2 * (x.dtype.kind == "f")])
    if kind == "adaptive":
        op = rng.choice([sw.adaptive_avg_pool, sw.adaptive_max_pool])
        return Drawn(op, (x,), (rng.choice([1, 3]),), {"layout": layout}, view)
    if kind != "backward":
        return Drawn(getattr(sw, f"{kind}_pool"), (x,), (size,), options, view)
    pooled = sw.argmax_pool(x, size, **options)
    op = rng.choice([sw.avg_pool_backward, sw.max_pool_backward, sw.unpool])
    return Drawn(op, pooled[: 1 if op is sw.avg_pool_backward else 2], (x.shape, size), options)
