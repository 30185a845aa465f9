"""`sw.resize` within a few blocks of memory, whichever of the source and the result is the large one.

| the source | the way |
|---|---|
| small, and the result too | one call |
| dense | each piece of the result reads the box that it needs |
| in chunks | swept, if it shrinks; else copied to a dense scratch file first |
| far larger than the result | one axis first, since a window on all would span many blocks |
| on a cluster, or with no room for scratch | Dask |
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

import stridewise as sw
from stridewise._images import blocks
from stridewise._images.blocks import Box, Lazy, Shape
from stridewise._images.geometry import Axis
from stridewise._images.job import Job
from stridewise._images.sweep import swept
from stridewise._images.views import joined
from stridewise._images.windows import Windows

_THICK = 0.5  # the share of a block that windows may span, on all axes together


class Filter(NamedTuple):
    method: Any = None  # None: by what the image holds
    like: str | None = None
    antialias: bool | None = None

    @property
    def picks(self) -> bool:
        """Whether it gives only values of the source."""
        return self.method.startswith(("nearest", "label"))

    def for_labels(self) -> Filter:
        return self if self.method.startswith("nearest") else Filter("label")


class Stretch(NamedTuple):
    """What becomes of one axis. Without a `factor`, the result covers just what the source does."""

    size: int
    factor: float | None = None  # outputs for each input, exactly
    is_centred: bool = False  # with a factor: the centres of the two meet, and not their starts
    scale: float | None = None  # as the user gave it, for a peer that works from that

    def step(self, length: int) -> float:
        return 1 / self.factor if self.factor else length / self.size

    def move(self, length: int) -> Axis:
        """Where the outputs lie among the inputs."""
        step = self.step(length)
        return Axis(step, origin=(length - 1 - (self.size - 1) * step if self.is_centred else step - 1) / 2)


def resized(data: Any, layout: str, stretches: dict[str, Stretch], how: Filter, job: Job, **more: Any) -> Any:
    if not stretches:
        return data
    options, extra = _options(layout, stretches, how) | more, _extra(data.shape, layout, stretches)
    sizes = [stretches[a].size if a in stretches else n for a, n in zip(layout, data.shape)]
    nbytes = math.prod(sizes) * data.dtype.itemsize
    if isinstance(data, np.ndarray) and blocks.fits(nbytes, 2):
        return sw.resize(_extended(data, extra), **options)
    source = blocks.as_lazy(data)
    is_direct = not blocks.is_dask(data) and source.access != "chunks" and job.client is None
    if not (is_direct or job.has_room(data.nbytes if blocks.is_dask(data) else min(nbytes, data.nbytes))):
        return sw.resize(_extended(blocks.as_dask(data), extra), **options)
    if blocks.is_dask(data) or (source.access == "chunks" and nbytes > data.nbytes):
        return resized(job.computed(data), layout, stretches, how, job, **more)

    windows = Windows(data.shape, data.dtype, extra, options)
    spans = [windows.reads(axis, slice(size // 2, size // 2 + 1)) for axis, size in enumerate(sizes)]
    reach = [span.stop - span.start - 1 for span in spans]
    block, share = _block(source, reach, (1, 2, 4, 8))
    steps = np.divide(data.shape, sizes)
    is_thick = share > _THICK and steps.max() >= 4
    if is_thick and source.access != "once" and len(stretches) > 1 and not how.picks and how.like is None:
        # The axis that shrinks most of those whose window is the fewest chunks.
        strong = np.flatnonzero(steps >= 4).tolist()
        letter = layout[min(strong, key=lambda axis: (reach[axis] // source.chunks[axis], -steps[axis]))]
        return _one_axis_first(data, layout, letter, stretches, how, job, more.get("dtype", data.dtype))
    if source.access == "once" or (source.access == "chunks" and not is_thick):
        return swept(source, windows, block, job)
    return _in_pieces(source, windows, _block(source, reach, (1, 2))[0], job)


def _block(source: Lazy, reach: list[int], counts: tuple[int, ...]) -> tuple[Shape, float]:
    """A block that is longest where windows are, and the share of it that they span.

    Its size is the first of `counts` times BLOCK_BYTES at which that share is small, or else the last.
    """
    for count in counts:
        most = count * blocks.BLOCK_BYTES / source.dtype.itemsize
        block = blocks.grown(source.chunks, source.shape, most, [max(far, 0.1) for far in reach])
        share = sum(far / n for far, n, length in zip(reach, block, source.shape) if n < length)
        if share <= _THICK / 2:
            break
    return block, share


def _one_axis_first(
    data: Any, layout: str, letter: str, stretches: dict[str, Stretch], how: Filter, job: Job, dtype: Any
) -> Any:
    """Through floats, so within rounding of the whole call. A vote or a peer's rounding can't be split."""
    rest = dict(stretches)
    thin = resized(
        data, layout, {letter: rest.pop(letter)}, how, job, dtype=np.promote_types(data.dtype, "f4")
    )
    return resized(thin, layout, rest, how, job, dtype=dtype)


def _in_pieces(source: Lazy, windows: Windows, block: Shape, job: Job) -> Any:
    """A piece is what about one block of the source gives. A small result is computed at once."""
    piece = tuple(max(n * size // length, 1) for n, size, length in zip(block, windows.shape, source.shape))

    def read(box: Box) -> Any:
        parts = list(blocks.pieces(box, piece))
        if len(parts) == 1:
            return windows.compute(box, source.read)
        values = np.empty(blocks.shape_of(box), windows.dtype)
        for part in parts:
            values[blocks.within(part, box)] = windows.compute(part, source.read)
        return values

    result = Lazy(read, windows.shape, windows.dtype, blocks.rows(windows.shape, -1), "dense")
    if not blocks.fits(result.nbytes, 2):
        return result
    whole = np.empty(result.shape, result.dtype)
    job.each_block(lambda box: whole.__setitem__(box, read(box)), whole, piece, "resizing")
    return whole


def _options(layout: str, stretches: dict[str, Stretch], how: Filter) -> dict[str, Any]:
    along, batch = [stretches[letter] for letter in layout if letter in stretches], iter("NBS")
    named = "".join(letter if letter in stretches or letter in "TC" else next(batch) for letter in layout)
    options = how._asdict() | {"layout": named}
    if how.like and all(stretch.scale for stretch in along):
        return options | {"scale": [stretch.scale for stretch in along]}
    if all(stretch.factor for stretch in along):
        options["factors"] = [stretch.factor for stretch in along]
        options["coords"] = "half_pixel_symmetric" if along[0].is_centred else None
    return options | {"size": [stretch.size for stretch in along]}


def _extra(shape: Shape, layout: str, stretches: dict[str, Stretch]) -> Shape:
    """How often each axis's last element is repeated: a length may be rounded up by only half an output."""
    extra = dict.fromkeys(layout, 0)
    for letter, (size, factor, is_centred, _) in stretches.items():
        if factor and not is_centred:
            extra[letter] = max(math.ceil((size - 0.5) / factor - shape[layout.index(letter)] - 1e-6), 0)
    return tuple(extra.values())


def _extended(data: Any, extra: Shape) -> Any:
    longer = data
    for axis in np.flatnonzero(extra).tolist():
        longer = joined([longer, *[longer[*[slice(None)] * axis, -1:]] * extra[axis]], axis)
    if not blocks.is_dask(data):
        return longer
    return longer.rechunk(tuple((*row[:-1], row[-1] + more) for row, more in zip(data.chunks, extra)))
