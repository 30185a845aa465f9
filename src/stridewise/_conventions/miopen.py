"""MIOpen."""

from stridewise._conventions.peer import CHANNELS_FIRST, LrnRules, Peer

MIOPEN = Peer("miopen", "3", CHANNELS_FIRST, lrn=LrnRules())
