"""From images of any sizes to one normalized batch.

An axis goes by a letter: N counts images, T the frames of a clip, H rows, W columns and C channels. In the
result, h and w count the rows and columns of a grid of patches, and H and W lie within a patch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from stridewise._geometry.dtypes import DType, accumulator, native
from stridewise._geometry.framing import Framing, Record, record_of, records_of
from stridewise._geometry.spec import Region, Shape, Spec, spec, whole_region
from stridewise._jit import minimum
from stridewise._problems.base import Gradient, Problem
from stridewise._problems.labels import ResizeLabels
from stridewise._problems.resize import Pass, Resize

SOURCE, TARGET = "NTHWC", "NThwHWC"  # the orders in which kernels take the axes
ROWS, COLUMNS = 2, 3  # in SOURCE


def order_of(letters: str, wanted: str) -> tuple[int, ...]:
    return tuple(map(letters.index, wanted))


class Resizer(Protocol):
    """Hashable and picklable. A peer's arithmetic and order of passes may change with the lengths."""

    @property
    def dtype(self) -> DType: ...

    def __hash__(self) -> int: ...

    def __call__(self, shape: Shape, size: Shape) -> Resize | ResizeLabels:
        """For an array with the axes SOURCE. It keeps the dtype, and has passes on ROWS and on COLUMNS."""


def resize_for(resizer: Resizer, record: Record, outer: Shape, channels: int) -> Resize | ResizeLabels:
    """From the boxes of `outer` images and frames to what their crops keep."""
    sides = {ROWS: record.rows, COLUMNS: record.columns}
    shape = (*outer, record.rows.length, record.columns.length, channels)
    whole = resizer(shape, (record.rows.size, record.columns.size))
    passes = [Pass(axis, taps.crop(sides[axis].first, sides[axis].kept)) for axis, taps in whole.passes]
    return replace(whole, passes=tuple(passes))


class Colours(NamedTuple):
    """Channel k of the result is `v * gains[k] + biases[k]`, in `sums`, fused where the machine can.

    `v` is channel k of the resized image, counted from the last if it is reversed, or its only channel. In
    the padding, `v` is `fills[k]`, whose bytes those are; with no fills the result is 0 there. With no `sums`
    the result is `v` itself.
    """

    reverses: bool
    gains: tuple[float, ...]
    biases: tuple[float, ...]
    fills: tuple[bytes, ...] | None
    sums: DType | None
    dtype: DType

    def table(self, source: DType) -> np.ndarray[Any, Any]:
        """For each channel: the fill, the bias of the fill, the gain and the bias."""
        table = np.zeros((len(self.gains), 4), native(source) if self.sums is None else self.sums)
        table[:, 2], table[:, 3] = self.gains, self.biases
        if self.fills is not None:
            table[:, 0], table[:, 1] = np.frombuffer(b"".join(self.fills), source), self.biases
        return table


