"""oneDNN."""

from stridewise._conventions.peer import CHANNELS_FIRST, LrnRules, Peer, PoolRules

ONEDNN = Peer(
    "onednn",
    "3.13",
    CHANNELS_FIRST,
    pool=PoolRules(),
    lrn=LrnRules(reach=lambda size: ((size - 1) // 2, (size - 1) // 2)),
)
