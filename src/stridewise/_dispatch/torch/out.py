"""`out=` for tensors."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridewise._dispatch.out import check_out, out_arrays
from stridewise._dispatch.torch.autograd import is_transformed, needs_gradient
from stridewise._dispatch.torch.job import Job
from stridewise._dispatch.torch.tensors import byte_strides, is_wrapper, numpy_dtype, require_dense
from stridewise._geometry.spec import MAX_BYTES

_Memory = ctypes.c_char * MAX_BYTES


class _Footprint(np.ndarray):
    """Where a tensor lies, so that NumPy can look for overlaps. It may be on a GPU: never read it."""

    def __repr__(self) -> str:
        return f"<footprint of shape {self.shape}>"

    __str__ = __repr__


def _footprint(name: str, tensor: Tensor) -> _Footprint:
    shape = tuple(tensor.shape)
    if not tensor.data_ptr() and tensor.numel():
        raise ValueError(f"{name} has shape {shape} but no memory; its storage was freed")
    memory: Any = _Memory.from_address(tensor.data_ptr() or 1)
    return _Footprint(shape, numpy_dtype(name, tensor.dtype), memory, 0, byte_strides(tensor))


def out_tensors(out: Any, count: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    outputs = out_arrays(out, count)
    for tensor in outputs:
        require_dense("out", tensor, inputs[0])
    if needs_gradient((*inputs, *outputs)):
        raise ValueError("out is given, but a tensor needs a gradient; drop out= or use torch.no_grad()")
    if is_transformed():
        raise ValueError("out is given under torch.func or forward-mode autograd; drop out=")
    return outputs


def run_into(job: Job, inputs: Sequence[Tensor], out: Any) -> Any:
    outputs = out_tensors(out, len(job.results), inputs)
    for tensor in outputs:
        if is_wrapper(tensor):
            raise TypeError(f"out is a {type(tensor).__name__}, which wraps its data; give a plain tensor")
        if tensor.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError("out was made in inference mode, so it is read-only here; give out.clone()")
    places = [_footprint("out", tensor) for tensor in outputs]
    check_out(places if len(places) > 1 else places[0], job.results)
    taken = [_footprint("an input", tensor) for tensor in inputs]
    lazy = any([tensor.is_neg() or tensor.is_conj() for tensor in outputs])
    if lazy or any([np.may_share_memory(place, other) for place in places for other in taken]):
        for tensor, result in zip(outputs, job.run(inputs, False)):
            tensor.copy_(result)
    else:
        job.run_into(inputs, outputs)
        torch.autograd.graph.increment_version(outputs)
    return job.call.pack(outputs)
