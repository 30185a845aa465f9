"""Operators whose first argument is an array, or a list of arrays that need not match."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from stridewise._dispatch.call import Call
from stridewise._dispatch.kinds import kind_of
from stridewise._dispatch.plan import Plan
from stridewise._dispatch.request import Operator, Request
from stridewise._geometry.spec import Spec

P = ParamSpec("P")


class _ListRequest(Request):
    __slots__ = ()

    def call(self, specs: tuple[Spec, ...]) -> Call:
        return super().call((list(specs),))  # type: ignore[arg-type]

    def _plan(self, specs: tuple[Spec, ...]) -> Plan:
        return self.new_plan(specs)  # so many sizes hardly recur together, and their plan is large


class _ListOperator(Operator):
    def request(self, names: tuple[str, ...], args: tuple[Any, ...], options: dict[str, Any]) -> Request:
        return (Request if names == self.leading else _ListRequest)(self, names, args, options)

    def split(self, args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Request, tuple[Any, ...]]:
        request, arrays = super().split(args, options)
        if not isinstance(arrays[0], list | tuple) or isinstance(arrays[0], Spec):
            return request, arrays
        names = tuple([f"{self.leading[0]}[{place}]" for place in range(len(arrays[0]))])
        return self.request(names, request.args, request.options), tuple(arrays[0])


def list_operator(name: str) -> Callable[[Callable[P, Call]], Callable[P, Any]]:
    """Like `operator(name)`. For a list the body gets a list of Specs, and its problem takes each in turn."""

    def decorate(body: Callable[P, Call]) -> Callable[P, Any]:
        definition = _ListOperator(body, (name,), ())

        @functools.wraps(body)
        def public(*args: Any, out: Any = None, **options: Any) -> Any:
            request, arrays = definition.split(args, options)
            return kind_of(arrays).apply(request, arrays, out)

        public._definition = definition  # type: ignore[attr-defined]
        return public

    return decorate
