"""Loads and stores. Each is masked by every bound that the ranges of its coordinates do not prove."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from stridewise._gpu.language.indices import (
    FIRST,
    SECOND,
    Index,
    Whole,
    dimensions_of,
    dot,
    index_of,
    inside,
    lanes,
    number,
    value_of,
)
from stridewise._gpu.language.kernel import Kernel, type_name
from stridewise._gpu.language.values import TRUTH, Mask, Value, both, constant, select
from stridewise._gpu.language.views import VECTOR_BYTES, View
from stridewise._jit import maximum, minimum

Point: TypeAlias = "tuple[Whole, ...]"
_LONGEST_RUN = 64  # of neighbouring elements that one store takes


def moved(point: Sequence[Whole], axis: int, coordinate: Whole) -> Point:
    return (*point[:axis], coordinate, *point[axis + 1 :])


def offset_of(kernel: Kernel, view: View, point: Sequence[Whole]) -> Whole:
    strides = [
        number(kernel, stride, ("stride", view.slot, axis)) if isinstance(at, Index) or at else 0
        for axis, (stride, at) in enumerate(zip(view.strides, point))
    ]
    offset = dot(point, strides)
    return offset.rejoined() if isinstance(offset, Index) else int(offset)


def holds(kernel: Kernel, view: View, point: Sequence[Whole]) -> Mask:
    masks = []
    for axis, (at, length) in enumerate(zip(point, view.shape, strict=True)):
        masks.append(inside(at, number(kernel, length, ("length", view.slot, axis), small=1)))
    return both(*masks)


def _address(kernel: Kernel, view: View, offset: Whole) -> str:
    """Constants come last, so that neighbours share an address register."""
    address = kernel.pointer(view)
    if isinstance(offset, Index):
        for wanted in ((0, SECOND), (FIRST, FIRST | SECOND)):
            part = offset.with_terms({s: f for s, f in offset.terms.items() if s.dimensions in wanted})
            if isinstance(part, Index):
                address = kernel.let(f"{address} + {part.symbol().name}")
    shift = offset if isinstance(offset, int) else offset.constant
    if not dimensions_of(offset):
        return kernel.let(f"{address} + {constant(kernel, shift, np.int64)}")
    return kernel.let(f"{address} + {constant(kernel, shift, np.int64)}") if shift else address


def _load(kernel: Kernel, view: View, offset: Whole, mask: Mask, other: Value) -> Value:
    address = _address(kernel, view, offset)
    if mask is True:
        return other.like(f"tl.load({address})")
    load, zero = f"tl.load(tl.broadcast({address}, {mask})[0], {mask}, {{}})", other.peer(0)
    if view.dtype.itemsize < 4 and view.dtype.kind != "f" and other.name != zero.name:
        # Triton 3.6 spreads the sign of a short integer `other` over its neighbours in a vector.
        return other.like(load.format(zero)) | select(mask, zero, other)
    return other.like(load.format(other))


def _vector_length(kernel: Kernel, view: View, offset: Whole) -> int:
    """The longest aligned vector around this element that surely lies within the array."""
    if not (kernel.tailored and kernel.tile[0] == 1 and dimensions_of(offset) == SECOND):
        return 1
    if isinstance(offset, int) or not (view.starts_aligned and view.is_dense):
        return 1
    return math.gcd(VECTOR_BYTES // view.dtype.itemsize, view.size, *offset.terms.values())


def read(kernel: Kernel, view: View, point: Sequence[Whole], when: Mask = True, other: Any = 0) -> Value:
    """The element at `point`; `other` outside the array, or unless `when`."""
    other = other if isinstance(other, Value) else constant(kernel, other, view.dtype)
    mask = both(when, holds(kernel, view, point))
    if mask is False:
        return other
    offset = offset_of(kernel, view, point)
    length = _vector_length(kernel, view, offset) if when is True else 1
    if length == 1:
        return _load(kernel, view, offset, mask, other)
    assert isinstance(offset, Index)
    place, lane = offset.constant % length, lanes(kernel, length, FIRST)
    vector = _load(kernel, view, offset - place + lane, mask, other).view(f"i{view.dtype.itemsize}")
    # A thread holds its whole vector, so this sum compiles to the choice of a register.
    picked = select(value_of(kernel, lane, np.int32).equals(place), vector, 0)
    return picked.like(f"tl.sum({picked}, 0, keep_dims=True).to({type_name(picked.dtype)})").view(view.dtype)


def read_index(kernel: Kernel, view: View, point: Sequence[Whole], low: int, high: int) -> Index:
    """An entry of a table of our own, whose entries run from `low` to `high`."""
    return index_of(
        read(kernel, view, point), minimum(low, 0), maximum(high, 0), dimensions_of(*point) or SECOND
    )


def _store(kernel: Kernel, view: View, offset: Whole, value: Value, mask: Mask, how: str = "store") -> None:
    assert value.dtype == view.dtype, (value.dtype, view.dtype)
    address = f"tl.broadcast({_address(kernel, view, offset)}, {value})[0]"
    if mask is not True:
        address = f"tl.broadcast({address}, {mask})[0]"
    options = ("" if mask is True else f", {mask}") + ("" if how == "store" else ", sem='relaxed'")
    kernel.do(f"tl.{how}({address}, {value}{options})")


def atomically(
    kernel: Kernel, how: str, view: View, point: Sequence[Whole], value: Value, when: Mask
) -> None:
    """An atomic "min", "max", "add" or "or"."""
    if (mask := both(when, holds(kernel, view, point))) is not False:
        _store(kernel, view, offset_of(kernel, view, point), value, mask, f"atomic_{how}")


def write(kernel: Kernel, view: View, results: Iterable[tuple[Point, Value]]) -> None:
    """Store values at their points, if those are in the array. A thread's neighbours go as one vector."""
    groups: dict[Any, dict[int, tuple[Whole, Value, Mask]]] = {}
    for point, value in results:
        if (mask := holds(kernel, view, point)) is not False:
            offset = offset_of(kernel, view, point)
            shift, *terms = offset.key if isinstance(offset, Index) else (offset,)
            # Where a row ends inside the cell, an element past its end has the offset of one in the next row.
            while shift in groups.setdefault(tuple(terms), {}):
                terms.append(None)
            groups[tuple(terms)][shift] = offset, value, mask
    for group in groups.values():
        while group:
            first = min(group)
            run = [group.pop(first)]
            longest = _LONGEST_RUN if kernel.tile[0] == 1 else 1
            while first + len(run) in group and len(run) < longest:
                run.append(group.pop(first + len(run)))
            _store_run(kernel, view, run)


def _store_run(kernel: Kernel, view: View, run: list[tuple[Whole, Value, Mask]]) -> None:
    offset, value, mask = run[0]
    lane = lanes(kernel, 1 << (len(run) - 1).bit_length(), FIRST)
    same_masks = len({str(each) for _, _, each in run}) == 1
    for place, (_, next_value, next_mask) in enumerate(run[1:], 1):
        here = value_of(kernel, lane, np.int32).equals(place)
        value = select(here, next_value, value)
        if not same_masks:
            mask = select(here, next_mask, mask if isinstance(mask, Value) else constant(kernel, 1, TRUTH))
    _store(kernel, view, offset + lane, value, both(mask, lane < len(run)))
