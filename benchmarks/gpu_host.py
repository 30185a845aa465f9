"""What a GPU call costs the host, on a mock device. The aim is 20 microseconds, and 1,000 for a list.

It needs no GPU. The times include allocating the result, but not Triton's launcher or the driver. Each is a
median over calls whose sizes are new, or over the same calls again, in the best of several rounds.
"""

import functools
import math
import statistics
import time

import numpy as np
import torch
from gpu_mock import IdleDevice, mock_device
from timing import recycle_memory

import stridewise as sw

CALLS, BATCHES, ROUNDS = 500, 50, 10
PIXELS = torch.empty(2**23, dtype=torch.uint8)


def maps(h, w):
    return PIXELS.view(torch.float32)[: 32 * h * w].view(2, 16, h, w)


def photograph(h, w):
    return PIXELS[: 48 * h * w].view(4 * h, 4 * w, 3)


def like_torch(operator, *args, **options):
    return lambda h, w: functools.partial(operator, maps(h, w), *args, like="torch", **options)


def pool_and_gradient(h, w):
    x, dy = maps(h, w).requires_grad_(), maps(h // 2, w // 2)
    return lambda: torch.autograd.grad(sw.max_pool(x, 2, like="torch"), x, dy)


def photographs(h, w):
    shapes = np.random.default_rng([h, w]).integers(75, 250, (64, 2)).tolist()
    images = [photograph(*shape) for shape in shapes]
    return functools.partial(sw.preprocess, images, shortest=256, crop=224, mean=0.5, std=0.25)


CASES = {
    "`transpose`": lambda h, w: functools.partial(sw.transpose, maps(h, w), (0, 2, 3, 1)),
    "`patches`": like_torch(sw.patches, 2, stride=2),
    "`max_pool`": like_torch(sw.max_pool, 3, stride=2, padding=1),
    "`adaptive_avg_pool`": like_torch(sw.adaptive_avg_pool, 1),
    "`lrn`": like_torch(sw.lrn, 5),
    "`warp`": lambda h, w: functools.partial(sw.warp, maps(h, w), torch.empty(2, 2, 3), like="torch"),
    "`resize`, nearest": like_torch(sw.resize, scale=2, method="nearest"),
    "`resize`, linear": like_torch(sw.resize, scale=2),
    "`resize` of a photograph, like Pillow": lambda h, w: functools.partial(
        sw.resize, photograph(h, w), (224, 224), like="pillow"
    ),
    "`max_pool` and its gradient, with autograd": pool_and_gradient,
    "`preprocess` of 64 photographs": photographs,
}


def microseconds(call):
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def measure(calls):
    """The least median of a round, which is the one that other processes disturbed least."""
    times, length = [*map(microseconds, calls)], len(calls) // ROUNDS
    return min(statistics.median(times[at : at + length]) for at in range(0, len(times), length))


def main():
    recycle_memory()
    np.ones(2**28, np.uint8)  # the mock's memory is the heap, which must not fault as it grows
    best = {name: [math.inf, math.inf] for name in CASES}
    for _ in range(3):
        for name, make in CASES.items():
            sides = np.random.default_rng(0).permutation(150 * 150)[
                : BATCHES if make is photographs else CALLS
            ]
            calls = [make(50 + side // 150, 50 + side % 150) for side in sides.tolist()]
            with mock_device(IdleDevice):
                new, _, again = [measure(calls) for _ in range(3)]
            best[name] = [*map(min, best[name], (again, new))]
    print("| Call | A size that recurs, µs | A new size, µs |\n|---|--:|--:|")
    for name, (again, new) in best.items():
        print(f"| {name} | {again:.0f} | {new:.0f} |")


if __name__ == "__main__":
    main()
