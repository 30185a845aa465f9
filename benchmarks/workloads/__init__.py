"""The work that is timed. A group yields cases: our call, and the peers that a user would reach for."""

from workloads.changing import batches, unplanned
from workloads.operators import lrn, patches, pool, resample, transpose, unfold, wide
from workloads.photographs import default, loader, opencv, pillow
from workloads.warps import spline, warp

GROUPS = {
    group.__name__: group
    for group in (
        *(patches, unfold, transpose, pool, wide, lrn, resample),
        *(default, pillow, opencv, loader, unplanned, batches, warp, spline),
    )
}
