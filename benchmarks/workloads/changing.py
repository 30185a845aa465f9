"""Jobs whose sizes and boxes change on every call, so that planning is timed with the work."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch.nn.functional as F
from cases import Case, Group, Setting, as_torch, from_torch, whole_job
from PIL import Image
from timing import Call, data

import stridewise as sw
from workloads.photographs import MEAN, STD, photograph, torch_resize

DRAWS = 300  # more than a case is called
Job = Callable[[Any], Any]  # of one draw
Images = Sequence[np.ndarray]


def _case(
    name: str,
    draws: Sequence[Any],
    ours: Job,
    peers: dict[str, Job],
    read: Any = None,
    tolerance: float = 0.0,
) -> Case:
    """Every contender goes through the draws at its own pace. The first peer's answer is the right one."""

    def advancing(job: Job) -> Call:
        return map(job, itertools.cycle(draws)).__next__

    reference = next(iter(peers.values()))
    calls = {peer: advancing(job) for peer, job in peers.items()}
    return whole_job(name, read or draws[0], advancing(ours), calls, reference(draws[0]), tolerance)


def _boxes(s: Setting, count: int, heights: tuple[int, int], widths: tuple[int, int]) -> np.ndarray:
    """For each draw, rows of top, left, height and width. A box only jitters, so draws are equal work."""
    rng = np.random.default_rng(s.vary)
    sides = rng.integers(*zip(heights, widths), (count, 2)) + rng.integers(-8, 9, (DRAWS, count, 2))
    return np.concatenate([rng.integers(0, 40, (DRAWS, count, 2)), sides], axis=2)


def _crops(images: Images, boxes: np.ndarray) -> list[np.ndarray]:
    """One image serves every box; several have a box each."""
    pairs = zip(itertools.cycle(images), boxes.tolist())
    return [x[top : top + height, left : left + width] for x, (top, left, height, width) in pairs]


def _dense(values: np.ndarray, boxes: np.ndarray) -> list[np.ndarray]:
    """Contiguous arrays like `values`, and in its memory, with the boxes' heights and widths."""
    *batch, _, _, channels = values.shape
    return [np.ndarray((*batch, *size, channels), values.dtype, values) for size in boxes[:, 2:].tolist()]


def _each(function: Job) -> Job:
    return lambda arrays: [function(x) for x in arrays]


def normalize_planes(image: np.ndarray, planes: np.ndarray) -> None:
    """RGB bytes to normalized CHW floats, by OpenCV's quickest route."""
    for channel, plane, mean, std in zip(cv2.split(image), planes, MEAN, STD):
        cv2.addWeighted(channel, 1 / 255 / std, channel, 0, -mean / std, plane, cv2.CV_32F)


def _batch(images: Images) -> np.ndarray:
    batch = np.empty((len(images), 3, *images[0].shape[:2]), np.float32)
    for image, planes in zip(images, batch):
        normalize_planes(image, planes)
    return batch


def unplanned(s: Setting) -> Group:
    """A plain call for each array, at a size not seen before."""
    frame = photograph(720, 1280)

    def detections() -> Case:
        draws = [_crops([frame], boxes) for boxes in _boxes(s, 100, (60, 400), (40, 250))]
        ours = _each(lambda x: sw.resize(x, (128, 64), like="opencv"))
        return _case(
            "100 crops to 128x64", draws, ours, {"opencv": _each(lambda x: cv2.resize(x, (64, 128)))}
        )

    def photographs() -> Case:
        draws = [_dense(frame, boxes) for boxes in _boxes(s, 32, (200, 450), (200, 500))]
        peers = {
            "pillow": _each(lambda x: np.asarray(Image.fromarray(x).resize((224, 224), Image.BILINEAR))),
            "torch": _each(lambda x: torch_resize(x, (224, 224))),
        }
        return _case(
            "32 photographs to 224x224", draws, _each(lambda x: sw.resize(x, 224, like="pillow")), peers
        )

    def feature_maps() -> Case:
        values = data((1, 130, 130, 64))
        draws = [_dense(values, boxes) for boxes in _boxes(s, 32, (30, 120), (30, 120))]
        ours = _each(lambda x: sw.max_pool(x, 3, stride=2, padding=1, layout="NHWC"))
        theirs = _each(lambda x: from_torch(F.max_pool2d(as_torch(x, "nhwc"), 3, 2, 1), "nhwc"))
        return _case("32 maps of 64 channels, max k3 s2", draws, ours, {"torch": theirs})

    yield from (detections, photographs, feature_maps)


def batches(s: Setting) -> Group:
    """One `preprocess` for a batch in which each image has a new box or size."""
    frame, preprocess = photograph(720, 1280), partial(sw.preprocess, mean=MEAN, std=STD)

    def detections() -> Case:
        def ours(boxes):
            return preprocess(frame, (128, 64), boxes=boxes, like="opencv")

        def with_opencv(boxes):
            return _batch([cv2.resize(x, (64, 128)) for x in _crops([frame], boxes)])

        draws = _boxes(s, 100, (60, 400), (40, 250))
        return _case(
            "100 boxes of one frame", draws, ours, {"opencv": with_opencv}, _crops([frame], draws[0]), 1e-6
        )

    def training(like: str) -> Case:
        images = [photograph(500, 560) for _ in range(64)]
        decoded, flips = list(map(Image.fromarray, images)), np.arange(len(images)) % 2 == 0

        def flipped(small):
            return _batch([cv2.flip(x, 1) if flip else x for x, flip in zip(small, flips)])

        def ours(boxes):
            return preprocess(images, 224, boxes=boxes, flip=flips, like=like)

        def with_opencv(boxes):
            return flipped(cv2.resize(x, (224, 224)) for x in _crops(images, boxes))

        def with_torch(boxes):
            return flipped(
                torch_resize(x, (224, 224)).permute(1, 2, 0).numpy() for x in _crops(images, boxes)
            )

        def with_pillow(boxes):
            crops = (
                x.crop((left, top, left + w, top + h))
                for x, (top, left, h, w) in zip(decoded, boxes.tolist())
            )
            return flipped(np.asarray(x.resize((224, 224), Image.BILINEAR)) for x in crops)

        peers = {"opencv": with_opencv} if like == "opencv" else {"pillow": with_pillow, "torch": with_torch}
        draws = _boxes(s, len(images), (120, 450), (120, 500))
        return _case(
            f"64 random crops and flips like {like}", draws, ours, peers, _crops(images, draws[0]), 1e-6
        )

    def letterboxes() -> Case:
        def letterbox(x):
            height, width = (int(640 * side / max(x.shape[:2]) + 0.5) for side in x.shape[:2])
            top, left = (640 - height) // 2, (640 - width) // 2
            margins = top, 640 - height - top, left, 640 - width - left
            return cv2.copyMakeBorder(
                cv2.resize(x, (width, height)), *margins, cv2.BORDER_CONSTANT, value=[114] * 3
            )

        draws = [_crops([frame], boxes) for boxes in _boxes(s, 16, (300, 660), (300, 1200))]
        ours = partial(preprocess, longest=640, pad=640, fill=114, like="opencv")
        peers = {"opencv": lambda images: _batch(list(map(letterbox, images)))}
        return _case("16 letterboxes of 640", draws, ours, peers, tolerance=1e-6)

    yield from (detections, partial(training, "pillow"), partial(training, "opencv"), letterboxes)
