"""From images of any sizes to one normalized batch."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.dtypes import DType, accumulator
from stridewise._geometry.spec import Region, Spec, spec, whole_region
from stridewise._problems.base import Gradient, Problem
from stridewise._problems.resize import Resize


class ImageAxes(NamedTuple):
    """Where an array has its rows, columns and channels."""

    rows: int
    columns: int
    channels: int


@dataclass(frozen=True)
class Preprocess(Problem):
    """Resize each input, normalize, and store the images one after another.

    Each input is a stack of four axes: the batch, then those of `source`. A stack is one input; a list is
    one input for each image, with a batch of 1. `stacks` holds each input's resize, which keeps the dtype
    and has two passes, on rows and on columns, in either order. Their taps are cropped to the output's
    height and width but index the whole image. Stacks may differ in size, pass order and arithmetic.

    The output has six axes: the batch, the rows and columns of a grid of patches, then those of `target`
    for one patch. Without patches the grid is 1 x 1. Output channel k is `v * gains[k] + biases[k]`, in
    `sums`, fused where the machine can, then cast to `dtype`, a float.
    `v` is channel `picks[k]` of the resized image, or channel 0 if the image has only one.
    """

    family = "preprocess"
    stacks: tuple[Resize, ...]
    source: ImageAxes  # among the axes 1 to 3 of each input
    target: ImageAxes  # among the axes 3 to 5 of the output
    grid: tuple[int, int]
    patch: tuple[int, int]
    picks: tuple[int, ...]
    gains: tuple[float, ...]
    biases: tuple[float, ...]
    dtype: DType

    @property
    def sums(self) -> DType:
        """float64 if either dtype needs it, unless values are only cast, which must round them just once."""
        own, wanted = accumulator(self.stacks[0].dtype), accumulator(self.dtype)
        only_casts = self.dtype.itemsize > 2 and set(self.gains) == {1} and not any(self.biases)
        return wanted if only_casts else np.promote_types(own, wanted)

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return tuple([stack.x for stack in self.stacks])

    @property
    def outputs(self) -> tuple[Spec, ...]:
        shape = [sum([stack.x.shape[0] for stack in self.stacks]), *self.grid, 0, 0, 0]
        for axis, length in zip(self.target, (*self.patch, len(self.picks))):
            shape[axis] = length
        return (spec(tuple(shape), self.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return (0 if len(self.stacks) == 1 else None, None, None, None, None, None)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        if len(self.stacks) != 1:
            return self, tuple(whole_region(stack.x.shape) for stack in self.stacks)
        (stack,) = self.stacks
        part, needs = stack.restrict((region[0], *whole_region(stack.outputs[0].shape)[1:]))
        return replace(self, stacks=(part,)), needs

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        return tuple([place for place, stack in enumerate(self.stacks) if stack.x.dtype.kind not in "iub"])

    def gradient(self, place: int = 0) -> Gradient:
        (rows, columns), (height, width), stack = self.grid, self.patch, self.stacks[place]

        def to_resized(xp: Any, dy: Any) -> Any:
            grid = dy.reshape(-1, *self.outputs[0].shape[1:])
            grid = grid if len(self.stacks) == 1 else grid[place : place + 1]
            images = xp.moveaxis(grid, tuple(self.target), (2, 4, 5))
            images = images.reshape(-1, rows * height, columns * width, len(self.picks))
            channels = [
                images[..., at] * self.gains[at] for at in map(self.picks.index, range(len(self.picks)))
            ]
            images = xp.stack(channels, -1)
            images = images.sum(-1)[..., None] if stack.x.shape[self.source.channels] == 1 else images
            return xp.moveaxis(images, (1, 2, 3), tuple(self.source))

        return Gradient(stack.gradient().problem, prepare=to_resized)
