"""Resampling whose answer is a label."""

from __future__ import annotations

from stridewise._cpu.labels.argmax import lower_argmax
from stridewise._cpu.labels.vote import lower_vote
from stridewise._jit import Operand, Step
from stridewise._problems.labels import ResizeArgmax, ResizeLabels


def lower(problem: ResizeLabels | ResizeArgmax, *operands: Operand) -> list[Step]:
    if isinstance(problem, ResizeLabels):
        return [lower_vote(problem, *operands)]
    return [lower_argmax(problem, operands[:-1], operands[-1])]
