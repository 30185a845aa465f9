"""Cuts patches from planes with short rows, straight from the image: masks stand in for the padding."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from stridewise._cpu.patches.lines import ImageAxis, moved_by
from stridewise._cpu.patches.nest import TASK_BYTES, Loop, nest, tile_bounds, tiled
from stridewise._cpu.patches.sweeps import LONGEST_LINE, LinePiece, has_masked_loads, unweave
from stridewise._jit import (
    Const,
    DType,
    Int,
    Operand,
    Pointer,
    Step,
    Tasks,
    Value,
    Work,
    branch,
    constant,
    fitting_lanes,
    kernel,
    minimum,
    select,
    splat,
    target,
    unsigned,
)
from stridewise._jit.barrier import anchored

MOST_STRIDE, MOST_PLACES = 2, 8  # along a row


class _Row(NamedTuple):
    """Of patches. Each place in the window's row has a line of them, in a plane of its own."""

    length: Any
    pitch: Any  # in bytes, to the next place
    vectors: Any
    stride: Any
    places: Any
    dilation: Any


@kernel
def copy_short_rows(
    tasks: Tasks,
    x: Pointer,
    y: Pointer,
    loops: list[Loop],
    axes: list[ImageAxis],
    row: _Row,
    fill: Value | None,
    *,
    along: int,
    dtype: DType,
    lanes: int,
) -> None:
    """The rows run `along` that one of the `axes`. A `fill` of None is zero."""
    size, axis = dtype.itemsize, axes[along]
    padding = constant(0, dtype, lanes) if fill is None else splat(fill.wrap(dtype), lanes)
    firsts = [number * lanes for number in range(row.vectors - 1)] + [row.length - lanes]

    def lines(source: Pointer, first: Int) -> list[Value]:
        @functools.cache
        def phases(shift: int) -> list[Value]:
            start, vectors = axis.start - axis.first + (first + shift) * row.stride, []
            for number in range(row.stride):
                piece = LinePiece(start + number * lanes, lanes, axis.held, size)
                values = (source + piece.at * size).load_masked(dtype, piece.mask)
                vectors.append(values if fill is None else select(piece.mask, values, padding))
            return unweave(vectors)

        offsets = [divmod(place * row.dilation, row.stride) for place in range(row.places)]
        return [phases(shift)[phase] for shift, phase in offsets]

    for task in tasks:
        for indices in nest(tile_bounds(task, loops)):
            source, into, starts = moved_by(x, y, axes, zip(loops, indices))
            exists: Value | bool = True
            for number, (each, position) in enumerate(zip(axes, starts)):
                if number != along:
                    offset, found = each.locate(position)
                    source, exists = source + offset, found & exists
            for real in branch(exists):
                made = [
                    lines(anchored(source), first) if real else [padding] * row.places for first in firsts
                ]
                for place in range(row.places):
                    line = anchored(into + place * row.pitch)
                    for first, values in zip(firsts, made):
                        (line + first * size).store(values[place])


def by_short_rows(
    x: Operand, y: Operand, loops: list[Loop], axes: list[ImageAxis], fill: bytes
) -> Step | None:
    """Applies if the innermost loop runs along a short row of the grid, and of the image."""
    *outer, line = loops
    size = y.dtype.itemsize
    if line.axis is None or line.window or size not in (1, 2, 4, 8) or not has_masked_loads(unsigned(size)):
        return None
    axis, window = axes[line.axis], next((each for each in outer if each.axis == line.axis), None)
    if window is None or axis.edge != "constant" or axis.inflate != Const(1):
        return None
    if (axis.stride, line.patches) != (size, size) or line.image > MOST_STRIDE or window.length > MOST_PLACES:
        return None
    widest = target().vector_bytes // size
    if not 4 <= line.length <= 2 * line.image * widest:  # longer ones are copied as fast by lines or bricks
        return None
    if abs(axis.start) + axis.length + window.length * window.image >= LONGEST_LINE:
        return None
    lanes = fitting_lanes(line.length, widest)
    shape = -(-line.length // lanes), line.image, window.length, window.image
    row = _Row(line.length, window.patches, *(Const(int(each)) for each in shape))
    outer = [each for each in outer if each is not window] or [Loop(1, 0, 0)]
    outer = tiled(outer, [1] * len(outer), (math.prod, TASK_BYTES // (line.length * window.length * size)))
    return copy_short_rows(
        Work(math.prod(each.pieces for each in outer), y.nbytes + minimum(x.nbytes, y.nbytes)),
        x,
        y,
        [each.argument() for each in outer],
        axes,
        row,
        int.from_bytes(fill, "little", signed=True) if any(fill) else None,
        along=line.axis,
        dtype=unsigned(size),
        lanes=lanes,
    )
