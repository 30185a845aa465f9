"""LRN and its gradient, with short windows and with wide ones."""

from __future__ import annotations

import random

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from timing import Call

import stridewise as sw
from cliffs import FLOATS, Drawn, as_tensor, image


def peers(x: np.ndarray, size: int, mode: str, beta: float, layout: str, backward: bool) -> dict[str, Call]:
    """torch's operator across channels; within them, OpenCV's running sums on each image or plane."""

    def with_torch() -> torch.Tensor:
        t = as_tensor(x, layout).requires_grad_(backward)
        y = F.local_response_norm(t, size, beta=beta)
        return torch.autograd.grad(y, t, y)[0] if backward else y

    def with_opencv() -> list[np.ndarray]:
        images = x if layout == "NHWC" else x.reshape(-1, *x.shape[2:])
        means = (cv2.sqrBoxFilter(each, -1, (size, size), borderType=cv2.BORDER_CONSTANT) for each in images)
        return [each * (1 + 1e-4 * mean.reshape(each.shape)) ** -beta for each, mean in zip(images, means)]

    if mode == "across":
        return {"torch": with_torch}
    return {"opencv": with_opencv} if x.ndim == 4 and not backward else {}


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, FLOATS)
    options = {"mode": rng.choice(["across", "across", "within"]), "beta": rng.choice([0.75, 0.75, 0.6])}
    op, arrays = rng.choice([(sw.lrn, (x,)), (sw.lrn_backward, (x, x))])
    size, options = rng.choice([3, 3, 5, 5, 5, 15, 31, 101]), options | {"layout": layout}
    return Drawn(op, arrays, (size,), options, view, peers(x, size, **options, backward=len(arrays) > 1))
