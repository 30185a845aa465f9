"""Problems one after another, which hand on their results in the program's temporary memory."""

from __future__ import annotations

from stridewise import _cpu
from stridewise._cpu.workspace import Workspace
from stridewise._jit import Operand, Step
from stridewise._problems.stages import Staged


def lower(problem: Staged, *operands: Operand) -> list[Step]:
    count, stages, workspace = len(problem.inputs), problem.stages, Workspace(len(operands))
    arrays, steps = list(operands[:count]), []
    for left, (stage, reads) in enumerate(stages, 1 - len(stages)):
        inputs = [arrays[place].split(wanted.shape) for place, wanted in zip(reads, stage.inputs)]
        outputs = [workspace.empty(y.shape, y.dtype) for y in stage.outputs] if left else operands[count:]
        steps += _cpu.lower(stage, (*inputs, *outputs))
        arrays += outputs
    return workspace.attached(steps)
