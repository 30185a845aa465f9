"""Keeping LLVM from seeing how an address was made."""

from __future__ import annotations

from typing import TypeVar

from stridewise._jit.memory import Pointer
from stridewise._jit.trace import current
from stridewise._jit.values import Value

T = TypeVar("T", Pointer, Value)


def anchored(part: T) -> T:
    """The same address or offset. Loads that use it then share one register, not a loop counter each."""
    if isinstance(part, Value):
        return part.like(f'call {part.type} asm "", "=r,0"({part}) memory(none)')
    return Pointer(current().emit(f'call ptr asm "", "=r,0"(ptr {part.ref}) memory(none)'), part.bounds)
