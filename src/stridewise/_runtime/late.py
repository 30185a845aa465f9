"""A step that goes back to Python, for work that is planned from the values of an array."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Sequence

from stridewise._jit import Operand, Step, Tasks, Value, Work, kernel
from stridewise._jit.control import failure_code, finish
from stridewise._jit.system import call
from stridewise._runtime.memory import array_at

_Callback = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))


@kernel
def _plan_and_run(tasks: Tasks, callback: Value) -> None:
    finish(call(callback, tasks.addresses))


def late_step(run: Callable[..., None], problem: Hashable, operands: Sequence[Operand]) -> Step:
    """It calls `run(problem, *arrays)` with a NumPy array for each operand, and raises what that does."""
    hash((problem, *operands))  # this refuses Symbols, which no tape could follow into Python

    def guarded(addresses: Sequence[int]) -> int:
        try:
            run(
                problem,
                *[array_at(addresses[x.slot] + x.offset, x.shape, x.strides, x.dtype) for x in operands],
            )
        except BaseException as error:  # Ctrl-C too
            return failure_code(str(error), type(error))
        return 0

    callback = _Callback(guarded)
    step = _plan_and_run(Work(1, 0), ctypes.cast(callback, ctypes.c_void_p).value)
    step.tables.append(callback)
    return step
