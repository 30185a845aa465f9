"""Runs a batch whose images each have a geometry of their own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridewise._geometry.spec import Shape
from stridewise._gpu import planner
from stridewise._gpu.device import device_of
from stridewise._gpu.language.kernel import Code, key_of
from stridewise._gpu.preprocess.kernels import kernels_for
from stridewise._gpu.preprocess.packing import Packer
from stridewise._problems.base import Problem
from stridewise._problems.preprocess import Batch, Image, Preprocess, PreprocessGradient, Resizer
from stridewise._runtime.cache import RECIPES
from stridewise._runtime.each import Rows

_TILES_OF_A_PROGRAM = 2

_packers: dict[Resizer, Packer] = {}
_codes: dict[tuple[Any, ...], list[tuple[str, Code, int]]] = {}  # each with its key, and its tile's elements


def run(batch: Batch, images: Rows, records: Rows, y: int, strides: Shape, where: torch.device) -> None:
    """As on the CPU, but queued on the device's current stream."""
    device, resizer, colours = device_of(where), batch.resizer, batch.colours
    if not device.is_current():
        with torch.cuda.device(where):
            return run(batch, images, records, y, strides, where)
    if (packer := _packers.get(resizer)) is None:
        packer = RECIPES.keep(_packers, resizer, Packer(resizer, RECIPES.counter(_packers, resizer)))
    staging, between = packer.pack(batch, images, records, y, strides, device.staging)
    results = math.prod(batch.shape)
    is_packed = strides[batch.target.index("C")] < strides[batch.target.index("W")]
    is_long = max(results, between) >= 2**30
    codes = _codes_for(
        packer.variants, resizer.dtype, colours.sums, colours.dtype, is_packed, is_long, device.interprets
    )
    if is_captured := device.is_capturing():
        device.captured[staging] = None  # the graph copies from it each time that it runs
    table = device.send(staging)
    scratch = device.empty(between) if between else table
    for (key, code, tile), elements in zip(codes, (between, results)[-len(codes) :]):
        if parts := -(-elements // (len(records) * _TILES_OF_A_PROGRAM * tile)):
            launch = device.launcher(key, code, is_captured)
            launch(len(records) * parts, device.stream(), table.data_ptr(), scratch.data_ptr(), parts)


def _codes_for(*kind: Any) -> list[tuple[str, Code, int]]:
    if (codes := _codes.get(kind)) is None:
        codes = [(key_of(code := kernel.code()), code, kernel.tile[1]) for kernel in kernels_for(*kind)]
        RECIPES.keep(_codes, kind, codes, sum([len(code.source) for _, code, _ in codes]))
    return codes


def run_problem(problem: Preprocess | PreprocessGradient, tensors: Sequence[Tensor]) -> None:
    """It waits for the device if there are boxes, sizes or flips, which the host must read."""
    *inputs, y = [x.view(own.shape) for x, own in zip(tensors, (*problem.inputs, *problem.outputs))]
    forward = problem.forward if isinstance(problem, PreprocessGradient) else problem
    count = len(inputs) - len(forward.data)
    records = forward.records([data.numpy(force=True) for data in inputs[count:]])
    if isinstance(problem, PreprocessGradient):
        with torch.no_grad():
            problem.add_up(torch, _resized, inputs[0], y, records)
    elif y.numel():
        batch = problem.batch
        images = [Image.of(batch.source, x.shape, _byte_strides(x), x.data_ptr()) for x in inputs[:count]]
        run(batch, np.array(images, np.int64), records, y.data_ptr(), _byte_strides(y), y.device)


def _byte_strides(tensor: Tensor) -> Shape:
    return tuple([stride * tensor.itemsize for stride in tensor.stride()])


def _resized(problem: Problem, x: Tensor) -> Tensor:
    ((shape, dtype, _),) = problem.outputs
    y = x.new_empty(shape, dtype=getattr(torch, dtype.name))
    planner.run_problem(problem, [x, y])
    return y
