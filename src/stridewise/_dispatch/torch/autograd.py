"""Puts a job on torch's autograd graph. The gradient of a job is a job, so every order is the same code."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

from stridewise._dispatch.call import DIFFERENTIABLE, Call
from stridewise._dispatch.torch.tensors import torch_dtype

_in_torch_func = torch._C._are_functorch_transforms_active


class Runnable(Protocol):
    """A TensorJob, or a TracedJob."""

    @property
    def outline(self) -> Any: ...
    @property
    def call(self) -> Call: ...
    @property
    def dtypes(self) -> list[torch.dtype]: ...
    def derived(self, step: int) -> Any: ...
    def run(self, inputs: Sequence[Tensor], channels_last: bool) -> list[Tensor]: ...


def is_transformed() -> bool:
    """Whether tensors may carry a tangent, or belong to `torch.func`."""
    return forward_ad._current_level >= 0 or _in_torch_func()


def needs_gradient(tensors: Sequence[Tensor]) -> bool:
    for tensor in tensors:
        if tensor.requires_grad:
            return torch.is_grad_enabled()
    return False


def run(job: Runnable, inputs: Sequence[Tensor], channels_last: bool) -> Sequence[Tensor]:
    """The job's results, which have a gradient if an input has."""
    if is_transformed():
        if forward_ad._current_level >= 0 and job.outline.has_formula:
            return _by_formula(job, *inputs)
        return _Transformed.apply(job.derived(DIFFERENTIABLE), channels_last, *inputs)[: len(job.dtypes)]
    if needs_gradient(inputs) and job.outline.differentiable_inputs:
        return _apply(job.derived(DIFFERENTIABLE), channels_last, *inputs)[: len(job.dtypes)]
    return job.run(inputs, channels_last)


def _widened(tensor: Tensor, *others: torch.dtype) -> Tensor:
    return tensor.to(functools.reduce(torch.promote_types, (torch.float32, *others), tensor.dtype))


def _by_formula(job: Runnable, *inputs: Tensor) -> tuple[Tensor, ...]:
    results = job.call.problem.formula(torch, *map(_widened, inputs))
    return tuple(result.to(dtype) for result, dtype in zip(results, job.dtypes))


def _remember(
    ctx: Any, job: Runnable, channels_last: bool, arrays: Sequence[Tensor], wanted: Sequence[bool]
) -> list[Tensor]:
    """Saves what the derivatives of the `wanted` inputs read, among the inputs and results."""
    ctx.job, ctx.channels_last, ctx.count = job, channels_last, len(wanted)
    ctx.gradients = {
        place: job.derived(place) for place in job.outline.differentiable_inputs if wanted[place]
    }
    places = {*range(len(wanted))} if job.outline.has_formula else set()
    for gradient in ctx.gradients.values():
        places.update(gradient.outline.saved if gradient else ())
    ctx.places = sorted(places)
    ctx.set_materialize_grads(False)
    saved = [arrays[place] for place in ctx.places]
    ctx.save_for_backward(*saved)
    return saved


def _no_derivative(which: str) -> TypeError:
    return TypeError(
        f"this operator has no {which} derivative for that input; use one backward() or torch.func.vjp"
    )


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Runnable, channels_last: bool, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = job.run(inputs, channels_last)
        _remember(ctx, job, channels_last, (*inputs, *outputs), ctx.needs_input_grad[2:])
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *dys: Any) -> tuple[Tensor | None, ...]:
        saved, found = dict(zip(ctx.places, ctx.saved_tensors)), [None] * (2 + ctx.count)
        if None in ctx.gradients.values() or any([dy is not None for dy in dys[1:]]):
            if not ctx.job.outline.has_formula:
                raise _no_derivative("second")
            inputs = [saved[place] for place in range(ctx.count)]
            results, pull_back = torch.func.vjp(functools.partial(_by_formula, ctx.job), *inputs)[:2]
            return (
                None,
                None,
                *pull_back(tuple(torch.zeros_like(y) if dy is None else dy for y, dy in zip(results, dys))),
            )
        for place, gradient in ctx.gradients.items() if dys[0] is not None else ():
            dy, outline = dys[0], gradient.outline
            if outline.prepares:
                dtype = torch_dtype(outline.inputs[0][1])
                dy = gradient.call.prepare(torch, _widened(dy, dtype)).to(dtype)
            inputs = [dy, *[saved[place] for place in outline.saved]]
            (found[2 + place],) = run(gradient, inputs, ctx.channels_last and not place)
        return tuple(found)


# `_Function.apply` is this, after some microseconds of checks for `torch.func`.
_apply = super(torch.autograd.Function, _Function).apply


class _Transformed(_Function):
    """The form that `torch.func` and forward mode need, which is slower to call."""

    @staticmethod
    def forward(job: Runnable, channels_last: bool, *inputs: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(job.run(inputs, channels_last))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        job, channels_last, *tensors = inputs
        may_have_tangents = forward_ad._current_level >= 0
        wanted = [
            needs or (may_have_tangents and x.is_floating_point() | x.is_complex())
            for needs, x in zip(ctx.needs_input_grad[2:], tensors)
        ]
        ctx.save_for_forward(*_remember(ctx, job, channels_last, (*tensors, *output), wanted))
        if not job.outline.differentiable_inputs:
            ctx.mark_non_differentiable(*output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """A gradient is linear in `dy`, so its own gradient for `dy` is the forward derivative."""
        saved, total = dict(zip(ctx.places, ctx.saved_tensors)), None
        for place, gradient in ctx.gradients.items():
            if (tangent := tangents[2 + place]) is not None:
                if not gradient or gradient.outline.prepares or not (linear := gradient.derived(0)):
                    raise _no_derivative("forward-mode")
                arrays = [saved[gradient.outline.saved[place - 1]] for place in linear.outline.saved]
                (term,) = run(linear, (tangent.to(gradient.dtypes[0]), *arrays), ctx.channels_last)
                total = term if total is None else total + term
        return total, *[None] * (len(ctx.job.dtypes) - 1)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], job: Runnable, _: bool, *inputs: Tensor) -> Any:
        if not info.batch_size:
            raise ValueError("vmap runs over an axis of length 0; give the operator the empty batch itself")
        pairs = zip(inputs, axes[2:])
        columns = [[x] * info.batch_size if axis is None else x.unbind(axis) for x, axis in pairs]
        rows = [run(job, row, False) for row in zip(*columns)]
        return tuple(torch.stack(results) for results in zip(*rows)), (0,) * len(job.dtypes)
