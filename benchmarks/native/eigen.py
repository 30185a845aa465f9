"""Eigen's tensor module."""

from __future__ import annotations

from collections.abc import Sequence

from native.shims import Array, Padding, Run, Size, aligned_input, sizes_of, windows, zeros


def eigen_patches(
    x: Array,
    size: Size,
    stride: Size = 1,
    dilation: Size = 1,
    padding: Padding = "valid",
    inflate: Size = 1,
    pad_value: float = 0.0,
    *,
    threads: int = 1,
) -> tuple[Run, Array]:
    """``extract_image_patches`` from NHWC to (N, OH, OW, KH, KW, C)."""
    x = aligned_input(x, 4)
    size, stride, dilation, inflate = (sizes_of(v, 2) for v in (size, stride, dilation, inflate))
    extent = tuple((n - 1) * f + 1 for n, f in zip(x.shape[1:3], inflate))
    span = tuple((k - 1) * d + 1 for k, d in zip(size, dilation))
    out_hw, pad = windows(extent, span, stride, padding)
    out = zeros((x.shape[0], *out_hw, *size, x.shape[3]))
    rule = padding if isinstance(padding, str) else ""
    args = (x.shape, out_hw, size, stride, dilation, inflate, pad, rule, float(pad_value))
    return Run("eigen", "patches", threads, x, out, *args), out


def eigen_shuffle(x: Array, axes: Sequence[int], *, threads: int = 1) -> tuple[Run, Array]:
    """``shuffle`` of 2 to 4 dimensions, equal to ``np.transpose(x, axes)``."""
    x = aligned_input(x, 2, 3, 4)
    out = zeros(x.transpose(axes).shape)
    axes = tuple(axis % x.ndim for axis in axes)
    return Run("eigen", "shuffle", threads, x, out, x.ndim, x.shape, axes), out