class Batch(NamedTuple):
    """All of a call but where its images are, and each one's own geometry."""

    resizer: Resizer
    framing: Framing
    colours: Colours
    source: str  # the letters of SOURCE, in the order of each input's axes
    target: str  # those of TARGET, in the order of the result's
    patch: Shape | None
    count: int = 0  # type: ignore[assignment]
    frames: int = 1
    canvas: Shape = (0, 0)  # the height and width of each image of the result

    @property
    def shape(self) -> Shape:
        """With the axes `target`."""
        (height, width), patch = self.canvas, self.patch
        grid = (height // patch[0], width // patch[1], *patch) if patch else (1, 1, height, width)
        lengths = (self.count, self.frames, *grid, len(self.colours.gains))
        return tuple([lengths[axis] for axis in order_of(TARGET, self.target)])


class Image(NamedTuple):
    """Where one input lies. Strides count bytes."""

    height: Any
    width: Any
    channels: Any
    frames: Any
    count: Any
    address: Any
    row_table: Any  # the address of a list of the rows' addresses, which then add to `address`; or 0
    row_stride: Any
    column_stride: Any
    channel_stride: Any
    frame_stride: Any
    image_stride: Any

    @staticmethod
    def of(letters: str, shape: Shape, strides: Shape, address: int) -> Image:
        order = order_of(letters, "HWCTN")
        return Image._make([*[shape[a] for a in order], address, 0, *[strides[a] for a in order]])

    def at(self, row: int, count: int) -> Image:
        """The `count` images that go with this row of the records. A lone image goes with every row."""
        return self._replace(
            address=self.address + minimum(row, self.count - 1) * self.image_stride, count=count
        )


@dataclass(frozen=True)
class Preprocess(Problem):
    """Cut, resize, crop, flip, pad, normalize and store each image, one after another.

    The inputs are `images`, and then an array for each name in `data`, with a row for each image. `images` is
    one stack, or a list of stacks of one. A lone image serves every row of the data.
    """

    family = "preprocess"
    batch: Batch
    images: tuple[Spec, ...]
    data: tuple[tuple[str, Spec], ...] = ()
    first: int = 0  # the row of the data that goes with the first image

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (*self.images, *[array for _, array in self.data])

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return (spec(self.batch.shape, self.batch.colours.dtype),)

    @property
    def _is_stack(self) -> bool:
        return len(self.images) == 1 and self.images[0].shape[0] == self.batch.count

    @property
    def sources(self) -> tuple[int | None, ...]:
        cut = {"N": 0} if self._is_stack else {}
        cut |= {"T": self.batch.source.index("T")} if len(self.images) == 1 else {}
        return tuple(map(cut.get, self.batch.target))

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        needs, batch = [whole_region(x.shape) for x in self.inputs], self.batch
        if len(self.images) > 1:
            return self, tuple(needs)
        parts = {"T": region[batch.target.index("T")]} | ({"N": region[0]} if self._is_stack else {})
        needs[0] = tuple(map(parts.get, batch.source, needs[0]))
        needs[1:] = [(region[0], *need[1:]) for need in needs[1:]]
        image, *data = [
            spec(tuple([part.stop - part.start for part in need]), x.dtype)
            for need, x in zip(needs, self.inputs)
        ]
        batch = batch._replace(
            count=region[0].stop - region[0].start, frames=parts["T"].stop - parts["T"].start
        )
        return Preprocess(batch, (image,), tuple(zip(dict(self.data), data))), tuple(needs)

    def lengths(self, place: int) -> Shape:
        """Of an input, along SOURCE."""
        return tuple([self.images[place].shape[axis] for axis in order_of(self.batch.source, SOURCE)])

    def record(self, place: int) -> Record:
        """Of all the images of an input, if there is no data."""
        return record_of(self.batch.framing, place, self.lengths(place)[ROWS : COLUMNS + 1], {})

    def records(self, values: Sequence[Any]) -> Any:
        """A table of them, given the data as NumPy arrays: a row for each image, or one for all."""
        shapes = np.array([self.lengths(n)[ROWS : COLUMNS + 1] for n in range(len(self.images))], np.int64)
        rows = slice(self.first, self.first + self.batch.count)
        data: Mapping[str, Any] = {name: array[rows] for (name, _), array in zip(self.data, values)}
        return records_of(self.batch.framing, shapes, data, self.batch.count if data else len(shapes))

    @property
    def differentiable_inputs(self) -> tuple[int, ...]:
        return tuple(range(len(self.images))) if self.batch.resizer.dtype.kind not in "iub" else ()

    def _images_of(self, xp: Any, dy: Any, place: int) -> Any:
        """Undoes the store and the colours for one input. It gives the axes SOURCE."""
        batch, colours = self.batch, self.batch.colours
        dy = dy.reshape(-1, *batch.shape[1:])
        dy = dy if len(self.images) == 1 else dy[place : place + 1]
        dy = xp.moveaxis(dy, order_of(batch.target, "NThHwWC"), tuple(range(len(TARGET))))
        dy = dy.reshape(dy.shape[0], batch.frames, *batch.canvas, len(colours.gains))
        planes = [dy[..., at] * gain for at, gain in enumerate(colours.gains)]
        dy = xp.stack(planes[:: -1 if colours.reverses else 1], -1)
        return dy.sum(-1)[..., None] if self.lengths(place)[-1] == 1 else dy

    def gradient(self, place: int = 0) -> Gradient:
        batch, lengths = self.batch, self.lengths(place)
        if self.data:
            channels, dtype, count = lengths[-1], batch.resizer.dtype, batch.count // len(self.images)
            plain = Colours(False, (1.0,) * channels, (0.0,) * channels, None, accumulator(dtype), dtype)
            moves = batch._replace(colours=plain, target=TARGET, patch=None, count=count)
            alone = Preprocess(moves, (self.images[place],), self.data, self.first + place)
            gradient = Gradient(PreprocessGradient(alone), tuple(range(len(self.images), len(self.inputs))))
            if alone == self:
                return gradient
            return gradient._replace(prepare=lambda xp, dy: self._images_of(xp, dy, place)[:, :, None, None])
        record, axes = self.record(place), order_of(batch.source, SOURCE)
        resize = resize_for(batch.resizer, record, lengths[:ROWS], lengths[-1])
        passes = tuple([Pass(axes[axis], taps) for axis, taps in resize.passes])

        def to_resized(xp: Any, dy: Any) -> Any:
            kept = _kept(xp, self._images_of(xp, dy, place), batch, record)
            return xp.moveaxis(kept, tuple(range(len(SOURCE))), axes)

        own = replace(resize, x=self.images[place], passes=passes)
        return Gradient(own.gradient().problem, prepare=to_resized)  # type: ignore[union-attr]


def _kept(xp: Any, images: Any, batch: Batch, record: Record) -> Any:
    """Undoes the padding and the flip."""
    top, left = [side.place(n, batch.framing.centres) for side, n in zip(record, batch.canvas)]
    kept = images[:, :, top : top + record.rows.kept, left : left + record.columns.kept]
    return xp.flip(kept, (COLUMNS,)) if record.flip else kept


@dataclass(frozen=True)
class PreprocessGradient(Problem):
    """The transpose of a Preprocess with data, which has one input of images and keeps their colours."""

    family = "preprocess"
    forward: Preprocess

    @property
    def inputs(self) -> tuple[Spec, ...]:
        return (*self.forward.outputs, *self.forward.inputs[1:])

    @property
    def outputs(self) -> tuple[Spec, ...]:
        return self.forward.images

    @property
    def sources(self) -> tuple[int | None, ...]:
        return (None,) * len(SOURCE)

    def restrict(self, region: Region) -> tuple[Problem, tuple[Region, ...]]:
        return self, tuple([whole_region(x.shape) for x in self.inputs])

    def gradient(self, place: int = 0) -> Gradient:
        return Gradient(self.forward, tuple(range(1, len(self.inputs))))

    def add_up(self, xp: Any, run: Callable[[Problem, Any], Any], dy: Any, dx: Any, records: Any) -> None:
        """Write `dx`: each box's gradient, in order. `run(problem, x)` runs a resize on arrays of `xp`."""
        batch, (count, frames, _, _, channels) = self.forward.batch, self.forward.lengths(0)
        dx, sums = (
            xp.moveaxis(dx, order_of(batch.source, SOURCE), tuple(range(len(SOURCE)))),
            batch.colours.sums,
        )
        total = xp.zeros_like(dx, dtype=getattr(xp, str(sums)))
        for number, record in enumerate(map(Record.of, records.tolist())):
            resize: Any = resize_for(batch.resizer, record, (1, frames), channels).gradient()
            kept = _kept(xp, dy[number : number + 1, :, 0, 0], batch, record)
            rows, columns = [slice(side.start, side.start + side.length) for side in record[:2]]
            total[number % count, :, rows, columns] += run(replace(resize.problem, dtype=sums), kept)[0]
        dx[...] = total
