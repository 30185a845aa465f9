"""Kernels, the steps made by giving them arguments, and builders of tables."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stridewise._jit.compiler import Code, compile_function
from stridewise._jit.control import fail, failures, finish, loop, when
from stridewise._jit.memory import CACHE_LINE, Pointer, fence_streams
from stridewise._jit.operands import Buffer, Const, Operand, Scratch
from stridewise._jit.symbols import Op, Symbol, pack_words, pinned, recording_of, value_of
from stridewise._jit.system import call
from stridewise._jit.targets import compile_lock, host, target, using
from stridewise._jit.trace import current
from stridewise._jit.values import Value, as_value, f64, i64

DATA_FIELD = object.__basicsize__  # an ndarray's data pointer follows the object header

_LONG_BUILD_BYTES = 32 << 20  # so many weights may take a good part of a second
# What a thread gets through in some hundredths of a second. A call looks for Ctrl-C after each such slice.
SLICE_COST = 256 << 20
_SEQUENCES = (tuple, list)
_read_word = ctypes.c_int64.from_address


def address_of(array: np.ndarray[Any, Any]) -> int:
    return _read_word(id(array) + DATA_FIELD).value


def buffer_of(array: np.ndarray[Any, Any]) -> Buffer:
    return Buffer(address_of(array), array.nbytes, array)


def packed(words: Sequence[Any]) -> Buffer:
    """A table of these ints and floats, eight bytes each."""
    if recording := recording_of(words):
        return Buffer(recording.pack(words), 8 * len(words), None)
    return buffer_of(np.frombuffer(pack_words(words), np.uint8))


class Work(NamedTuple):
    """How a step may be shared among threads."""

    tasks: int  # independent parts, numbered from 0
    cost: int  # about the bytes that a plain copy would read and write in the same time
    longest: int = 0  # the cost of one task, where that may be far more than its share

    @property
    def is_long(self) -> bool:
        """Whether Ctrl-C could wait too long for a task to end. Its kernel polls, and is a tenth slower."""
        return bool(self.cost / SLICE_COST > self.tasks or self.longest > SLICE_COST)


class Tasks:
    """The run of tasks that one call of a kernel does. Iterating loops over them."""

    def __init__(self, addresses: Pointer, start: Value, stop: Value) -> None:
        self.addresses, self.start, self.stop = addresses, start, stop  # those of the call's arrays

    def __iter__(self) -> Iterator[Value]:
        return loop(self.start, self.stop)


class Step(NamedTuple):
    """A compiled kernel with its arguments, ready for the launcher."""

    code: Code
    work: Work
    scratch: int
    words: list[Any]
    tables: list[Any]  # the arrays that the words point into
    constants: dict[str, Any]
    polls: bool
    # Memory for the steps of a program to share, in the slot after the call's arrays: that slot, and its
    # bytes.
    temporary: tuple[int, int] | None = None


class _Packer:
    """Flattens arguments into words. What `pack` returns are the forms that the code depends on."""

    __slots__ = ("scratch", "tables", "words")

    def __init__(self) -> None:
        self.words: list[Any] = []
        self.tables: list[Any] = []
        self.scratch = 0

    def pack(self, arguments: Any) -> list[Any]:
        words, forms = self.words, []
        for argument in arguments:
            form: Any = type(argument)
            if form is int or form is float:
                words.append(argument)
            elif form is Symbol:
                form = type(argument.value)
                words.append(argument)
            elif form is Operand:
                words += (argument.slot, argument.offset, *argument.extent)
            elif form is np.ndarray or form is Buffer:
                address, size, owner = argument if form is Buffer else buffer_of(argument)
                form = Buffer
                words += (address, size)
                self.tables += [owner] * (owner is not None)
            elif form is Scratch:
                words += (self.scratch, argument.size)
                self.scratch += -(-argument.size // CACHE_LINE) * CACHE_LINE
            elif form is Const:
                form = Const(pinned(argument.value))
            elif isinstance(argument, _SEQUENCES):
                form = (form, *self.pack(argument))
            else:
                form = self.pack([argument.item()])[0] if isinstance(argument, np.number) else Const(argument)
            forms.append(form)
        return forms


class _Unpacker:
    """The traced counterpart of `_Packer`."""

    def __init__(self, words: Pointer, addresses: Pointer, scratch: Pointer) -> None:
        self.words, self.addresses, self.scratch, self.used = words, addresses, scratch, 0

    def word(self) -> Value:
        place = self.words + 8 * self.used
        self.used += 1
        return Value(current().emit(f"load i64, ptr {place.ref}, align 8, !invariant.load !1"), i64)

    def unpack(self, form: Any) -> Any:
        if form is int or form is float:
            return self.word().view(f64 if form is float else i64)
        if form is Operand:
            data = self.addresses.item(i64, self.word())
            offset, low, high = self.word(), self.word(), self.word()
            return Pointer.at(data + offset, (data + low, data + high))
        if form is Scratch or form is Buffer:
            start = self.word() + (self.scratch.address if form is Scratch else 0)
            return Pointer.at(start, (start, start + self.word()))
        if type(form) is Const:
            return form.value
        kind, parts = form[0], [self.unpack(part) for part in form[1:]]
        return kind._make(parts) if hasattr(kind, "_make") else kind(parts)


class Kernel:
    """`kernel(Work(...), *arguments, **constants)` compiles on first use and returns a Step.

    The function gets a `Tasks`, then each argument as the kernel sees it when it runs: an int or a float as a
    64-bit Value; an Operand, a Scratch or a table as a Pointer; a tuple, named or not, part by part.
    A Const, a bool, None, a string, a dtype and every keyword stay Python values, and are compiled in.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self._compiled: dict[Any, Code] = {}

    def __call__(self, work: Work, *arguments: Any, **constants: Any) -> Step:
        packer = _Packer()
        forms = tuple(packer.pack(arguments))
        constants = {name: pinned(value) for name, value in constants.items()}
        polls = work.is_long
        key = (target(), forms, polls, *constants.items())
        code = self._compiled.get(key)
        if code is None:
            code = self._compiled[key] = self._compile(forms, constants, polls)
        return Step(code, work, packer.scratch, packer.words, packer.tables, constants, polls)

    def _compile(self, forms: tuple[Any, ...], constants: dict[str, Any], polls: bool) -> Code:
        def entry(
            words: Value, addresses: Value, scratch: Value, start: Value, stop: Value, halt: Value
        ) -> None:
            current().halt, current().polls = halt.ref, polls
            unpacker = _Unpacker(Pointer.at(words), Pointer.at(addresses), Pointer.at(scratch))
            self.function(Tasks(unpacker.addresses, start, stop), *map(unpacker.unpack, forms), **constants)
            fence_streams()

        return compile_function(self.function.__name__.strip("_<>"), entry)


