"""Problems one after another, which hand on their results in scratch memory."""

from __future__ import annotations

from stridewise._geometry.spec import Shape
from stridewise._gpu.job import Job
from stridewise._gpu.language.views import View
from stridewise._problems.stages import Staged


def lower(job: Job, problem: Staged, *views: View) -> None:
    count, stages = len(problem.inputs), problem.stages
    arrays = list(views[:count])
    for left, (stage, reads) in enumerate(stages, 1 - len(stages)):
        inputs = [_reshaped(arrays[place], wanted.shape) for place, wanted in zip(reads, stage.inputs)]
        outputs = [job.scratch(y.shape, y.dtype) for y in stage.outputs] if left else views[count:]
        job.lower(stage, *inputs, *outputs)
        arrays += outputs


def _reshaped(view: View, shape: Shape) -> View:
    return view._replace(shape=shape, strides=(*view.strides, *[1] * len(shape))[: len(shape)])
