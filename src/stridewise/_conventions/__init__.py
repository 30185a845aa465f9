"""What each `like=` means, with a file for each peer.

A *peer* is another library, at one version, whose results we reproduce. Its `Peer` record holds its layouts,
and its *rules* for each family of operators: its defaults, its coordinates and how it rounds. Rules are data
and small formulas. No peer has a kernel of its own.

For `resize(photo, size, like="pillow")`, `find_peer` returns the record in `pillow`. That supplies the layout
HWC, and rules which ask for weights in 22-bit fixed point and say which axis goes first. The operator builds
its problem from those, so nothing below it knows which peer was named.
"""

from __future__ import annotations

from typing import Any

from stridewise._conventions.eigen import EIGEN
from stridewise._conventions.itk import ITK
from stridewise._conventions.miopen import MIOPEN
from stridewise._conventions.onednn import ONEDNN
from stridewise._conventions.onnx import ONNX
from stridewise._conventions.opencv import OPENCV
from stridewise._conventions.peer import Peer
from stridewise._conventions.pillow import PILLOW, PILLOW_12
from stridewise._conventions.scipy import SCIPY
from stridewise._conventions.skimage import SKIMAGE
from stridewise._conventions.tensorflow import TENSORFLOW
from stridewise._conventions.torch import TORCH
from stridewise._conventions.xnnpack import XNNPACK
from stridewise._geometry import arguments

PEERS = {
    peer.name: peer
    for peer in (
        TORCH,
        PILLOW,
        PILLOW_12,
        OPENCV,
        TENSORFLOW,
        ONNX,
        ONEDNN,
        XNNPACK,
        SCIPY,
        EIGEN,
        MIOPEN,
        SKIMAGE,
        ITK,
    )
}


def find_peer(like: Any, family: str) -> Peer | None:
    """The peer that `like=` names, among those that have the field `family`."""
    if like is None:
        return None
    if type(like) is str and getattr(peer := PEERS.get(like), family, None):
        return peer
    return PEERS[
        arguments.choice("like", like, [name for name, peer in PEERS.items() if getattr(peer, family)])
    ]
