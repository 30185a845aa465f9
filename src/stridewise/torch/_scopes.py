"""Sends the calls of `torch.nn.functional` inside a model to our functions.

A `TorchFunctionMode` does that for one thread, however the function was imported. But it costs microseconds
for every other operation, and attention leaves its fast path under it. So only the modules that can make such
a call turn it on, and the submodules that they call turn it off again.
"""

from __future__ import annotations

import copyreg
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.compiler import is_compiling
from torch.overrides import TorchFunctionMode, _get_current_function_mode

from stridewise.torch import _warps as _has_drop_ins_but_no_modules  # noqa: F401
from stridewise.torch._drop_in import DROP_INS
from stridewise.torch._mentions import can_call
from stridewise.torch._modules import SUBCLASSES

_push, _pop = torch._C._push_on_torch_function_stack, torch._C._pop_torch_function_stack
_saving_hooks = functools.partial(torch._C._autograd._top_saved_tensors_default_hooks, True)


def _with_indices(pool: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **options: pool(*args, **{**options, "return_indices": True})


def _replacements() -> Iterator[tuple[Any, Callable[..., Any]]]:
    for name, ours in DROP_INS.items():
        yield getattr(nn.functional, name), ours
        if "max_pool" in name:
            yield getattr(nn.functional, f"{name}_with_indices"), _with_indices(ours)
        if name.startswith("max_pool"):
            yield getattr(torch, name), ours


_REPLACEMENTS = dict(_replacements())
_NAMES = {
    *(f.__name__ for f in _REPLACEMENTS),
    *DROP_INS,
    "upsample",
    "upsample_nearest",
    "upsample_bilinear",
}


class _Mode(TorchFunctionMode):
    def __init__(self) -> None:
        self._hooks = None if is_compiling() else _saving_hooks()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), options: Any = None) -> Any:
        options = options or {}
        # A checkpoint that began under this mode is computed again without it, and must save the same
        # tensors.
        if (
            function in _REPLACEMENTS
            and "out" not in options
            and (is_compiling() or _saving_hooks() == self._hooks)
        ):
            function = _REPLACEMENTS[function]
        return function(*args, **options)


@functools.cache
def _scoped(base: Any, is_on: bool) -> type:
    def __call__(self: Any, /, *args: Any, **options: Any) -> Any:
        outer = None if is_compiling() or type(_get_current_function_mode()) is not _Mode else _pop()
        try:
            if not is_on:
                return base.__call__(self, *args, **options)
            with _Mode():
                return base.__call__(self, *args, **options)
        finally:
            if outer is not None:
                _push(outer)

    def __reduce_ex__(self: Any, protocol: int) -> Any:
        make, arguments, *rest = base.__reduce_ex__(self, max(protocol, 2))
        if make is copyreg.__newobj__:  # type: ignore[attr-defined]
            make, arguments = blank_module, (base, is_on)
        return make, arguments, *rest

    names = {name: getattr(base, name) for name in ("__module__", "__qualname__", "__doc__")}
    members = {"__call__": __call__, "__reduce_ex__": __reduce_ex__, "_stridewise_base": base}
    return type(base)(base.__name__, (base,), names | members)


def blank_module(base: type, is_on: bool) -> Any:
    """Pickled models name this function, so it must stay here."""
    return object.__new__(_scoped(base, is_on))


def unscoped(kind: type) -> type:
    return vars(kind).get("_stridewise_base", kind)


def add_scopes(model: nn.Module) -> None:
    bases = {m: unscoped(type(m)) for m in model.modules() if not isinstance(m, torch.jit.ScriptModule)}
    ours = {module for module, base in bases.items() if base in SUBCLASSES.values()}
    callers = {m for m, base in bases.items() if m not in ours and can_call(m, base, _NAMES, _REPLACEMENTS)}
    called = {child for module in callers for child in _called_by(module)}
    for module, base in bases.items():
        # A plain layer is one operation or two, for which the mode costs no more than leaving it.
        if module in callers or (module in called and (module in ours or module._modules)):
            module.__class__ = _scoped(base, module in callers)


def _called_by(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        yield from _called_by(child) if type(child) in (nn.ModuleList, nn.ModuleDict) else [child]
