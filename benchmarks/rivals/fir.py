"""fast_image_resize, through cykooz.resizer. It works on its own copy of an image, made before the timing.

Its bytes are near Pillow's, not the same. It matches OpenCV's nearest and area only at some whole factors.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import cv2
import cykooz_resizer as library
import numpy as np
from cases import Case
from workloads.changing import normalize_planes

from rivals import Entries, Entry

_FILTERS = {"linear": "bilinear", "cubic": "catmull_rom", "lanczos": "lanczos3", "area": "box"}
_PIXEL_BYTES = {"fir": 3, "fir/rgbx": 4}  # Pillow too holds RGB in four


class _Resizer:
    def __init__(self, case: Case, threads: int, way: str) -> None:
        method, algorithms = case.options["method"], library.ResizeAlg
        algorithm = (
            algorithms.nearest()
            if method == "nearest"
            else algorithms.convolution(library.FilterType[_FILTERS[method]])
        )
        pool = library.ResizerThreadPool(threads) if threads > 1 else None
        self.options = partial(library.ResizeOptions, algorithm, use_alpha=False, thread_pool=pool)
        self.way, self.depth, self.resize = way, _PIXEL_BYTES[way], library.Resizer().resize

    def prepare(self, x: np.ndarray, size: tuple[int, int], box: Any = None) -> Entry:
        """The entry's answer has all the bytes of a pixel."""
        pixel = library.PixelType[f"U8x{self.depth}"]
        held = cv2.cvtColor(x, cv2.COLOR_RGB2RGBA) if self.depth == 4 else x
        source = library.ImageData(*x.shape[1::-1], pixel, held.tobytes())
        target = library.ImageData(*size[::-1], pixel)
        run = partial(self.resize, source, target, self.options(crop_box=box))
        return Entry(self.way, run, lambda: np.frombuffer(target.get_buffer(), np.uint8).reshape(*size, -1))


def _resize(case: Case, threads: int, way: str) -> Entry:
    entry = _Resizer(case, threads, way).prepare(*case.arrays, *case.args)
    return Entry(way, entry.run, lambda: entry.answer()[..., :3], grey_level=1)


def pillow(case: Case, threads: int) -> Entries:
    return (_resize(case, threads, way) for way in _PIXEL_BYTES)


default = pillow


def opencv(case: Case, threads: int) -> Entries:
    if case.options["method"] in ("nearest", "area"):  # its other filters antialias
        yield _resize(case, threads, "fir")


def _load(case: Case, threads: int, way: str) -> Entry:
    """It resizes only what the crop keeps, and OpenCV normalizes that."""
    resizer, shortest, crop = _Resizer(case, threads, way), case.options["shortest"], case.options["crop"]

    def kept(x: np.ndarray) -> Any:
        sides = np.array(x.shape[1::-1])
        resized = shortest * sides // sides.min()
        return library.CropBox(*((resized - crop) // 2 * sides / resized), *(crop * sides / resized))

    steps = [resizer.prepare(x, (crop, crop), kept(x)) for x in case.arrays[0]]

    def run() -> np.ndarray:
        batch = np.empty(case.expected.shape, np.float32)
        for step, planes in zip(steps, batch):
            step.run()
            normalize_planes(step.answer(), planes)
        return batch

    return Entry(way, run, run, grey_level=1 / 255 / min(case.options["std"]))


def loader(case: Case, threads: int) -> Entries:
    return (_load(case, threads, way) for way in _PIXEL_BYTES)
