"""Loads and stores of several vectors whose lanes may alternate in memory, as channels and coordinates do."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from stridewise._jit import (
    DType,
    Int,
    Pointer,
    Value,
    deinterleave,
    interleave,
    shuffle,
    u8,
    u32,
)


def load_entries(start: Pointer, dtype: DType, count: int, lanes: int, gap: Int, step: Int) -> list[Value]:
    """`count` vectors, `gap` bytes apart, whose lanes are `step` bytes apart."""
    size = dtype.itemsize
    if _are_interleaved(count, size, gap, step) and lanes > 1:
        return deinterleave([(start + part * lanes * size).load(dtype, lanes) for part in range(count)])
    return [(start + part * gap).load(dtype, lanes, step=step) for part in range(count)]


def store_entries(start: Pointer, dtype: DType, values: Sequence[Value], gap: Int, step: Int) -> None:
    size, lanes = dtype.itemsize, values[0].lanes
    if _are_interleaved(len(values), size, gap, step) and lanes > 1 and size == 1:
        words = [value.to(dtype).wrap(u8).wrap(u32) << 8 * place for place, value in enumerate(values)]
        pixels = functools.reduce(operator.or_, words).view(u8)
        start.store(shuffle(pixels, [at for at in range(4 * lanes) if at % 4 < len(values)]))
        return
    if _are_interleaved(len(values), size, gap, step) and lanes > 1:
        values, gap, step = interleave([value.to(dtype) for value in values]), lanes * size, size
    for part, value in enumerate(values):
        (start + part * gap).store(value, dtype, step=step)


def _are_interleaved(count: int, size: int, gap: Int, step: Int) -> bool:
    return (
        isinstance(gap, int) and isinstance(step, int) and count > 1 and (gap, step) == (size, count * size)
    )
