"""Pooling. `forward.py`, `backward.py` and `walks.py` choose among the kernels of the other files."""

from __future__ import annotations

from stridewise._cpu.detour.choice import for_pooling
from stridewise._cpu.detour.programs import by_detour
from stridewise._cpu.pool import backward, forward, walks
from stridewise._jit import Operand, Step
from stridewise._problems.pool import AvgPool, AvgPoolBackward, Gather, MaxPool, PoolProblem, Scatter


def lower(problem: PoolProblem, *operands: Operand) -> list[Step]:
    if isinstance(problem, MaxPool | AvgPool):
        if detour := for_pooling(problem, operands):
            return [by_detour(forward.lower, problem, operands, detour)]
        return forward.lower(problem, *operands)
    if isinstance(problem, AvgPoolBackward):
        return backward.lower_average(problem, *operands)
    if isinstance(problem, Scatter):
        return backward.lower_scatter(problem, *operands)
    assert isinstance(problem, Gather)
    return walks.lower_gather(problem, *operands)
