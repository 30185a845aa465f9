"""The direct way for tensors that torch neither records nor differentiates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridewise import _gpu
from stridewise._cpu import preprocess as cpu
from stridewise._dispatch.mappings import map_one_file
from stridewise._dispatch.torch.autograd import is_transformed, needs_gradient
from stridewise._dispatch.torch.job import on_gpu
from stridewise._dispatch.torch.kind import PLAIN, is_recording, to_device
from stridewise._dispatch.torch.out import footprints, out_tensors
from stridewise._dispatch.torch.tensors import (
    HUGE_PAGE_BYTES,
    ask_for_huge_pages,
    no_memory,
    numpy_dtype,
    readable,
    require_dense,
    require_memory,
    torch_dtype,
)
from stridewise._dispatch.torch.threads import join_torchs_openmp
from stridewise._geometry.spec import Spec, dense_strides
from stridewise._problems.preprocess import Batch
from stridewise._runtime.each import Rows
from stridewise._workflows.preprocess.arrays import inner_strides, overlaps, reaches_of
from stridewise._workflows.preprocess.shapes import Place


def beside(image: Tensor, array: Any) -> Tensor:
    return array.to(image.device) if isinstance(array, Tensor) else to_device(array.copy(), image)


def host_view(out: Tensor, result: Spec) -> np.ndarray[Any, Any]:
    """A NumPy array on the memory of `out`, which is about to be written."""
    if not out.is_cpu or out.is_neg():
        raise TypeError(f"out is on device {out.device} or negated; for arrays it must be a plain CPU tensor")
    (view,) = footprints(out_tensors(out, 1, [out]), [result])
    torch.autograd.graph.increment_version(out)
    return view


def hold(names: Sequence[str], images: Sequence[Any]) -> Tensors | None:
    if (
        not {*map(type, images)}.issubset(PLAIN)
        or is_recording()
        or is_transformed()
        or needs_gradient(images)
    ):
        return None
    return Tensors(names, images)


def _unusual(images: Sequence[Tensor], device: torch.device) -> Sequence[int]:
    """The places of those that need all the checks, which take as long as planning an image does."""
    try:
        return [
            at
            for at, x in enumerate(images)
            if x.is_nested or x.is_neg() or x.device != device or not x.data_ptr()
        ]
    except RuntimeError:  # one has no memory of its own
        return range(len(images))


class Tensors:
    """The images of a call. Their strides count elements until it runs."""

    def __init__(self, names: Sequence[str], images: Sequence[Tensor]) -> None:
        first, self._held = images[0], list(images)
        require_dense(names[0], first, first)
        for place in _unusual(images, first.device):
            require_dense(names[place], images[place], first)
            self._held[place] = readable(images[place])
        own = [x.dtype for x in images]
        self.dtypes = list(map({dtype: numpy_dtype("images", dtype) for dtype in {*own}}.get, own))
        self.places: list[Place] = [(x.shape, x.stride(), x.data_ptr(), 0) for x in self._held]

    def run(self, batch: Batch, images: Rows, records: Rows, result: Spec, out: Any, varies: bool) -> Tensor:
        size = batch.resizer.dtype.itemsize
        images[:, -5:] *= size
        rooms = [x.untyped_storage().nbytes() - (x.storage_offset() + 1) * size for x in self._held]
        for number in np.flatnonzero(reaches_of(images).sum(1) > rooms):
            require_memory("an image", self._held[number])
        y, strides = None, dense_strides(batch.shape, result.dtype.itemsize)
        if out is not None:
            (place,) = footprints(out_tensors(out, 1, self._held[:1]), [result])
            if not (out.is_neg() or overlaps(images, place) or self._maps_an_image(out)):
                y, strides = out, inner_strides(batch, place)
                torch.autograd.graph.increment_version(out)
        y = self._empty(result) if y is None else y
        if y.numel() and on_gpu(y):
            _gpu.run_images(batch, images, records, y.data_ptr(), strides, y.device)
        elif y.numel():
            join_torchs_openmp()
            cpu.run(batch, images, records, y.data_ptr(), strides, varies, torch.get_num_threads())
        return y if out is None or y is out else out.copy_(y)

    def _maps_an_image(self, out: Tensor) -> bool:
        return any([out.numel() and x.numel() and map_one_file(out, x) for x in self._held])

    def _empty(self, result: Spec) -> Tensor:
        first = self._held[0]
        try:
            y = first.new_empty(result.shape, dtype=torch_dtype(result.dtype))
        except RuntimeError as error:
            if first.is_cpu or isinstance(error, torch.OutOfMemoryError):
                raise no_memory([result], first.device) from None
            raise
        if first.is_cpu and y.nbytes >= HUGE_PAGE_BYTES:
            ask_for_huge_pages([y])
        return y
