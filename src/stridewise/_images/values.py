"""Applying what values mean: palettes, slopes, transparency and no-data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stridewise._images.blocks import cast
from stridewise._images.image import COLOURS, Image
from stridewise._images.views import pixelwise, with_axis

Change = Callable[[NDArray[Any]], NDArray[Any]]  # of pixels, whose channels are the last axis
_LEAST_SHARE = 0.5 - 1e-6  # of an output's weight that must fall on data


def with_channels(image: Image) -> Image:
    if "C" in image.layout:
        return image
    return replace(image, data=with_axis(image.data, image.data.ndim), layout=image.layout + "C")


def changed(image: Image, change: Change, **meaning: Any) -> Image:
    """`change` applied to every pixel. An image without channels gains their axis."""
    image = with_channels(image)
    return image.meaning_now(pixelwise(image.data, change, image.layout.index("C")), **meaning)


def white(image: Image) -> float:
    """The value of white, and of opaque."""
    dtype, bits = image.data.dtype, image.meaning.bits
    return 1.0 if dtype.kind not in "iu" else float(2**bits - 1 if bits else np.iinfo(dtype).max)


def without_palette(image: Image) -> Image:
    palette, nodata = image.meaning.palette, image.meaning.nodata
    if palette is None:
        return image
    if nodata is not None:
        palette = np.column_stack([palette[:, :3], np.uint8(255) * (np.arange(len(palette)) != nodata)])
    plain = dict(colour=COLOURS[palette.shape[1]], palette=None, nodata=None, bits=None)
    return changed(image, lambda pixels: palette.take(pixels[..., 0], 0, mode="clip"), **plain)


def unscaled(image: Image) -> Image:
    """With the values that the stored ones stand for. No-data becomes NaN."""
    if image.meaning.scaling is None:
        return image
    (slope, intercept), nodata, dtype = image.meaning.scaling, image.meaning.nodata, image.data.dtype
    if dtype == np.uint16 and nodata is None and np.array_equal([slope, intercept], [1, -(2**15)]):
        signed = pixelwise(image.data, lambda stored: (stored ^ np.uint16(2**15)).view(np.int16))
        return image.meaning_now(signed, scaling=None)
    real = np.promote_types(dtype, np.float32)

    def apply(stored: NDArray[Any]) -> NDArray[Any]:
        values = stored.astype(real) * np.asarray(slope, real) + np.asarray(intercept, real)
        return values if nodata is None else np.where(stored == nodata, np.nan, values)

    data = pixelwise(image.data, apply, image.layout.index("C") if np.ndim(slope) else None)
    return image.meaning_now(data, scaling=None, bits=None, nodata=None if nodata is None else np.nan)


def weighing_by_alpha(dtype: np.dtype[Any], gain: float = 1.0) -> tuple[Change, Change]:
    """Into floats with each colour times its alpha, and back. Else hidden colours would show as a fringe."""
    real = np.promote_types(dtype, np.float32)

    def multiplied(pixels: NDArray[Any]) -> NDArray[Any]:
        weighed = pixels.astype(real)
        weighed[..., :-1] *= weighed[..., -1:]
        return weighed

    def divided(weighed: NDArray[Any]) -> NDArray[Any]:
        pixels = weighed.astype(real)
        pixels[..., :-1] /= np.where(pixels[..., -1:] > 0, pixels[..., -1:] / gain, np.inf)
        return cast(pixels, dtype)

    return multiplied, divided


def weighing_as_pillow(colour: str) -> tuple[Change, Change]:
    """The same in bytes, with Pillow's rounding."""
    from PIL import Image as Pillow

    def converter(source: str, target: str) -> Change:
        def convert(pixels: NDArray[Any]) -> NDArray[Any]:
            rows = Pillow.frombytes(source, (pixels.shape[-2], pixels[..., 0, 0].size), pixels.tobytes())
            return np.frombuffer(rows.convert(target).tobytes(), np.uint8).reshape(pixels.shape)

        return convert

    return converter(colour, colour[:-1] + "a"), converter(colour[:-1] + "a", colour)


def is_missing(values: NDArray[Any], nodata: float) -> NDArray[Any]:
    return np.isnan(values) if np.isnan(nodata) else values == nodata


def weighing_out(nodata: float, dtype: np.dtype[Any]) -> tuple[Change, Change]:
    """Into the values that are data, followed by their weights; and back."""
    real = np.float32 if dtype.itemsize <= 2 else np.float64

    def split(pixels: NDArray[Any]) -> NDArray[Any]:
        missing = is_missing(pixels, nodata)
        return np.concatenate([np.where(missing, 0, pixels), ~missing], -1, dtype=real)

    def joined(weighed: NDArray[Any]) -> NDArray[Any]:
        sums, shares = np.split(weighed, 2, -1)
        means = sums / np.maximum(shares, _LEAST_SHARE)
        pixels = cast(means, dtype)
        if dtype.kind in "iu":  # a mean that happens to be the marker moves by one
            goes_up = nodata == np.iinfo(dtype).min or ((means > nodata) & (nodata < np.iinfo(dtype).max))
            pixels = np.where(pixels == nodata, cast(nodata + np.where(goes_up, 1, -1), dtype), pixels)
        return np.where(shares >= _LEAST_SHARE, pixels, dtype.type(nodata))

    return split, joined


def packing(dtype: np.dtype[Any], channels: int) -> tuple[Change, Change]:
    """Into one number for a colour, and back. A vote for each channel could give a colour that is new."""
    if dtype.kind != "u" or dtype.itemsize * channels > 8:
        raise ValueError(f"--method label takes colours of uint8 or uint16, not {dtype}")
    shifts = np.arange(channels, dtype=np.uint64)[::-1] * np.uint64(8 * dtype.itemsize)

    def packed(pixels: NDArray[Any]) -> NDArray[Any]:
        return (pixels << shifts).sum(-1, keepdims=True)

    return packed, lambda numbers: (numbers >> shifts).astype(dtype)


def valid_nodata(number: Any, dtype: np.dtype[Any]) -> float | None:
    """The marker that a file names, unless no element could hold it."""
    if number is None or dtype.kind not in "iuf":
        return None
    if dtype.kind == "f":  # the greatest float32 is often written with too few digits
        most = float(np.finfo(dtype).max)
        return float(dtype.type(np.clip(number, -most, most) if np.isfinite(number) else number))
    return int(number) if np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number % 1 == 0 else None
