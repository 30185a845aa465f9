"""uint8 photographs, resized one by one and as a data loader's batch."""

from __future__ import annotations

import itertools
from functools import partial

import cv2
import numpy as np
import skimage.data
import torch
import torch.nn.functional as F
from cases import Case, Group, Setting, as_torch, label
from PIL import Image
from timing import aligned

import stridewise as sw


def photograph(height: int, width: int) -> np.ndarray:
    return aligned(
        np.asarray(Image.fromarray(skimage.data.astronaut()).resize((width, height), Image.LANCZOS))
    )


PHOTO_SIZES = [
    ((480, 640), (224, 299)),
    ((1080, 1920), (360, 640)),
    ((3000, 4000), (600, 800)),
    ((256, 256), (768, 768)),
]


MODES = {"linear": "bilinear", "cubic": "bicubic", "lanczos": "lanczos"}
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ONE_LEVEL = 1.5 / 255


def pillow_filter(method: str) -> Image.Resampling:
    return Image.Resampling[MODES[method].upper()]


def torch_image(x: np.ndarray) -> torch.Tensor:
    """A channels-last batch of one. `x[None]` has a stride of 0, with which torch resizes more slowly."""
    return as_torch(x.reshape(1, *x.shape), "nhwc")


def torch_resize(x: np.ndarray, size: tuple[int, int], method: str = "linear") -> torch.Tensor:
    """An HWC image, antialiased, as CHW."""
    return F.interpolate(torch_image(x), size, mode=MODES[method], antialias=True)[0]


def _antialiased(s: Setting, is_pillows: bool) -> Group:
    def build(old, new, method) -> Case:
        x = photograph(*old)
        image, t = Image.fromarray(x), torch_image(x)
        peers = {
            "pillow": partial(image.resize, new[::-1], pillow_filter(method)),
            "torch": partial(F.interpolate, t, new, mode=MODES[method], antialias=True),
        }
        case = partial(Case, label(method, old, "to", new), "resize", (x,), (new,))
        if is_pillows:
            return case(dict(method=method, like="pillow"), peers, np.asarray(peers["pillow"]()))
        planes = [plane.convert("F").resize(new[::-1], pillow_filter(method)) for plane in image.split()]
        exact = np.rint(np.dstack(planes)).clip(0, 255).astype(np.uint8)
        return case(dict(method=method, layout="HWC"), peers, exact, ONE_LEVEL)

    for (old, new), method in itertools.product(PHOTO_SIZES, MODES):
        yield partial(build, s.extents(*old), s.extents(*new), method)


def pillow(s: Setting) -> Group:
    """Antialiased uint8 resize. The bytes must be Pillow's; the faster peers only come near them."""
    return _antialiased(s, is_pillows=True)


def default(s: Setting) -> Group:
    """The same with no `like`. The result must be within one level of a resize in floats."""
    return _antialiased(s, is_pillows=False)


def opencv(s: Setting) -> Group:
    """uint8 resize by OpenCV's conventions."""

    def build(old, new, method) -> Case:
        x, flag = photograph(*old), getattr(cv2, f"INTER_{method.upper()}")
        out = aligned(cv2.resize(x, new[::-1], interpolation=flag))
        peers = {"opencv": lambda: cv2.resize(x, new[::-1], out, interpolation=flag)}
        options = dict(method=method, like="opencv")
        return Case(
            label(method, old, "to", new),
            "resize",
            (x,),
            (new,),
            options,
            peers,
            out,
            ONE_LEVEL * (method == "cubic"),
        )

    for (old, new), method in itertools.product(PHOTO_SIZES, ("nearest", "linear", "cubic", "area")):
        yield partial(build, s.extents(*old), s.extents(*new), method)


def loader(s: Setting) -> Group:
    """A data loader's job: 64 photographs, each of its own size, to one normalized batch."""
    mean, std = np.float32(MEAN), np.float32(STD)

    def build(method) -> Case:
        images = [photograph(s.rng.randint(300, 600), s.rng.randint(300, 700)) for _ in range(64)]
        decoded = [Image.fromarray(x) for x in images]
        shift, spread = (
            torch.from_numpy(mean * 255)[:, None, None],
            torch.from_numpy(std * 255)[:, None, None],
        )

        def target(x: np.ndarray) -> tuple[int, int, int, int]:
            h, w = (int(256 * n / min(x.shape[:2])) for n in x.shape[:2])
            return h, w, (h - 224) // 2, (w - 224) // 2

        def with_pillow() -> np.ndarray:
            batch = np.empty((len(images), 3, 224, 224), np.float32)
            for x, image, slot in zip(images, decoded, batch):
                h, w, top, left = target(x)
                small = np.asarray(image.resize((w, h), pillow_filter(method)))
                slot[...] = small[top : top + 224, left : left + 224].transpose(2, 0, 1)
                slot -= shift.numpy()
                slot /= spread.numpy()
            return batch

        def with_torch() -> torch.Tensor:
            batch = torch.empty(len(images), 3, 224, 224)
            for x, slot in zip(images, batch):
                h, w, top, left = target(x)
                small = torch_resize(x, (h, w), method)
                slot.copy_(small[:, top : top + 224, left : left + 224]).sub_(shift).div_(spread)
            return batch

        options = dict(shortest=256, crop=224, method=method, mean=MEAN, std=STD)
        peers, name = {"pillow": with_pillow, "torch": with_torch}, f"{method} 64 photographs"
        ours = partial(sw.preprocess, images, **options)
        return Case(name, "preprocess", (images,), (), options, peers, with_pillow(), 1e-6, ours)

    for method in ("linear", "cubic"):
        yield partial(build, method)
