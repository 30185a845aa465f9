"""Puts a job on torch's tape. The gradient of a job is a job, so every order is the same code."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from stridewise._dispatch.torch_formulas import lrn_formula, unwrapped
from stridewise._dispatch.torch_job import Job
from stridewise._problems.labels import ResizeLabels
from stridewise._problems.lrn import Lrn, LrnBackward


def run(job: Job, inputs: Sequence[Tensor], channels_last: bool) -> Sequence[Tensor]:
    """The job's results, on the tape if an input is."""
    if torch.is_grad_enabled() and any([tensor.requires_grad for tensor in inputs]) and _has_gradient(job):
        return _Taped.apply(job.differentiable, channels_last, *inputs)[: len(job.results)]
    return job.run(inputs, channels_last)


def _has_gradient(job: Job) -> bool:
    dtype = job.dtypes[0]
    is_label = isinstance(unwrapped(job.call.problem), ResizeLabels)
    return (dtype.is_floating_point or dtype.is_complex) and not is_label


class _Taped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Job, channels_last: bool, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs = tuple(job.run(inputs, channels_last))
        ctx.job, ctx.channels_last = job, channels_last
        ctx.set_materialize_grads(False)
        if isinstance(unwrapped(job.call.problem), LrnBackward):
            ctx.save_for_backward(*inputs)
        else:
            arrays = (*inputs, *outputs)
            ctx.save_for_backward(*[arrays[place] for place in job.gradient[1]])
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        job, saved = ctx.job, ctx.saved_tensors
        problem = unwrapped(job.call.problem)
        found: Sequence[Tensor | None] = [None] * len(job.specs)
        if isinstance(problem, LrnBackward) or (
            isinstance(problem, Lrn) and any(g is not None for g in gradients[1:])
        ):
            results, pull_back = torch.func.vjp(functools.partial(lrn_formula, job.call.problem), *saved)[:2]
            found = pull_back(
                tuple(torch.zeros_like(r) if g is None else g for r, g in zip(results, gradients))
            )
        elif gradients[0] is not None:
            found = [*run(job.gradient[0], (gradients[0], *saved), ctx.channels_last), *found[1:]]
        return None, None, *found
