"""Calls that torch records: under `torch.compile`, `torch.export` and dispatch modes.

Every operator and gradient is the one graph node `stridewise::run`. It holds the call as JSON, with a gap
for each whole number that is symbolic. When the graph runs, the gaps are filled and the call is planned.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from stridewise._dispatch import stored
from stridewise._dispatch.call import Call, pack
from stridewise._dispatch.registry import kind_by_type, request_of
from stridewise._dispatch.request import Planner, Request
from stridewise._dispatch.torch import autograd
from stridewise._dispatch.torch.job import TensorJob, tensor_job
from stridewise._dispatch.torch.out import out_tensors
from stridewise._dispatch.torch.shapes import hint, result_shapes
from stridewise._dispatch.torch.tensors import is_channels_last, numpy_dtype, result_strides
from stridewise._geometry.spec import Spec, spec
from stridewise._runtime.cache import SIZES

_TAGS = (torch.Tag.flexible_layout, torch.Tag.cudagraph_unsafe)  # any strides; tables may come and go
_set_tracer = torch._C._set_tracing_state  # type: ignore[attr-defined]


def apply(planner: Planner, arrays: tuple[Tensor, ...], out: Any) -> Any:
    request, tracer = planner._request(), torch._C._get_tracing_state()
    dtypes = tuple(map(numpy_dtype, request.names, [x.dtype for x in arrays]))
    given = [(None if tracer else list(x.shape), x.dtype) for x in arrays]
    text, numbers = _encode(
        [request.operator.name, request.names, request.args, request.options, given, stored.VERSION]
    )
    if tracer:
        _set_tracer(None)  # to read the sizes at hand
        try:
            pair = planner._job([x.shape for x in arrays], dtypes).outline.pair
        finally:
            _set_tracer(tracer)
        results = torch.ops.stridewise.call(list(arrays), text, numbers)
    else:
        if planner is not request:  # a plan refuses other shapes
            planner._job([tuple(map(int, x.shape)) for x in arrays], dtypes)
        job = TracedJob(text, numbers, ())
        channels_last = out is None and job.outline.keeps_channels_last and is_channels_last(arrays[0])
        results, pair = autograd.run(job, arrays, channels_last), job.outline.pair
    return pack(pair, results if out is None else _copy_into(out_tensors(out, len(results), arrays), results))


def _copy_into(outputs: list[Tensor], results: Sequence[Tensor]) -> list[Tensor]:
    for tensor, result in zip(outputs, results):
        if tensor.dtype != result.dtype:
            raise TypeError(f"out has dtype {tensor.dtype}; the result has dtype {result.dtype}")
        if tensor.shape != result.shape:
            raise ValueError(f"out has shape {tuple(tensor.shape)}; the result has {tuple(result.shape)}")
    return [tensor.copy_(result) for tensor, result in zip(outputs, results)]


def _encode(call: list[Any]) -> tuple[str, list[Any]]:
    numbers: list[Any] = []

    def plain(value: Any) -> Any:
        # torch.jit.trace makes tensors of lengths.
        if isinstance(value, torch.SymInt) or (isinstance(value, Tensor) and torch._C._is_tracing()):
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


def _decode(text: str, numbers: Sequence[Any]) -> tuple[Request, tuple[Spec, ...]]:
    def restore(value: dict[str, Any]) -> Any:
        if "$number" in value:
            return numbers[value["$number"]]
        if "$dtype" in value:
            return getattr(torch, value["$dtype"])
        return complex(*value["$complex"]) if "$complex" in value else value

    name, names, args, options, arrays, *version = json.loads(text, object_hook=restore)
    specs = tuple(
        [spec(tuple(shape or ()), numpy_dtype(n, dtype)) for n, (shape, dtype) in zip(names, arrays)]
    )
    return stored.migrated(request_of(name, names, args, options), specs, *version), specs


_jobs: dict[tuple[Any, ...], TensorJob] = {}


def _job(text: str, numbers: tuple[int, ...], steps: tuple[int, ...]) -> Any:
    if steps:
        return _job(text, numbers, steps[:-1]).derived(steps[-1])
    if (job := _jobs.get((text, numbers))) is None:
        request, specs = _decode(text, numbers)
        found = request._job([given.shape for given in specs], tuple([given.dtype for given in specs]))
        return SIZES.keep(_jobs, (text, numbers), tensor_job(found), len(text))
    job.job.recurs = True
    return job


@dataclass(frozen=True)
class TracedJob:
    """A job whose lengths may be symbols. All else is read from the job for the sizes at hand."""

    text: str
    numbers: list[Any]
    steps: tuple[int, ...]  # from the operator's call, as `Call.derived` takes them

    @property
    def _example(self) -> TensorJob:
        return _job(self.text, tuple(map(hint, self.numbers)), self.steps)

    @property
    def outline(self) -> Any:
        return self._example.outline

    @property
    def call(self) -> Call:
        return self._example.call

    @property
    def dtypes(self) -> list[torch.dtype]:
        return self._example.dtypes

    def derived(self, step: int) -> TracedJob | None:
        return replace(self, steps=(*self.steps, step)) if self._example.derived(step) else None

    def _call_for(self, numbers: Sequence[Any]) -> Call:
        request, specs = _decode(self.text, numbers)
        derived: Callable[[Any, int], Any] = Call.derived
        return functools.reduce(derived, self.steps, request.call(specs))

    def run(self, inputs: Sequence[Tensor], channels_last: bool) -> list[Tensor]:
        dtypes = " ".join(str(dtype).removeprefix("torch.") for dtype in self.dtypes)
        lengths = [length for shape in result_shapes(self._call_for, self.numbers) for length in shape]
        return _run(list(inputs), self.text, self.numbers, self.steps, lengths, dtypes, channels_last)


def _shapes(job: TensorJob, lengths: Sequence[Any]) -> list[Sequence[Any]]:
    """A node holds its results' shapes end to end. In format 1, results shared one."""
    first = job.outline.results[0][0].start
    shapes = [lengths[place.start - first : place.stop - first] for place, _ in job.outline.results]
    return (
        shapes
        if sum(map(len, shapes)) == job.outline.results[-1][0].stop - first
        else [lengths] * len(shapes)
    )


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
    results = job.job.results
    if list(map(tuple, _shapes(job, shape))) != [y.shape for y in results] or job.dtypes != _torch_dtypes(
        dtypes
    ):
        raise ValueError(f"the graph expects {dtypes} of shape {shape}, not {results}; record it again")
    return job.run(inputs, channels_last)


