"""torch's modules with our functions inside. Pickled models name these classes, so they must stay here."""

from __future__ import annotations

import types

from torch import Tensor, nn  # noqa: F401  # TorchScript reads `Tensor` in the borrowed source

from stridewise.torch import _functions, _pooling  # noqa: F401
from stridewise.torch._drop_in import DROP_INS

F = types.ModuleType(f"{__name__}.F")  # what the borrowed code calls
vars(F).update(DROP_INS)

_POOLS = ("MaxPool", "AvgPool", "MaxUnpool", "AdaptiveAvgPool", "AdaptiveMaxPool")
_NAMES = (
    *(f"{pool}{axes}d" for pool in _POOLS for axes in (1, 2, 3)),
    *("Upsample", "UpsamplingNearest2d", "UpsamplingBilinear2d"),
    *("LocalResponseNorm", "Unfold", "Fold", "PixelShuffle", "PixelUnshuffle"),
)


def _subclass(theirs: type[nn.Module]) -> type:
    """Its `forward` is torch's own code, with this module's `F`. So it scripts exactly as torch's does."""
    borrowed = theirs.forward
    forward = types.FunctionType(borrowed.__code__.replace(), globals(), argdefs=borrowed.__defaults__)
    forward.__annotations__ = borrowed.__annotations__
    return type(theirs.__name__, (theirs,), {"__module__": __name__, "forward": forward})


SUBCLASSES = {getattr(nn, name): _subclass(getattr(nn, name)) for name in _NAMES}
globals().update({ours.__name__: ours for ours in SUBCLASSES.values()})
