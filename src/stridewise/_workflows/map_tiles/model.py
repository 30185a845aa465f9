"""Calling the caller's functions, and taking apart the tuples and dicts that they return."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from stridewise._workflows.map_tiles.host import Host, is_torch, torch_side
from stridewise._workflows.map_tiles.order import Order


def named_parts(value: Any) -> dict[Any, Any]:
    """The parts of a tuple or a dict by their keys; anything else is one part, under None."""
    if isinstance(value, tuple):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, Mapping) else {None: value}


def prepared(name: str, fn: Any, takes_tensors: bool) -> Callable[[Any], Any]:
    if not callable(fn):
        raise TypeError(f"{name} is {fn!r}; it must be a function or a model")
    return torch_side().given_tensors(fn) if takes_tensors or is_torch(fn, "Module") else fn


def one_array(place: Host, name: str, answer: Any) -> Any:
    if answer is None or isinstance(answer, tuple | dict):
        kinds = "one array" + ", or a tuple or a dict of arrays" * (name == "fn")
        raise TypeError(f"{name} gave a {type(answer).__name__} for an array; it must return {kinds}")
    return place.take(f"the answer of {name}", answer)


class Model:
    """`fn`, as a function from a stack to a list of stacks in the working order, one for each result."""

    def __init__(self, place: Host, fn: Callable[[Any], Any], order: Order) -> None:
        self._place, self._fn, self._order = place, fn, order
        self._kinds: dict[
            Any, Any
        ] = {}  # for each result: an answer's shape and dtype, and its stack's order
        self._type: Any = None  # of what fn returns

    def __call__(self, stack: Any) -> list[Any]:
        given = self._fn(stack)
        if type(given) is self._type and None in self._kinds:
            return [self._checked(stack, None, self._place.take("the answer of fn", given))]
        parts = {key: one_array(self._place, "fn", part) for key, part in named_parts(given).items()}
        if not self._kinds:
            self._learn(stack, given, parts)
        if parts.keys() != self._kinds.keys():
            raise ValueError(
                f"fn gave {_described(self._kinds)} for one stack, and {_described(parts)} for another"
            )
        return [self._checked(stack, key, parts[key]) for key in self._kinds]

    def _checked(self, stack: Any, key: Any, part: Any) -> Any:
        shape, dtype, order = self._kinds[key]
        if part.shape != (len(stack), *shape) or part.dtype != dtype:
            raise self._mismatch(stack, part)
        return order.working_view(part)

    @property
    def is_single(self) -> bool:
        return None in self._kinds

    @property
    def has_channels(self) -> list[bool]:
        return [order.has_channels for _, _, order in self._kinds.values()]

    def _learn(self, stack: Any, given: Any, parts: dict[Any, Any]) -> None:
        if not parts:
            raise ValueError(f"fn gave an empty {type(given).__name__}; it must return at least one array")
        kinds = {}
        for key, part in parts.items():
            if part.shape[:1] != stack.shape[:1]:
                raise self._mismatch(stack, part)
            if (order := self._order.of_rank(part.ndim)) is None or 0 in part.shape[1:]:
                raise ValueError(
                    f"fn turned tiles of shape {tuple(stack.shape[1:])} into {tuple(part.shape[1:])}; it "
                    "must keep their axes. For it to add channels, a tile needs an axis C, as in to='CHW'"
                )
            kinds[key] = part.shape[1:], part.dtype, order
        self._type, self._kinds = type(given), kinds

    def _mismatch(self, stack: Any, part: Any) -> ValueError:
        return ValueError(
            f"fn turned a stack of shape {tuple(stack.shape)} into {part.dtype} {tuple(part.shape)}; "
            "it must give one answer for each tile, all of one shape and dtype"
        )

    def for_each_result(self, name: str, parts: dict[Any, Any], is_shared: bool = True) -> list[Any]:
        """From the `named_parts` of an option. If it `is_shared`, one value may stand for all results."""
        if parts.keys() == self._kinds.keys():
            return [parts[key] for key in self._kinds]
        if None in parts and (is_shared or parts[None] is None):
            return [parts[None]] * len(self._kinds)
        raise ValueError(f"fn gives {_described(self._kinds)}, but {name} is {_described(parts)}")

    def packed(self, results: list[Any]) -> Any:
        """As `fn` packs its answers."""
        if self.is_single:
            return results[0]
        if issubclass(self._type, tuple):
            return getattr(self._type, "_make", tuple)(results)
        return dict(zip(self._kinds, results))


def _described(parts: dict[Any, Any]) -> str:
    if None in parts:
        return "a single one"
    return f"a tuple of {len(parts)}" if list(parts) == [*range(len(parts))] else f"a dict of {list(parts)}"
