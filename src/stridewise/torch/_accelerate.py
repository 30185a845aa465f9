"""Changing a model's modules in place, and changing them back."""

from __future__ import annotations

from typing import Any, TypeVar

from torch import nn

from stridewise._geometry import arguments
from stridewise.torch._modules import SUBCLASSES
from stridewise.torch._scopes import add_scopes, unscoped

Model = TypeVar("Model", bound=nn.Module)

_ORIGINALS = {ours: theirs for theirs, ours in SUBCLASSES.items()}


def accelerate(model: Model, functional: bool = False) -> Model:
    """Make a model's pooling, unpooling, upsampling, LRN, fold and pixel-shuffle modules use stridewise.

    The model is changed in place and returned. Each module stays the same object, with its settings and
    hooks, and only its class changes to a subclass.

    Args:
        model: Any module.
        functional: Whether to redirect the calls of `torch.nn.functional` inside each `forward` too, which
            also covers your own subclasses of torch's modules. Other models are not affected.
    """
    functional = arguments.flag("functional", functional)
    for module in _modules_of(model):
        if type(module) in SUBCLASSES:
            module.__class__ = SUBCLASSES[type(module)]
    if functional:
        add_scopes(model)
    return model


def restore(model: Model) -> Model:
    """Undo `accelerate` in place, and return the model."""
    for module in _modules_of(model):
        kind = unscoped(type(module))
        if (kind := _ORIGINALS.get(kind, kind)) is not type(module):
            module.__class__ = kind
    return model


def _modules_of(model: Any) -> list[nn.Module]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model is a {type(model).__name__}; it must be a torch.nn.Module")
    return list(model.modules())
