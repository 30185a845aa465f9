"""A problem's axes beside its arrays' strides: all that the choice of a kernel looks at."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import NO_AXIS, Axis, merged
from stridewise._cpu.pool.windows import Unpooled, windows_of
from stridewise._geometry.pooling import Encoding, Pooling
from stridewise._geometry.spec import Region, dense_strides
from stridewise._jit import maximum, minimum

FEW_CHANNELS = 7  # more than this fill vectors by themselves
STRIDED_LANES = 8  # more streams than this would evict each other from one set of the cache
MOST_SHUFFLED = 8  # a longer stride needs too many shuffles for each vector


def axes_of(
    pooling: Pooling,
    arrays: Arrays,
    steps: dict[int, int],
    *,
    box: Region | None = None,
    count_padding: bool = False,
) -> list[Axis]:
    """Each axis of the arrays. Backward, the results are a `box` of the image."""
    pooled = {axis: windows_of(window, count_padding) for axis, window in zip(pooling.axes, pooling.windows)}
    axes = []
    for n, length in enumerate(pooling.shape):
        windows, greatest = pooled.get(n, (Unpooled(length, length), 0))
        results, shift = (box[n].stop - box[n].start, box[n].start) if box else (windows.outputs, 0)
        image, result, indices = [array.start.strides[n] if array else 0 for array in arrays]
        axes.append(Axis(windows, results, shift, image, result, indices, steps.get(n, 0), greatest < 2**30))
    return axes


def steps_of(pooling: Pooling, encoding: Encoding | None) -> dict[int, int]:
    """By axis. Without an encoding, the steps number a window's real taps in scan order."""
    if encoding and encoding.steps:
        return dict(enumerate(encoding.steps))
    digits = [w.size if encoding else minimum(w.size, maximum(w.length, 16)) for w in pooling.windows]
    steps = dense_strides(tuple(digits), 1)
    return {axis: step if step < 2**63 else step % 2**63 for axis, step in zip(pooling.axes, steps)}


def even_part(length: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `length`."""
    return -(-length // -(-length // maximum(most, 1)))


class Geometry(NamedTuple):
    arrays: Arrays
    batch: list[Axis]  # the unpooled axes, merged, with the image's fastest last
    spatial: list[Axis]  # in the order in which a window's taps nest
    row: Axis  # the last spatial axis of the arrays

    @staticmethod
    def of(arrays: Arrays, axes: Sequence[Axis], *, column_major: bool = False) -> Geometry:
        batch = merged(sorted((axis for axis in axes if not axis.is_pooled), key=lambda a: -abs(a.image)))
        spatial = [axis for axis in axes if axis.is_pooled] or [NO_AXIS]
        return Geometry(arrays, batch, spatial[::-1] if column_major else spatial, spatial[-1])

    @property
    def fastest(self) -> Axis:
        return self.batch[-1] if self.batch else NO_AXIS

    @property
    def sides(self) -> list[Axis]:
        """The spatial axes but the row."""
        return [axis for axis in self.spatial if axis is not self.row]

    @property
    def has_channels(self) -> bool:
        """Whether vectors can lie along an unpooled axis that is dense in the image."""
        return self.fastest.image == self.arrays.sizes[0] and self.fastest.results > FEW_CHANNELS

    @property
    def interleaved(self) -> int:
        """How many channels lie side by side in each pixel of a row that is dense in every array, else 0."""
        sizes = self.arrays.sizes
        count = self.fastest.results if self.fastest.strides == sizes else 1
        if self.row.strides != tuple([size * count for size in sizes]):
            return 0
        return int(count) if count <= FEW_CHANNELS else count  # a few are compiled in

    def beside(self, channels: int) -> tuple[list[Axis], Axis]:
        """The unpooled axes other than that of so many interleaved channels, and that axis."""
        return (self.batch[:-1], self.fastest) if channels > 1 else (self.batch, NO_AXIS)

    def along_batch(self, lanes: int) -> tuple[list[Axis], Axis, int]:
        """An unpooled axis for vectors of up to `lanes`: the others, that axis, and how many it can take."""
        channel = self.fastest
        if channel.image != self.arrays.sizes[0]:
            lanes = STRIDED_LANES
            channel = max(self.batch[::-1] or [channel], key=lambda axis: minimum(axis.results, lanes))
        return [axis for axis in self.batch if axis is not channel], channel, lanes

    def cost(self, loads: int) -> int:
        """For so many loads, in vectors, for each element of the pooled array."""
        return self.arrays.nbytes + self.arrays.pooled.start.nbytes * loads // 2

    @property
    def readers(self) -> int:
        """The most windows that hold one element."""
        return math.prod(axis.windows.most_readers for axis in self.spatial)

    @property
    def taps(self) -> int:
        """The most real taps in a window."""
        return math.prod(minimum(a.windows.size, a.windows.length) for a in self.spatial if a.is_pooled)
