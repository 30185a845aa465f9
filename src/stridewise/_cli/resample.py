"""Resampling what a file holds: its colours mix rightly, and its affine follows its grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import stridewise as sw
from stridewise._cli import alpha
from stridewise._cli.formats.photo import without_palette
from stridewise._cli.raster import MILLIMETRES, Raster, grid_affine

_PICKING = ("nearest", "label")  # methods that start so give only values of the source


def ready_for(method: str, raster: Raster) -> Raster:
    """A method that blends needs colours, not numbers in a palette."""
    return raster if method.startswith(_PICKING) else without_palette(raster)


def resized(raster: Raster, letters: str, method: str, like: str | None = None, **extent: Any) -> Raster:
    """`extent` is a `size` or a `scale` for the axes `letters`."""
    raster = ready_for(method, raster)
    spare = iter("NB")
    layout = "".join(a if a in letters + "TC" else next(spare) for a in raster.layout or "")
    options = dict(method=method, like=like, layout=layout, **extent)
    data = _mixed(raster, method, like, lambda x: sw.resize(x, **options))
    steps = np.array([raster.data.shape[axis] / data.shape[axis] for axis in raster.spatial])
    firsts = (steps - 1) / 2
    if like is not None:
        for axis, place in _places(sw.plan(sw.resize, raster.data, **options)).items():
            number, step = raster.spatial.index(axis), place.times / place.over
            steps[number], firsts[number] = (
                step or steps[number],
                place.before * step + place.after - place.origin,
            )
    affine = raster.grid @ grid_affine(steps, firsts)
    return replace(raster, data=data, affine=None if raster.affine is None else affine)


def _places(plan: Any) -> dict[int, Any]:
    """Where the outputs lie along each axis that changes. Peers differ in that."""
    passes = getattr(plan._problem, "passes", ())
    return {axis: taps.sampling.place for axis, taps in passes}


def respaced(raster: Raster, millimetres: list[float], method: str) -> Raster:
    spacing = [step / MILLIMETRES[raster.unit or ""] for step in millimetres]
    affines = []

    def respace(x: Any) -> Any:
        volume, affine = sw.respace(x, raster.grid, spacing, method=method, layout=raster.layout)
        affines.append(affine)
        return volume

    return replace(raster, data=_mixed(raster, method, None, respace), affine=affines[0])


def _mixed(raster: Raster, method: str, like: str | None, resample: Callable[[Any], Any]) -> Any:
    data, colour, channel = raster.data, raster.colour or "", (raster.layout or "").find("C")
    in_memory = isinstance(data, np.ndarray)
    if data.dtype == bool and not method.startswith(_PICKING):
        return resample(data.astype(np.uint8) * np.uint8(255)) > 127
    if method == "label" and len(colour) > 1:
        return _voted(data, channel, resample)
    if not colour.endswith("A") or method.startswith(_PICKING):
        return resample(data)
    if like is None:
        is_even = in_memory and np.ptp(data.take(-1, channel)) == 0
        return (
            resample(data)
            if is_even
            else alpha.divided(resample(alpha.multiplied(data, channel)), channel, data.dtype)
        )
    if like.startswith("pillow") and raster.layout == "YXC" and data.dtype == np.uint8:
        weighed = colour[:-1] + "a"
        return alpha.as_pillow(resample(alpha.as_pillow(np.asarray(data), colour, weighed)), weighed, colour)
    return resample(data)  # other peers take alpha as one more channel


def _voted(data: Any, channel: int, resample: Callable[[Any], Any]) -> Any:
    """A vote among whole colours: one for each channel could give a colour that the source lacks."""
    bits, count = 8 * data.dtype.itemsize, data.shape[channel]
    if data.dtype.kind != "u" or bits * count > 64:
        raise ValueError(f"--method label takes colours of uint8 or uint16, not {data.dtype}")
    shifts = np.arange(count, dtype=np.uint64)[::-1].reshape(
        -1, *[1] * (data.ndim - 1 - channel)
    ) * np.uint64(bits)
    return (resample((data << shifts).sum(channel, keepdims=True)) >> shifts).astype(data.dtype)
