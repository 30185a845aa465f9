"""Layout changes, a channel or a block place at a time."""

import itertools
import math
import re

import numpy as np


def _parse(layout):
    letters, block = re.fullmatch(r"([A-Z]+?)(?:(\d+)C)?", layout.upper()).groups()
    return letters, int(block) if block else None


def _channel(array, letters, block, channel):
    index = [slice(None)] * len(letters)
    index[letters.index("C")] = channel // (block or 1)
    return array[(*index, *([channel % block] if block else []), ...)]


def reorder(x, layout, to, channels=None):
    (old, old_block), (new, new_block) = _parse(layout), _parse(to)
    lengths = dict(zip(old, x.shape))
    if channels is None:
        channels = lengths["C"] * (old_block or 1)
    lengths["C"] = -(-channels // (new_block or 1))
    y = np.zeros([lengths[letter] for letter in new] + ([new_block] if new_block else []), x.dtype)
    axes = [old.replace("C", "").index(letter) for letter in new.replace("C", "")]
    for channel in range(channels):
        _channel(y, new, new_block, channel)[...] = _channel(x, old, old_block, channel).transpose(axes)
    return y


def cast(x, dtype):
    """Round half to even and saturate; NaN becomes 0."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "iu":
        with np.errstate(over="ignore"):
            return x.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = (x if x.dtype.kind in "iub" else x.astype("f8")).ravel().tolist()
    return np.array([0 if math.isnan(v) else round(min(max(v, low), high)) for v in values], dtype).reshape(
        x.shape
    )


def space_to_depth(x, sides, block_first=True):
    """`x` is (N, C, spatial axes...)."""
    channels, volume = x.shape[1], math.prod(sides)
    y = np.zeros((len(x), channels * volume, *(n // side for n, side in zip(x.shape[2:], sides))), x.dtype)
    for number, place in enumerate(itertools.product(*map(range, sides))):
        for c in range(channels):
            picked = x[:, c, *(slice(at, None, side) for at, side in zip(place, sides))]
            y[:, number * channels + c if block_first else c * volume + number] = picked
    return y
