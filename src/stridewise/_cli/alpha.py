"""Transparency. Colours are weighed by their alpha while they mix, or hidden ones would show as a fringe."""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from stridewise._geometry.dtypes import DType


def opaque(dtype: DType) -> float:
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" else 1.0


def _parts(pixels: Any, axis: int) -> tuple[Any, Any]:
    before = [slice(None)] * (axis % pixels.ndim)
    return pixels[*before, :-1], pixels[*before, -1:]


def multiplied(pixels: Any, axis: int) -> Any:
    """As floats, with each colour times its alpha, which is the last channel on `axis`."""
    colours, alpha = _parts(pixels.astype(np.promote_types(pixels.dtype, np.float32)), axis)
    return np.concatenate([colours * alpha, alpha], axis)


def divided(pixels: Any, axis: int, dtype: DType, gain: float = 1.0) -> Any:
    """Undoes `multiplied`."""
    colours, alpha = _parts(pixels.astype(np.promote_types(pixels.dtype, np.float32)), axis)
    pixels = np.concatenate([colours * gain / np.where(alpha > 0, alpha, np.inf), alpha], axis)
    return (np.rint(pixels).clip(0, opaque(dtype)) if dtype.kind in "iu" else pixels).astype(dtype)


def as_pillow(pixels: Any, source: str, target: str) -> Any:
    """Pillow's own conversion of bytes, between "RGBA" and "RGBa" say."""
    return np.asarray(Image.frombytes(source, pixels.shape[1::-1], pixels.tobytes()).convert(target))
