"""The operators on one photograph, each beside the same job in NumPy or Pillow."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

import stridewise as sw
from stridewise._cli.formats.picture import as_shown
from stridewise._cli.source import read_whole

SAMPLE = Path(__file__).with_name("astronaut.jpg")
SAMPLE_CREDIT = "Eileen Collins, photographed by NASA (public domain)"
LEAST_SIDE, MOST_PIXELS = 16, 2**22
PATCH_SHARE = 4  # a patch is the shorter side over this
DEGREES = 20


class Job(NamedTuple):
    operator: str
    detail: str
    x: NDArray[Any]
    ours: Callable[[], Any]
    peer: str
    theirs: Callable[[], Any]


def load_photograph(path: Path) -> NDArray[np.uint8]:
    """The file's pixels as RGB, shrunk to about MOST_PIXELS if it has more."""
    pixels = as_shown(read_whole(path, series=0))
    height, width = pixels.shape[:2]
    if min(height, width) < LEAST_SIDE:
        raise ValueError(
            f"{path} is {height}x{width} pixels; the demo needs {LEAST_SIDE} or more on each side"
        )
    if height * width > MOST_PIXELS:
        shrink = math.sqrt(MOST_PIXELS / (height * width))
        pixels = sw.resize(pixels, [max(int(n * shrink), LEAST_SIDE) for n in (height, width)], layout="HWC")
    return pixels


def make_jobs(photo: NDArray[np.uint8]) -> dict[str, Job]:
    planes = sw.reorder(photo, "HWC", "CHW", dtype="float32") / np.float32(255)
    image, side = Image.fromarray(photo), min(photo.shape[:2]) // PATCH_SHARE
    height, width = (length * 7 // 16 for length in photo.shape[:2])
    turn = _turn(photo.shape[:2])
    jobs = [
        Job(
            "patches",
            f"{side}x{side}, stride {side // 2}",
            photo,
            partial(sw.patches, photo, side, stride=side // 2, layout="HWC"),
            "NumPy",
            partial(_numpy_patches, photo, side, side // 2),
        ),
        Job(
            "transpose",
            "rows and columns",
            photo,
            partial(sw.transpose, photo, (1, 0, 2)),
            "Pillow",
            partial(image.transpose, Image.Transpose.TRANSPOSE),
        ),
        Job(
            "reorder",
            "HWC to CHW",
            photo,
            partial(sw.reorder, photo, "HWC", "CHW"),
            "NumPy",
            photo.transpose(2, 0, 1).copy,
        ),
        Job(
            "max_pool",
            "4x4",
            planes,
            partial(sw.max_pool, planes, 4, layout="CHW"),
            "NumPy",
            partial(_numpy_max_pool, planes, 4),
        ),
        Job(
            "argmax_pool",
            "4x4",
            planes,
            partial(sw.argmax_pool, planes, 4, layout="CHW"),
            "NumPy",
            partial(_numpy_argmax_pool, planes, 4),
        ),
        Job(
            "lrn",
            "across channels",
            planes,
            partial(sw.lrn, planes, 5, alpha=5, beta=0.5, k=0.01, layout="CHW"),
            "NumPy",
            lambda: planes / np.sqrt(0.01 + np.square(planes).sum(0)),  # every window holds all three
        ),
        Job(
            "resize",
            f"cubic to {height}x{width}",
            photo,
            partial(sw.resize, photo, (height, width), method="cubic", like="pillow"),
            "Pillow",
            partial(image.resize, (width, height), Image.Resampling.BICUBIC),
        ),
        Job(
            "warp",
            f"turn by {DEGREES} degrees",
            photo,
            partial(sw.warp, photo, turn, like="pillow", method="linear"),
            "Pillow",
            partial(
                image.transform, image.size, Image.Transform.AFFINE, [*turn.flat], Image.Resampling.BILINEAR
            ),
        ),
    ]
    return {job.operator: job for job in jobs}


def _turn(shape: tuple[int, ...]) -> NDArray[Any]:
    """About the centre, as Pillow takes a matrix: x comes first, and counts from the picture's edge."""
    cosine, sine = math.cos(math.radians(DEGREES)), math.sin(math.radians(DEGREES))
    rotation, centre = np.array([[cosine, -sine], [sine, cosine]]), np.divide(shape[::-1], 2)
    return np.column_stack([rotation, centre - rotation @ centre])


def _numpy_patches(photo: NDArray[Any], side: int, stride: int) -> NDArray[Any]:
    return sliding_window_view(photo, (side, side, 3))[::stride, ::stride, 0].copy()


def _windows(planes: NDArray[Any], side: int) -> NDArray[Any]:
    return sliding_window_view(planes, (side, side), (1, 2))[:, ::side, ::side]


def _numpy_max_pool(planes: NDArray[Any], side: int) -> NDArray[Any]:
    windows = _windows(planes, side)
    best = windows[..., 0, 0].copy()
    for row, column in np.ndindex(side, side):  # several times faster than windows.max((3, 4))
        np.maximum(best, windows[..., row, column], out=best)
    return best


def _numpy_argmax_pool(planes: NDArray[Any], side: int) -> tuple[NDArray[Any], NDArray[Any]]:
    windows = _windows(planes, side)
    flat = windows.reshape(*windows.shape[:3], -1)
    places = flat.argmax(-1, keepdims=True)
    return np.take_along_axis(flat, places, -1)[..., 0], places[..., 0]
