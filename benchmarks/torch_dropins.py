"""`stridewise.torch` beside `torch.nn.functional`, with allocation and autograd included.

    python benchmarks/torch_dropins.py [speed] [overhead] [alternate] [--threads N] [--only TEXT]

speed      each function, alone and with its backward pass, in both memory formats
overhead   what a call on a tiny tensor costs
alternate  whether our threads and torch's slow each other down
"""

from __future__ import annotations

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from timing import best_times
from torch.nn import functional as theirs

import stridewise as sw
from stridewise import torch as ours

MAPS, VOLUME = (4, 64, 56, 56), (1, 16, 32, 48, 48)
CASES: list[tuple[str, tuple[int, ...], dict[str, Any]]] = [
    ("unfold", (2, 32, 56, 56), {"kernel_size": 3, "padding": 1}),
    ("unfold", (4, 3, 224, 224), {"kernel_size": 16, "stride": 16}),
    ("fold", (2, 288, 3136), {"output_size": 56, "kernel_size": 3, "padding": 1}),
    ("max_pool1d", (8, 64, 1024), {"kernel_size": 2}),
    ("max_pool2d", MAPS, {"kernel_size": 2}),
    ("max_pool2d", MAPS, {"kernel_size": 2, "return_indices": True}),
    ("max_pool2d", (2, 64, 112, 112), {"kernel_size": 3, "stride": 2, "padding": 1}),
    ("max_pool2d", (1, 256, 13, 13), {"kernel_size": 3, "stride": 2}),
    ("max_pool3d", VOLUME, {"kernel_size": 2}),
    ("max_unpool2d", MAPS, {"kernel_size": 2}),
    ("avg_pool1d", (8, 64, 1024), {"kernel_size": 4}),
    ("avg_pool2d", MAPS, {"kernel_size": 2}),
    ("avg_pool2d", (2, 192, 35, 35), {"kernel_size": 3, "stride": 1, "padding": 1}),
    ("avg_pool3d", VOLUME, {"kernel_size": 2}),
    ("adaptive_avg_pool2d", (8, 512, 7, 7), {"output_size": 1}),
    ("adaptive_avg_pool2d", (4, 256, 13, 13), {"output_size": 6}),
    ("adaptive_max_pool2d", MAPS, {"output_size": 7}),
    ("interpolate", (4, 64, 28, 28), {"scale_factor": 2}),
    ("interpolate", (4, 64, 28, 28), {"scale_factor": 2, "mode": "bilinear"}),
    ("interpolate", (1, 21, 65, 65), {"size": 257, "mode": "bilinear", "align_corners": True}),
    ("interpolate", (1, 3, 224, 224), {"size": 384, "mode": "bicubic"}),
    ("interpolate", (1, 3, 480, 640), {"size": 224, "mode": "bilinear", "antialias": True}),
    ("interpolate", (1, 3, 480, 640), {"size": 224, "mode": "area"}),
    ("interpolate", (1, 16, 16, 24, 24), {"scale_factor": 2, "mode": "trilinear"}),
    ("local_response_norm", (2, 96, 55, 55), {"size": 5}),
    ("pixel_shuffle", MAPS, {"upscale_factor": 2}),
    ("pixel_unshuffle", MAPS, {"downscale_factor": 2}),
]
FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def trained(call: Callable[..., Any], x: torch.Tensor, *rest: torch.Tensor) -> Callable[[], Any]:
    def values() -> torch.Tensor:
        result = call(leaf, *rest)
        return result[0] if isinstance(result, tuple) else result

    leaf = x.detach().requires_grad_()
    dy = torch.randn_like(values())
    return lambda: torch.autograd.grad(values(), leaf, dy)


