"""Problems written in torch's operations, for the derivatives that have no kernel.

Those are LRN's second and forward derivatives, that of its scale, and that of the last step of `preprocess`.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from stridewise._dispatch.torch.tensors import torch_dtype
from stridewise._geometry.layout import Blocks
from stridewise._problems.base import Problem
from stridewise._problems.blocked import ZeroUnusedLanes
from stridewise._problems.lrn import Lrn, LrnBackward, Norm, Reach
from stridewise._problems.preprocess import Preprocess


def lrn_formula(problem: Problem, *inputs: Tensor) -> tuple[Tensor, ...]:
    """The outputs of an Lrn or LrnBackward, which may be wrapped in ZeroUnusedLanes."""
    inner = problem.core
    assert isinstance(inner, Lrn | LrnBackward)
    blocks = problem.blocks if isinstance(problem, ZeroUnusedLanes) else inner.norm.blocks
    wide = [tensor.to(torch.promote_types(tensor.dtype, torch.float32)) for tensor in inputs]
    if blocks:
        wide = [_join_blocks(tensor, blocks) for tensor in wide]
    results = _forward(inner.norm, *wide) if isinstance(inner, Lrn) else (_backward(inner, *wide),)
    if blocks:
        results = tuple(_split_blocks(tensor, blocks) for tensor in results)
    return tuple(tensor.to(torch_dtype(wanted.dtype)) for tensor, wanted in zip(results, problem.outputs))


def _forward(norm: Norm, x: Tensor) -> tuple[Tensor, ...]:
    scale = _scale(norm, x)
    return x * scale**-norm.beta, scale


def _backward(problem: LrnBackward, dy: Tensor, x: Tensor, *given: Tensor) -> Tensor:
    norm = problem.norm
    scale = _scale(norm, x) if problem.scale_dtype is None else given[-1]
    factor = scale**-norm.beta
    y = x * factor if problem.y_dtype is None else given[0]
    mirrored = [reach.mirrored() for reach in norm.window]
    return dy * factor - 2 * norm.weight * norm.beta * x * _window_sums(dy * y / scale, mirrored)


def _scale(norm: Norm, x: Tensor) -> Tensor:
    return norm.k + norm.weight * _window_sums(x * x, norm.window)


def _window_sums(x: Tensor, window: Sequence[Reach]) -> Tensor:
    for axis, back, forward in window:
        if length := x.shape[axis]:
            back, forward = min(back, length - 1), min(forward, length - 1)
            padded = pad(x.movedim(axis, -1), (back, forward))
            x = padded.unfold(-1, back + forward + 1, 1).sum(-1).movedim(-1, axis)
    return x


def _join_blocks(x: Tensor, blocks: Blocks) -> Tensor:
    axis = blocks.axis
    return x.movedim(-1, axis + 1).flatten(axis, axis + 1).narrow(axis, 0, blocks.channels)


def _split_blocks(x: Tensor, blocks: Blocks) -> Tensor:
    axis, block, channels = blocks
    lanes = pad(x.movedim(axis, -1), (0, -channels % block))
    return lanes.unflatten(-1, (-(-channels // block), block)).movedim(-2, axis)


def resized_gradient(problem: Preprocess, dy: Tensor) -> Tensor:
    """From the gradient of the result to that of the resized images, with the axes of `problem.source`."""
    (rows, columns), (height, width), target = problem.grid, problem.patch, problem.target
    channels = len(problem.picks)
    grid = dy.reshape(-1, *problem.outputs[0].shape[1:]).permute(0, 1, target.rows, 2, *target[1:])
    images = grid.reshape(-1, rows * height, columns * width, channels)
    wide = torch.promote_types(torch_dtype(problem.stacks[0].dtype), torch.float32)
    scaled = images * torch.tensor(problem.gains, dtype=wide, device=dy.device)
    return (scaled.flip(-1) if problem.picks[0] else scaled).movedim((1, 2, 3), tuple(problem.source))
