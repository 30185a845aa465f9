"""Warps by a matrix, and their gradients."""

from __future__ import annotations

import random

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from timing import Call

import stridewise as sw
from cliffs import NUMBERS, Drawn, as_tensor, image

_OPENCV = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
_TORCH = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
# Our name for an edge, and OpenCV's and torch's.
_EDGES = {
    "constant": (cv2.BORDER_CONSTANT, "zeros"),
    "edge": (cv2.BORDER_REPLICATE, "border"),
    "symmetric": (cv2.BORDER_REFLECT, "reflection"),
}


def _turn(rng: random.Random, rank: int) -> np.ndarray:
    """A rotation in the last two axes, and a zoom."""
    angle, turn = rng.choice([0.05, 0.4, 1.5]), np.eye(rank)
    turn[-2:, -2:] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return turn * rng.choice([0.5, 1, 1, 2])


def _opencv(x: np.ndarray, layout: str, matrix: np.ndarray, method: str, edge: str) -> Call:
    images = list(x) if layout[-1] == "C" else [plane for planes in x for plane in planes]
    x_first, size = matrix[::-1, [1, 0, 2]].copy(), images[0].shape[1::-1]
    options = {"flags": _OPENCV[method] | cv2.WARP_INVERSE_MAP, "borderMode": _EDGES[edge][0]}
    return lambda: [cv2.warpAffine(each, x_first, size, **options) for each in images]


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    while x.ndim < 4:
        x, layout, view = image(rng, NUMBERS)
    method, edge = (
        rng.choice(["nearest", "linear", "linear", "linear", "cubic", "spline"]),
        rng.choice([*_EDGES]),
    )
    t = as_tensor(x, layout)
    lengths = np.array(t.shape[2:])
    turn, centre = _turn(rng, len(lengths)), (lengths - 1) / 2
    matrix = np.column_stack([turn, centre - turn @ centre])
    options = {"method": method, "edge": edge, "layout": layout}
    if method == "spline":
        planes = [plane for planes in t.numpy() for plane in planes]
        peers = {"scipy": lambda: [ndimage.affine_transform(plane, matrix) for plane in planes]}
        return Drawn(sw.warp, (x, matrix), (), options, view, peers)
    theta = torch.zeros(len(t), *matrix.shape)
    theta[..., :-1] = torch.from_numpy(turn * lengths / lengths[:, None]).flip(0, 1)

    def with_torch(t: torch.Tensor, theta: torch.Tensor) -> torch.Tensor:
        t = t if t.dtype == torch.float64 else t.float()  # it refuses integers, and can crash on halves
        grid = F.affine_grid(theta.to(t.dtype), t.shape, align_corners=False)
        return F.grid_sample(t, grid, _TORCH[method], _EDGES[edge][1], align_corners=False)

    if x.dtype.kind == "f" and method == "linear" and rng.random() < 0.4:
        given = t.clone().requires_grad_(), theta.requires_grad_()
        y = with_torch(*given)
        peers = {"torch": lambda: torch.autograd.grad(y, given, t, retain_graph=True)}
        return Drawn(sw.warp_backward, (x, x, matrix), (), options, view, peers)
    peers = {"torch": lambda: with_torch(t, theta)}
    if len(lengths) == 2:
        peers["opencv"] = _opencv(x, layout, matrix, method, edge)
    return Drawn(sw.warp, (x, matrix), (), options, view, peers)
