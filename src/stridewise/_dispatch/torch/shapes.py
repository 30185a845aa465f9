"""The shapes of results when lengths are torch's symbols.

The operator's body is recorded for the sizes at hand, and the arithmetic that led to each length is done
again on the symbols. The body's comparisons are left out: they are checks, or choose among kernels, and both
happen again when the graph runs. What the body pinned is pinned for torch too, which compiles again if it
changes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from stridewise._dispatch.call import Call
from stridewise._jit.symbols import FORMULAS, Op, Recording, Symbol

_FORMULAS = FORMULAS | {
    Op.MINIMUM: torch.sym_min,
    Op.MAXIMUM: torch.sym_max,
    Op.SINGLE: lambda a, _: FORMULAS[Op.SINGLE](float(a), 0),
    Op.BIT_LENGTH: lambda a, _: int(a).bit_length(),
}


def hint(length: Any) -> int:
    """The value at hand, without pinning it."""
    known = length.node.hint if isinstance(length, torch.SymInt) else length
    return int(length if known is None else known)


def result_shapes(call_for: Callable[[Sequence[Any]], Call], numbers: Sequence[Any]) -> list[list[Any]]:
    recording = Recording(list(map(hint, numbers)))
    try:
        results = call_for(recording.inputs).results
    except (TypeError, OverflowError):  # the body cannot be recorded
        return [list(result.shape) for result in call_for(list(map(int, numbers))).results]

    @functools.cache
    def value(register: int) -> Any:
        op, a, b = recording.instructions[register]
        if op in (Op.INPUT, Op.CONSTANT):
            return numbers[b] if op is Op.INPUT else b
        if op is Op.CALL:  # a builder's answer hangs on every length
            list(map(int, numbers))
            return recording.answers[register]
        return _FORMULAS[op](value(a), value(b))

    for op, a, pinned in recording.instructions:
        if op is Op.PIN:
            type(pinned)(value(a))
    return [[value(n.register) if isinstance(n, Symbol) else n for n in result.shape] for result in results]
