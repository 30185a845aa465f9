"""XNNPACK's operators."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from native.shims import Array, Padding, Run, Shape, Size, aligned_input, sizes_of, windows, zeros


def _xnnpack_windows(x: Array, size: Shape, stride: Shape, padding: Padding) -> tuple[Shape, Shape, bool]:
    """Return the output shape, the explicit padding and whether XNNPACK derives the padding."""
    out_hw, pad = windows(x.shape[1:3], size, stride, padding)
    same = padding == "same"
    return (x.shape[0], *out_hw, x.shape[3]), (0, 0, 0, 0) if same else pad, same


def _xnnpack_pool(
    operator: str, x: Array, size: Size, stride: Size | None, padding: Padding, threads: int
) -> tuple[Run, Array]:
    x = aligned_input(x, 4)
    size, stride = sizes_of(size, 2), sizes_of(size if stride is None else stride, 2)
    if operator == "avg_pool" and padding == "same" and any(s > k for s, k in zip(stride, size)):
        # XNNPACK's own SAME rule gives wrong averages here; explicit padding is correct.
        flat = windows(x.shape[1:3], size, stride, padding)[1]
        padding = (flat[:2], flat[2:])
    shape, pad, same = _xnnpack_windows(x, size, stride, padding)
    out = zeros(shape)
    return Run("xnnpack", operator, threads, x, out, x.shape, size, stride, pad, same), out


def xnnpack_argmax_pool(
    x: Array, size: Size, padding: Padding = "valid", *, threads: int = 1
) -> tuple[Run, tuple[Array, NDArray[np.uint32]]]:
    """NHWC pooling with stride ``size`` to (values, indices); an index is ``kx * KH + ky``."""
    x, size = aligned_input(x, 4), sizes_of(size, 2)
    shape, pad, same = _xnnpack_windows(x, size, size, padding)
    out = zeros(shape), zeros(shape, np.uint32)
    return Run("xnnpack", "argmax_pool", threads, x, *out, x.shape, size, pad, same), out


def xnnpack_max_pool(
    x: Array, size: Size, stride: Size | None = None, padding: Padding = "valid", *, threads: int = 1
) -> tuple[Run, Array]:
    """NHWC max pooling; ``stride`` defaults to ``size``."""
    return _xnnpack_pool("max_pool", x, size, stride, padding, threads)


def xnnpack_avg_pool(
    x: Array, size: Size, stride: Size | None = None, padding: Padding = "valid", *, threads: int = 1
) -> tuple[Run, Array]:
    """NHWC average pooling that does not count padding; ``stride`` defaults to ``size``."""
    return _xnnpack_pool("avg_pool", x, size, stride, padding, threads)


def xnnpack_resize_bilinear(
    x: Array, out_spatial: Size, align_corners: bool = False, *, threads: int = 1
) -> tuple[Run, Array]:
    """NHWC bilinear resize, with half-pixel centres unless ``align_corners``."""
    x, out_hw = aligned_input(x, 4), sizes_of(out_spatial, 2)
    out = zeros((x.shape[0], *out_hw, x.shape[3]))
    return Run("xnnpack", "resize_bilinear", threads, x, out, x.shape, out_hw, align_corners), out
