"""Pooling, its gradients and unpooling, beside torch and OpenCV."""

from __future__ import annotations

import functools
import random

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from timing import Call

import stridewise as sw
from cliffs import NUMBERS, Drawn, as_tensor, image

MOST_TAPS_FOR_TORCH = 200  # its time grows with a window's area


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    kinds = ["max", "argmax", "avg", *["max backward", "avg backward", "unpool"] * (x.dtype.kind == "f")]
    kind, t = rng.choice(kinds), as_tensor(x, layout)
    if kind != "unpool" and rng.random() < 0.25:
        drawn = binned(kind, x, t, layout, rng.choice([1, 1, 3, 7, 24]))
    else:
        sizes = [n for n in (2, 2, 3, 3, 3, 4, 5, 9, 15, 31, 101) if n <= min(t.shape[2:])]
        size = rng.choice(sizes)
        window = dict(stride=rng.choice([1, 2, size]), padding=rng.choice([0, (size - 1) // 2]))
        drawn = windowed(kind, x, t, layout, size, window)
    return drawn._replace(note=view if drawn.arrays[0] is x else "")


def torch_gradient(forward: Call, dy: np.ndarray, layout: str) -> dict[str, Call]:
    """Its node is called directly, without the engine. In 1-D, that node would only undo a view."""
    pooled, cotangent = functools.cache(forward), as_tensor(dy, layout)
    return {"torch": lambda: pooled().grad_fn(cotangent)} if dy.ndim > 3 else {}


def binned(kind: str, x: np.ndarray, t: torch.Tensor, layout: str, size: int) -> Drawn:
    name, options = f"adaptive_{kind.split()[0]}_pool", {"layout": layout}
    size, peer = min(size, *t.shape[2:]), getattr(F, f"{name.replace('arg', '')}{x.ndim - 2}d")
    if "backward" not in kind:
        return Drawn(getattr(sw, name), (x,), (size,), options, peers={"torch": lambda: peer(t, size)})
    pooled = sw.adaptive_argmax_pool(x, size, **options)[: 1 + ("max" in kind)]
    is_view = kind == "avg backward" and size == 1  # torch then writes nothing
    peers = {} if is_view else torch_gradient(lambda: peer(t.requires_grad_(), size), pooled[0], layout)
    return Drawn(getattr(sw, f"{name}_backward"), pooled, (x.shape,), options, peers=peers)


def windowed(
    kind: str, x: np.ndarray, t: torch.Tensor, layout: str, size: int, window: dict[str, int]
) -> Drawn:
    name, rank, options = f"{kind.split()[0]}_pool", x.ndim - 2, dict(window, layout=layout, like="torch")
    peer = getattr(F, f"{'avg' if 'avg' in kind else 'max'}_pool{rank}d")
    has_torch = window["stride"] == size or size**rank <= MOST_TAPS_FOR_TORCH
    if kind in ("max", "argmax", "avg"):
        extra = {"return_indices": True} if kind == "argmax" else {}
        peers = {"torch": lambda: peer(t, size, **window, **extra)} if has_torch else {}
        if kind != "argmax" and rank == 2 and window["stride"] == 1 and x.flags.c_contiguous:
            images = x if layout[-1] == "C" else x.reshape(-1, *x.shape[2:])
            peers["opencv"] = opencv_filter(kind, images, size)
        return Drawn(getattr(sw, name), (x,), (size,), options, peers=peers)
    pooled = sw.argmax_pool(x, size, **options)[: 1 + ("avg" not in kind)]
    dy, *where = (as_tensor(each, layout) for each in pooled)
    if kind == "unpool":
        unpool = getattr(F, f"max_unpool{rank}d")
        peers = {"torch": lambda: unpool(dy, *where, size, **window, output_size=t.shape)}
        return Drawn(sw.unpool, pooled, (x.shape, size), options, peers=peers)
    peers = torch_gradient(lambda: peer(t.requires_grad_(), size, **window), pooled[0], layout)
    return Drawn(
        getattr(sw, f"{name}_backward"), pooled, (x.shape, size), options, "", peers if has_torch else {}
    )


def opencv_filter(kind: str, images: np.ndarray, size: int) -> Call:
    out, square = np.empty_like(images[0]), np.ones((size, size), np.uint8)
    if kind == "max":
        return lambda: [cv2.dilate(each, square, out) for each in images]
    return lambda: [cv2.blur(each, (size, size), out, borderType=cv2.BORDER_CONSTANT) for each in images]
