"""Python builtins written in the vector language, which cost no more to call than `len`."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from stridewise._jit import Pointer, Value, when
from stridewise._jit.compiler import compile_function
from stridewise._jit.control import finish
from stridewise._jit.system import call
from stridewise._jit.targets import compile_lock, host, using
from stridewise._jit.values import Int

# In every CPython object, and in a bytes object.
TYPE_FIELD, BYTES_FIELD = object.__basicsize__ - 8, bytes.__basicsize__ - 1
_METH_FASTCALL = 0x80


def python_api(name: str, returns: Any, *parameters: Any) -> Any:
    """A function of Python's C interface, with types that no other user of ctypes sees or changes."""
    return ctypes.PYFUNCTYPE(returns, *parameters)((name, ctypes.pythonapi))


def return_if(condition: Value | bool, number: Int) -> None:
    with when(condition):
        finish(call("PyLong_FromLongLong", number))


def builtin(function: Callable[[Pointer, Pointer, Value], None], own: bytes) -> Callable[..., int]:
    """`function` gets the data of `own`, the addresses of its arguments, and their count."""

    def entry(self: Value, arguments: Value, count: Value) -> None:
        function(Pointer.at(self) + BYTES_FIELD, Pointer.at(arguments), count)

    label = function.__name__.strip("_")
    with compile_lock, using(host()):  # it runs here, whichever target is being planned for
        name, address = ctypes.create_string_buffer(label.encode()), compile_function(label, entry).address
    method = (ctypes.c_int64 * 4)(ctypes.addressof(name), address, _METH_FASTCALL, 0)  # a PyMethodDef
    python_api("Py_IncRef", None, ctypes.py_object)((name, method))  # the builtin points into them
    new = python_api(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    return new(method, own, None)
