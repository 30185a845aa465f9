"""The launcher as a builtin: `launch(program, guard, team, threads, *arrays)`.

It checks NumPy arrays against the guard, takes their addresses and releases Python's lock. An int in place of
an array is its address. It returns the launcher's status, or minus the threads for which the pool must grow.
A program with a step that polls is refused as LONG, unless its guard is a `watched` one.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stridewise._jit import Pointer, Value, Var, branch, i32, i64, loop, maximum, minimum, select, when
from stridewise._jit.control import finish
from stridewise._jit.operands import byte_extent
from stridewise._jit.steps import DATA_FIELD
from stridewise._jit.system import atomic_load, call
from stridewise._runtime import pool
from stridewise._runtime.builtin import BYTES_FIELD, TYPE_FIELD, builtin, return_if
from stridewise._runtime.launcher import (
    DONE,
    INTERRUPTED,
    LONG,
    MISMATCH,
    NO_MEMORY,
    Launch,
    each_step,
    useful_threads,
)
from stridewise._runtime.pool import word
from stridewise._runtime.workers import pool_address

_RELEASING_COST = 64 << 10  # a shorter program keeps Python's lock

# The fields of an ndarray that NumPy's binary interface fixes.
_NDIM, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = (DATA_FIELD + 8 * field for field in range(1, 7))
_OWNS_DATA, _WRITEABLE = 0x4, 0x400

# A guard starts with these words. A record for each array follows, and then each array's shape and strides.
_ARRAYS, _INPUTS, _IS_WATCHED, _HALT, _RECORDS = range(0, 40, 8)
_ITS_DTYPE, _ITS_NDIM, _ITS_AXES, _ITS_LOW, _ITS_HIGH, _RECORD_BYTES = range(0, 48, 8)
NO_GUARD = bytes(_RECORDS)


def watched() -> tuple[bytes, Callable[[], object]]:
    """A guard that admits any arrays and programs, and a function that stops the call that has it."""
    guard = struct.pack("4q", 0, 0, 1, 0)
    return guard, lambda: ctypes.memset(id(guard) + BYTES_FIELD + _HALT, 1, 1)


def make_guard(arrays: Sequence[np.ndarray[Any, Any]], inputs: int) -> bytes:
    """Admits arrays just like these, if no result can share memory with another. Keep their dtypes alive."""
    words = [len(arrays), inputs, 0, 0]
    axes: list[int] = []
    for array in arrays:
        place = _RECORDS + _RECORD_BYTES * len(arrays) + 8 * len(axes)
        words += id(array.dtype), array.ndim, place, *byte_extent(array.shape, array.strides, array.itemsize)
        axes += (*array.shape, *array.strides)
    return struct.pack(f"{len(words) + len(axes)}q", *words, *axes)


def _has_flag(array: Pointer, flag: int) -> Value:
    return (array + _FLAGS).load(i32) & flag != 0


def _is_borrowed(array: Pointer, ndarray: Value) -> Value:
    """Whether NumPy did not allocate its memory, which may then be mapped at a second address too."""
    base = Pointer.at(word(array, _BASE)).where(word(array, _BASE) != 0, array)
    return ~_has_flag(base.where(word(base, TYPE_FIELD) == ndarray, array), _OWNS_DATA)


def _check_arrays(guard: Pointer, arrays: Pointer, count: Value, ndarray: Value) -> None:
    def extent(index: Value) -> tuple[Value, Value]:
        data, record = word(Pointer.at(arrays.item(i64, index)), DATA_FIELD), _RECORDS + index * _RECORD_BYTES
        return data + word(guard, record + _ITS_LOW), data + word(guard, record + _ITS_HIGH)

    return_if(count != word(guard, _ARRAYS), MISMATCH)
    for index in loop(count):
        array, record = Pointer.at(arrays.item(i64, index)), guard + _RECORDS + index * _RECORD_BYTES
        return_if(word(array, TYPE_FIELD) != ndarray, MISMATCH)
        rank, axes = (array + _NDIM).load(i32).wrap(i64), guard + word(record, _ITS_AXES)
        return_if(
            (word(array, _DTYPE) != word(record, _ITS_DTYPE)) | (rank != word(record, _ITS_NDIM)), MISMATCH
        )
        for axis in loop(rank):
            length, stride = (Pointer.at(word(array, field)).item(i64, axis) for field in (_SHAPE, _STRIDES))
            return_if((length != axes.item(i64, axis)) | (stride != axes.item(i64, rank + axis)), MISMATCH)
        with when(index >= word(guard, _INPUTS)):
            return_if(~_has_flag(array, _WRITEABLE), MISMATCH)
            (low, high), is_borrowed = extent(index), _is_borrowed(array, ndarray)
            for other in loop(index):
                other_low, other_high = extent(other)
                return_if((low < other_high) & (other_low < high), MISMATCH)
                return_if(is_borrowed & _is_borrowed(Pointer.at(arrays.item(i64, other)), ndarray), MISMATCH)


def _unwrap(arrays: Pointer, count: Value, addresses: Pointer, int_type: Value) -> None:
    for index in loop(count):
        array = Pointer.at(arrays.item(i64, index))
        for is_int in branch(word(array, TYPE_FIELD) == int_type):
            (addresses + 8 * index).store(
                call("PyLong_AsLongLong", array) if is_int else word(array, DATA_FIELD)
            )


def _launch(own: Pointer, arguments: Pointer, given: Value) -> None:
    workers, ndarray, int_type = Pointer.at(word(own)), word(own, 8), word(own, 16)
    program, guard = (Pointer.at(arguments.item(i64, place)) + BYTES_FIELD for place in (0, 1))
    team, allowed = (call("PyLong_AsLongLong", arguments.item(i64, place)) for place in (2, 3))
    arrays, count = arguments + 32, given - 4
    with when(word(guard, _ARRAYS) > 0):
        _check_arrays(guard, arrays, count, ndarray)

    cost, useful, polls = Var(0), Var(1), Var(0)
    for step in each_step(program):
        cost.value += word(step, pool.COST)
        polls.value |= word(step, pool.POLLS)
        useful.value = maximum(useful.value, useful_threads(step))
    threads = minimum(minimum(useful.value, allowed), select(team > 0, team, allowed))
    team = select(word(workers, pool.OPENMP_PARALLEL) != 0, team, 0)
    return_if((team == 0) & (threads - 1 > atomic_load(workers + pool.WORKERS)), -threads)
    return_if((polls.value != 0) & (word(guard, _IS_WATCHED) == 0), LONG)

    addresses, python = call("PyMem_Malloc", 8 * count), Var(0)
    return_if(addresses == 0, NO_MEMORY)
    _unwrap(arrays, count, Pointer.at(addresses), int_type)

    def handle_signals() -> Value:
        call("PyEval_RestoreThread", python.value)
        raised = call("PyErr_CheckSignals").wrap(i32) != 0
        python.value = call("PyEval_SaveThread")
        return select(raised, INTERRUPTED, DONE)

    with when(cost.value >= _RELEASING_COST):
        python.value = call("PyEval_SaveThread")
    halt = (guard + _HALT).address
    status = Launch(workers, Pointer.at(addresses), threads, team, handle_signals, halt).run(program)
    with when(python.value != 0):
        call("PyEval_RestoreThread", python.value)
    call("PyMem_Free", addresses)
    return_if(status != INTERRUPTED, status)
    finish(0)  # the handler's exception is set


@functools.cache
def launcher() -> Callable[..., int]:
    return builtin(_launch, struct.pack("3q", pool_address, id(np.ndarray), id(int)))
