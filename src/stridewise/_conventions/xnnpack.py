"""XNNPACK."""

from stridewise._conventions.peer import CHANNELS_LAST, Peer, PoolRules

XNNPACK = Peer(
    "xnnpack",
    "2022-02",
    CHANNELS_LAST,
    pool=PoolRules(column_major=True, repeats_edge=True, window_index_dtype="uint32", refuses_trivial=True),
)
