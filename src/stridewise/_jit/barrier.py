"""Keeping LLVM from seeing how an address was made."""

from __future__ import annotations

from stridewise._jit.memory import Pointer
from stridewise._jit.trace import current


def anchored(pointer: Pointer) -> Pointer:
    """The same address. Loads at many offsets from it then share one register, not a loop counter each."""
    return Pointer(current().emit(f'call ptr asm "", "=r,0"(ptr {pointer.ref}) memory(none)'), pointer.bounds)
