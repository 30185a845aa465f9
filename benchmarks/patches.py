"""Patches and fold beside a plain copy, for layouts and options that no peer offers."""

from __future__ import annotations

from typing import Any

from timing import best_times, data, plain_copy, planned, recycle_memory

import stridewise as sw

CASES: list[tuple[tuple[int, ...], str, int, dict[str, Any]]] = [
    ((512, 512), "float32", 3, dict(layout="HW")),
    ((256, 256), "float32", 8, dict(layout="HW")),
    ((224, 224, 3), "float32", 3, dict(layout="HWC", padding=2, dilation=2)),
    ((512, 512, 3), "uint8", 5, dict(layout="HWC", padding=2, edge="reflect")),
    ((512, 512, 3), "float32", 128, dict(layout="HWC", stride=96, padding="same")),
    ((56, 56, 64), "float32", 3, dict(layout="HWC", padding=1)),
    ((64, 56, 56), "float32", 3, dict(layout="CHW", padding=1)),
    ((512, 7, 7), "float32", 3, dict(layout="CHW", padding=1, order="ChwHW")),
    ((16, 56, 56), "float32", 3, dict(layout="CHW", padding=1, inflate=2, order="ChwHW")),
    ((8, 224, 224, 3), "float32", 16, dict(layout="NHWC", stride=16)),
    ((40, 40, 40), "float32", 3, dict(layout="DHW", padding=1)),
    ((400_000,), "float32", 400, dict(stride=160)),
]


def main() -> None:
    recycle_memory()
    sw.set_num_threads(1)
    print(f"{'time in plain copies':84}{'patches':>9}{'fold':>9}{'mean':>9}")
    for shape, dtype, size, options in CASES:
        x = data(shape, dtype)
        cut = planned(sw.patches, (x,), size, **options)
        columns = cut()
        calls = {
            "patches": cut,
            "fold": planned(sw.fold, (columns,), shape, size, **options),
            "mean": planned(sw.fold, (columns,), shape, size, reduce="mean", weights="hann", **options),
        }
        times = best_times({**calls, "copy": plain_copy(x, columns)}, seconds=0.1)
        name = f"{'x'.join(map(str, shape))} {dtype} k{size} " + " ".join(
            f"{k}={v}" for k, v in options.items()
        )
        print(f"{name:84}" + "".join(f"{times[call] / times['copy']:9.2f}" for call in calls), flush=True)


if __name__ == "__main__":
    main()
