"""Pooling as plain loops.

`taps` maps each spatial axis to what `window` or `bins` returns: for each output along that axis, the
position of each of its taps. Taps in the padding have positions outside the axis.
"""

import itertools
import math

import numpy as np


def window(length, size, stride=None, dilation=1, padding=(0, 0), ceil_mode=False):
    stride, span, (before, after) = stride or size, (size - 1) * dilation + 1, padding
    starts = list(range(-before, length + after - span + 1 + (stride - 1) * ceil_mode, stride))
    if ceil_mode and starts and starts[-1] >= length:
        starts.pop()
    return [list(range(start, start + span, dilation)) for start in starts]


def bins(length, count):
    return [list(range(o * length // count, math.ceil((o + 1) * length / count))) for o in range(count)]


def pooled_shape(shape, taps):
    return tuple(len(taps[axis]) if axis in taps else n for axis, n in enumerate(shape))


def elements(shape, taps, output):
    """The place in the window and the position of each real tap of an output, in row-major order."""
    choices = [taps[axis][o] if axis in taps else [o] for axis, o in enumerate(output)]
    for place, position in enumerate(itertools.product(*choices)):
        if all(0 <= p < n for p, n in zip(position, shape)):
            yield place, position


def encode(shape, taps, index, place, position):
    if index == "window":
        return place
    axes = sorted(taps) if index == "plane" else range(len(shape))
    return int(np.ravel_multi_index([position[a] for a in axes], [shape[a] for a in axes]))


def decode(shape, taps, index, output, number):
    if index == "window":
        return dict(elements(shape, taps, output))[number]
    axes = sorted(taps) if index == "plane" else range(len(shape))
    found = dict(zip(axes, np.unravel_index(number, [shape[a] for a in axes])))
    return tuple(found.get(axis, o) for axis, o in enumerate(output))


def argmax_pool(x, taps, index="window"):
    """Values, and indices as int64."""
    shape = pooled_shape(x.shape, taps)
    values, indices = np.empty(shape, x.dtype), np.empty(shape, np.int64)
    numbers = x if x.dtype.kind in "iub" else x.astype(np.float64)
    for output in np.ndindex(shape):
        best = None
        for place, position in elements(x.shape, taps, output):
            value = numbers[position]
            if best is None or value > best or (value != value and best == best):
                best, values[output] = value, x[position]
                indices[output] = encode(x.shape, taps, index, place, position)
    return values, indices


def divisor_of(shape, taps, output, after=None, divisor=None):
    """`after` maps each spatial axis to its trailing padding, if padding counts."""
    if divisor:
        return divisor
    if after is None:
        return len(list(elements(shape, taps, output)))
    return math.prod(sum(p < shape[a] + after[a] for p in taps[a][output[a]]) for a in taps)


def avg_pool(x, taps, after=None, divisor=None):
    """In float64."""
    y, x = np.empty(pooled_shape(x.shape, taps)), x.astype(np.float64)
    for output in np.ndindex(y.shape):
        total = sum(x[position] for _, position in elements(x.shape, taps, output))
        y[output] = total / divisor_of(x.shape, taps, output, after, divisor)
    return y


def avg_pool_backward(dy, shape, taps, after=None, divisor=None):
    """In float64."""
    dx = np.zeros(shape)
    for output in np.ndindex(dy.shape):
        share = float(dy[output]) / divisor_of(shape, taps, output, after, divisor)
        for _, position in elements(shape, taps, output):
            dx[position] += share
    return dx


def max_pool_backward(dy, indices, shape, taps, index="window"):
    """In float64."""
    dx = np.zeros(shape)
    for output in np.ndindex(dy.shape):
        dx[decode(shape, taps, index, output, int(indices[output]))] += float(dy[output])
    return dx


def unpool(values, indices, shape, taps, index="window"):
    image = np.zeros(shape, values.dtype)
    for output in np.ndindex(values.shape):
        image[decode(shape, taps, index, output, int(indices[output]))] = values[output]
    return image
