"""JAX, compiled ahead of time. Patches, fold and LRN, which it lacks, are written as array formulas."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from cases import Case
from jax import Array, lax

from rivals import Entries, Entry

jax.config.update("jax_cpu_enable_async_dispatch", False)


def _compiled(case: Case, formula: Callable[..., Array]) -> Entry:
    """Each run donates the last one's result, so that nothing is allocated."""
    inputs, last = jax.device_put(case.arrays), [jnp.zeros(case.expected.shape)]
    donating = jax.jit(lambda spare, *xs: formula(*xs), donate_argnames="spare", keep_unused=True)
    program = donating.lower(*last, *inputs).compile()

    def run() -> None:
        last[0] = program(last[0], *inputs).block_until_ready()

    return Entry("jax", run, lambda: np.array(last[0]))


def patches(case: Case, threads: int) -> Entries:
    (k,), stride, dilation = case.args, case.options["stride"], case.options["dilation"]
    (_, rows, columns, *_), span = case.expected.shape, (k - 1) * dilation + 1

    def formula(x: Array) -> Array:
        lacking = np.maximum((np.array([rows, columns]) - 1) * stride + span - x.shape[1:3], 0)
        x = jnp.pad(x, [(0, 0), *zip(lacking // 2, lacking - lacking // 2), (0, 0)])
        if dilation == 1:  # whole windows can be gathered
            corners = jnp.stack(jnp.indices((len(x), rows, columns)), -1) * jnp.array([1, stride, stride])
            axes = lax.GatherDimensionNumbers((3, 4, 5), (0,), (0, 1, 2))
            return lax.gather(x, corners, axes, (1, k, k, x.shape[3]), mode="promise_in_bounds")
        places = itertools.product(range(0, span, dilation), repeat=2)
        taps = [x[:, i : i + rows * stride : stride, j : j + columns * stride : stride] for i, j in places]
        return jnp.stack(taps, 3).reshape(case.expected.shape)

    yield _compiled(case, formula)


def unfold(case: Case, threads: int) -> Entries:
    if case.op != "fold":
        return
    (shape, k), stride, padding = case.args, case.options["stride"], case.options["padding"]
    grid = [(length + 2 * padding - k) // stride + 1 for length in shape[2:]]

    def spread(taps: Array, offsets: tuple[int, int], step: int) -> Array:
        """The taps, `step` apart from these offsets, among zeros of the image's size."""
        margins = [
            (at - padding, length - (at - padding) - (count - 1) * step - 1, step - 1)
            for at, length, count in zip(offsets, shape[2:], taps.shape[2:])
        ]
        return lax.pad(taps, 0.0, [(0, 0, 0), (0, 0, 0), *margins])

    def formula(columns: Array) -> Array:
        taps = columns.reshape(*shape[:2], k, k, *grid)
        if stride == k:  # nothing overlaps
            return spread(taps.transpose(0, 1, 4, 2, 5, 3).reshape(*shape[:2], grid[0] * k, -1), (0, 0), 1)
        return sum(spread(taps[:, :, i, j], (i, j), stride) for i, j in np.ndindex(k, k))

    yield _compiled(case, formula)


def _moving_mean(x: Array, size: int, axis: int) -> Array:
    margins = [(size // 2, size // 2) if each == axis else (0, 0) for each in range(x.ndim)]
    padded, length = jnp.pad(x, margins), x.shape[axis]
    return sum(lax.slice_in_dim(padded, start, start + length, axis=axis) for start in range(size)) / size


def lrn(case: Case, threads: int) -> Entries:
    (size,), (alpha, beta, k, layout) = case.args, map(case.options.get, ("alpha", "beta", "k", "layout"))

    def local_mean(x: Array) -> Array:
        if case.options["mode"] == "within":
            return _moving_mean(_moving_mean(x, size, 2), size, 3)
        if "C" not in layout:
            return _moving_mean(x, size, layout.index("c"))
        pixels = x.transpose(0, 2, 3, 1, 4)  # which brings the blocks of channels together
        means = _moving_mean(pixels.reshape(*pixels.shape[:3], -1), size, 3)
        return means.reshape(pixels.shape).transpose(0, 3, 1, 2, 4)

    def scale_and_gain(x: Array) -> tuple[Array, Array]:
        scale = k + alpha * local_mean(x * x)
        root = lax.rsqrt(scale)  # `scale ** -beta` would be much slower than either form
        return scale, root * jnp.sqrt(root) if beta == 0.75 else jnp.exp(-beta * jnp.log(scale))

    def backward(dy: Array, x: Array) -> Array:
        scale, gain = scale_and_gain(x)
        shared = lax.optimization_barrier(dy * gain * x / scale)  # or it is computed again for each tap
        return dy * gain - 2 * alpha * beta * x * local_mean(shared)

    yield _compiled(case, backward if case.op == "lrn_backward" else lambda x: x * scale_and_gain(x)[1])


def resample(case: Case, threads: int) -> Entries:
    """Its nearest breaks some ties the other way, and then does not qualify."""
    method, shape = case.options["method"], case.expected.shape

    def backward(dy: Array) -> Array:
        _, pull_back = jax.vjp(lambda x: jax.image.resize(x, dy.shape, method, False), jnp.zeros(shape))
        return pull_back(dy)[0]

    yield _compiled(
        case,
        backward if case.op == "resize_backward" else lambda x: jax.image.resize(x, shape, method, False),
    )
