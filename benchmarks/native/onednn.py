"""oneDNN's primitives: Debian's release 2 by default, and release 3 with ``shim="onednn3"``.

Arrays are physical: "nChw8c" is (N, ceil(C / 8), H, W, 8), with zeros in the unused lanes. ``channels`` is C
for a blocked layout and defaults to every lane.
"""

from __future__ import annotations

import functools
import itertools
import re

import numpy as np

from native.shims import Array, Padding, Run, Shape, Size, aligned_input, sizes_of, windows, zeros

LAYOUTS = (
    *("ncw", "nwc", "nCw8c", "nCw16c"),
    *("nchw", "nhwc", "nChw8c", "nChw16c"),
    *("ncdhw", "ndhwc", "nCdhw8c", "nCdhw16c"),
)


def _read(x: Array) -> Array:
    """An aligned array is read in place, so that one primitive's result can feed the next."""
    is_ready = x.dtype == np.float32 and x.flags.c_contiguous and x.ctypes.data % 64 == 0
    return x if is_ready else aligned_input(x)


def onednn_chain(*runs: Run) -> Run:
    """The first run, made to do the others after itself, with no Python between them."""
    for run, following in itertools.pairwise(runs):
        run.lib.peer_chain(run.job, following.job)
        run.operands += (following,)
    return runs[0]


def _block(layout: str) -> int:
    if layout not in LAYOUTS:
        raise ValueError(f"layout must be one of {LAYOUTS}, got {layout!r}")
    return int(re.sub(r"\D", "", layout) or 0)


def _physical(shape: Shape, layout: str) -> Shape:
    n, c, *spatial = shape
    block = _block(layout)
    if len(spatial) != sum(axis in layout for axis in "dhw"):
        raise ValueError(f"layout {layout!r} does not have {len(spatial)} spatial axes")
    if block:
        return (n, -(-c // block), *spatial, block)
    return (n, *spatial, c) if layout.endswith("c") else shape


def _logical(x: Array, layout: str, channels: int | None) -> Shape:
    if x.ndim >= 3:
        if block := _block(layout):
            c, spatial = x.shape[1] * block, x.shape[2:-1]
        elif layout.endswith("c"):
            c, spatial = x.shape[-1], x.shape[1:-1]
        else:
            c, spatial = x.shape[1], x.shape[2:]
        shape = (x.shape[0], c if channels is None else channels, *spatial)
        if _physical(shape, layout) == x.shape:
            return shape
    raise ValueError(f"shape {x.shape} does not fit layout {layout!r} with channels={channels}")


def _onednn_resample(
    x: Array, spatial: Size, mode: str, layout: str, channels: int | None, back: bool, shim: str, threads: int
) -> tuple[Run, Array]:
    if mode not in ("nearest", "linear"):
        raise ValueError(f"mode must be 'nearest' or 'linear', got {mode!r}")
    x, shape = _read(x), _logical(x, layout, channels)
    new = (*shape[:2], *sizes_of(spatial, len(shape) - 2))
    out = zeros(_physical(new, layout))
    args = (out, x, len(shape), new, shape) if back else (x, out, len(shape), shape, new)
    return Run(shim, "resample", threads, *args, layout, mode == "linear", back), out


def onednn_resample(
    x: Array,
    out_spatial: Size,
    mode: str = "nearest",
    layout: str = "nchw",
    *,
    channels: int | None = None,
    shim: str = "onednn",
    threads: int = 1,
) -> tuple[Run, Array]:
    """Nearest or linear resampling of 1 to 3 spatial axes, with half-pixel centres."""
    return _onednn_resample(x, out_spatial, mode, layout, channels, False, shim, threads)


def onednn_resample_backward(
    dy: Array,
    in_spatial: Size,
    mode: str = "nearest",
    layout: str = "nchw",
    *,
    channels: int | None = None,
    shim: str = "onednn",
    threads: int = 1,
) -> tuple[Run, Array]:
    """Gradient of ``onednn_resample`` with respect to its input."""
    return _onednn_resample(dy, in_spatial, mode, layout, channels, True, shim, threads)


def onednn_lrn(
    x: Array,
    size: int,
    alpha: float,
    beta: float,
    k: float,
    across: bool = True,
    layout: str = "nchw",
    *,
    channels: int | None = None,
    shim: str = "onednn",
    threads: int = 1,
) -> tuple[Run, Array]:
    """``x * (k + alpha * mean(x**2)) ** -beta``, over ``size`` channels or ``size`` per axis."""
    x, out, shape = _read(x), zeros(x.shape), _logical(x, layout, channels)
    args = (len(shape), shape, layout, *sizes_of(size, 1), float(alpha), float(beta), float(k))
    return Run(shim, "lrn", threads, x, None, out, *args, across), out


def onednn_lrn_backward(
    x: Array,
    dy: Array,
    size: int,
    alpha: float,
    beta: float,
    k: float,
    across: bool = True,
    layout: str = "nchw",
    *,
    channels: int | None = None,
    shim: str = "onednn",
    threads: int = 1,
) -> tuple[Run, Array]:
    """Gradient of ``onednn_lrn``. The forward pass that fills the workspace is part of set-up."""
    if dy.shape != x.shape:
        raise ValueError(f"dy has shape {dy.shape}, but x has shape {x.shape}")
    x, dy, out, shape = _read(x), _read(dy), zeros(x.shape), _logical(x, layout, channels)
    args = (len(shape), shape, layout, *sizes_of(size, 1), float(alpha), float(beta), float(k))
    return Run(shim, "lrn", threads, x, dy, out, *args, across), out


def onednn_pool(
    x: Array,
    size: Size,
    stride: Size | None = None,
    padding: Padding = "valid",
    layout: str = "nchw",
    *,
    mean: bool,
    channels: int | None = None,
    shim: str = "onednn",
    threads: int = 1,
) -> tuple[Run, Array]:
    """The maximum, or the mean without padding, over 1 to 3 axes; ``stride`` defaults to ``size``."""
    x, shape = _read(x), _logical(x, layout, channels)
    size, stride = (sizes_of(v, len(shape) - 2) for v in (size, size if stride is None else stride))
    spatial, pad = windows(shape[2:], size, stride, padding)
    new = (*shape[:2], *spatial)
    out = zeros(_physical(new, layout))
    args = (len(shape), shape, new, layout, size, stride, pad[::2], pad[1::2])
    return Run(shim, "pool", threads, x, out, *args, mean), out


onednn_max_pool = functools.partial(onednn_pool, mean=False)


def onednn_reorder(
    x: Array,
    src_layout: str,
    dst_layout: str,
    *,
    channels: int | None = None,
    shim: str = "onednn",
    threads: int = 1,
) -> tuple[Run, Array]:
    """Convert between two layouts of the same rank."""
    x, shape = _read(x), _logical(x, src_layout, channels)
    out = zeros(_physical(shape, dst_layout))
    return Run(shim, "reorder", threads, x, out, len(shape), shape, src_layout, dst_layout), out
