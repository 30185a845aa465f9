"""Whether a module's `forward` can reach one of some functions, judged by the names in its code."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor, nn

_LIBRARIES = {"torch", "numpy", "stridewise", *sys.stdlib_module_names} - {"__main__", "test"}


def can_call(module: nn.Module, kind: type, names: Collection[str], functions: Collection[Any]) -> bool:
    """It follows methods, attributes, helpers and closures, but no submodule. A name is enough."""
    namespaces = [vars(module), *(vars(base) for base in kind.__mro__ if base not in nn.Module.__mro__)]
    used, wanted, seen = {"forward", "__call__"}, set(map(id, functions)), dict[int, Any]()
    values: list[Any] = []
    while True:
        values += [namespace[name] for namespace in namespaces for name in used if name in namespace]
        new = {id(value): value for value in values if id(value) not in seen}
        if not new:
            return False
        if any(key in wanted or (type(value) is str and value in names) for key, value in new.items()):
            return True
        seen |= new
        used.update(name for value in new.values() if type(value) is CodeType for name in value.co_names)
        values = [part for value in new.values() for part in _parts(value)]
        found = [*namespaces, *(each for value in new.values() for each in _namespaces(value))]
        namespaces = list({id(namespace): namespace for namespace in found}.values())


def _parts(value: Any) -> Iterator[Any]:
    """What calling it may use, apart from what it looks up by name."""
    if isinstance(value, CodeType):
        yield from (*value.co_names, *value.co_consts)
    elif isinstance(value, FunctionType):
        yield getattr(value, "__wrapped__", None)
        if _is_users(value.__module__) or value.__name__ == "forward":
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):  # a variable that is not yet assigned
                    yield cell.cell_contents
    elif isinstance(value, MethodType | staticmethod | classmethod):
        yield from (value.__func__, getattr(value, "__self__", None))
    elif isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, list | tuple | dict):
        yield from value.values() if isinstance(value, dict) else value


def _namespaces(value: Any) -> list[Mapping[str, Any]]:
    """Where it looks names up, or has them looked up, if that is in the user's own code."""
    if isinstance(value, FunctionType):
        return [value.__globals__] * _is_users(value.__module__)
    if isinstance(value, ModuleType):
        return [vars(value)] * _is_users(value.__name__)
    kind = value if isinstance(value, type) else type(value)
    if isinstance(value, nn.Module | Tensor) or not _is_users(kind.__module__):
        return []
    return [
        getattr(value, "__dict__", {}),
        *(vars(base) for base in kind.__mro__ if _is_users(base.__module__)),
    ]


def _is_users(module_name: str | None) -> bool:
    return (module_name or "").partition(".")[0] not in _LIBRARIES
