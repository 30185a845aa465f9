"""Runs small kernels on every instruction set that this machine has."""

import numpy as np

from stridewise._jit import Operand, Work, kernel, target
from stridewise._jit.targets import x86_level
from stridewise._runtime.program import Program


def runnable_targets():
    host = target()
    levels = [x86_level(level, host.triple) for level in ("x86-64-v2", "x86-64-v3", "x86-64-v4")]
    return [host, *(level for level in levels if level.features < host.features)]


def run_kernel(function, *arguments, tasks=1, cost=0, **constants):
    """Arrays among the arguments become the call's own."""
    arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    slots = iter(range(len(arrays)))
    bound = [Operand.of(next(slots), a) if isinstance(a, np.ndarray) else a for a in arguments]
    step = kernel(function)(Work(tasks, cost), *bound, **constants)
    Program([step]).run(*arrays)
    return step


def map_vectors(formula, dtype, *inputs, lanes=None, size=None):
    """`formula` of the inputs, `lanes` at a time. It returns a vector, or a list to lay end to end."""
    inputs = [np.ascontiguousarray(x).ravel() for x in inputs]
    lanes = lanes or inputs[0].size
    result = np.zeros(size or inputs[0].size, dtype)

    def apply(tasks, y, *xs):
        for task in tasks:
            values = [(p + task * lanes * x.itemsize).load(x.dtype, lanes) for p, x in zip(xs, inputs)]
            parts = formula(*values)
            place = y + task * (result.nbytes * lanes // inputs[0].size)
            for part in parts if isinstance(parts, list | tuple) else [parts]:
                place.store(part, result.dtype)
                place += part.lanes * result.itemsize

    run_kernel(apply, result, *inputs, tasks=inputs[0].size // lanes)
    return result
