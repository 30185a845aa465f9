"""Our resize under `jax.jit`, beside `jax.image.resize`, and what a compiled call adds to the kernel's time.

The targets are 20 times JAX's speed, and at most 20 microseconds added.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import stridewise as sw


def seconds(function: Callable[[Any], Any], x: Any, calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        jax.block_until_ready(function(x))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(shape: tuple[int, ...], size: tuple[int, int], calls: int) -> None:
    def ours(x: Any) -> Any:
        return sw.resize(x, size, layout="NHWC")

    def theirs(x: Any) -> Any:
        return jax.image.resize(x, (len(x), *size, x.shape[-1]), "linear")

    plain = np.random.default_rng(0).random(shape, "float32")
    x = jax.numpy.asarray(plain)
    np.testing.assert_allclose(jax.jit(ours)(x), jax.jit(theirs)(x), atol=1e-4)
    direct, compiled = seconds(ours, plain, calls), seconds(jax.jit(ours), x, calls)
    rival = seconds(jax.jit(theirs), x, calls)
    print(
        f"{shape} to {size}: NumPy array {1e6 * direct:.1f} us, under jit {1e6 * compiled:.1f} us, "
        f"jax.image.resize {1e6 * rival:.1f} us, {rival / compiled:.1f} times ours"
    )


if __name__ == "__main__":
    compare((8, 480, 640, 3), (224, 224), 15)
    compare((8, 480, 640, 3), (360, 480), 15)
    compare((1, 16, 16, 3), (8, 8), 2000)
