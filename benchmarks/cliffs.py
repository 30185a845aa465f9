"""Hunts for slow kinds of problem: times random calls against a plain copy, and prints the worst.

python benchmarks/cliffs.py [FAMILY ...] [--count N] [--seed S] [--worst N]
"""

from __future__ import annotations

import argparse
import math
import random
import time
from collections.abc import Callable
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from timing import aligned, plain_copy, planned

import stridewise as sw

INPUT_BYTES = 1 << 20
FLOATS = ["float32"] * 4 + ["float16", "float64"]
NUMBERS = [*FLOATS, "uint8", "uint8", "uint8", "int16"]
VIEWS = ["dense"] * 8 + ["cropped", "mirrored", "every other", "channels reversed", "permuted"]

Drawn = tuple[Callable[..., Any], tuple[Any, ...], tuple[Any, ...], dict[str, Any]]


def image(rng: random.Random, dtypes: list[str]) -> tuple[np.ndarray, str, str]:
    """An array of about INPUT_BYTES, its layout, and the kind of view that it is."""
    dtype, view = np.dtype(rng.choice(dtypes)), rng.choice(VIEWS)
    spatial, channels = (
        rng.choice(["W", "HW", "HW", "HW", "HW", "DHW"]),
        rng.choice([1, 2, 3, 3, 4, 10, 32, 100]),
    )
    layout, pixels = rng.choice([f"NC{spatial}", f"N{spatial}C"]), INPUT_BYTES // dtype.itemsize // channels
    side = min(pixels ** (1 / len(spatial)), rng.choice([7, 14, 40, math.inf, math.inf, math.inf]))
    lengths = {letter: max(round(side * rng.uniform(0.8, 1.25)), 6) for letter in spatial}
    lengths |= {"N": max(pixels // math.prod(lengths.values()), 1), "C": channels}
    wide = {"cropped": lengths["W"] + 5, "every other": 2 * lengths["W"]}.get(view, lengths["W"])
    stored = layout if view != "permuted" else f"NC{spatial}" if layout[-1] == "C" else f"N{spatial}C"
    values = np.random.default_rng(0).integers(0, 100, [(lengths | {"W": wide})[letter] for letter in stored])
    x = aligned(values.astype(dtype)).transpose([stored.index(letter) for letter in layout])
    cuts = {"cropped": ("W", slice(2, -3)), "mirrored": ("W", slice(None, None, -1))}
    cuts |= {"every other": ("W", slice(None, None, 2)), "channels reversed": ("C", slice(None, None, -1))}
    axis, cut = cuts.get(view, ("N", slice(None)))
    return x[(slice(None),) * layout.index(axis) + (cut,)], layout, view


def window(rng: random.Random, x: np.ndarray) -> tuple[int, dict[str, Any]]:
    size = rng.choice([2, 3] if x.ndim == 5 else [2, 2, 3, 3, 4, 5])
    options = {"stride": rng.choice([1, 2, size]), "padding": rng.choice(["valid", "same"])}
    return size, options | ({"dilation": 2} if size == 3 and rng.random() < 0.2 else {})


def transposes(rng: random.Random, x: np.ndarray, layout: str) -> Drawn:
    to = "".join(rng.sample(layout, len(layout))) if rng.random() < 0.7 else layout + rng.choice(["", "8c"])
    return sw.reorder, (x,), (layout, to), {"dtype": rng.choice([None, None, None, "float32"])}


def patches(rng: random.Random, x: np.ndarray, layout: str) -> Drawn:
    size, options = window(rng, x)
    options |= {"layout": layout} | rng.choice([{}, {}, {"edge": "reflect"}, {"like": "torch"}])
    if x.dtype.kind != "f" or rng.random() < 0.6:
        return sw.patches, (x,), (size,), options
    return sw.fold, (sw.patches(x, size, **options),), (x.shape, size), options


def pooling(rng: random.Random, x: np.ndarray, layout: str) -> Drawn:
    size, options = window(rng, x)
    options["layout"] = layout
    kind = rng.choice(["max", "argmax", "avg", "adaptive", *["backward"] * 2 * (x.dtype.kind == "f")])
    if kind == "adaptive":
        return (
            rng.choice([sw.adaptive_avg_pool, sw.adaptive_max_pool]),
            (x,),
            (rng.choice([1, 3]),),
            {"layout": layout},
        )
    if kind != "backward":
        return getattr(sw, f"{kind}_pool"), (x,), (size,), options
    pooled = sw.argmax_pool(x, size, **options)
    op = rng.choice([sw.avg_pool_backward, sw.max_pool_backward, sw.unpool])
    return op, pooled[: 1 if op is sw.avg_pool_backward else 2], (x.shape, size), options


def resize(rng: random.Random, x: np.ndarray, layout: str) -> Drawn:
    scale = rng.choice([0.2, 0.5, 0.7, 1.3, 2])
    options = {"method": rng.choice(["nearest", "linear", "linear", "cubic", "area"]), "layout": layout}
    if x.dtype.kind != "f" or rng.random() < 0.75:
        return sw.resize, (x,), (), options | {"scale": scale}
    return sw.resize_backward, (sw.resize(x, scale=scale, **options),), (x.shape,), options


def lrn(rng: random.Random, x: np.ndarray, layout: str) -> Drawn:
    options = {"mode": rng.choice(["across", "across", "within"]), "beta": rng.choice([0.75, 0.75, 0.6])}
    op, arrays = rng.choice([(sw.lrn, (x,)), (sw.lrn_backward, (x, x))])
    return op, arrays, (rng.choice([3, 5]),), options | {"layout": layout}


FAMILIES = {family.__name__: family for family in (transposes, patches, pooling, resize, lrn)}


def least_seconds(call: Callable[[], Any]) -> float:
    times = []
    while len(times) < 3 or (len(times) < 10 and sum(times) < 0.002):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def copies(family: str, seed: int) -> tuple[float, str]:
    rng = random.Random(f"{family} {seed}")
    x, layout, view = image(rng, FLOATS if family == "lrn" else NUMBERS)
    op, arrays, args, options = FAMILIES[family](rng, x, layout)
    ours = planned(op, arrays, *args, **options)
    ratio = least_seconds(ours) / least_seconds(plain_copy(arrays, ours()))
    given = [*(arg for arg in args if arg != x.shape), *(f"{k}={v}" for k, v in options.items() if v)]
    return ratio, f"seed {seed:<4} {op.__name__} {x.dtype}{list(x.shape)} {view} {' '.join(map(str, given))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=" ".join(FAMILIES))
    for name, default in (("count", 100), ("seed", 0), ("worst", 10)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    sw.set_num_threads(1)
    for family in args.families or FAMILIES:
        found = sorted((copies(family, args.seed + n) for n in range(args.count)), reverse=True)
        ratios = [ratio for ratio, _ in found]
        print(f"{family}: median {median(ratios):.1f} copies, geometric mean {geometric_mean(ratios):.1f}")
        print(*(f"{ratio:7.1f}  {what}" for ratio, what in found[: args.worst]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
