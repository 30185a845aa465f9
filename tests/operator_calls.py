"""A call of every operator, to test a kind of array. Each takes `(N, 3, H, W)` with even sides."""

import stridewise as sw

NCHW = {"layout": "NCHW"}
WINDOW = {"stride": 2, "padding": 1, **NCHW}


def _unpool(x):
    values, indices = sw.argmax_pool(x, 3, **WINDOW)
    return sw.unpool(values, indices, x.shape, 3, **WINDOW)


def _max_pool_backward(x):
    values, indices = sw.argmax_pool(x, 3, **WINDOW)
    return sw.max_pool_backward(values, indices, x.shape, 3, **WINDOW)


def _adaptive_max_pool_backward(x):
    values, indices = sw.adaptive_argmax_pool(x, (2, 3), **NCHW)
    return sw.adaptive_max_pool_backward(values, indices, x.shape, **NCHW)


def _fold(x):
    options = {"like": "torch", "padding": "same", "edge": "reflect", "stride": (1, 2)}
    return sw.fold(sw.patches(x, 3, **options), x.shape, 3, reduce="mean", weights="hann", **options)


def _blocked_lrn(x):
    blocked = {"layout": "nChw4c", "channels": 3}
    y = sw.lrn(sw.reorder(x, "NCHW", "nChw4c"), 2, alpha=1.0, **blocked)
    return sw.reorder(y, to="NHWC", **blocked)


def _lrn_backward(x):
    y, scale = sw.lrn(x, 2, alpha=1.0, return_scale=True, **NCHW)
    return sw.lrn_backward(x * x, x, 2, y=y, scale=scale, alpha=1.0, **NCHW)


def _preprocess(x):
    options = {"rescale": 2.0, "mean": 0.5, "std": [1, 2, 3], "reverse_channels": True, "dtype": x.dtype}
    return sw.preprocess(x, shortest=5, crop=4, patch=2, layout="CHW", to="WHC", **options)


def _clipped(x):
    """Its range does not move with `x`, which the gradient takes for granted."""
    return sw.resize(x.clip(-0.5, 0.5), (x.shape[2] + 3, 5), method="spline", like="skimage", **NCHW)


def _points(x):
    return sw.transpose(x[:, :2], (0, 2, 3, 1))


DIFFERENTIABLE = {
    "transpose": lambda x: sw.transpose(x, (0, 3, 1, 2)),
    "contiguous": lambda x: sw.contiguous(x),
    "reorder": lambda x: sw.reorder(x, "NCHW", "nChw2c"),
    "space_to_depth": lambda x: sw.space_to_depth(x, 2, **NCHW),
    "depth_to_space": lambda x: sw.depth_to_space(x, 2, layout="NHWC"),
    "patches": lambda x: sw.patches(x, (2, 3), axes=(3, 2), stride=(1, 2), padding=1, fill=7, inflate=(2, 1)),
    "fold": _fold,
    "max_pool": lambda x: sw.max_pool(x, 3, ceil_mode=True, **WINDOW),
    "avg_pool": lambda x: sw.avg_pool(x, 3, stride=2, padding="same", **NCHW),
    "unpool": _unpool,
    "max_pool_backward": _max_pool_backward,
    "avg_pool_backward": lambda x: sw.avg_pool_backward(sw.avg_pool(x, 3, **WINDOW), x.shape, 3, **WINDOW),
    "adaptive_max_pool": lambda x: sw.adaptive_max_pool(x, (2, 3), **NCHW),
    "adaptive_avg_pool": lambda x: sw.adaptive_avg_pool(x, (x.shape[2] // 2, 3), **NCHW),
    "adaptive_max_pool_backward": _adaptive_max_pool_backward,
    "adaptive_avg_pool_backward": lambda x: sw.adaptive_avg_pool_backward(x, (*x.shape[:2], 5, 7), **NCHW),
    "resize": lambda x: sw.resize(x, scale=(1.3, 0.5), method="cubic", **NCHW),
    "resize_nearest": lambda x: sw.resize(x, (x.shape[2] + 3, 5), method="nearest", like="torch"),
    "resize_clipped": _clipped,
    "resize_backward": lambda x: sw.resize_backward(x, (*x.shape[:2], 3, 9), **NCHW),
    "lrn": lambda x: sw.lrn(x, 2, alpha=1.0, **NCHW),
    "lrn_within": lambda x: sw.lrn(x, (2, 3), alpha=1.0, mode="within", **NCHW),
    "lrn_blocked": _blocked_lrn,
    "lrn_backward": _lrn_backward,
    "preprocess": _preprocess,
    "warp": lambda x: sw.warp(x, x[:, :, 0, :3], (3, x.shape[3]), fill=(1, 2, 3), like="opencv", **NCHW),
    "remap": lambda x: sw.remap(x, _points(x), method="cubic", edge="reflection", like="torch"),
}
CALLS = {
    **DIFFERENTIABLE,
    "resize_argmax": lambda x: sw.resize_argmax(x, scale=2, **NCHW),
    "resize_labels": lambda x: sw.resize(x, (3, 5), method="label", **NCHW),
}
