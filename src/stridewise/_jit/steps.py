"""Kernels, and the steps made by giving them arguments."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from stridewise._jit.compiler import Code, compile_function
from stridewise._jit.control import loop
from stridewise._jit.memory import CACHE_LINE, Pointer, fence_streams
from stridewise._jit.operands import Const, Operand, Scratch
from stridewise._jit.targets import target
from stridewise._jit.trace import current
from stridewise._jit.values import Value, f64, i64

DATA_FIELD = object.__basicsize__  # an ndarray's data pointer follows the object header

_SEQUENCES = (tuple, list)
_read_word = ctypes.c_int64.from_address


def address_of(array: np.ndarray[Any, Any]) -> int:
    return _read_word(id(array) + DATA_FIELD).value


class Work(NamedTuple):
    """How a step may be shared among threads."""

    tasks: int  # independent parts, numbered from 0
    cost: int  # about the bytes that a plain copy would read and write in the same time


class Tasks:
    """The run of tasks that one call of a kernel does. Iterating loops over them."""

    def __init__(self, arrays: Pointer, start: Value, stop: Value) -> None:
        self.arrays, self.start, self.stop = arrays, start, stop

    def __iter__(self) -> Iterator[Value]:
        return loop(self.start, self.stop)


class Step(NamedTuple):
    """A compiled kernel with its arguments, ready for the launcher."""

    code: Code
    work: Work
    scratch: int
    words: list[int]
    tables: list[Any]  # what the words point into
    constants: dict[str, Any]


class _Packer:
    """Flattens arguments into words. What `pack` returns are the forms that the code depends on."""

    __slots__ = ("scratch", "tables", "words")

    def __init__(self) -> None:
        self.words: list[int] = []
        self.tables: list[Any] = []
        self.scratch = 0

    def pack(self, arguments: Any) -> list[Any]:
        words, forms = self.words, []
        for argument in arguments:
            form: Any = type(argument)
            if form is int:
                words.append(argument)
            elif form is Operand:
                words += (argument.slot, argument.offset, *argument.extent)
            elif form is np.ndarray:
                words += (address_of(argument), argument.nbytes)
                self.tables.append(argument)
            elif form is Scratch:
                words += (self.scratch, argument.size)
                self.scratch += -(-argument.size // CACHE_LINE) * CACHE_LINE
            elif form is Const:
                form = argument
            elif form is float:
                words += struct.unpack("q", struct.pack("d", argument))
            elif isinstance(argument, _SEQUENCES):
                form = (form, *self.pack(argument))
            else:
                form = self.pack([argument.item()])[0] if isinstance(argument, np.number) else Const(argument)
            forms.append(form)
        return forms


class _Unpacker:
    """The traced counterpart of `_Packer`."""

    def __init__(self, words: Pointer, arrays: Pointer, scratch: Pointer) -> None:
        self.words, self.arrays, self.scratch, self.used = words, arrays, scratch, 0

    def word(self) -> Value:
        place = self.words + 8 * self.used
        self.used += 1
        return Value(current().emit(f"load i64, ptr {place.ref}, align 8, !invariant.load !1"), i64)

    def unpack(self, form: Any) -> Any:
        if form is int or form is float:
            return self.word().view(f64 if form is float else i64)
        if form is Operand:
            data = (Pointer.at(self.arrays.item(i64, self.word())) + DATA_FIELD).load(i64)
            offset, low, high = self.word(), self.word(), self.word()
            return Pointer.at(data + offset, (data + low, data + high))
        if form is Scratch or form is np.ndarray:
            start = self.word() + (self.scratch.address if form is Scratch else 0)
            return Pointer.at(start, (start, start + self.word()))
        if type(form) is Const:
            return form.value
        kind, parts = form[0], [self.unpack(part) for part in form[1:]]
        return kind._make(parts) if hasattr(kind, "_make") else kind(parts)


class Kernel:
    """`kernel(Work(...), *arguments, **constants)` compiles on first use and returns a Step.

    The function gets a `Tasks`, then each argument as the kernel sees it when it runs: an int or a float as a
    64-bit Value; an Operand, a Scratch or a dense NumPy table as a Pointer; a tuple, named or not, part by
    part. A Const, a bool, None, a string, a dtype and every keyword stay Python values, and are compiled in.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self._compiled: dict[Any, Code] = {}

    def __call__(self, work: Work, *arguments: Any, **constants: Any) -> Step:
        packer = _Packer()
        forms = tuple(packer.pack(arguments))
        key = (target(), forms, *constants.items())
        code = self._compiled.get(key)
        if code is None:
            code = self._compiled[key] = self._compile(forms, constants)
        return Step(code, work, packer.scratch, packer.words, packer.tables, constants)

    def _compile(self, forms: tuple[Any, ...], constants: dict[str, Any]) -> Code:
        def entry(words: Value, arrays: Value, scratch: Value, start: Value, stop: Value) -> None:
            unpacker = _Unpacker(Pointer.at(words), Pointer.at(arrays), Pointer.at(scratch))
            self.function(Tasks(unpacker.arrays, start, stop), *map(unpacker.unpack, forms), **constants)
            fence_streams()

        return compile_function(self.function.__name__.strip("_<>"), entry)


kernel = Kernel
