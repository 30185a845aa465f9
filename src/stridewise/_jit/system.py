"""Calls and atomics, for the launcher and the thread pool. Every operand is a 64-bit word."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from stridewise._jit.control import when
from stridewise._jit.memory import Pointer, local
from stridewise._jit.targets import target
from stridewise._jit.trace import current
from stridewise._jit.values import Int, Value, as_value, boolean, i32, i64


def _words(operands: tuple[Int | Pointer, ...]) -> list[Value]:
    return [operand.address if isinstance(operand, Pointer) else as_value(operand) for operand in operands]


def call(function: str | Value, *operands: Int | Pointer) -> Value:
    """Call a function of Python's C interface or the C library by name, or any function by address."""
    trace, words = current(), _words(operands)
    if isinstance(function, Value):
        return Value(trace.emit(f"call i64 {Pointer.at(function).ref}({', '.join(map(str, words))})"), i64)
    trace.symbols.add(function)
    return Value(trace.call("i64", function, *((word.type, word.ref) for word in words)), i64)


def atomic_load(place: Pointer) -> Value:
    return Value(current().emit(f"load atomic i64, ptr {place.ref} acquire, align 8"), i64)


def atomic_store(place: Pointer, value: Int) -> None:
    current().do(f"store atomic {as_value(value)}, ptr {place.ref} release, align 8")


def atomic_add(place: Pointer, value: Int) -> Value:
    """Add, and return what was there."""
    return Value(current().emit(f"atomicrmw add ptr {place.ref}, {as_value(value)} acq_rel"), i64)


def atomic_replace(place: Pointer, old: Int, new: Int) -> Value:
    """Write `new` if `old` is there, and tell whether it was."""
    pair = current().emit(f"cmpxchg ptr {place.ref}, {as_value(old)}, {as_value(new)} acq_rel acquire")
    return Value(current().emit(f"extractvalue {{i64, i1}} {pair}, 1"), boolean)


def pause() -> None:
    """Tell the core that this is a waiting loop."""
    if target().name == "NEON":
        current().call("void", "llvm.aarch64.isb", ("i32", "15"))
    else:
        current().call("void", "llvm.x86.sse2.pause")


def _float_mode() -> Value:
    if target().name == "NEON":
        return Value(current().call("i64", "llvm.aarch64.get.fpcr"), i64)
    place = local(4)
    current().call("void", "llvm.x86.sse.stmxcsr", ("ptr", place.ref))
    return place.load(i32).wrap(i64) & ~0x3F  # without the flags that record past exceptions


def _set_float_mode(mode: Value) -> None:
    if target().name == "NEON":
        current().call("void", "llvm.aarch64.set.fpcr", ("i64", mode.ref))
    else:
        (place := local(4)).store(mode.wrap(i32))
        current().call("void", "llvm.x86.sse.ldmxcsr", ("ptr", place.ref))


@contextmanager
def standard_floats() -> Iterator[None]:
    """Round to nearest and keep subnormals. Each thread has its own mode, so any other would show in bits."""
    standard, own = as_value(0 if target().name == "NEON" else 0x1F80), _float_mode()
    with when(own != standard):
        _set_float_mode(standard)
    yield
    with when(own != standard):
        _set_float_mode(own)
