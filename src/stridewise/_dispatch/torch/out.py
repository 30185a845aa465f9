"""`out=` for tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from stridewise._dispatch.call import pack
from stridewise._dispatch.mappings import map_one_file
from stridewise._dispatch.out import check_out, out_arrays
from stridewise._dispatch.torch.autograd import is_transformed, needs_gradient
from stridewise._dispatch.torch.job import TensorJob
from stridewise._dispatch.torch.tensors import (
    byte_strides,
    is_wrapper,
    numpy_dtype,
    readable,
    require_dense,
    require_memory,
)
from stridewise._geometry.spec import Spec
from stridewise._runtime.memory import array_at


def _footprint(name: str, tensor: Tensor) -> np.ndarray[Any, Any]:
    """Where a tensor lies, so that NumPy can look for overlaps. It may be on a GPU: never read it."""
    return array_at(tensor.data_ptr(), tensor.shape, byte_strides(tensor), numpy_dtype(name, tensor.dtype))


def out_tensors(out: Any, count: int, inputs: Sequence[Tensor]) -> list[Tensor]:
    outputs = out_arrays(out, count)
    for tensor in outputs:
        require_dense("out", tensor, inputs[0])
    if needs_gradient((*inputs, *outputs)):
        raise ValueError("out is given, but a tensor needs a gradient; drop out= or use torch.no_grad()")
    if is_transformed():
        raise ValueError("out is given under torch.func or forward-mode autograd; drop out=")
    return outputs


def footprints(outputs: Sequence[Tensor], results: Sequence[Spec]) -> list[np.ndarray[Any, Any]]:
    """Where the tensors lie, once it is seen that they can take the results."""
    for tensor in outputs:
        if is_wrapper(tensor):
            raise TypeError(f"out is a {type(tensor).__name__}, which wraps its data; give a plain tensor")
        if tensor.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError("out was made in inference mode, so it is read-only here; give out.clone()")
        require_memory("out", tensor)
    places = [_footprint("out", tensor) for tensor in outputs]
    return check_out(places if len(places) > 1 else places[0], results)


def run_into(job: TensorJob, inputs: Sequence[Tensor], out: Any) -> Any:
    outputs = out_tensors(out, len(job.dtypes), inputs)
    places, inputs = footprints(outputs, job.job.results), list(map(readable, inputs))
    taken = [_footprint("an input", tensor) for tensor in inputs]
    if (
        any([tensor.is_neg() or tensor.is_conj() for tensor in outputs])
        or any([np.may_share_memory(place, other) for place in places for other in taken])
        or any([y.numel() and x.numel() and map_one_file(y, x) for y in outputs for x in inputs])
    ):
        for tensor, result in zip(outputs, job.run(inputs, False)):
            tensor.copy_(result)
    else:
        job.run_into(inputs, outputs)
        torch.autograd.graph.increment_version(outputs)
    return pack(job.outline.pair, outputs)
