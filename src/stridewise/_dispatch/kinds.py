"""Which module handles a call's arrays. A library is imported only if the caller has done so."""

from __future__ import annotations

import sys
from typing import Any

from stridewise._dispatch.registry import Kind, kind_by_type
from stridewise._geometry.spec import Spec


def is_compiling() -> bool:
    """Whether `torch.compile` is reading this code, rather than Python running it. torch is imported."""
    return sys.modules["torch"].compiler.is_dynamo_compiling()


def kind_of(arrays: tuple[Any, ...]) -> Kind:
    if "torch._dynamo" in sys.modules and is_compiling():
        from stridewise._dispatch.torch import dynamo

        return dynamo
    return kind_by_type(arrays)


def spec_of(name: str, array: Any) -> Spec:
    return array if isinstance(array, Spec) else kind_of((array,)).spec_of(name, array)
