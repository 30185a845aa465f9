"""Puts a job on torch's tape. The gradient of a job is a job, so every order is the same code."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.autograd import forward_ad

from stridewise._dispatch.torch.formulas import lrn_formula, resized_gradient
from stridewise._dispatch.torch.tensors import torch_dtype
from stridewise._problems.base import Problem
from stridewise._problems.lrn import LrnBackward
from stridewise._problems.preprocess import Preprocess

_in_torch_func = torch._C._are_functorch_transforms_active


class Runnable(Protocol):
    """A Job, or a TracedJob."""

    @property
    def problem(self) -> Problem: ...
    @property
    def core(self) -> Problem: ...
    @property
    def dtypes(self) -> list[torch.dtype]: ...
    @property
    def saved(self) -> tuple[int, ...]: ...
    @property
    def differentiable(self) -> Runnable: ...
    def gradient(self, place: int = 0) -> Runnable: ...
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
    """The job's results, on the tape if an input is."""
    if is_transformed():
        return _run_transformed(job, inputs, channels_last)
    if needs_gradient(inputs) and has_gradient(job):
        return _put_on_tape(job.differentiable, channels_last, *inputs)[: len(job.dtypes)]
    return job.run(inputs, channels_last)


def _run_transformed(job: Runnable, inputs: Sequence[Tensor], channels_last: bool) -> Sequence[Tensor]:
    if forward_ad._current_level >= 0 and job.core.family == "lrn":
        return lrn_formula(job.problem, *inputs)
    return _Transformed.apply(job.differentiable, channels_last, *inputs)[: len(job.dtypes)]


def has_gradient(job: Runnable) -> bool:
    problem, dtype = job.core, job.dtypes[0]
    if dtype.is_complex and problem.family != "transpose":
        raise TypeError(
            f"x has dtype {dtype} and needs a gradient, which this operator has only for floats; "
            "pass x.real and x.imag in turn"
        )
    return dtype.is_complex or (dtype.is_floating_point and problem.family != "labels")


def _remember(ctx: Any, job: Runnable, channels_last: bool, *arrays: Tensor) -> list[Tensor]:
    ctx.job, ctx.channels_last, ctx.count = job, channels_last, len(arrays) - len(job.dtypes)
    ctx.set_materialize_grads(False)
    saved = [arrays[place] for place in job.saved]
    ctx.save_for_backward(*saved)
    return saved


class _Taped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Runnable, channels_last: bool, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = job.run(inputs, channels_last)
        _remember(ctx, job, channels_last, *inputs, *outputs)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, dy: Any, d_scale: Tensor | None = None) -> tuple[Tensor | None, ...]:
        job, saved, problem = ctx.job, ctx.saved_tensors, ctx.job.core
        found: Sequence[Tensor | None]
        if dy is None and d_scale is None:
            found = [None] * ctx.count
        elif type(problem) is LrnBackward or (d_scale is not None and problem.family == "lrn"):
            found = _through_formula(job.problem, saved, (dy, d_scale))
        elif type(problem) is Preprocess:
            found = _through_stacks(job, problem, dy)
        else:
            found = [*run(job.gradient(), (dy, *saved), ctx.channels_last), *[None] * (ctx.count - 1)]
        return None, None, *found


# `_Taped.apply` is this, after some microseconds of checks for `torch.func`.
_put_on_tape = super(torch.autograd.Function, _Taped).apply


class _Transformed(_Taped):
    """The form that `torch.func` and forward mode need, which is slower to call."""

    @staticmethod
    def forward(job: Runnable, channels_last: bool, *inputs: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(job.run(inputs, channels_last))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        if has_gradient(inputs[0]):
            ctx.save_for_forward(*_remember(ctx, *inputs, *output))
        else:
            ctx.job = None
            ctx.mark_non_differentiable(*output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        if ctx.job is None:
            return None
        if isinstance(ctx.job.problem, Preprocess):
            raise TypeError("preprocess has no forward-mode derivative; use backward() or torch.func.vjp")
        linear = ctx.job.gradient().gradient()  # the job less any constant, with its choices fixed
        given = tangents[2].to(ctx.job.gradient().dtypes[0])  # a tangent may have a dtype of its own
        (tangent,) = run(linear, (given, *ctx.saved_tensors), ctx.channels_last)
        return tangent, *[None] * (len(ctx.job.dtypes) - 1)

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], job: Runnable, _: bool, *inputs: Tensor) -> Any:
        if not info.batch_size:
            raise ValueError("vmap runs over an axis of length 0; give the operator the empty batch itself")
        pairs = zip(inputs, axes[2:])
        columns = [[x] * info.batch_size if axis is None else x.unbind(axis) for x, axis in pairs]
        rows = [run(job, row, False) for row in zip(*columns)]
        return tuple(torch.stack(results) for results in zip(*rows)), (0,) * len(job.dtypes)


def _through_formula(
    problem: Problem, inputs: Sequence[Tensor], gradients: Sequence[Tensor | None]
) -> Sequence[Tensor]:
    results, pull_back = torch.func.vjp(functools.partial(lrn_formula, problem), *inputs)[:2]
    return pull_back(tuple(torch.zeros_like(y) if dy is None else dy for y, dy in zip(results, gradients)))


def _through_stacks(job: Runnable, problem: Preprocess, dy: Tensor) -> Sequence[Tensor]:
    batch, channel = resized_gradient(problem, dy), problem.source.channels
    found: list[Tensor] = []
    for place, stack in enumerate(problem.stacks):
        part = batch if len(problem.stacks) == 1 else batch[place : place + 1]
        part = part.sum(channel, keepdim=True) if stack.x.shape[channel] == 1 else part
        found += run(job.gradient(place), [part.to(torch_dtype(stack.dtype))], False)
    return found
