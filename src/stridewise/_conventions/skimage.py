"""scikit-image, with `preserve_range=True`."""

from __future__ import annotations

from stridewise._conventions.peer import Peer
from stridewise._conventions.warping import PAD_EDGES, WarpRules

SKIMAGE = Peer(
    "skimage", "0.26", {}, warp=WarpRules(("nearest", "linear", "cubic"), PAD_EDGES, width_first=True)
)
