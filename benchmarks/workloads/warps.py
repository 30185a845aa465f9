"""Warps of pictures, batches and volumes, and resizes by cubic B-splines."""

from __future__ import annotations

import itertools
from functools import partial

import cv2
import numpy as np
import skimage.transform
import torch
import torch.nn.functional as F
from cases import Case, Group, Setting, label, whole_job
from scipy import ndimage
from scipy.spatial.transform import Rotation
from timing import data

import stridewise as sw
from workloads.photographs import ONE_LEVEL, photograph

TOLERANCE = 1e-3  # the peers' coordinates are float32


def _smooth(shape: tuple[int, ...]) -> np.ndarray:
    return ndimage.uniform_filter(data(shape), 3)


def _picture(kind: str, size: tuple[int, int], is_colour: bool) -> Case:
    x = photograph(*size) if is_colour else photograph(*size)[..., 1].astype(np.float32)
    name, tolerance = label(kind, x.shape, x.dtype), ONE_LEVEL if is_colour else TOLERANCE
    height, width = size
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 17, 1.1)
    if kind == "remap":
        points = cv2.transform(np.dstack(np.meshgrid(range(width), range(height))).astype(np.float32), matrix)
        theirs = partial(cv2.remap, x, points, None, cv2.INTER_LINEAR)
        return whole_job(
            name,
            (x, points),
            lambda: sw.remap(x, points, like="opencv"),
            {"opencv": theirs},
            theirs(),
            tolerance,
        )
    if kind == "perspective":
        matrix = np.vstack([matrix, [1e-4, -2e-4, 1]])
    theirs = partial(cv2.warpAffine if kind == "affine" else cv2.warpPerspective, x, matrix, (width, height))
    return whole_job(
        name, x, lambda: sw.warp(x, matrix, size, like="opencv"), {"opencv": theirs}, theirs(), tolerance
    )


def _random_grid(shape: tuple[int, ...]) -> torch.Tensor:
    rank = len(shape) - 2
    matrices = np.eye(rank, rank + 1, dtype=np.float32) + data((shape[0], rank, rank + 1)) / 3
    return F.affine_grid(torch.from_numpy(matrices), list(shape), align_corners=False)


def _sample(shape: tuple[int, ...]) -> Case:
    x, grid = _smooth(shape), _random_grid(shape)
    points, theirs = grid.numpy(), partial(F.grid_sample, torch.from_numpy(x), grid, align_corners=False)
    name, expected = label("grid_sample forward", shape), theirs().numpy()
    return whole_job(
        name, (x, points), lambda: sw.remap(x, points, like="torch"), {"torch": theirs}, expected, TOLERANCE
    )


def _sample_backward(shape: tuple[int, ...]) -> Case:
    # The points' gradient jumps at whole pixels, so each point moves to the middle of an eighth of a pixel.
    eighth = 2 / torch.tensor(shape[:1:-1]) / 8
    grid = (torch.floor((_random_grid(shape) + 1) / eighth) + 0.5) * eighth - 1
    x, points = _smooth(shape), grid.numpy()
    t, gradients = torch.from_numpy(x), getattr(torch.ops.aten, f"grid_sampler_{len(shape) - 2}d_backward")
    theirs = partial(gradients, t, t, grid, 0, 0, False, [True, True])  # linear, with zeros outside
    name, expected = label("grid_sample backward", shape), [part.numpy() for part in theirs()]
    return whole_job(
        name,
        (x, x, points),
        lambda: sw.remap_backward(x, x, points, like="torch"),
        {"torch": theirs},
        expected,
        TOLERANCE,
    )


def _rotation(shape: tuple[int, int, int], order: int) -> Case:
    x, lengths, turn = _smooth(shape), np.array(shape), Rotation.from_rotvec([0.2, -0.15, 0.3]).as_matrix()
    matrix = np.column_stack([turn, (np.eye(3) - turn) @ (lengths - 1) / 2])  # about the centre
    peers = {"scipy": partial(ndimage.affine_transform, x, matrix, order=order, mode="grid-constant")}
    if order == 1:  # torch's axes go from -1 to 1, and the last is first
        t, theta = torch.from_numpy(x)[None, None], torch.zeros(1, 3, 4)
        theta[0, :, :3] = torch.from_numpy(turn * lengths / lengths[:, None]).flip(0, 1)
        peers["torch"] = lambda: F.grid_sample(t, F.affine_grid(theta, t.shape, False), align_corners=False)
    name, method = label("rotate", shape, f"order {order}"), {1: "linear", 3: "spline"}[order]
    return whole_job(
        name, x, lambda: sw.warp(x, matrix, shape, method=method), peers, peers["scipy"](), TOLERANCE
    )


def warp(s: Setting) -> Group:
    """OpenCV's warps, torch's `grid_sample` with its gradient, and SciPy's rotation of a volume."""
    for kind, is_colour in [("affine", True), ("affine", False), ("perspective", True), ("remap", True)]:
        yield partial(_picture, kind, s.extents(640, 640), is_colour)
    shapes = [(8, 64, 64, 64), (4, 3, 256, 256), (1, 2, 80, 96, 96)]
    for shape, build in itertools.product(shapes, (_sample, _sample_backward)):
        yield partial(build, (*shape[:2], *s.extents(*shape[2:])))
    for order in (1, 3):
        yield partial(_rotation, s.extents(96, 112, 112), order)


def spline(s: Setting) -> Group:
    """scikit-image's resize of order 3."""

    def build(old, new) -> Case:
        x, options = _smooth(old), dict(method="spline", edge="edge", antialias=False, like="skimage")
        theirs = partial(skimage.transform.resize, x, new, order=3, mode="edge", anti_aliasing=False)
        return Case(
            label(old, "to", new), "resize", (x,), (new,), options, {"skimage": theirs}, theirs(), 1e-4
        )

    for old, new in [
        ((40, 128, 128), (100, 110, 110)),
        ((120, 160, 160), (60, 90, 90)),
        ((512, 512), (800, 800)),
    ]:
        yield partial(build, s.extents(*old), s.extents(*new))
