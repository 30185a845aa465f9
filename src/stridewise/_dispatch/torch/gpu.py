"""A recipe's planners on a GPU, and the short way to them for a call that autograd need not see.

The host must stay ahead of the device, so that way makes no Request and no Job, and replays one tape.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from stridewise import _gpu
from stridewise._dispatch.call import Call, pack
from stridewise._dispatch.job import Job
from stridewise._dispatch.options import blanked, freeze
from stridewise._dispatch.request import Operator
from stridewise._dispatch.torch.tensors import NUMPY_DTYPES, is_channels_last, readable, result_strides


class Planners(NamedTuple):
    dense: Any  # it allocates C-contiguous results
    last: Any  # it allocates results with their channels last
    into: Any  # it is given its results
    pair: Any
    keeps_channels_last: bool


def planners_of(job: Job, device: torch.device) -> Planners | None:
    """None for a list of images, which is planned from its values."""
    recipe, outline = job.recipe, job.outline
    if device not in recipe.planners:
        describers = [
            functools.partial(_describe, recipe.call, len(job.numbers), last) for last in (False, True, None)
        ]
        each = [_gpu.new_planner(describe, device, recipe.on_growth) for describe in describers]
        planners = Planners._make([*each, outline.pair, outline.keeps_channels_last])
        recipe.planners[device] = None if _gpu.is_list(job.call.problem) else planners
    return recipe.planners[device]


def _describe(make: Callable[..., Call], count: int, last: bool | None, key: Sequence[Any]) -> Any:
    """The key has the call's `count` numbers, and the strides of each tensor that is given.

    `last` says whether new results have their channels last; it is None if the results are given.
    """
    call, rest = make(key[:count]), iter(key[count:])
    given, made = (call.inputs + call.results, ()) if last is None else (call.inputs, call.results)
    return (
        call.problem,
        [(shape, tuple(itertools.islice(rest, len(shape)))) for shape, _, _ in given],
        [(shape, result_strides(shape, bool(last) and shape == made[0].shape)) for shape, _, _ in made],
    )


def run_plain(
    operator: Operator, tensors: Sequence[Any], args: tuple[Any, ...], options: dict[str, Any], frozen: Any
) -> Any:
    """The result; or None, for a recipe's first call and for anything unusual."""
    first, numbers, dtypes, ranks = tensors[0], [], [], []
    device = first.device
    for x in tensors:
        if x is not first and not (type(x) is Tensor and not x.is_nested and x.layout is torch.strided):
            return None
        if (x is not first and x.device != device) or (x.requires_grad and torch.is_grad_enabled()):
            return None
        numbers += (shape := x.shape)
        dtypes.append(NUMPY_DTYPES.get(x.dtype))
        ranks.append(len(shape))
    if operator.varying or frozen is None:
        frozen = freeze(operator.map_varying(blanked, args, options, numbers))
    recipe = operator.recipes.get((frozen, operator.leading, tuple(dtypes), *ranks))
    if recipe is None or (planners := recipe.planners.get(device)) is None:
        return None
    planner = planners.last if planners.keeps_channels_last and is_channels_last(first) else planners.dense
    return pack(planners.pair, planner.run(numbers, [*map(readable, tensors)]))
