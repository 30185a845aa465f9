"""Which elements of an image each pooled element draws on, and how an index names one of them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stridewise._geometry.bins import Bins
from stridewise._geometry.dtypes import DType
from stridewise._geometry.layout import Blocks
from stridewise._geometry.spec import Region, Shape, dense_strides, region_shape
from stridewise._geometry.window import Window
from stridewise._jit import maximum, minimum, pinned

MAX_PLACES = 2**31  # in a window whose places are numbered
LONGEST_NARROW = 16  # taps along one axis


class Anchor(NamedTuple):
    """Where a restriction lies along one axis of the whole problem."""

    whole: Window
    first: int = 0  # its first output
    origin: int = 0  # and its first position


class Pooling(NamedTuple):
    """Every window holds at least one element of the image."""

    shape: Shape  # of the image: the input of the forward pass
    axes: tuple[int, ...]  # the spatial axes in scan order, slowest first
    windows: tuple[Window | Bins, ...]  # one for each of `axes`, all of one type
    blocks: Blocks | None = None  # set if there are unused lanes, whose indices mean nothing
    anchors: tuple[Anchor, ...] | None = None  # set in a restriction of long windows

    @property
    def pooled(self) -> Shape:
        shape = list(self.shape)
        for axis, window in zip(self.axes, self.windows):
            shape[axis] = window.outputs
        return tuple(shape)

    @property
    def adaptive(self) -> bool:
        return isinstance(self.windows[0], Bins)

    @property
    def places(self) -> int:
        return math.prod(window.size for window in self.windows)

    @property
    def readers(self) -> int:
        """The most windows that hold one element."""
        return math.prod(window.readers for window in self.windows)

    @property
    def _anchors(self) -> tuple[Anchor, ...] | None:
        windows = [window for window in self.windows if isinstance(window, Window)]
        if self.anchors or all(window.size <= LONGEST_NARROW for window in windows):
            return self.anchors
        return tuple(map(Anchor, windows))

    @property
    def wide(self) -> tuple[Anchor, ...] | None:
        """An anchor for each axis, if the whole problem's windows are long and overlap much.

        Such windows are reduced one axis at a time, so their sums have an order of their own. Strides that
        leap far through the padding are left out, since that way costs the padding too.
        """
        wholes = [anchor.whole for anchor in self._anchors or ()]
        is_wide = any(
            minimum(w.size, w.length) > LONGEST_NARROW and minimum(w.readers, w.outputs) > 2 for w in wholes
        )
        stays_near = all((w.outputs - 1) * w.stride <= 4 * maximum(w.length, w.outputs) for w in wholes)
        return self._anchors if is_wide and stays_near else None

    def restrict(self, outputs: Region) -> tuple[Pooling, Region]:
        """The pooling that gives this box of the pooled array, and the box of the image that it reads."""
        reads, windows = list(outputs), []
        for axis, window in zip(self.axes, self.windows):
            part, reads[axis] = window.restrict(outputs[axis])
            windows.append(part)
        return self._within(tuple(reads), outputs, tuple(windows)), tuple(reads)

    def around(self, box: Region) -> tuple[Pooling, Region, Region]:
        """The pooling of the windows that reach a box of the image, with their box of the pooled array.

        Last comes its own box of the image, which holds both `box` and all that those windows read.
        """
        outputs, hull = list(box), list(box)
        windows: list[Window | Bins] = []
        for axis, window in zip(self.axes, self.windows):
            reaching = window.reaching(box[axis])
            first = min(reaching.start, window.outputs - 1)  # a box in a gap still takes one window
            outputs[axis] = slice(first, max(reaching.stop, first + 1))
            part, reads = window.restrict(outputs[axis])
            low, high = min(reads.start, box[axis].start), max(reads.stop, box[axis].stop)
            hull[axis] = slice(low, high)
            if isinstance(part, Bins):
                windows.append(part._replace(length=high - low, origin=part.origin + low - reads.start))
            else:
                before, after = part.before + low - reads.start, part.after + reads.stop - high
                windows.append(part._replace(length=high - low, before=before, after=after))
        return self._within(tuple(hull), tuple(outputs), tuple(windows)), tuple(outputs), tuple(hull)

    def uncut(self, box: Region) -> tuple[Pooling, Region, Region]:
        """The pooling of a box widened to all of each spatial axis, with its boxes of the image and of the
        pooled array."""
        image, outputs = list(box), list(box)
        for axis, window in zip(self.axes, self.windows):
            image[axis], outputs[axis] = slice(0, window.length), slice(0, window.outputs)
        return self._within(tuple(image), tuple(outputs), self.windows), tuple(image), tuple(outputs)

    def _within(self, box: Region, outputs: Region, windows: tuple[Window | Bins, ...]) -> Pooling:
        """The pooling of a box of the image by these windows."""
        blocks = self.blocks
        if blocks:
            held = blocks.channels - box[blocks.axis].start * blocks.block
            reaches_end = box[blocks.axis].stop == self.shape[blocks.axis]
            blocks = blocks._replace(channels=held) if reaches_end else None
        anchors = self._anchors and tuple(
            Anchor(whole, first + outputs[axis].start, origin + box[axis].start)
            for axis, (whole, first, origin) in zip(self.axes, self._anchors)
        )
        return Pooling(region_shape(box), self.axes, windows, blocks, anchors)


class Encoding(NamedTuple):
    """How an index names an element: by its place in the window, in scan order, or else by its position.

    The index of a position is `offset + sum(position[axis] * steps[axis])`, over all axes of the image.
    """

    dtype: DType
    limit: int  # every index is below it
    steps: Shape | None = None  # None: a place in the window
    offset: int = 0  # not 0 only in a restriction
    repeats_edge: bool = False  # a place in the padding names the nearest element, and the first place wins

    def shifted(self, box: Region) -> Encoding:
        """The same indices for positions counted from a box's corner."""
        if self.steps is None:
            return self
        return self._replace(offset=self.offset + sum(p.start * step for p, step in zip(box, self.steps)))


def window_encoding(pooling: Pooling) -> Encoding:
    is_large = pinned(minimum((pooling.places - 1) // 256, 1))  # a compiled graph holds for one dtype
    return Encoding(np.dtype(np.int32 if is_large else np.uint8), pooling.places)


def position_encoding(shape: Shape, axes: tuple[int, ...]) -> Encoding:
    """Flat positions among `axes`, slowest first."""
    lengths = tuple(shape[axis] for axis in axes)
    steps = dict(zip(axes, dense_strides(lengths, 1)))
    return Encoding(np.dtype(np.int64), math.prod(lengths), tuple(steps.get(a, 0) for a in range(len(shape))))
