"""What a new size costs, beyond running its kernels. The target is 25 microseconds and no compile.

Each case is the median, over arrays whose sizes have not been seen, of the first call's time less the
fourth's, which finds everything ready. The mean includes the calls that had to add a branch to a tape.
"""

from __future__ import annotations

import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import stridewise as sw

CALLS = 600
FIRST, LAST = {"layout": "NCHW"}, {"layout": "NHWC"}
Call = tuple[Any, tuple[int, ...], str, tuple[Any, ...], dict[str, Any]]  # operator, shape, dtype, arguments


def resize(dtype: str, **options: Any) -> Callable[[int, int], Call]:
    """A photograph of 240 to 700 pixels a side. The result's size changes too."""
    return lambda h, w: (sw.resize, (210 + h, 210 + w, 3), dtype, ((200 + w % 31, 200 + h % 29),), options)


def maps(op: Any, layout: dict[str, str], *args: Any, **options: Any) -> Callable[[int, int], Call]:
    """Sixteen feature maps of 15 to 245 pixels a side."""

    def call(h: int, w: int) -> Call:
        shape = (1, 16, h // 2, w // 2) if layout is FIRST else (1, h // 2, w // 2, 16)
        return op, shape, "float32", args, options | layout

    return call


CASES: dict[str, Callable[[int, int], Call]] = {
    "resize like pillow": resize("uint8", like="pillow"),
    "resize like pillow, cubic": resize("uint8", like="pillow", method="cubic"),
    "resize like pillow, lanczos": resize("uint8", like="pillow", method="lanczos"),
    "resize like opencv": resize("uint8", like="opencv"),
    "resize like opencv, nearest": resize("uint8", like="opencv", method="nearest"),
    "resize of bytes": resize("uint8", layout="HWC"),
    "resize of floats": resize("float32", layout="HWC"),
    "max_pool, channels last": maps(sw.max_pool, LAST, 3, stride=2, padding=1),
    "argmax_pool, channels first": maps(sw.argmax_pool, FIRST, 3, stride=2, padding=1),
    "avg_pool": maps(sw.avg_pool, FIRST, 2),
    "avg_pool, wide": maps(sw.avg_pool, FIRST, 21, stride=1, padding="same"),
    "adaptive_avg_pool": maps(sw.adaptive_avg_pool, FIRST, 7),
    "patches, channels last": maps(sw.patches, LAST, 3, stride=2, padding=1),
    "patches like torch": maps(sw.patches, FIRST, 3, stride=2, padding=1, like="torch"),
    "transpose of a matrix": lambda h, w: (sw.transpose, (h, w), "float32", (), {}),
    "transpose to planes": lambda h, w: (sw.transpose, (h, w, 3), "uint8", ((2, 0, 1),), {}),
    "lrn, channels first": maps(sw.lrn, FIRST, 5),
    "lrn, channels last": maps(sw.lrn, LAST, 5),
}


def extra_seconds(case: Callable[[int, int], Call], sides: list[list[int]]) -> list[float]:
    memory, extras = np.ones(32 << 20, "uint8"), []
    for height, width in sides:
        op, shape, dtype, args, options = case(height, width)
        x, times = memory.view(dtype)[: math.prod(shape)].reshape(shape), []
        x.max()  # so that the first call finds it in the caches too
        for _ in range(4):
            start = time.perf_counter()
            op(x, *args, **options)
            times.append(time.perf_counter() - start)
        extras.append(times[0] - times[-1])
    return extras


def main(words: list[str]) -> None:
    sides = np.random.default_rng(0).integers(30, 490, (2 * CALLS, 2)).tolist()
    for name, case in CASES.items():
        if all(word in name for word in words):
            extra_seconds(case, sides[:CALLS])  # meets the kinds of kernel that such sizes need
            before, extras = sum(sw.cache_info()), extra_seconds(case, sides[CALLS:])
            median, mean = (1e6 * middle(extras) for middle in (statistics.median, statistics.mean))
            print(
                f"{name:28} {median:5.1f} us (mean {mean:5.1f}), {sum(sw.cache_info()) - before} new kernels"
            )


if __name__ == "__main__":
    with sw.threads(1):
        main(sys.argv[1:])
