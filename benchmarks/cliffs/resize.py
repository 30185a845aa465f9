"""Resizes and their gradient, at usual ratios and at extreme ones."""

from __future__ import annotations

import math
import random
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from timing import Call

import stridewise as sw
from cliffs import NUMBERS, Drawn, as_tensor, image

try:
    import cykooz_resizer as fir
except ImportError:
    fir = None

_OPENCV = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
_PILLOW = {"nearest": Image.NEAREST, "linear": Image.BILINEAR, "cubic": Image.BICUBIC, "area": Image.BOX}
_FIR = {"linear": "bilinear", "cubic": "catmull_rom", "area": "box"}


def drawn_size(rng: random.Random, lengths: list[int]) -> list[int]:
    kind = rng.choice(["usual"] * 4 + ["tiny", "tiny", "one axis"])
    if kind == "usual":
        scale = rng.choice([0.2, 0.5, 0.7, 1.3, 2])
        return [max(int(length * scale), 1) for length in lengths]
    sizes = [min(rng.choice([1, 4, 9, 32]), length - 1) for length in lengths]
    axis = rng.randrange(len(lengths))
    return sizes if kind == "tiny" else [*lengths[:axis], sizes[axis], *lengths[axis + 1 :]]


def with_torch(x: np.ndarray, size: list[int], method: str, antialias: bool) -> Any:
    """The call on a tensor. torch antialiases only images, so a signal is an image of one row."""
    mode = {"linear": "trilinear" if x.ndim == 5 else "bilinear", "cubic": "bicubic"}.get(method, method)
    options = {"antialias": True} if antialias and method in ("linear", "cubic") else {}
    if x.ndim == 3:
        return lambda t: F.interpolate(t[:, :, None], (1, *size), mode=mode, **options)
    return lambda t: F.interpolate(t, size, mode=mode, **options)


def _image_peers(
    x: np.ndarray, layout: str, size: list[int], method: str, antialias: bool
) -> dict[str, Call]:
    """Those that take one image or plane at a time."""
    (height, width), last = [1, *size][-2:], layout[-1] == "C"
    x = x[:, None] if last and x.ndim == 3 else x[:, :, None] if x.ndim == 3 else x
    images = list(x) if last else [plane[..., None] for planes in x for plane in planes]
    peers: dict[str, Call] = {}
    if method == "area" or method == "nearest" or not antialias:  # OpenCV antialiases nothing else
        flag = _OPENCV.get(method, cv2.INTER_AREA)
        peers["opencv"] = lambda: [cv2.resize(each, (width, height), interpolation=flag) for each in images]
    channels = images[0].shape[-1]
    if (x.dtype, channels) in [(np.uint8, 1), (np.uint8, 3), (np.float32, 1)]:
        pictures = [Image.fromarray(each[..., 0] if channels == 1 else each) for each in images]
        peers["pillow"] = lambda: [each.resize((width, height), _PILLOW[method]) for each in pictures]
    if fir and x.dtype == np.uint8 and channels <= 4 and method in _FIR:
        pixel, resizer = fir.PixelType["U8" + f"x{channels}" * (channels > 1)], fir.Resizer()
        options = fir.ResizeOptions(fir.ResizeAlg.convolution(fir.FilterType[_FIR[method]]), use_alpha=False)
        sources = [fir.ImageData(*each.shape[1::-1], pixel, each.tobytes()) for each in images]
        result = fir.ImageData(width, height, pixel)
        peers["fir"] = lambda: [resizer.resize(source, result, options) for source in sources]
    return peers


def draw(rng: random.Random) -> Drawn:
    x, layout, view = image(rng, NUMBERS)
    axes = [axis for axis, letter in enumerate(layout) if letter not in "NC"]
    size = drawn_size(rng, [x.shape[axis] for axis in axes])
    options = {"method": rng.choice(["nearest", "linear", "linear", "cubic", "area"]), "layout": layout}
    if (
        view == "dense"
        and math.prod(size) * 50 < math.prod(x.shape[axis] for axis in axes)
        and rng.random() < 0.3
    ):
        x, size = (
            sw.resize(x, size, layout=layout),
            [x.shape[axis] for axis in axes],
        )  # an extreme enlargement
    antialias = any(new < x.shape[axis] for new, axis in zip(size, axes))
    if antialias and options["method"] in ("linear", "cubic") and rng.random() < 0.4:
        options["antialias"] = antialias = False
    job = size, options["method"], antialias
    resize = with_torch(x, *job)
    if x.dtype.kind != "f" or rng.random() < 0.75:
        peers = {"torch": lambda: resize(as_tensor(x, layout))} | (
            _image_peers(x, layout, *job) if x.ndim < 5 else {}
        )
        return Drawn(sw.resize, (x,), (size,), options, view, peers)
    dy, source = sw.resize(x, size, **options), as_tensor(x.copy(), layout).requires_grad_()
    try:
        y = resize(source)
    except (ValueError, RuntimeError):
        return Drawn(sw.resize_backward, (dy,), (x.shape,), options)
    given = as_tensor(dy, layout).reshape(y.shape)
    peers = {"torch": lambda: torch.autograd.grad(y, source, given, retain_graph=True)}
    return Drawn(sw.resize_backward, (dy,), (x.shape,), options, peers=peers)
