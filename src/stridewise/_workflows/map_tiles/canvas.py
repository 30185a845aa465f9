"""The band in which answers are blended, and its way into the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stridewise._dispatch.runner import NDArray
from stridewise._geometry import dtypes
from stridewise._geometry.spec import Region, Shape, region_shape
from stridewise._geometry.weights import Weights
from stridewise._workflows.map_tiles.bands import Sink, along
from stridewise._workflows.map_tiles.blend import mixer
from stridewise._workflows.map_tiles.grid import Line, Tile


class Tiling(NamedTuple):
    shape: Shape  # of x
    lines: list[Line]  # by rising axis
    channel: int | None
    weights: Weights | NDArray

    @property
    def tile_axes(self) -> list[int]:
        return sorted(
            axis for axis in (self.channel, *(line.axis for line in self.lines)) if axis is not None
        )

    @property
    def places(self) -> list[int]:
        """The axis of each line in a tile."""
        return [self.tile_axes.index(line.axis) for line in self.lines]

    def tile_shape(self, padded: bool) -> Shape:
        lengths = {line.axis: line.size if padded else line.kept for line in self.lines}
        return tuple(lengths.get(axis, self.shape[axis]) for axis in self.tile_axes)

    def answered(self, answer: Shape) -> Tiling:
        """The tiling of the result. It has one channel if the answers have no axis for them."""
        axes, lengths = self.tile_axes, dict(enumerate(self.shape))
        if self.channel is not None and len(answer) == len(axes) - 1:
            axes.remove(self.channel)
            lengths[self.channel] = 1
        if len(answer) != len(axes) or 0 in answer:
            raise ValueError(
                f"fn turned tiles of shape {self.tile_shape(True)} into shape {answer}; it must keep their "
                "axes. For it to add channels, x needs an axis C, as in layout='CHW'"
            )
        lengths.update(zip(axes, answer))
        lines = [line.answered(lengths[line.axis]) for line in self.lines]
        lengths.update(line[:2] for line in lines)
        return self._replace(shape=tuple(lengths.values()), lines=lines)


class Canvas:
    """Takes the answers in order. It has all the axes of x, even if they have no channel axis."""

    def __init__(
        self, tiling: Tiling, first: NDArray, finish: Callable[[NDArray], NDArray] | None, out: Any, x: Any
    ) -> None:
        dtypes.require_number("the answer of fn", first.dtype)
        self._tiling = tiling = tiling.answered(first.shape)
        self._dtype, self._finish, self.out = dtypes.native(first.dtype), finish, out
        self._has_channels = first.ndim == len(tiling.tile_axes)
        self._padded, kept = tiling.tile_shape(True), tiling.tile_shape(False)
        self._kept = tuple(map(slice, kept))
        sums = dtypes.accumulator(first.dtype) if dtypes.is_float(first.dtype) else None
        self._mixer = mixer(tiling.lines, tiling.places, kept, tiling.weights, sums)
        self._held = self._dtype if sums is None else sums
        self._lengths = {axis: slice(0, tiling.shape[axis]) for axis in tiling.tile_axes}
        self._tile: Tile | None = None
        self._sink: Sink | None = None
        self._band: Any = None
        self._whole: Any = None  # the result itself, if answers can be blended right there
        in_memory = out is None or (type(out) is np.ndarray and not is_shared(x, out))
        if (
            in_memory
            and finish is None
            and self._held == (self._dtype if out is None else out.dtype) == self._dtype
        ):
            self._prepare_out(self._seen(tiling.shape, self._has_channels), self._dtype)
            self._whole = self.out.reshape(tiling.shape)

    def add(self, tile: Tile, answer: NDArray) -> None:
        lines = self._tiling.lines
        if self._whole is not None:
            box = self._whole[self._box_of(tile.group)][tile.box(lines, 0)]
        else:
            if self._tile is None or (tile.group, tile.numbers[0]) != (
                self._tile.group,
                self._tile.numbers[0],
            ):
                self.flush()
                self._start(tile)
            box = self._band[tile.box(lines, lines[0].starts[tile.numbers[0]])]
        self._mixer.add(tile.numbers, box, answer.reshape(self._padded)[self._kept])

    def _box_of(self, group: Region) -> Region:
        """The group's box of the result."""
        return tuple([self._lengths.get(axis, part) for axis, part in enumerate(group)])

    def _start(self, tile: Tile) -> None:
        line, self._tile = self._tiling.lines[0], tile
        if not tile.numbers[0]:
            shape = list(region_shape(self._box_of(tile.group)))
            shape[line.axis], self._band = line.kept, None
            self._band = np.empty(shape, self._held)
            return
        step = line.starts[tile.numbers[0]] - line.starts[tile.numbers[0] - 1]
        for top in range(0, line.kept - step, step):  # in parts that do not overlap their source
            bottom = min(top + step, line.kept - step)
            self._band[along(line.axis, top, bottom)] = self._band[
                along(line.axis, top + step, bottom + step)
            ]

    def flush(self) -> None:
        """Store the rows of the band that no later tile reaches."""
        if self._tile is None:
            return
        tiling, line, band = self._tiling, self._tiling.lines[0], self._tile.numbers[0]
        box = list(self._box_of(self._tile.group))
        box[line.axis] = slice(line.starts[band], (*line.starts, line.length)[band + 1])
        shape = region_shape(tuple(box))
        rows = self._band[along(line.axis, 0, shape[line.axis])].astype(self._dtype, copy=False)
        given = rows = rows.reshape(self._seen(shape, self._has_channels))
        if self._finish is not None:
            rows = self._finish(given)
        has_channels, whole = rows.ndim == len(shape), list(tiling.shape)
        if has_channels and tiling.channel is not None:
            whole[tiling.channel] = rows.shape[tiling.channel]
            box[tiling.channel] = slice(0, whole[tiling.channel])
        place = self._seen(box, has_channels)
        if rows.shape != region_shape(place):
            raise ValueError(
                f"finish turned a band of shape {given.shape} into shape {rows.shape}; "
                "it may change or drop the channel axis only"
            )
        self._prepare_out(self._seen(whole, has_channels), rows.dtype)
        if self._sink is None:
            self._sink = Sink(self.out, self._seen(range(len(shape)), has_channels).index(line.axis))
        self._sink.store(place, rows)

    def _seen(self, values: Any, has_channels: bool) -> tuple[Any, ...]:
        """One value for each axis of x, without the channel axis's if the array at hand has none."""
        return tuple([v for axis, v in enumerate(values) if has_channels or axis != self._tiling.channel])

    def _prepare_out(self, shape: Shape, dtype: dtypes.DType) -> None:
        if self.out is None:
            self.out = np.empty(shape, dtype)
        elif tuple(self.out.shape) != shape:
            raise ValueError(f"out has shape {self.out.shape}; the result has shape {shape}")


def is_shared(x: Any, out: Any) -> bool:
    return isinstance(x, np.ndarray) and isinstance(out, np.ndarray) and np.may_share_memory(x, out)
