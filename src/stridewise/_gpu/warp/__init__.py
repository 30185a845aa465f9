"""Warps and their gradients. `_geometry/warps` has the formulas and their words.

A thread finds the windows of one output, and uses them for a few channels. `sample` gives the warp, `spread`
the gradient of x, and `slope` that of the mapping. A spline reads coefficients, which `prefilter` makes
first.
"""

from __future__ import annotations

from stridewise._gpu.job import Job
from stridewise._gpu.language.views import View
from stridewise._gpu.warp.prefilter import coefficients_of, spread_through_coefficients
from stridewise._gpu.warp.sample import sample
from stridewise._gpu.warp.slope import slope
from stridewise._gpu.warp.windows import in_pixels
from stridewise._problems.warp import Warp


def lower(job: Job, problem: Warp, *views: View) -> None:
    if problem.is_complex:
        x, mapping, y = views
        for number in (0, 1):
            part = problem.part(number)
            own_x, own_y = (
                view._replace(
                    dtype=dtype, strides=tuple(2 * n for n in view.strides), offset=2 * view.offset + number
                )
                for view, dtype in ((x, part.dtype_of("x")), (y, part.dtype_of("y")))
            )
            lower(job, part, own_x, mapping, own_y)
        return
    mappings = problem.taken("mapping", views) + problem.taken("direction", views)
    xs, dys = problem.taken("x", views), problem.taken("y", views)
    for (role, _), result in zip(problem.gives, views[len(problem.takes) :]):
        if not result.size:
            continue
        if role == "x":
            spread_through_coefficients(job, *in_pixels(job, problem, mappings), dys[0], result)
        elif role == "y":
            sample(job, *in_pixels(job, problem, mappings), coefficients_of(job, problem, xs[0]), result)
        else:
            slope(job, problem, mappings, coefficients_of(job, problem, xs[0]), dys[0], result)
