"""Zeros over the unused lanes of blocked results."""

from __future__ import annotations

from stridewise._gpu.job import Job
from stridewise._gpu.language.views import View
from stridewise._gpu.transpose import fill
from stridewise._problems.blocked import ZeroUnusedLanes


def lower(job: Job, problem: ZeroUnusedLanes, *views: View) -> None:
    job.lower(problem.inner, *views)
    for out in views[len(problem.inputs) :]:
        fill(job, out.cut(problem.unused))
