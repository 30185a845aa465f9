"""The steps for the images of one record. Lengths and strides may be Symbols, and leave no branch here."""

from __future__ import annotations

from typing import Any, NamedTuple

from stridewise import _cpu
from stridewise._cpu.preprocess.kernel import MARGIN, Memory, Pitches, Source, preprocess
from stridewise._cpu.preprocess.passes import BLOCK, GROUP, TILE, Axis, strip_rows, words_bytes
from stridewise._cpu.preprocess.store import FEW_CHANNELS, Form, Store
from stridewise._cpu.resize.axes import scales_of
from stridewise._cpu.resize.chain import slab_pitch
from stridewise._cpu.resize.schedule import sums_in
from stridewise._cpu.resize.sums import Sum
from stridewise._geometry.framing import Record
from stridewise._geometry.spec import Shape, dense_strides, spec
from stridewise._geometry.taps import same_taps
from stridewise._jit import (
    CACHE_LINE,
    Buffer,
    Const,
    Operand,
    Scratch,
    Step,
    Work,
    clamp,
    fitting_lanes,
    i32,
    maximum,
    minimum,
    target,
)
from stridewise._problems.preprocess import COLUMNS, ROWS, Batch, Image, Resizer, resize_for
from stridewise._problems.resize import Arithmetic, Pass, Resize

_WIDEST = 2**15  # a strip of a wider box could take far more memory than the image
_TASK_COST = 1 << 20


class Target(NamedTuple):
    """Where the first image goes, and how. All but `form` may be Symbols."""

    form: Form
    y: Operand  # with the axes TARGET
    centres: int
    reverses: int
    colours: Buffer
    is_large: int


def form_of(batch: Batch, strides: Shape) -> Form:
    """For a result with these strides along TARGET."""
    own, colours = batch.resizer.dtype, batch.colours
    size, channels = colours.dtype.itemsize, len(colours.gains)
    packed = channels if 1 < channels <= FEW_CHANNELS and strides[-2:] == (size * channels, size) else 0
    lanes = CACHE_LINE // (own if colours.sums is None else colours.sums).itemsize
    lanes = (
        min(lanes, target().lanes(own))
        if not packed
        else target().lanes(own if colours.sums is None else colours.sums)
    )
    lanes = fitting_lanes(batch.patch[1], lanes) if batch.patch else lanes
    return Form(own, colours.sums, colours.dtype, lanes, packed, bool(packed) or strides[-2] == size)


def steps_for(
    resizer: Resizer, image: Image, slot: int, record: Record, to: Target, spare: int
) -> list[Step]:
    """`image` lies in the call's array `slot`. Temporary memory has the slot `spare`."""
    outer = image.count, image.frames
    resize = resize_for(resizer, record, outer, image.channels)
    x, row_table = _box(image, slot, record, resizer)
    if isinstance(resize, Resize) and record.columns.length <= _WIDEST:
        return [_step(resize, x, row_table, record, to)]
    # What this kernel lacks is done beforehand, by the kernels of `resize`.
    steps, used = [], 0
    if image.row_table:
        copy = Operand.made(spare, x.shape, dense_strides(x.shape, x.dtype.itemsize), x.dtype)
        steps, x, used = [_copy(x, row_table, copy, to)], copy, copy.nbytes
    shape = resize.outputs[0].shape
    resized = Operand(spare, used, shape, dense_strides(shape, x.dtype.itemsize), x.dtype, (0, 0))
    resized, record = resized.alone(), record.resized()
    steps += [*_cpu.lower(resize, (x, resized)), _step(_same(resized), resized, 0, record, to)]
    return [step._replace(temporary=(spare, used + resized.nbytes)) for step in steps]


def _box(image: Image, slot: int, record: Record, resizer: Resizer) -> tuple[Operand, int]:
    rows, columns, _ = record
    shape = image.count, image.frames, rows.length, columns.length, image.channels
    strides = (
        image.image_stride,
        image.frame_stride,
        image.row_stride,
        image.column_stride,
        image.channel_stride,
    )
    offset = image.address + rows.start * image.row_stride + columns.start * image.column_stride
    has_table, extent = minimum(image.row_table, 1), (0, 0)
    if target().checked:
        reaches = [(length - 1) * stride for length, stride in zip(shape, strides)]
        low, high = (offset + sum([pick(reach, 0) for reach in reaches]) for pick in (minimum, maximum))
        extent = low, high + resizer.dtype.itemsize + has_table * 2**50
    return Operand(
        slot, offset, shape, strides, resizer.dtype, extent
    ), image.row_table + 8 * rows.start * has_table


def _same(x: Operand) -> Resize:
    passes = tuple([Pass(axis, same_taps(x.shape[axis], "float32")) for axis in (COLUMNS, ROWS)])
    return Resize(spec(x.shape, x.dtype), passes, Arithmetic("copy", "float32"), x.dtype)


