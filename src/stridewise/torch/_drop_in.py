"""Makes a function stand in for its namesake in `torch.nn.functional`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor, fx
from torch._jit_internal import boolean_dispatched
from torch.compiler import is_compiling
from torch.jit import is_tracing  # type: ignore[attr-defined]

from stridewise.torch import _repeats

P = ParamSpec("P")
R = TypeVar("R")

DROP_INS: dict[str, Callable[..., Any]] = {}


def drop_in(ours: Callable[P, R]) -> Callable[P, R]:
    """Where no kernel of ours could run, it is torch's function: in TorchScript, ONNX and on meta tensors."""
    name, first_name = ours.__name__, ours.__code__.co_varnames[0]
    theirs = getattr(torch.nn.functional, name)

    @functools.wraps(ours)
    def public(*args: Any, **options: Any) -> Any:
        first = args[0] if args else options.get(first_name)
        if type(first) is Tensor and args and not (is_compiling() or first.is_meta or is_tracing()):
            return _repeats.run(ours, first, args[1:], options)
        if isinstance(first, Tensor):
            if first.is_meta or ((is_compiling() or is_tracing()) and torch.onnx.is_in_onnx_export()):
                return theirs(*args, **options)
        elif isinstance(first, fx.Proxy):
            return first.tracer.create_proxy("call_function", public, args, options)
        return ours(*args, **options)

    # torch.compile keeps a few versions of each code object, so the functions must not share one.
    public.__code__ = public.__code__.replace(co_name=name)  # type: ignore[attr-defined]
    # TorchScript compiles one of these two in a function's place, and no call has an argument to choose by.
    choice: dict[str, Any] = {"index": 99, "arg_name": "", "default": False}
    boolean_dispatched[public] = {"if_true": theirs, "if_false": theirs, **choice}
    DROP_INS[name] = public
    return public
