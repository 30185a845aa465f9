"""ITK's resampling, in the index space of the arrays that SimpleITK gives."""

from __future__ import annotations

from stridewise._conventions.peer import Peer
from stridewise._conventions.warping import WITHIN_EXTENT, WarpRules

ITK = Peer(
    "itk",
    "5.4",
    {},
    warp=WarpRules(
        ("nearest", "linear", "spline"),
        {"constant": WITHIN_EXTENT},
        adapt=lambda rule: rule._replace(edge="reflect") if rule.method == "spline" else rule,
        width_first=True,
    ),
)
