"""PyTorch."""

from stridewise._conventions.peer import CHANNELS_FIRST, DepthRules, LrnRules, PatchRules, Peer, PoolRules

TORCH = Peer(
    "torch",
    "2.13",
    CHANNELS_FIRST,
    patches=PatchRules(("Cw", "G")),
    pool=PoolRules(index="plane", count_padding=True),
    lrn=LrnRules(reach=lambda size: (size // 2, (size - 1) // 2), modes=("across",)),
    depth=DepthRules(block_first=False),
)
