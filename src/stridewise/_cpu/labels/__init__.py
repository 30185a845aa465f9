"""Resampling whose answer is a label."""

from __future__ import annotations

from stridewise._cpu.labels.argmax import lower_argmax
from stridewise._cpu.labels.vote import lower_vote
from stridewise._jit import Operand, Step
from stridewise._problems.labels import ResizeArgmax, ResizeLabels


def lower(problem: ResizeLabels | ResizeArgmax, x: Operand, y: Operand) -> list[Step]:
    return [lower_vote(problem, x, y) if isinstance(problem, ResizeLabels) else lower_argmax(problem, x, y)]
