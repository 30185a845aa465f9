"""TensorFlow."""

from stridewise._conventions.peer import CHANNELS_LAST, DepthRules, LrnRules, PatchRules, Peer, PoolRules

TENSORFLOW = Peer(
    "tensorflow",
    "2.22",
    CHANNELS_LAST,
    patches=PatchRules(("G*", "wC"), volumes_crop=True),
    pool=PoolRules(index="sample"),
    lrn=LrnRules(alpha=1.0, beta=0.5, averages=False, odd_only=True, modes=("across",)),
    depth=DepthRules(),
)
