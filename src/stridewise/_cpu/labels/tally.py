"""Labels as integer keys, and a hash table that totals the weight of each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stridewise._geometry import dtypes
from stridewise._jit import (
    DType,
    Pointer,
    Scratch,
    Value,
    Var,
    constant,
    f32,
    f64,
    i32,
    i64,
    is_nan,
    loop,
    maximum,
    minimum,
    repeat,
    select,
    u64,
    when,
)
from stridewise._problems.labels import TIE

_SLOT_BYTES = 16  # a total and its key, both zero while the slot is free
_ROOMY_BITS = 12  # a table starts with up to this many, so that few keys collide
_SIGN = -(2**63)
_GOLDEN = 0x9E3779B97F4A7C15


def key_dtype(dtype: DType) -> DType:
    return i64 if dtype.itemsize == 8 or (dtype.itemsize == 4 and dtype.kind == "u") else i32


def to_key(label: Value) -> Value:
    """Signed integers in the order of the labels, with one key for both zeros and one for every NaN."""
    kind = key_dtype(label.dtype)
    if not dtypes.is_float(label.dtype):
        return label.wrap(kind) ^ _SIGN if label.dtype == u64 else label.wrap(kind)
    real = label.to(f64 if kind == i64 else f32) + 0.0
    return _flip(select(is_nan(real), float("nan"), real).view(kind))


def from_key(key: Value, dtype: DType) -> Value:
    dtype = dtypes.native(dtype)
    if dtypes.is_float(dtype):
        return _flip(key).view(f64) if dtype == f64 else _flip(key.wrap(i32)).view(f32)
    return key != 0 if dtype.kind == "b" else (key ^ _SIGN if dtype == u64 else key).wrap(dtype)


def _flip(bits: Value) -> Value:
    return select(bits < 0, bits ^ int(np.iinfo(bits.dtype).max), bits)


class TallyMemory(NamedTuple):
    slots: Any
    in_use: Any  # for each slot in use its offset, with room for the slot itself
    bits: Any  # of a slot's number, at first


def tally_memory(taps: int, dtype: DType) -> TallyMemory:
    """For windows of this many taps. Only as much of it is touched as their labels need."""
    labels = min(taps, 256**dtype.itemsize)
    first = min((8 * labels - 1).bit_length(), _ROOMY_BITS)
    last = max((2 * labels - 1).bit_length(), first)
    return TallyMemory(Scratch(_SLOT_BYTES << last), Scratch(_SLOT_BYTES * labels), first)


class Tally:
    """It doubles its slots when more than half are in use."""

    def __init__(self, memory: TallyMemory) -> None:
        self._slots, self._in_use, bits = memory
        self._bits, self._used = Var(bits), Var(0)
        self._clear()

    def add(self, key: Value, weight: Value) -> None:
        """`key` is an int64."""
        with when(weight > 0):
            offset = self._offset_of(key)
            total = (self._slots + offset).load(f64)
            (self._slots + offset).store(total + weight)
            with when(total == 0):
                (self._slots + offset + 8).store(key)
                (self._in_use + self._used.value * _SLOT_BYTES).store(offset)
                self._used.value += 1
                with when(2 * self._used.value > 1 << self._bits.value):
                    self._grow()

    def _offset_of(self, key: Value) -> Value:
        """Of its slot, or of a free one."""
        bits = self._bits.value
        offset = Var((key.wrap(u64) * _GOLDEN >> (64 - bits).wrap(u64)).wrap(i64) * _SLOT_BYTES)
        for leave_if in repeat():
            slot = self._slots + offset.value
            leave_if((slot + 8).load(i64) == key)
            leave_if(slot.load(f64) == 0)
            offset.value = offset.value + _SLOT_BYTES & (_SLOT_BYTES << bits) - 1
        return offset.value

    def _clear(self) -> None:
        for slot in loop(1 << self._bits.value):
            (self._slots + slot * _SLOT_BYTES).store(constant(0, i64, 2))

    def _grow(self) -> None:
        for entry in self._entries():
            entry.store((self._slots + entry.load(i64)).load(i64, 2))
        self._bits.value += 1
        self._clear()
        for entry in self._entries():
            offset = self._offset_of((entry + 8).load(i64))
            (self._slots + offset).store(entry.load(i64, 2))
            entry.store(offset)

    def take_winner(self, highest: bool, favourite: Value | None) -> Value:
        """Of the keys that tie for the most weight, the favourite, else the lowest or the highest.

        It leaves the tally empty.
        """
        most, winner = Var(0.0), Var(_SIGN if highest else ~_SIGN)
        is_favoured = Var(False)
        for slot in self._used_slots():
            most.value = maximum(slot.load(f64), most.value)
        for slot in self._used_slots():
            key, ties = (slot + 8).load(i64), slot.load(f64) >= most.value - TIE
            winner.value = select(ties, (maximum if highest else minimum)(key, winner.value), winner.value)
            if favourite is not None:
                is_favoured.value |= ties & (key == favourite)
            slot.store(constant(0, i64, 2))
        self._used.value = 0
        return winner.value if favourite is None else select(is_favoured.value, favourite, winner.value)

    def _entries(self) -> Iterator[Pointer]:
        for place in loop(self._used.value):
            yield self._in_use + place * _SLOT_BYTES

    def _used_slots(self) -> Iterator[Pointer]:
        for entry in self._entries():
            yield self._slots + entry.load(i64)
