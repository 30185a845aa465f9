"""Zeros over the unused lanes of blocked results."""

from __future__ import annotations

from stridewise import _cpu
from stridewise._cpu.transpose import zero
from stridewise._jit import Operand, Step
from stridewise._problems.blocked import ZeroUnusedLanes


def lower(problem: ZeroUnusedLanes, *operands: Operand) -> list[Step]:
    outputs = operands[len(problem.inputs) :]
    return [
        *_cpu.lower(problem.inner, operands),
        *(step for out in outputs for step in zero(out.cut(problem.unused))),
    ]
