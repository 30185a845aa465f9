"""Permutations of axes, between plain or blocked layouts, with a cast on the way."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from stridewise._geometry.dtypes import DType
from stridewise._geometry.layout import Blocks
from stridewise._geometry.spec import Region, Shape, Spec, region_shape, spec
from stridewise._problems.base import Gradient, Problem


def _inverse(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axes.index(axis) for axis in range(len(axes)))


@dataclass(frozen=True)
class Transpose(Problem):
    """`x.transpose(axes)`, cast to `dtype`."""

    family = "transpose"
    x: Spec
    axes: tuple[int, ...]
    dtype: DType

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(tuple([self.x.shape[axis] for axis in self.axes]), self.dtype),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return self.axes

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        need = tuple(region[axis] for axis in _inverse(self.axes))
        return replace(self, x=spec(region_shape(need), self.x.dtype)), (need,)

    def gradient(self, place: int = 0) -> Gradient:
        return Gradient(Transpose(self.outputs[0], _inverse(self.axes), self.x.dtype))


class Piece(NamedTuple):
    """A box of channels that is strided in both arrays of a `Reblock`."""

    start: int
    shape: Shape
    steps: Shape  # in channels


class Side(NamedTuple):
    """How one array of a `Reblock` holds the channels."""

    dtype: DType
    block: int | None  # None: a plain layout
    first: int = 0  # the first channel's lane; 0 except in the input of a restriction

    def offsets(self, piece: Piece, block_stride: int, lane_stride: int) -> tuple[int, Shape]:
        """The offset and the strides of a piece in this array."""
        block = self.block or 1
        start, *steps = (
            count // block * block_stride + count % block * lane_stride
            for count in (self.first + piece.start, *piece.steps)
        )
        return start, tuple(steps)


@dataclass(frozen=True)
class Reblock(Problem):
    """A transpose in which either side may hold its channels in blocks, with the lanes as its last axis.

    The output's unused lanes are zero.
    """

    family = "transpose"
    shape: Shape  # of the input as if it were plain, with the true number of channels
    channel: int  # the input's channel axis
    axes: tuple[int, ...]
    source: Side
    target: Side

    def _held(self, side: Side, axes: tuple[int, ...]) -> Spec:
        shape = list(self.shape)
        if side.block:
            shape[self.channel] = -(-(side.first + shape[self.channel]) // side.block)
        return spec((*(shape[axis] for axis in axes), *([side.block] if side.block else [])), side.dtype)

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (self._held(self.source, tuple(range(len(self.shape)))),)

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (self._held(self.target, self.axes),)

    @property
    def sources(self) -> tuple[int | None, ...]:
        return (*self.axes, None) if self.target.block else self.axes

    @property
    def unused(self) -> Region | None:
        """The lanes of the output past the last channel."""
        blocks = Blocks(self.axes.index(self.channel), self.target.block or 1, self.shape[self.channel])
        return blocks.unused(self.outputs[0].shape) if blocks.channels % blocks.block else None

    def pieces(self) -> Iterator[Piece]:
        """Boxes that together hold every channel once.

        Block edges on the two sides recur with a period. Each run between edges is one piece that covers
        all periods; where one block size divides the other, the runs of a period join into one piece too.
        """
        channels = self.shape[self.channel]
        sides = (self.source, self.target)
        blocks = [side.block for side in sides if side.block]
        period, run = math.lcm(*blocks), min(blocks)
        nested = period == max(blocks) and not self.source.first

        steps = (period, run, 1)
        periods = channels // period
        for start, stop, count in ((0, period, periods), (periods * period, channels, 1)):
            if count and nested and stop - start >= run:
                yield Piece(start, (count, (stop - start) // run, run), steps)
                start += (stop - start) // run * run
            while count and start < stop:
                room = min(side.block - (side.first + start) % side.block for side in sides if side.block)
                yield Piece(start, (count, 1, min(room, stop - start)), steps)
                start += room

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        need = [region[axis] for axis in _inverse(self.axes)]
        wanted, lanes, block = need[self.channel], self.target.block or 1, self.source.block or 1
        start, stop = wanted.start * lanes, min(wanted.stop * lanes, self.shape[self.channel])
        need[self.channel] = slice(start, stop)
        shape = region_shape(tuple(need))
        first_block, first_lane = divmod(self.source.first + start, block)
        need[self.channel] = slice(first_block, -(-(self.source.first + stop) // block))
        source = self.source._replace(first=first_lane)
        need += [slice(0, block)] if source.block else []
        return replace(self, shape=shape, source=source), (tuple(need),)

    def gradient(self, place: int = 0) -> Gradient:
        shape = tuple(self.shape[axis] for axis in self.axes)
        channel = self.axes.index(self.channel)
        return Gradient(Reblock(shape, channel, _inverse(self.axes), self.target, self.source))
