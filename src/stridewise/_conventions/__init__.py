"""What each peer computes, as data: a file for each peer."""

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