def contests() -> Iterator[tuple[str, Callable[[], dict[str, Callable[[], Any]]]]]:
    def calls(name: str, shape: Any, options: Any, last: bool, trains: bool) -> dict[str, Callable[[], Any]]:
        x = torch.randn(shape).contiguous(memory_format=FORMATS[len(shape)]) if last else torch.randn(shape)
        inputs = theirs.max_pool2d(x, 2, return_indices=True) if name == "max_unpool2d" else (x,)
        bind = trained if trains else functools.partial
        sides = {"torch": theirs, "ours": ours}
        return {
            who: bind(functools.partial(getattr(side, name), **options), *inputs)
            for who, side in sides.items()
        }

    for name, shape, options in CASES:
        for last in (False, True)[: 1 + (len(shape) in FORMATS)]:
            for trains in (False, True):
                words = [name, "x".join(map(str, shape)), *map(str, options.values())]
                words += ["channels-last"] * last + ["+backward"] * trains
                yield " ".join(words), functools.partial(calls, name, shape, options, last, trains)


def speed(threads: int, only: str) -> None:
    leads = []
    for label, make in contests():
        if only in label:
            calls = make()
            for call in [*calls.values()] * 8:  # until the heap stops growing, calls pay for page faults
                call()
            times = best_times(calls, threads, seconds=0.05)
            leads.append(times["torch"] / times["ours"])
            shown = "  ".join(f"{who} {seconds * 1e6:6.0f}" for who, seconds in times.items())
            print(f"{label:72} lead {leads[-1]:6.2f}  us: {shown}", flush=True)
    lost = sum(lead < 1 for lead in leads)
    print(f"geometric mean {statistics.geometric_mean(leads):.2f}; slower in {lost} of {len(leads)} cases")


def overhead() -> None:
    x = torch.randn(1, 4, 4, 4)
    for name, args in (
        ("max_pool2d", (x, 2)),
        ("avg_pool2d", (x, 2)),
        ("max_unpool2d", (*theirs.max_pool2d(x, 2, return_indices=True), 2)),
        ("adaptive_avg_pool2d", (x, (2, 2))),
        ("interpolate", (x, 8, None, "bilinear")),
        ("unfold", (x, 2)),
        ("fold", (theirs.unfold(x, 2), 4, 2)),
        ("local_response_norm", (x, 3)),
        ("pixel_shuffle", (x, 2)),
    ):
        getattr(ours, name)(*args), getattr(theirs, name)(*args)
        sides = {"torch": theirs, "ours": ours}
        times = best_times(
            {who: functools.partial(getattr(side, name), *args) for who, side in sides.items()}
        )
        print(f"{name:24} us: torch {times['torch'] * 1e6:5.1f}  ours {times['ours'] * 1e6:5.1f}")


def alternate() -> None:
    """The median time of each call when it is repeated, and when the two take turns."""

    def medians(*calls: Callable[[], Any]) -> list[float]:
        time.sleep(0.05)
        times: list[list[float]] = [[] for _ in calls]
        for _ in range(150):
            for call, taken in zip(calls, times):
                start = time.perf_counter()
                call()
                taken.append(time.perf_counter() - start)
        return [statistics.median(taken) * 1e6 for taken in times]

    for batch in (1, 4, 16):
        x = torch.randn(batch, 64, 56, 56)
        calls = functools.partial(ours.local_response_norm, x, 5), functools.partial(torch.sigmoid, x)
        alone, together = [medians(call)[0] for call in calls], medians(*calls)
        for who, apart, mixed in zip(("ours", "torch"), alone, together):
            print(f"{x.nbytes / 1e6:5.1f} MB {who:6} us: alone {apart:6.0f}  alternating {mixed:6.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["speed", "overhead", "alternate"])
    parser.add_argument("--threads", type=int, default=1, help="for speed; alternate takes all")
    parser.add_argument("--only", default="", help="the cases whose label holds this text")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if "speed" in arguments.parts:
        speed(arguments.threads, arguments.only)
    if "overhead" in arguments.parts:
        overhead()
    if "alternate" in arguments.parts:
        torch.set_num_threads(sw.get_num_threads())
        alternate()


if __name__ == "__main__":
    main()
