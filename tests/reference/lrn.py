"""Local response normalization as plain loops, in float64.

`window` maps each of its axes to how far it reaches `(back, forward)`.
"""

import numpy as np


def window_sum(values, window):
    total = np.zeros(values.shape)
    for position in np.ndindex(*(values.shape[axis] for axis in window)):
        here, near = [slice(None)] * values.ndim, [slice(None)] * values.ndim
        for at, (axis, (back, forward)) in zip(position, window.items()):
            here[axis], near[axis] = slice(at, at + 1), slice(max(at - back, 0), at + forward + 1)
        total[tuple(here)] = values[tuple(near)].sum(tuple(window), keepdims=True)
    return total


def centred(axes, size):
    return dict.fromkeys(axes, ((size - 1) // 2, size // 2))


@np.errstate(all="ignore")
def lrn(x, window, weight, beta, k):
    """The result and its scale."""
    x = x.astype(np.float64)
    scale = k + weight * window_sum(x * x, window)
    return x * scale**-beta, scale


@np.errstate(all="ignore")
def lrn_backward(dy, x, window, weight, beta, k, y=None, scale=None):
    dy, x = dy.astype(np.float64), x.astype(np.float64)
    scale = lrn(x, window, weight, beta, k)[1] if scale is None else scale.astype(np.float64)
    y = x * scale**-beta if y is None else y.astype(np.float64)
    mirrored = {axis: (forward, back) for axis, (back, forward) in window.items()}
    return dy * scale**-beta - 2 * weight * beta * x * window_sum(dy * y / scale, mirrored)


def to_blocks(x, block, fill=0):
    """(N, C, ...) as (N, ceil(C / block), ..., block), with `fill` in the unused lanes."""
    blocked = np.full((x.shape[0], -(-x.shape[1] // block), *x.shape[2:], block), fill, x.dtype)
    for channel in range(x.shape[1]):
        blocked[:, channel // block, ..., channel % block] = x[:, channel]
    return blocked
