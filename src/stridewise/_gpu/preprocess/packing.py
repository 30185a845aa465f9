"""On the host's threads: each image's entry and tables, in one buffer for the device.

The buffer has two counters, the Result, an Entry for each record, the table of colours, and the tables of
taps. The CPU's own builders make those, so both give the same weights.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry.framing import Record
from stridewise._geometry.spec import Shape
from stridewise._gpu.language.views import VECTOR_BYTES
from stridewise._gpu.resize import between_passes
from stridewise._jit import Pointer, Step, Tasks, Value, Work, clamp, i32, i64, kernel, when
from stridewise._jit.system import atomic_add, call
from stridewise._jit.targets import compile_lock
from stridewise._problems.preprocess import COLUMNS, ROWS, TARGET, Batch, Image, Resizer, order_of, resize_for
from stridewise._problems.records import RecordPlanner
from stridewise._problems.resize import Arithmetic, Resize
from stridewise._runtime.each import Rows
from stridewise._runtime.memory import array_at

HEADER = 16  # the bytes of the buffer that are used, and those needed between the passes
_RECORD_COST = 128 << 10
_FIRST_GUESS = 32 << 10  # of the bytes of a record's tables

Variant = Arithmetic | None  # None: a vote among labels


def is_one_step(variant: Variant) -> bool:
    """Whether each output is made straight from the image, with nothing kept between the passes."""
    return variant is None or variant.kind in ("copy", "truncated")


class Taps(NamedTuple):
    """One pass. The tables' places count bytes from the start of the buffer."""

    starts: Any
    weights: Any
    width: Any
    shift: Any
    inputs: Any
    outputs: Any
    stride: Any  # of the image, along this pass's axis


class Entry(NamedTuple):
    """The images of one record. The first pass covers `covered` inputs of the second, from `low`."""

    low: Any
    covered: Any
    between: Any  # where its results start in the scratch
    variant: Any
    rows_first: Any
    factor: Any  # a float
    x: Any
    image_stride: Any
    frame_stride: Any
    channel_stride: Any
    channels: Any
    top: Any  # of the image in the canvas
    left: Any
    flip: Any
    y: Any


class Result(NamedTuple):
    """What is the same for all records. It is stored once, after the header."""

    shape: Any  # along TARGET, with the images of one record
    strides: Any
    reverses: Any
    colours: Any


RESULT_WORDS = 2 * len(TARGET) + 2
ENTRY_WORDS = len(Entry._fields) + 2 * len(Taps._fields)
FIRST_ENTRY = HEADER + 8 * RESULT_WORDS


def _aligned(size: Any) -> Any:
    return (size + VECTOR_BYTES - 1) // VECTOR_BYTES * VECTOR_BYTES


@kernel
def _pack(
    tasks: Tasks,
    address: Value,
    room: Value,
    row: Value,
    entry: Entry,
    passes: list[Taps],
    sizes: list[Value],
) -> None:
    """`sizes` are the bytes of a weight, and those that the first pass gives each input of the second."""
    buffer, second = Pointer.at(address), passes[1]

    def placed(table: Pointer, size: Value) -> Value:
        place = atomic_add(buffer, _aligned(size))
        with when(place + size <= room):
            call("memcpy", buffer + place, table, size)
        return place

    ends = (
        second.starts.item(i32, 0).wrap(i64),
        second.starts.item(i32, second.outputs - 1).wrap(i64) + second.width,
    )
    low, high = (clamp(end, 0, second.inputs) for end in ends)
    between = atomic_add(buffer + 8, _aligned((high - low) * sizes[1]))
    words = [*entry._replace(low=low, covered=high - low, between=between)]
    for taps in passes:
        weights = placed(taps.weights, taps.outputs * taps.width * sizes[0])
        words += taps._replace(starts=placed(taps.starts, 4 * taps.outputs), weights=weights)
    for at, word in enumerate(words):
        (buffer + FIRST_ENTRY + 8 * (row * ENTRY_WORDS + at)).store(word)


