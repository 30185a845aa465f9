"""From checked options to the problem of a resize."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stridewise._conventions.resampling import COPY, Extent
from stridewise._geometry.dtypes import is_float
from stridewise._geometry.layout import Layout
from stridewise._geometry.sampling import MAX_WEIGHTS, SPLINES, Sampling
from stridewise._geometry.spec import Spec, spec
from stridewise._geometry.sums import SHORT_SUM, count_terms
from stridewise._geometry.taps import same_taps, whole_taps
from stridewise._jit import minimum
from stridewise._ops.resize_options import Settled
from stridewise._problems.base import Problem
from stridewise._problems.outside import FillOutside
from stridewise._problems.resize import Pass, Resize

_LAST_AXIS_COST = 3  # of a tap along the last spatial axis, where loads are gathers, against any other
_SPLINE_PLANES_COST = 2  # of a tap that is a whole plane, since a spline's many planes leave the cache
_NESTING = {"H": 1, "Y": 1, "W": 2, "X": 2}  # other spatial axes come before these


def make_resize(
    x: Spec,
    layout: Layout,
    extents: Sequence[Extent],
    settled: Settled,
    every: bool = False,
) -> Resize:
    """An axis that stays as it is has no pass, unless `every` or none would be left.

    Some edges need a margin around `x`. The input of the resize then has it: see `padding_for`.
    """
    axes: Sequence[int] = layout.spatial
    if upright := _upright(layout):
        axes, extents = [axes[place] for place in upright], [extents[place] for place in upright]
        methods = tuple([settled.style.methods[place] for place in upright])
        settled = settled._replace(style=settled.style._replace(methods=methods))
    channels = 1 if layout.channel is None else x.shape[layout.channel]
    samplings, arithmetic, order = settled.rules.scheme(settled.style, extents, channels)
    if None in samplings and (every or not any(samplings)):
        own = next(filter(None, samplings), settled.style.methods[0]).filter
        if arithmetic.kind == "shorts":  # it rounds between passes, so a pass is idle only if it comes first
            order = [at for at, each in enumerate(samplings) if not each] + _cheapest_order(samplings, axes)
        samplings = [
            sampling or (same_taps(e.length, own.weights, own.bits).sampling if every or not place else None)
            for place, (sampling, e) in enumerate(zip(samplings, extents))
        ]
    passes, widths, picks = [], [], True
    for place in order or _cheapest_order(samplings, axes):
        if sampling := samplings[place]:
            sampling = sampling.with_margin()
            if sampling.size * (reach := sampling.reach) > MAX_WEIGHTS:
                raise MemoryError(
                    f"size is too large: resizing an axis from {sampling.length} to {sampling.size} takes "
                    f"{sampling.size * reach} weights; the limit is {MAX_WEIGHTS}"
                )
            passes.append(Pass(axes[place], whole_taps(sampling)))
            widths.append(minimum(reach, sampling.length))
            picks &= sampling.filter.picks
    if any(taps.sampling.place.margin for _, taps in passes):
        x = _padded(x, passes, settled)
    resize = Resize(x, tuple(passes), COPY if picks else arithmetic, settled.dtype)
    terms = count_terms(widths)
    return resize.summing(terms) if terms > SHORT_SUM and arithmetic.kind == "float" else resize


def _padded(x: Spec, passes: Sequence[Pass], settled: Settled) -> Spec:
    """With the margins, and in the dtype of the sums if only that is sure to hold the padding."""
    lengths, dtype = {axis: taps.inputs for axis, taps in passes}, x.dtype
    if settled.padding and dtype != settled.dtype and not settled.votes and dtype.kind != "c":
        dtype = np.dtype(settled.style.arithmetic.sums)
    elif settled.padding is None and is_float(dtype) and dtype.itemsize == 2 and not settled.votes:
        dtype = np.dtype(np.float32)  # the gradient adds the margins back in, and must round only once
    return spec(tuple([lengths.get(axis, length) for axis, length in enumerate(x.shape)]), dtype)


def _upright(layout: Layout) -> list[int] | None:
    """The places of the spatial axes with height before width, as a peer's scheme has them; None if they are.

    A peer rounds between its passes, so its bytes depend on which axis it takes for which.
    """
    keys = [(_NESTING.get(layout.letters[axis : axis + 1], 0), axis) for axis in layout.spatial]
    return None if keys == sorted(keys) else sorted(range(len(keys)), key=keys.__getitem__)


def _cheapest_order(samplings: Sequence[Sampling | None], axes: Sequence[int]) -> list[int]:
    """Passes by how much they shrink the work after them, for what they cost themselves."""
    last = max(axes)
    keys = []
    for place, sampling in enumerate(samplings):
        if sampling:
            cost = (sampling.reach + 1) * (_LAST_AXIS_COST if axes[place] == last else 1)
            if sampling.filter.shape in SPLINES and sum(axis > axes[place] for axis in axes) > 1:
                cost *= _SPLINE_PLANES_COST
            keys.append(((1 - sampling.length / sampling.size) / cost, axes[place], place))
    return [key[2] for key in sorted(keys)]


def fill_outside(problem: Problem, resize: Resize, fill: bytes) -> Problem:
    """`problem`, with `fill` for the outputs to which the tables of `resize` give no weight."""
    (output,) = problem.outputs
    whole = [(0, length) for length in output.shape]
    inside = whole.copy()
    for axis, taps in resize.passes:
        inside[problem.sources.index(axis)] = taps.table().weighted()
    return problem if inside == whole else FillOutside(problem, tuple(inside), fill)
