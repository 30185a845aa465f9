"""The compiled entry point of every call: `launch(program, guard, threads, *arrays)`.

It is a Python builtin written in the vector language, so checking the arrays against a plan, releasing
Python's lock and sharing out the steps cost no Python.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from stridewise._jit import CACHE_LINE, Pointer, Value, Var, branch, i32, i64, loop, maximum, minimum, when
from stridewise._jit.compiler import compile_function
from stridewise._jit.control import finish
from stridewise._jit.operands import byte_extent
from stridewise._jit.steps import DATA_FIELD
from stridewise._jit.system import atomic_load, atomic_replace, atomic_store, call
from stridewise._runtime import pool
from stridewise._runtime.pool import word
from stridewise._runtime.workers import pool_address, python_api

DONE, MISMATCH, NEEDS_WORKERS, NO_MEMORY = range(4)
_RELEASING_COST = 64 << 10  # a shorter job keeps Python's lock

# CPython's objects, and the fields of an ndarray that NumPy's binary interface fixes.
_TYPE, _BYTES = DATA_FIELD - 8, bytes.__basicsize__ - 1
_NDIM, _SHAPE, _STRIDES, _DTYPE, _FLAGS = (DATA_FIELD + 8 * field for field in (1, 2, 3, 5, 6))
_WRITEABLE, _METH_FASTCALL = 0x400, 0x80

# A program starts with these words, and its steps follow.
_STEPS, _TOTAL_COST, _MOST_THREADS, _FIRST_STEP = range(0, 32, 8)

# A guard starts with these words. A record for each array follows, and then each array's shape and strides.
_ARRAYS, _INPUTS, _NDARRAY, _RECORDS = range(0, 32, 8)
_ITS_DTYPE, _ITS_NDIM, _ITS_AXES, _ITS_LOW, _ITS_HIGH, _RECORD_BYTES = range(0, 48, 8)


def pack_words(words: Sequence[int]) -> bytes:
    return struct.pack(f"{len(words)}q", *words)


def make_guard(arrays: Sequence[np.ndarray[Any, Any]], inputs: int) -> bytes:
    """Admits arrays just like these. Their dtypes must outlive it."""
    words = [len(arrays), inputs, id(np.ndarray)]
    axes: list[int] = []
    for array in arrays:
        place = _RECORDS + _RECORD_BYTES * len(arrays) + 8 * len(axes)
        words += (
            id(array.dtype),
            array.ndim,
            place,
            *byte_extent(array.shape, array.strides, array.itemsize),
        )
        axes += (*array.shape, *array.strides)
    return pack_words(words + axes)


def _return_if(condition: Value, status: int) -> None:
    with when(condition):
        finish(call("PyLong_FromLongLong", status))


def _check_arrays(guard: Pointer, arrays: Pointer, count: Value) -> None:
    def extent(index: Value) -> tuple[Value, Value]:
        data, record = word(Pointer.at(arrays.item(i64, index)), DATA_FIELD), _RECORDS + index * _RECORD_BYTES
        return data + word(guard, record + _ITS_LOW), data + word(guard, record + _ITS_HIGH)

    _return_if(count != word(guard, _ARRAYS), MISMATCH)
    for index in loop(count):
        array, record = Pointer.at(arrays.item(i64, index)), guard + _RECORDS + index * _RECORD_BYTES
        _return_if(word(array, _TYPE) != word(guard, _NDARRAY), MISMATCH)
        rank, axes = (array + _NDIM).load(i32).wrap(i64), guard + word(record, _ITS_AXES)
        _return_if(
            (word(array, _DTYPE) != word(record, _ITS_DTYPE)) | (rank != word(record, _ITS_NDIM)), MISMATCH
        )
        for axis in loop(rank):
            length, stride = (Pointer.at(word(array, field)).item(i64, axis) for field in (_SHAPE, _STRIDES))
            _return_if((length != axes.item(i64, axis)) | (stride != axes.item(i64, rank + axis)), MISMATCH)
        with when(index >= word(guard, _INPUTS)):
            _return_if((array + _FLAGS).load(i32) & _WRITEABLE == 0, MISMATCH)
            low, high = extent(index)
            for other in loop(index):
                other_low, other_high = extent(other)
                _return_if((low < other_high) & (other_low < high), MISMATCH)


def _run_step(workers: Pointer, step: Pointer, arrays: Value, allowed: Value) -> Value:
    threads = Var(
        minimum(minimum(allowed, word(step, pool.TASKS)), word(step, pool.COST) // pool.COST_PER_THREAD)
    )
    with when(threads.value > 1), when(~atomic_replace(workers + pool.BUSY, 0, 1)):
        threads.value = 1  # another call has the pool
    size, memory, status = maximum(threads.value, 1) * word(step, pool.SCRATCH_BYTES), Var(0), Var(NO_MEMORY)
    with when(size > 0):
        memory.value = call("PyMem_RawMalloc", size + CACHE_LINE)
    scratch = memory.value + (-memory.value & (CACHE_LINE - 1))
    with when((size == 0) | (memory.value != 0)):
        for shared in branch(threads.value > 1):
            if shared:
                status.value = pool.share(workers, step, arrays, scratch, threads.value)
            else:
                status.value = pool.run_tasks(step, arrays, scratch, 0, word(step, pool.TASKS))
    with when(threads.value > 1):
        atomic_store(workers + pool.BUSY, 0)
    with when(size > 0):
        call("PyMem_RawFree", memory.value)
    return status.value


def _launch(pool_bytes: Value, args: Value, count: Value) -> None:
    workers, arrays = Pointer.at(word(Pointer.at(pool_bytes), _BYTES)), args + 24
    program, guard = (Pointer.at(word(Pointer.at(args), place)) + _BYTES for place in (0, 8))
    with when(word(guard, _ARRAYS) > 0):
        _check_arrays(guard, Pointer.at(arrays), count - 3)
    threads = minimum(call("PyLong_AsLongLong", word(Pointer.at(args), 16)), word(program, _MOST_THREADS))
    _return_if(threads - 1 > atomic_load(workers + pool.WORKERS), NEEDS_WORKERS)
    python, status, place = Var(0), Var(DONE), Var(_FIRST_STEP)
    with when(word(program, _TOTAL_COST) >= _RELEASING_COST):
        python.value = call("PyEval_SaveThread")
    for _ in loop(word(program, _STEPS)):
        step = program + place.value
        with when(status.value == DONE):
            status.value = _run_step(workers, step, arrays, threads)
        place.value += word(step, pool.STEP_BYTES)
    with when(python.value != 0):
        call("PyEval_RestoreThread", python.value)
    finish(call("PyLong_FromLongLong", status.value))


NO_GUARD = pack_words([0])


@functools.cache
def launcher() -> Callable[..., int]:
    name = ctypes.create_string_buffer(b"launch")
    address = compile_function("launch", _launch).address
    method = (ctypes.c_int64 * 4)(ctypes.addressof(name), address, _METH_FASTCALL, 0)  # a PyMethodDef
    python_api("Py_IncRef", None, ctypes.py_object)((name, method))  # the builtin points into them
    new_builtin = python_api(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    return new_builtin(method, pack_words([pool_address]), None)
