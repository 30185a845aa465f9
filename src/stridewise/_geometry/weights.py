"""The weights with which overlapping windows are blended."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

from stridewise._geometry import arguments, dtypes
from stridewise._geometry.spec import Shape

Weights: TypeAlias = str | bytes | None  # a profile's name, float64 values in C order, or all equal

_PROFILES = {  # of t / size
    "gaussian": lambda t: np.exp(-0.5 * (8 * t - 4) ** 2),
    "hann": lambda t: np.sin(np.pi * t) ** 2,
}


def check_weights(weights: Any, shape: Shape) -> Weights:
    """A caller's `weights=` for a window of `shape`, as hashable data."""
    if weights is None:
        return None
    if isinstance(weights, str):
        return arguments.choice("weights", weights, _PROFILES)
    try:
        values = np.asarray(weights)
    except ValueError:
        raise ValueError(f"weights is {weights!r}; it must have the window's shape {shape}") from None
    if np.ma.isMaskedArray(weights) or not dtypes.is_number(values.dtype):
        raise TypeError(f"weights is {weights!r}; give 'gaussian', 'hann' or a plain array of real numbers")
    if values.shape != shape:
        raise ValueError(f"weights has shape {values.shape}; it must have the window's shape {shape}")
    values = values.astype(np.float64)
    if (wrong := values[~(np.abs(values) <= np.finfo(np.float32).max)]).size:
        raise ValueError(f"weights holds {wrong[0]}; each must be finite in float32")
    return values.tobytes()


def window_weights(weights: Weights, shape: Shape) -> np.ndarray[Any, Any]:
    """The float64 weight of each place in a window of `shape`."""
    if weights is None:
        return np.ones(shape)
    if isinstance(weights, bytes):
        return np.frombuffer(weights, np.float64).reshape(shape)
    profiles = [_PROFILES[weights]((np.arange(size) + 0.5) / size) for size in shape]
    return functools.reduce(np.multiply.outer, profiles)
