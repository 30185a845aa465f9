"""ONNX, as ONNX Runtime runs it."""

from stridewise._conventions.peer import CHANNELS_FIRST, DepthRules, LrnRules, PatchRules, Peer, PoolRules

ONNX = Peer(
    "onnx",
    "1.24",
    CHANNELS_FIRST,
    patches=PatchRules(("Cw", "G")),
    pool=PoolRules(index="flat", stride=1),
    lrn=LrnRules(modes=("across",)),
    depth=DepthRules(),
)
