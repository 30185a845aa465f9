"""Eigen, its column-major tensors seen in C order."""

from stridewise._conventions.peer import CHANNELS_LAST, PatchRules, Peer

EIGEN = Peer(
    "eigen", "3.4", CHANNELS_LAST, patches=PatchRules(("G", "w*", "C"), padding="same", volumes_crop=True)
)
