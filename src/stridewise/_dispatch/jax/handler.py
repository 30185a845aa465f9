"""The function that XLA calls, through its C interface (`xla/ffi/api/c_api.h`), to run a program.

A compiled computation names its program by a digest of what it computes, never by an address. JAX's
persistent cache can then hand the same executable to another process.
"""

from __future__ import annotations

import ctypes
import functools
import threading

import jax

from stridewise._jit import Pointer, Value, Var, constant, i32, i64, loop, repeat, when
from stridewise._jit.compiler import compile_function
from stridewise._jit.control import failures, finish
from stridewise._jit.memory import local
from stridewise._jit.system import atomic_load, call
from stridewise._runtime.builtin import BYTES_FIELD
from stridewise._runtime.launcher import MISMATCH, NO_MEMORY, native_entry
from stridewise._runtime.pool import word
from stridewise._runtime.program import Program
from stridewise._runtime.threads import get_num_threads
from stridewise._runtime.workers import pool_address, start_workers

TARGET = "stridewise"

# Byte offsets in XLA's structures, at version 0.3 of the interface.
_VERSION = 0, 3
_EXTENSION, _API, _STAGE, _ARGUMENTS, _RESULTS, _ATTRIBUTES = 8, 16, 32, 40, 80, 120  # in a call frame
_COUNT, _BUFFERS, _VALUES = 16, 32, 40  # in each of its three lists
_EXTENSION_TYPE, _METADATA, _ASKS_FOR_METADATA, _EXECUTE = 8, 24, 1, 3
_BUFFER_DATA, _SCALAR_VALUE, _CREATE_ERROR, _INVALID_ARGUMENT = 24, 8, 48, 3

# Ours. A directory holds a chain of entries for each bucket of digests.
_BUCKETS = 1024
_DIGEST, _NEXT, _PROGRAM, _THREADS = range(4)
_RUN, _POOL, _DESCRIBE = (8 * (_BUCKETS + place) for place in range(3))
_directory = (ctypes.c_int64 * (_BUCKETS + 3))()
_entries: dict[int, tuple[ctypes.Array[ctypes.c_int64], Program]] = {}
_lock = threading.Lock()


def register(digest: int, program: Program) -> None:
    """Let the handler run it, on as many threads as a call from here may use.

    It is kept for good: XLA may still have a call in its queue when Python drops the compiled function.
    """
    threads = 1 + start_workers(get_num_threads() - 1)
    with _lock:
        _install()
        if digest not in _entries:
            words, bucket = id(program.words) + BYTES_FIELD, digest % _BUCKETS
            _entries[digest] = (ctypes.c_int64 * 4)(digest, _directory[bucket], words, threads), program
            _directory[bucket] = ctypes.addressof(_entries[digest][0])
        _entries[digest][0][_THREADS] = threads


@functools.cache
def _message(status: int) -> ctypes.Array[ctypes.c_char]:
    own = {MISMATCH: "it was compiled in another process; trace it again", NO_MEMORY: "no memory for scratch"}
    return ctypes.create_string_buffer(f"stridewise: {own.get(status) or failures[status][1]}".encode())


@ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)  # type: ignore[untyped-decorator]
def _describe(status: int) -> int:
    """Only a failure comes back to Python."""
    return ctypes.addressof(_message(status))


def _follow(place: Pointer, offset: Value | int = 0) -> Pointer:
    return Pointer.at(word(place, offset))


def _answer_for_metadata(frame: Pointer) -> None:
    """XLA calls a handler once, as it is registered, to learn its version."""
    with when(word(frame, _EXTENSION) != 0):
        extension = _follow(frame, _EXTENSION)
        with when((extension + _EXTENSION_TYPE).load(i32) == _ASKS_FOR_METADATA):
            metadata = _follow(extension, _METADATA)
            (metadata + 8).store(constant([24, 0], i64))  # the size of a version, and no extension
            (metadata + 24).store(constant([*_VERSION, 0], i32))  # and no traits
            finish(0)


def _find(directory: Pointer, digest: Value) -> Value:
    entry = Var(atomic_load(directory + 8 * (digest % _BUCKETS)))
    for leave_if in repeat():
        leave_if(entry.value == 0)
        leave_if(Pointer.at(entry.value).item(i64, _DIGEST) == digest)
        entry.value = Pointer.at(entry.value).item(i64, _NEXT)
    return entry.value


def _run(directory: Pointer, frame: Pointer, entry: Pointer) -> Value:
    inputs, results = (word(frame, side + _COUNT) for side in (_ARGUMENTS, _RESULTS))
    status, addresses = Var(NO_MEMORY), call("PyMem_RawMalloc", 8 * (inputs + results))
    with when(addresses != 0):
        for side, first, count in ((_ARGUMENTS, 0, inputs), (_RESULTS, inputs, results)):
            for place in loop(count):
                buffer = _follow(_follow(frame, side + _BUFFERS), 8 * place)
                (Pointer.at(addresses) + 8 * (first + place)).store(word(buffer, _BUFFER_DATA))
        program, threads = entry.item(i64, _PROGRAM), entry.item(i64, _THREADS)
        status.value = call(word(directory, _RUN), word(directory, _POOL), program, addresses, threads)
        call("PyMem_RawFree", addresses)
    return status.value


def _handle(address: Value) -> None:
    frame, directory = Pointer.at(address), Pointer.at(constant(ctypes.addressof(_directory), i64))
    _answer_for_metadata(frame)
    with when((frame + _STAGE).load(i32) != _EXECUTE):
        finish(0)
    digest = word(_follow(_follow(_follow(frame, _ATTRIBUTES + _VALUES)), _SCALAR_VALUE))
    entry, status = _find(directory, digest), Var(MISMATCH)
    with when(entry != 0):
        status.value = _run(directory, frame, Pointer.at(entry))
    with when(status.value != 0):
        message, request = call(word(directory, _DESCRIBE), status.value), local(32)
        # Its size, no extension, the text and a code.
        request.store(constant([28, 0, 0, _INVALID_ARGUMENT], i64))
        (request + 16).store(message)
        finish(call(word(_follow(frame, _API), _CREATE_ERROR), request))


@functools.cache
def _install() -> None:
    describe = ctypes.cast(_describe, ctypes.c_void_p).value
    for place, address in ((_RUN, native_entry()), (_POOL, pool_address), (_DESCRIBE, describe or 0)):
        _directory[place // 8] = address
    # XLA's threads may outlive this module.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((_directory, _entries)))
    handler = compile_function("xla_handler", _handle, is_kept=False).address
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), platform="cpu")
