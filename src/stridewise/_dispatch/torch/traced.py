"""Calls that torch records: under `torch.compile`, `torch.export` and dispatch modes.

Every operator and gradient is the one graph node `stridewise::run`. It holds the call as JSON, with a gap
for each whole number that is symbolic. When the graph runs, the gaps are filled and the call is planned.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from stridewise._dispatch.call import Call
from stridewise._dispatch.kinds import Planner
from stridewise._dispatch.plan import Plan, request_of
from stridewise._dispatch.request import Request
from stridewise._dispatch.torch import autograd as torch_autograd
from stridewise._dispatch.torch.job import Job, job_of
from stridewise._dispatch.torch.out import out_tensors
from stridewise._dispatch.torch.shapes import hint, result_shape
from stridewise._dispatch.torch.tensors import is_channels_last, numpy_dtype, result_strides
from stridewise._geometry.spec import Spec, spec
from stridewise._problems.base import Problem

_DIFFERENTIABLE = -1  # a step from one job to another; the others are the places that `gradient` takes
_TAGS = (torch.Tag.flexible_layout, torch.Tag.cudagraph_unsafe)  # any strides; tables may come and go


def apply(planner: Planner, arrays: tuple[Tensor, ...], out: Any) -> Any:
    shapes = [[_length(length) for length in array.shape] for array in arrays]
    if isinstance(planner, Plan):
        planner._plan(_specs(planner._names, [(map(int, s), x.dtype) for s, x in zip(shapes, arrays)]))
        planner = planner._request()
    assert isinstance(planner, Request)
    given = [(shape, array.dtype) for shape, array in zip(shapes, arrays)]
    text, numbers = _encode([planner.operator.name, planner.names, planner.args, planner.options, given])
    call = _job(text, tuple(map(hint, numbers)), ()).call
    job = TracedJob(text, numbers, (), shapes, result_shape(planner, call, shapes))
    if out is None:
        channels_last = call.keeps_channels_last and is_channels_last(arrays[0])
        if torch._C._is_tracing():  # it would record a Python function, which cannot be saved
            return call.pack(job.run(arrays, channels_last))
        return call.pack(torch_autograd.run(job, arrays, channels_last))
    return _copy_into(call, out_tensors(out, len(job.dtypes), arrays), job.run(arrays, False))


def _length(length: Any) -> Any:
    return int(length) if isinstance(length, Tensor) else length  # torch.jit.trace makes tensors of lengths


def _specs(names: Sequence[str], arrays: Sequence[tuple[Any, torch.dtype]]) -> tuple[Spec, ...]:
    return tuple(spec(tuple(shape), numpy_dtype(name, dtype)) for name, (shape, dtype) in zip(names, arrays))


def _copy_into(call: Call, outputs: list[Tensor], results: list[Tensor]) -> Any:
    for tensor, result in zip(outputs, results):
        if tensor.dtype != result.dtype:
            raise TypeError(f"out has dtype {tensor.dtype}; the result has dtype {result.dtype}")
        if tensor.shape != result.shape:
            raise ValueError(f"out has shape {tuple(tensor.shape)}; the result has {tuple(result.shape)}")
    return call.pack([tensor.copy_(result) for tensor, result in zip(outputs, results)])


def _encode(call: list[Any]) -> tuple[str, list[Any]]:
    numbers: list[Any] = []

    def plain(value: Any) -> Any:
        if isinstance(value, torch.SymInt):
            numbers.append(value)
            return {"$number": len(numbers) - 1}
        if isinstance(value, torch.SymFloat | torch.SymBool):
            return float(value) if isinstance(value, torch.SymFloat) else bool(value)
        if isinstance(value, torch.dtype):
            return {"$dtype": str(value).removeprefix("torch.")}
        if isinstance(value, complex):
            return {"$complex": [value.real, value.imag]}
        if isinstance(value, np.dtype | type):
            return np.dtype(value).name
        if isinstance(value, np.ndarray | np.generic | range):
            return np.asarray(value).tolist()
        raise TypeError(
            f"{call[0]}: an option is a {type(value).__name__}; a traced call takes only plain values"
        )

    return json.dumps(call, default=plain), numbers


@functools.lru_cache(1024)
def _job(text: str, numbers: tuple[int, ...], steps: tuple[int, ...]) -> Job:
    if steps:
        job = _job(text, numbers, steps[:-1])
        return job.differentiable if steps[-1] == _DIFFERENTIABLE else job.gradient(steps[-1])

    def restore(value: dict[str, Any]) -> Any:
        if "$number" in value:
            return numbers[value["$number"]]
        if "$dtype" in value:
            return getattr(torch, value["$dtype"])
        return complex(*value["$complex"]) if "$complex" in value else value

    name, names, args, options, arrays = json.loads(text, object_hook=restore)
    return job_of(request_of(name, names, args, options)._plan(_specs(names, arrays)))


@dataclass(frozen=True)
class TracedJob:
    """A Job whose lengths may be symbols. All else is read from the job for the sizes at hand."""

    text: str
    numbers: list[Any]
    steps: tuple[int, ...]
    shapes: list[list[Any]]  # of the inputs that have gradients
    shape: list[Any]  # of the results

    @property
    def _example(self) -> Job:
        return _job(self.text, tuple(map(hint, self.numbers)), self.steps)

    @property
    def problem(self) -> Problem:
        return self._example.problem

    @property
    def core(self) -> Problem:
        return self._example.core

    @property
    def dtypes(self) -> list[torch.dtype]:
        return self._example.dtypes

    @property
    def saved(self) -> tuple[int, ...]:
        return self._example.saved

    @property
    def differentiable(self) -> TracedJob:
        return replace(self, steps=(*self.steps, _DIFFERENTIABLE))

    def gradient(self, place: int = 0) -> TracedJob:
        return replace(self, steps=(*self.steps, place), shapes=[self.shape], shape=self.shapes[place])

    def run(self, inputs: Sequence[Tensor], channels_last: bool) -> list[Tensor]:
        dtypes = " ".join(str(dtype).removeprefix("torch.") for dtype in self.dtypes)
        return _run(list(inputs), self.text, self.numbers, self.steps, self.shape, dtypes, channels_last)


@torch.library.custom_op("stridewise::run", mutates_args=(), tags=_TAGS)
def _run(
    inputs: list[Tensor],
    call: str,
    numbers: Sequence[int],
    steps: Sequence[int],
    shape: Sequence[int],
    dtypes: str,
    channels_last: bool,
) -> list[Tensor]:
    job = _job(call, tuple(numbers), tuple(steps))
    job.require_fit(inputs)
    if tuple(shape) != job.results[0].shape or job.dtypes != _torch_dtypes(dtypes):
        raise ValueError(f"the graph expects {dtypes} of shape {shape}, not {job.results}; record it again")
    return job.run(inputs, channels_last)


@_run.register_fake
def _(
    inputs: list[Tensor], call: str, numbers: Any, steps: Any, shape: Any, dtypes: str, channels_last: bool
) -> list[Tensor]:
    strides = result_strides(shape, channels_last)
    return [inputs[0].new_empty_strided(shape, strides, dtype=dtype) for dtype in _torch_dtypes(dtypes)]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tensors, text, numbers, steps, shape, _, ctx.channels_last = inputs
    ctx.job = TracedJob(text, numbers, tuple(steps), [list(tensor.shape) for tensor in tensors], shape)
    ctx.save_for_backward(*tensors)
    if not torch_autograd.has_gradient(ctx.job):
        ctx.mark_non_differentiable(*output)


def _backward(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    """For a graph recorded without its backward pass, as an exported one is. It runs the node again."""
    goes_on = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = [tensor.view_as(tensor) for tensor in ctx.saved_tensors]  # one tensor may be given twice
        results = torch_autograd.run(ctx.job, inputs, ctx.channels_last)
    ys, dys = zip(*[pair for pair in zip(results, gradients) if pair[0].requires_grad])
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(ys, wanted, dys, create_graph=goes_on))
    first = [next(found) if tensor.requires_grad else None for tensor in inputs]
    return first, *tree_map(lambda _: None, ctx.needs_input_grad[1:])


_run.register_autograd(_backward, setup_context=_remember)


def _torch_dtypes(names: str) -> list[torch.dtype]:
    return [getattr(torch, name) for name in names.split()]