def _copy(x: Operand, row_table: int, copy: Operand, to: Target) -> Step:
    """Into a dense array."""
    count, frames, height, width, channels = x.shape
    y = copy.strided(
        (count, frames, 1, 1, height, width, channels), (*copy.strides[:2], 0, 0, *copy.strides[2:])
    )
    form = Form(x.dtype, None, x.dtype, target().lanes(x.dtype), 0, False)
    record = Record.of([0, height, height, 0, height, 0, height, 0, width, width, 0, width, 0, width, 0])
    return _step(_same(x), x, row_table, record, Target(form, y, 0, 0, to.colours, 0))


def _step(resize: Resize, x: Operand, row_table: int, record: Record, to: Target) -> Step:
    copies = resize.arithmetic.kind == "copy"
    rows_first = not copies and resize.passes[0].axis == ROWS
    first, second = (sum if sum.result == i32 else sum.paired for sum in sums_in(resize, x.dtype, x.dtype))
    tables = {axis: taps.table() for axis, taps in resize.passes}
    axes = {
        axis: Axis(x.shape[axis], table.outputs, table.width, scale, *table[:2])
        for (axis, table), scale in zip(tables.items(), scales_of(resize, tables.values()))
    }
    rows, columns, (count, frames, _, _, channels) = axes[ROWS], axes[COLUMNS], x.shape
    _, _, grid_rows, grid_columns, *patch, results = to.y.shape
    canvas = height, width = grid_rows * patch[0], grid_columns * patch[1]
    place = [side.place(length, to.centres) for side, length in zip(record, canvas)]
    planes = to.reverses * (channels - 1), minimum(channels - 1, 1) * (1 - 2 * to.reverses)
    store = Store(
        Const(to.form), to.y, to.y.strides, canvas, patch, place, results, planes, to.colours, to.is_large
    )
    read = minimum(rows.inputs + 2, rows.outputs * rows.width)
    source = _source(x, row_table)
    memory, pitches = _memory((first, second), rows_first, rows, columns, source, read)
    cost = (
        4 * read * columns.inputs * channels * x.dtype.itemsize
        + 2 * height * width * results * to.y.dtype.itemsize
    )
    band_rows = (height * _TASK_COST // cost // strip_rows() + 1) * strip_rows()
    work = Work(count * frames * ((height + band_rows - 1) // band_rows), count * frames * cost)
    given = source, rows, columns, record.flip, store, band_rows, memory, pitches
    return preprocess(work, *given, sums=(first, second), rows_first=rows_first)


def _widest_pixel(channels: int) -> int:
    """The most elements from one column to the next that are read in place, gaps and all."""
    return maximum(2 * channels, 4)


def _source(x: Operand, row_table: int) -> Source:
    (_, frames, _, _, channels), size = x.shape, x.dtype.itemsize
    pixel, step = map(abs, x.strides[3:])
    is_packed = clamp(pixel - step * (channels - 1), 0, 1)
    together = 1 + is_packed * (channels - 1)
    is_sparse = maximum(pixel - _widest_pixel(together) * size, 1 - pixel)
    is_odd = pixel % size + step % size * (together - 1) if size > 1 else 0
    return Source(
        x, row_table, x.strides, channels, frames, together, clamp(maximum(is_sparse, is_odd), 0, 1)
    )


def _memory(
    sums: tuple[Sum, Sum], rows_first: bool, rows: Axis, columns: Axis, source: Source, read: int
) -> tuple[Memory, Pitches]:
    """`read` is at least the rows that are listed."""
    (down, along), strip, channels = sums if rows_first else sums[::-1], strip_rows(), source.channels
    pixel, copied = (
        _widest_pixel(channels),
        minimum(strip + source.is_scattered * columns.inputs, columns.inputs),
    )
    plane = (columns.outputs * along.result.itemsize + BLOCK - 1) // BLOCK * BLOCK
    planes = slab_pitch(maximum(channels * plane, strip * along.result.itemsize))
    slots: Any = minimum(strip, rows.outputs) if rows_first else minimum(strip + rows.width - 1, read)
    if rows_first:
        blended = slab_pitch((columns.inputs * pixel + strip) * down.result.itemsize)
        blended_bytes = slots * blended
    else:
        blended = planes // along.result.itemsize * down.result.itemsize
        blended_bytes = blended + 2 * MARGIN
    reach = minimum(TILE * (columns.inputs // columns.outputs + 1) + 2 * columns.width + 4, columns.inputs)
    turned = (reach + 2 * along.depth) * pixel * along.source.itemsize + 3 * BLOCK
    sizes = Memory(
        places=8 * rows.outputs,
        inputs=8 * (read + strip),
        copy=(read * copied * channels + strip) * sums[0].source.itemsize,
        held=8 * (read + strip),
        planes=slots * planes + 2 * MARGIN,
        blended=blended_bytes,
        listed=8 * strip,
        row_words=words_bytes(down, rows.width),
        column_words=columns.outputs * words_bytes(along, columns.width),
        columns=turned * strip,
        outputs=GROUP * TILE * strip * along.result.itemsize,
    )
    return Memory._make(map(Scratch, sizes)), Pitches(plane, planes, slots, blended)
