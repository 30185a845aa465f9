"""The check that each index names an element of its own window. It comes before anything is written."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from stridewise._cpu.pool.arrays import Arrays
from stridewise._cpu.pool.axes import dot, each_in
from stridewise._cpu.pool.walks import Codes, Walk, decode, load_codes
from stridewise._cpu.pool.windows import narrowed
from stridewise._jit import (
    Tasks,
    Value,
    Var,
    any_of,
    as_value,
    constant,
    cover,
    fail,
    i16,
    i32,
    i64,
    kernel,
    loop,
    maximum,
    minimum,
    pack_blocks,
    shuffle,
    split,
    u16,
    when,
)

SHORT_CODES = 2**14  # a window with fewer, of which at most a few rows are real, is checked in 16 bits


def _short_codes(indices: Value, found: Codes) -> Value:
    """They saturate, so one that is out of range stays so. An int64 does that half by half."""
    if indices.dtype.itemsize < 8:
        return found.codes.to(i16)
    halves = (indices.view(i64) - found.first.wrap(i64)).view(i32)
    if halves.lanes < 16:
        return halves.to(i16).view(i32).to(i16)
    order = np.arange(halves.lanes)  # as the packs leave it, which one shuffle then undoes
    for _ in range(2):
        low, high = split(halves, halves.lanes // 2)
        halves = pack_blocks(low, high, i16).view(i32)
        order = order.reshape(2, halves.lanes // 4, -1).swapaxes(0, 1).ravel()
    return shuffle(halves.view(i16), np.argsort(order[::2]).tolist())


def _excess(walk: Walk, codes: Value, found: Codes) -> Value:
    """By how much each of the 16-bit `codes` misses the nearest row of its window."""
    (*sides, last), reads = walk.digits, found.reads
    rows = [
        [minimum(tap, reads[n].count - 1) * found.weights[n] for tap in range(walk.axes[n].windows.size)]
        for n in sides
    ]
    nearest = functools.reduce(minimum, (codes - narrowed(sum(at), u16) for at in itertools.product(*rows)))
    greatest = as_value(reads[last].count - 1).wrap(u16)
    return maximum(nearest, greatest) - greatest


@kernel
def check_indices(
    tasks: Tasks,
    arrays: Arrays,
    walk: Walk,
    *,
    message: str,
    inner: int | None,
    by_rows: bool,
    leaves_distances: bool,
) -> None:
    """The innermost loop may run along an unpooled axis `inner`, which has the same windows throughout.

    A window of a few rows of neighbouring indices is checked `by_rows`, with no division. Any distances that
    the check leaves go into the pooled array.
    """
    code = u16 if by_rows else walk.numbering.code
    faults = Var(constant(0, code, walk.lanes))
    for box in walk.each_box(tasks):
        *rows, (start, stop) = walk.outputs(box)
        for outputs in each_in([(0, 1) if n == inner else ends for n, ends in enumerate(rows)]):
            for at in cover(walk.row_stop(outputs, stop), walk.lanes, start):
                for plane in [0] if inner is None else loop(*rows[inner]):
                    place = [*(plane if n == inner else o for n, o in enumerate(outputs)), maximum(at, 0)]
                    indices, found = load_codes(arrays, walk, place)
                    if by_rows:
                        codes = _short_codes(indices, found).view(u16)
                        faults.value |= _excess(walk, codes, found)
                    else:
                        codes = found.codes
                        faults.value |= (~decode(walk, found)[0]).wrap(code)
                        if indices.dtype.itemsize > code.itemsize:  # a code drops the high half
                            faults.value |= indices.view(code)[1::2]
                    if leaves_distances:
                        skipped = narrowed(dot([run.skipped for run in found.reads], found.weights), code)
                        arrays.store_pooled([(codes + skipped).wrap(arrays.pooled.dtype)], walk.axes, place)
    with when(any_of(faults.value != 0)):
        fail(message)
