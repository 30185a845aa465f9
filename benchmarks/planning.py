"""What a new size costs, beyond running its kernels. The target is 30 microseconds and no compile.

Every image has a height and a width of its own, and there are more of them than any cache holds.
"""

from __future__ import annotations

import statistics
import time
from typing import Any

import numpy as np

import stridewise as sw

IMAGES = 1200
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "pillow linear": ("uint8", {"like": "pillow"}),
    "pillow cubic": ("uint8", {"like": "pillow", "method": "cubic"}),
    "pillow lanczos": ("uint8", {"like": "pillow", "method": "lanczos"}),
    "opencv linear": ("uint8", {"like": "opencv"}),
    "opencv nearest": ("uint8", {"like": "opencv", "method": "nearest"}),
    "float32 linear": ("float32", {"layout": "HWC"}),
}


def photographs(dtype: str, count: int, seed: int) -> list[np.ndarray]:
    memory = np.zeros(700 * 700 * 3, dtype)
    sides = np.random.default_rng(seed).integers(240, 701, (count, 2)).tolist()
    return [memory[: height * width * 3].reshape(height, width, 3) for height, width in sides]


def seconds(call: Any, *args: Any, **options: Any) -> float:
    start = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - start


def extra_for_resize(dtype: str, options: dict[str, Any], count: int, seed: int) -> float:
    """A first call, less the third, which finds everything ready. The result's size changes too."""
    extras = []
    for number, x in enumerate(photographs(dtype, count, seed)):
        size = (200 + number % 31, 200 + number % 29)
        out = np.empty((*size, 3), dtype)
        first, _, third = (seconds(sw.resize, x, size, out=out, **options) for _ in range(3))
        extras.append(first - third)
    return statistics.median(extras)


def extra_for_list(count: int, seed: int) -> float:
    extras, images, options = [], photographs("uint8", count, seed), {"shortest": 256, "crop": 224}
    out = np.empty((64, 3, 224, 224), "float32")
    for batch in (images[at : at + 64] for at in range(0, count - 63, 64)):
        first, plan = (
            seconds(sw.preprocess, batch, out=out, **options),
            sw.plan(sw.preprocess, batch, **options),
        )
        extras.append((first - min(seconds(plan, *batch, out=out) for _ in range(3))) / 64)
    return statistics.median(extras)


def report(name: str, measure: Any, *args: Any) -> None:
    measure(*args, IMAGES // 4, 0)  # meets the kinds of kernel that such sizes need
    before = sum(sw.cache_info())
    extra = measure(*args, IMAGES, 1)
    print(
        f"{name:28} {extra * 1e6:6.1f} us a new size, {sum(sw.cache_info()) - before} new kernels", flush=True
    )


if __name__ == "__main__":
    with sw.threads(1):
        for name, case in CASES.items():
            report(name, extra_for_resize, *case)
        report("preprocess, each of a list", extra_for_list)
