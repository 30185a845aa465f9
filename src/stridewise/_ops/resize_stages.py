"""What goes before and after the passes of a resize: the padding that some edges need, and the clip."""

from __future__ import annotations

from typing import Any

import numpy as np

from stridewise._geometry.fill import fill_bytes
from stridewise._geometry.interval import Interval
from stridewise._geometry.layout import Layout
from stridewise._geometry.slide import Slide
from stridewise._geometry.spec import Spec
from stridewise._geometry.window import Window
from stridewise._ops.resize_options import Settled
from stridewise._problems.base import Problem
from stridewise._problems.clipped import Clipped
from stridewise._problems.labels import ResizeArgmax
from stridewise._problems.patches import Cut, Patches
from stridewise._problems.resize import Resize
from stridewise._problems.stages import chain
from stridewise._problems.transpose import Transpose


def padding_for(x: Spec, resize: Resize, settled: Settled) -> tuple[Problem, ...]:
    """The problems that turn `x` into the input of `resize`. Patches of one element are a padded copy."""
    slides = []
    for axis, taps in sorted(resize.passes):
        if margin := taps.sampling.place.margin:
            length, edge = x.shape[axis], taps.sampling.filter.edge
            window = Window(length, taps.inputs, 1, before=margin, after=margin)
            slides.append(Slide(axis, window, 1, edge, Interval(0, length), Interval(0, taps.inputs)))
    if not slides:
        return ()
    rank, dtype = len(x.shape), resize.x.dtype
    cut = Cut(x.shape, tuple(slides), tuple(range(rank + len(slides))))
    padded = Patches(cut, dtype, fill_bytes(settled.padding or 0, dtype))
    return (padded,) if dtype == x.dtype else (Transpose(x, tuple(range(rank)), dtype), padded)


def staged(problem: Problem, x: Spec, resize: Resize, layout: Layout, settled: Settled) -> Problem:
    """`problem`, which runs the passes of `resize`, as a problem of `x`."""
    padding = padding_for(x, resize, settled)
    if not settled.clips or resize.arithmetic.kind == "copy":
        return chain(*padding, problem)
    if not isinstance(problem, Resize | ResizeArgmax):
        raise ValueError(
            "clip is True, which does not go with outputs that take fill, "
            "nor with the unused lanes of a blocked layout; give clip=False"
        )
    channels = [] if layout.channel is None else [layout.channel, *[len(x.shape) - 1] * bool(layout.block)]
    fill: Any = None
    if padding and settled.padding is not None:
        fill = np.frombuffer(fill_bytes(settled.padding, resize.x.dtype), resize.x.dtype).astype(float).item()
    return Clipped(padding, problem, tuple(sorted([*layout.spatial, *channels])), fill)
