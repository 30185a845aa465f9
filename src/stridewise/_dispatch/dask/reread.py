"""A second reading of a Dask array's chunks, for arrays that are known to give the same values twice."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from dask._task_spec import Alias, DataNode, Task, TaskRef, convert_legacy_graph
from dask.array.core import getter, getter_nofancy
from dask.base import tokenize
from dask.utils import SerializableLock, ensure_dict

from stridewise._geometry.spec import Region

# Their functions read, generate from a seed, slice, cast or work element by element.
_PURE_MODULES = {
    "_operator",
    "numpy",
    *(f"dask.array.{name}" for name in ("chunk", "core", "creation", "random", "wrap", "_array_expr.random")),
}
# The last two rechunk, which holds many chunks anyway.
_NEVER_TWICE = {"empty", "empty_like", "concatenate3", "concatenate_shaped"}
_GETTERS = (getter, getter_nofancy)
_LEAVES = (
    *(int, float, complex, str, slice, type(None), type(...)),
    *(np.generic, np.dtype, np.random.SeedSequence, SerializableLock, TaskRef, Alias),
)


class SecondReading:
    def __init__(self, x: Any) -> None:
        is_annotated = any(layer.annotations for layer in x.dask.layers.values())
        self._graph = {} if is_annotated else convert_legacy_graph(ensure_dict(x.dask))

    def tasks(self, keys: Iterable[Any], label: str) -> dict[Any, Any] | None:
        """Copies of all the tasks that give these chunks, under `relabelled` keys; None if one is in doubt.

        Dask's own `clone` leaves most tasks under their old keys, and asks nothing about their functions.
        """
        copies, wanted = {}, list(keys)
        while wanted:
            key = wanted.pop()
            if (new := relabelled(key, label)) in copies:
                continue
            node = self._graph.get(key)  # a future is in no graph
            if node is None or not _is_repeatable(node):
                return None
            copies[new] = node.substitute({old: relabelled(old, label) for old in node.dependencies}, key=new)
            wanted += node.dependencies
        return copies

    def box_tasks(self, chunks: dict[Any, Region], box: Region, key: Any) -> dict[Any, Any] | None:
        """Tasks that read a box at once, under `key`, if its chunks are just these slices of a store."""
        nodes: list[Any] = [self._graph.get(chunk) for chunk in chunks]
        for node, part in zip(nodes, chunks.values()):
            if not (
                type(node) is Task and node.func in _GETTERS and node.dependencies == nodes[0].dependencies
            ):
                return None
            if len(node.dependencies) != 1 or getattr(node.args[1], "value", None) != part:
                return None
        first = nodes[0]
        (source,), label = first.dependencies, tokenize(key[0])
        if (copies := self.tasks([source], label)) is None:
            return None
        read = Task(key, first.func, TaskRef(relabelled(source, label)), box, *first.args[2:], **first.kwargs)
        return copies | {key: read}


def relabelled(key: Any, label: str) -> Any:
    return (f"{key[0]}-{label}", *key[1:]) if isinstance(key, tuple) else f"{key}-{label}"


def _is_repeatable(part: Any) -> bool:
    """Whether a task, or a part of one, has no state. A user's function may draw noise or count its calls."""
    if isinstance(part, _LEAVES):
        return True
    if isinstance(part, list | tuple):
        return all(map(_is_repeatable, part))
    if isinstance(part, dict):
        return _is_repeatable([*part.values()])
    if isinstance(part, DataNode):
        return _is_repeatable(part.value)
    if isinstance(part, Task):  # its subclasses only build lists and dicts
        return _is_repeatable((part.func if type(part) is Task else None, part.args, part.kwargs))
    if isinstance(part, functools.partial):
        return _is_repeatable((part.func, part.args, part.keywords))
    if isinstance(part, type):
        return part.__module__.partition(".")[0] in ("builtins", "numpy")
    if isinstance(part, np.ufunc):
        return getattr(np, part.__name__, None) is part  # `frompyfunc` makes a ufunc of any function
    if callable(part):
        name = getattr(part, "__name__", None)
        return (
            getattr(part, "__module__", None) in _PURE_MODULES
            and name is not None
            and name not in _NEVER_TWICE
            and not getattr(part, "__closure__", None)
            and not hasattr(part, "pyfunc")  # `np.vectorize`
        )
    return hasattr(part, "shape") and getattr(part, "dtype", object) != np.dtype(object)  # a stored array
