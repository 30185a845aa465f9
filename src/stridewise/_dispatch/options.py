"""A call's options as the key of a cache, with the numbers that vary taken out."""

from __future__ import annotations

import marshal
import pickle
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

_INT = {int}


class OptionError(TypeError):
    """An option holds something that is more than its value."""


def plain(value: Any, name: str = "an option") -> Any:
    """The same values in Python's own numbers and sequences, or in NumPy arrays."""
    if type(value) is dict:
        return {key: plain(each, key) for key, each in value.items()}
    if isinstance(value, tuple | list):
        items = [plain(each, name) for each in value]
        return items if isinstance(value, list) else tuple(items)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        if value.requires_grad and torch.is_grad_enabled():
            raise OptionError(
                f"{name} is a tensor that needs a gradient, but an option gets none; "
                "pass its detach(), or apply it to the result with torch's operators"
            )
        return value.tolist()  # its pickle would hold the whole of its storage
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.Array):
        if isinstance(value, jax.core.Tracer):
            raise OptionError(f"{name} is a JAX tracer, but an option must be known when a call is traced")
        return value.tolist()
    return value.item() if isinstance(value, np.integer | np.bool_ | np.floating) else value


def freeze(value: Any) -> bytes | None:
    """A key that tells 2 from 2.0 and 0.0 from -0.0, or None. Store nothing under it unless `is_exact`."""
    try:
        return marshal.dumps(value, 2)
    except ValueError:
        return freeze_exactly(value)


def freeze_exactly(value: Any) -> bytes | None:
    try:
        return pickle.dumps(plain(value))
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        return None


def is_exact(frozen: bytes | None) -> bool:
    """marshal is faster than pickle, but writes any buffer, such as a NumPy scalar, as bare bytes."""
    return frozen is not None and (frozen.startswith(pickle.PROTO) or not _holds_bytes(marshal.loads(frozen)))


def _holds_bytes(value: Any) -> bool:
    if isinstance(value, tuple | list | dict | set | frozenset):
        return any(map(_holds_bytes, value.items() if isinstance(value, dict) else value))
    return type(value) is bytes


def blanked(name: str, value: Any, numbers: list[Any], depth: int = 2) -> Any:
    """The value with a zero for each int and float in it. Those are appended to `numbers`."""
    kind = type(value)
    if kind is int or kind is float:
        numbers.append(value)
        return kind()
    if not depth and isinstance(value, tuple | list):
        return value
    if kind is tuple:
        if {*map(type, value)} == _INT:  # the usual size
            numbers += value
            return (0,) * len(value)
        return tuple([blanked(name, each, numbers, depth - 1) for each in value])
    if kind is list:
        return [blanked(name, each, numbers, depth - 1) for each in value]
    simpler = (
        value.tolist()
        if kind is np.ndarray and value.size <= 128 and value.dtype.kind in "iuf"
        else plain(value, name)
    )
    return value if type(simpler) is kind else blanked(name, simpler, numbers, depth)


def filled(name: str, value: Any, numbers: Iterator[Any], depth: int = 2) -> Any:
    """The inverse of `blanked`."""
    kind = type(value)
    if depth and (kind is tuple or kind is list):
        return kind([filled(name, each, numbers, depth - 1) for each in value])
    return next(numbers) if kind is int or kind is float else value
