"""Pooling. `forward.py`, `backward.py` and `walks.py` choose among the kernels of the other files."""

from __future__ import annotations

from stridewise._cpu.pool import backward, forward, walks
from stridewise._cpu.repack import with_repack
from stridewise._cpu.repack.choice import for_pooling, for_unpooling
from stridewise._jit import Operand, Step
from stridewise._problems.pool import AvgPool, AvgPoolBackward, Gather, MaxPool, PoolProblem, Scatter


def lower(problem: PoolProblem, *operands: Operand) -> list[Step]:
    pooling, encoding = problem.pooling, getattr(problem, "encoding", None)
    if isinstance(problem, MaxPool | AvgPool):
        return with_repack(for_pooling(pooling, encoding, operands), forward.lower, problem, operands)
    if isinstance(problem, AvgPoolBackward):
        return with_repack(for_unpooling(pooling, None, operands), backward.lower_average, problem, operands)
    if isinstance(problem, Scatter):
        repack = for_unpooling(pooling, encoding, operands)
        steps = with_repack(repack, backward.lower_scatter, problem, operands)
        return [backward.check_indices(problem, *operands), *steps]
    assert isinstance(problem, Gather)
    return walks.lower_gather(problem, *operands)
