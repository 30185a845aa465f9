"""A whole job beside SimpleITK and SciPy: a CT scan to voxels of 1 mm, and its labels back again.

    python benchmarks/ct.py [THREADS]

All three interpolate the scan linearly. We and SimpleITK's `sitkLabelLinear` give each voxel the label with
the most weight, and the others take the nearest one. Calls are timed with their allocation, after a first one
has compiled.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from timing import data

import stridewise as sw

SHAPE, SPACING, ORGANS = (100, 512, 512), (2.5, 0.7, 0.7), 12
AFFINE = np.diag([*SPACING, 1])


def itk_image(volume: np.ndarray, affine: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(volume)
    image.SetSpacing(np.diag(affine)[2::-1].tolist())
    image.SetOrigin(affine[2::-1, 3].tolist())
    return image


def seconds(job: Callable[[], Any]) -> float:
    """The best of the runs that fit in a second."""
    times: list[float] = []
    while sum(times) < 1:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def main(threads: int = 1) -> None:
    scan = (data(SHAPE) * 2000).astype(np.int16)
    fine, fine_affine = sw.respace(scan, AFFINE, 1.0)
    labels = sw.resize_argmax(data((ORGANS, 6, 8, 8)), fine.shape, method="cubic", layout="CZYX")
    itk_scan, itk_labels = itk_image(scan, AFFINE), itk_image(labels, fine_affine)

    def ours() -> Any:
        volume, affine = sw.respace(scan, AFFINE, 1.0)
        return volume, sw.respace(labels, affine, to=(SHAPE, AFFINE), method="label")

    def itk(interpolator: int) -> Any:
        return sitk.Resample(itk_scan, itk_labels), sitk.Resample(
            itk_labels, itk_scan, interpolator=interpolator
        )

    def scipy() -> Any:
        grid = {"mode": "nearest", "grid_mode": True}
        back = np.divide(SHAPE, labels.shape)
        return ndimage.zoom(scan, 1 / back, order=1, **grid), ndimage.zoom(labels, back, order=0, **grid)

    peers = {
        "SimpleITK, nearest labels": lambda: itk(sitk.sitkNearestNeighbor),
        "SimpleITK, sitkLabelLinear": lambda: itk(sitk.sitkLabelLinear),
        "SciPy, nearest labels": scipy,
    }
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    with sw.threads(threads):
        ours()
        our_time = seconds(ours)
    print(f"{SHAPE} to {fine.shape} and back: {our_time:.3f} s")
    for name, job in peers.items():
        their_time = seconds(job)
        print(f"{name}: {their_time:.2f} s, {their_time / our_time:.1f} times ours", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