@_run.register_fake
def _(
    inputs: list[Tensor], call: str, numbers: Any, steps: Any, shape: Any, dtypes: str, channels_last: bool
) -> list[Tensor]:
    shapes = _shapes(_job(call, tuple(map(hint, numbers)), tuple(steps)), shape)
    first = list(map(hint, shapes[0]))
    strides = [result_strides(own, channels_last and list(map(hint, own)) == first) for own in shapes]
    return [
        inputs[0].new_empty_strided(*layout, dtype=dtype)
        for *layout, dtype in zip(shapes, strides, _torch_dtypes(dtypes))
    ]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    tensors, text, numbers, steps, _, _, ctx.channels_last = inputs
    ctx.job = TracedJob(text, numbers, tuple(steps))
    ctx.save_for_backward(*tensors)
    if not ctx.job.outline.differentiable_inputs:
        ctx.mark_non_differentiable(*output)


def _backward(ctx: Any, gradients: list[Tensor]) -> tuple[Any, ...]:
    """For a graph recorded without its backward pass, as an exported one is. It runs the node again."""
    goes_on = torch.is_grad_enabled()
    with torch.enable_grad():
        inputs = [tensor.view_as(tensor) for tensor in ctx.saved_tensors]  # one tensor may be given twice
        results = autograd.run(ctx.job, inputs, ctx.channels_last)
    ys, dys = zip(*[pair for pair in zip(results, gradients) if pair[0].requires_grad])
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(ys, wanted, dys, create_graph=goes_on))
    first = [next(found) if tensor.requires_grad else None for tensor in inputs]
    return first, *tree_map(lambda _: None, ctx.needs_input_grad[1:])


_run.register_autograd(_backward, setup_context=_remember)


def _torch_dtypes(names: str) -> list[torch.dtype]:
    return [getattr(torch, name) for name in names.split()]


# torch.jit.trace has no symbols for lengths, so its node is the whole call, for the tensors that it is given.
torch.library.define("stridewise::call", "(Tensor[] inputs, str call, Tensor[] numbers) -> Tensor[]")


@torch.library.impl("stridewise::call", "CompositeImplicitAutograd")
def _call(inputs: list[Tensor], call: str, numbers: list[Tensor]) -> list[Tensor]:
    request, _ = _decode(call, [number.tolist() for number in numbers])
    results = kind_by_type(inputs).apply(request, tuple(inputs), None)
    return list(results) if isinstance(results, tuple) else [results]
