"""A constant over the outputs that fall outside the input."""

from __future__ import annotations

from stridewise._gpu.job import Job
from stridewise._gpu.language.views import View
from stridewise._gpu.transpose import fill
from stridewise._problems.outside import FillOutside


def lower(job: Job, problem: FillOutside, *views: View) -> None:
    job.lower(problem.inner, *views)
    for region in problem.outside():
        fill(job, views[-1].cut(region), problem.fill)