class Packer:
    def __init__(self, resizer: Resizer, on_growth: Callable[[int], None]) -> None:
        self.variants: tuple[Variant, ...] = ()  # that the entries so far have named
        self._resizer, self._guess = resizer, _FIRST_GUESS
        self._planner = RecordPlanner(self._plan, on_growth)

    def _plan(self, row: int, image: Image, record: Record, *shared: int) -> list[Step]:
        buffer, room, y, y_stride, together, centres, *canvas = shared
        image, (rows, columns, flip) = image.at(row, together), record
        resize = resize_for(self._resizer, record, (together, image.frames), image.channels)
        tables, variant, factor, shifts = [taps.table() for _, taps in resize.passes], None, 1.0, [0, 0]
        if isinstance(resize, Resize):
            factor, shifts = resize.arithmetic.factor, resize.arithmetic.shifts([own.bits for own in tables])
            # What follows the size is in the entry, so that it makes no other kernel.
            variant = resize.arithmetic._replace(factor=1.0 if factor == 1 else 0.0, fraction=0)
        with compile_lock:
            self.variants += (variant,) * (variant not in self.variants)
        strides = {ROWS: image.row_stride, COLUMNS: image.column_stride}
        passes = [
            Taps(
                table.starts_buffer,
                table.weights_buffer,
                table.width,
                shift,
                taps.inputs,
                taps.outputs,
                strides[axis],
            )
            for (axis, taps), table, shift in zip(resize.passes, tables, shifts)
        ]
        entry = Entry(
            low=0,
            covered=0,
            between=0,
            variant=self.variants.index(variant),
            rows_first=int(resize.passes[0].axis == ROWS),
            factor=1.0 * factor,
            x=image.address + rows.start * image.row_stride + columns.start * image.column_stride,
            image_stride=image.image_stride,
            frame_stride=image.frame_stride,
            channel_stride=image.channel_stride,
            channels=image.channels,
            top=rows.place(canvas[0], centres),
            left=columns.place(canvas[1], centres),
            flip=flip,
            y=y + row * y_stride,
        )
        size = between_passes(variant, resize.x.dtype).itemsize if variant and not is_one_step(variant) else 0
        planes = together * image.frames * image.channels
        sizes = [tables[0].dtype.itemsize, planes * passes[0].outputs * size]
        return [_pack(Work(1, 0), buffer, room, row, entry, passes, sizes)]

    def pack(
        self,
        batch: Batch,
        images: Rows,
        records: Rows,
        y: int,
        strides: Shape,
        allocate: Callable[[int], Any],
    ) -> tuple[Any, int]:
        """What is used of a tensor of bytes from `allocate`, and the bytes of scratch that it needs."""
        self._planner.complete(len(batch.colours.gains), [0, 0, 0, 0, 1, 0, 1, 1])
        order, count, lengths = order_of(batch.target, TARGET), len(records), batch.shape
        shape = [batch.count // count, *[lengths[axis] for axis in order[1:]]]
        colours = batch.colours.table(batch.resizer.dtype).view(np.uint8).ravel()
        place = _aligned(FIRST_ENTRY + 8 * ENTRY_WORDS * count)
        start = _aligned(place + colours.size)
        used = start + count * self._guess
        while True:
            room, tensor = used, allocate(used)
            host = array_at(tensor.data_ptr(), (start,), (1,), colours.dtype)
            words = host[:FIRST_ENTRY].view(np.int64)
            words[:] = start, 0, *shape, *[strides[axis] for axis in order], batch.colours.reverses, place
            host[place : place + colours.size] = colours
            shared = tensor.data_ptr(), room, y, strides[0], shape[0], batch.framing.centres, *batch.canvas
            self._planner.run(images, records, shared, count * _RECORD_COST, count == 1, 0)
            used, between = words[:2].tolist()
            self._guess = max(2 * (used - start) // count, _FIRST_GUESS // 8)
            if used <= room:
                return tensor[:used], between