def _run_aside(address: int, words: bytes, memory: Any) -> int:
    """On a thread of its own, so that Ctrl-C ends the wait. That thread holds the memory until it is done."""
    from concurrent.futures import ThreadPoolExecutor

    pool, run = ThreadPoolExecutor(1), ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(address)
    status = pool.submit(lambda _: run(words), memory)
    pool.shutdown(wait=False)
    return status.result()


class Builder:
    """A function in the vector language that fills tables while a call is planned. A tape can call it too.

    `builder(sizes, *arguments, **constants)` allocates tables of these sizes in bytes. The function gets a
    Pointer to each, and then the rest as a kernel does. It returns a number that is not negative, and the
    call gives that number followed by the tables' Buffers.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._compiled: dict[Any, Any] = {}

    def __call__(self, sizes: Sequence[int], *arguments: Any, **constants: Any) -> tuple[Any, ...]:
        packer = _Packer()
        forms = (*[Buffer] * len(sizes), *packer.pack(arguments))
        key = (forms, *constants.items())
        address, run = self._compiled.get(key) or self._compiled.setdefault(
            key, self._compile(forms, constants)
        )
        given = [*sizes, packer.scratch, *packer.words]
        recording, is_long = recording_of(given), sum(sizes) > _LONG_BUILD_BYTES
        if recording is not None:
            if is_long:
                raise TypeError("Ctrl-C could not stop a tape while it builds so large a table")
            if packer.tables:  # the tape would have to keep them, and the next recording would have others
                raise TypeError("a tape cannot call a builder on a table that it does not make itself")
            same = (address, *[[word.register] if type(word) is Symbol else word for word in given])
            if known := recording.calls.get(repr(same)):
                return known[0]

        def words_for(tables: list[Buffer]) -> list[Any]:
            return [packer.scratch, *(word for table in tables for word in table[:2]), *packer.words]

        tables = [buffer_of(np.empty(value_of(size), np.uint8)) for size in sizes]
        words = pack_words(list(map(value_of, words_for(tables))))
        status = _run_aside(address, words, (tables, arguments)) if is_long else run(words)
        if status > 0:
            error, message = failures[status]
            raise error(message)
        if recording is None:
            return ~status, *tables
        noted = [
            Buffer(recording.note(Op.ALLOCATE, recording.register(size), 0, table.address), size, None)
            for size, table in zip(sizes, tables)
        ]
        answer = recording.note(Op.CALL, recording.pack(words_for(noted)).register, address, ~status)
        recording.answers[answer.register], recording.calls[repr(same)] = ~status, ((answer, *noted), tables)
        return answer, *noted

    def _compile(self, forms: tuple[Any, ...], constants: dict[str, Any]) -> tuple[int, Any]:
        def entry(words: Value) -> None:
            memory = call("PyMem_RawMalloc", Pointer.at(words).load(i64) + CACHE_LINE)
            with when(memory == 0):
                fail("no memory to build a table", MemoryError)
            current().before_return = lambda: call("PyMem_RawFree", memory)
            scratch = Pointer.at(memory + (-memory & (CACHE_LINE - 1)))
            unpacker = _Unpacker(Pointer.at(words) + 8, scratch, scratch)
            result = self.function(*map(unpacker.unpack, forms), **constants)
            finish(~as_value(result))  # a failure is positive

        with compile_lock, using(host()):
            address = compile_function(self.function.__name__.strip("_"), entry).address
        return address, ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(address)


kernel, builder = Kernel, Builder
