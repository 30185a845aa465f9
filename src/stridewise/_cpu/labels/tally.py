"""Labels as integer keys, and a hash table that totals the weight of each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stridewise._geometry import dtypes
from stridewise._jit import (
    DType,
    Pointer,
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

_SLOT_BYTES = 16  # a total, zero while the slot is free, and its key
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


def tally_size(taps: int, dtype: DType) -> tuple[int, int]:
    """The bits of a slot's number, and the bytes of a tally, for this many taps."""
    labels = min(taps, 256**dtype.itemsize)
    bits = max((2 * labels - 1).bit_length(), 6)
    return bits, (_SLOT_BYTES << bits) + 8 * labels


class Tally(NamedTuple):
    slots: Pointer  # followed by the offsets of those in use
    bits: Value
    used: Var

    @staticmethod
    def empty(memory: Pointer, bits: Value) -> Tally:
        for slot in loop(1 << bits):
            (memory + slot * _SLOT_BYTES).store(constant(0.0, f64))
        return Tally(memory, bits, Var(0))

    def add(self, key: Value, weight: Value) -> None:
        """`key` is an int64."""
        with when(weight > 0):
            number = (key.wrap(u64) * _GOLDEN >> (64 - self.bits).wrap(u64)).wrap(i64)
            offset = Var(number * _SLOT_BYTES)
            for leave_if in repeat():
                slot = self.slots + offset.value
                leave_if((slot.load(f64) == 0) | ((slot + 8).load(i64) == key))
                offset.value = offset.value + _SLOT_BYTES & (_SLOT_BYTES << self.bits) - 1
            slot = self.slots + offset.value
            with when(slot.load(f64) == 0):
                (slot + 8).store(key)
                (self._in_use + self.used.value * 8).store(offset.value)
                self.used.value += 1
            slot.store(slot.load(f64) + weight)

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
            slot.store(constant(0.0, f64))
        self.used.value = 0
        return winner.value if favourite is None else select(is_favoured.value, favourite, winner.value)

    @property
    def _in_use(self) -> Pointer:
        return self.slots + (_SLOT_BYTES << self.bits)

    def _used_slots(self) -> Iterator[Pointer]:
        for place in loop(self.used.value):
            yield self.slots + self._in_use.item(i64, place)
