"""An operator with its options, and the bounded cache of its plans."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable
from contextlib import suppress
from pickle import PicklingError, dumps
from typing import Any, NamedTuple

from stridewise._dispatch.call import Call
from stridewise._dispatch.plan import Plan
from stridewise._geometry.spec import MAX_BYTES, Spec, nbytes

PLANS_KEPT = 256  # for each operator


class Operator:
    """An operator's body, and which of its parameters are arrays."""

    def __init__(
        self, body: Callable[..., Call], leading: tuple[str, ...], optional: tuple[str, ...]
    ) -> None:
        self.body, self.leading, self.optional = body, leading, optional
        self.name = body.__name__
        # Options are keyed by their pickle, which tells 2 from 2.0 and 0.0 from -0.0, and takes lists.
        self.plans: dict[tuple[Any, ...], Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return find_operator, (self.body.__module__, self.name)

    def request(self, names: tuple[str, ...], args: tuple[Any, ...], options: dict[str, Any]) -> Request:
        return Request(self, names, args, options)

    def split(self, args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Request, tuple[Any, ...]]:
        """A call's arrays, apart from all its other arguments."""
        count = len(self.leading)
        if len(args) < count:
            try:
                inspect.signature(self.body).bind(*args, **options)
            except TypeError as error:
                raise TypeError(f"{self.name}: {error}") from None
            args = (*args, *[options.pop(name) for name in self.leading[len(args) :]])
        names, arrays = self.leading, args[:count]
        for name in self.optional:
            if (array := options.pop(name, None)) is not None:
                names, arrays = (*names, name), (*arrays, array)
        return Request(self, names, args[count:], options), arrays


def find_operator(module: str, name: str) -> Operator:
    return getattr(importlib.import_module(module), name)._definition


class Request(NamedTuple):
    """All of a call but its arrays."""

    operator: Operator
    names: tuple[str, ...]  # of the arrays given
    args: tuple[Any, ...]
    options: dict[str, Any]

    @property
    def _names(self) -> tuple[str, ...]:
        return self.names

    def call(self, specs: tuple[Spec, ...]) -> Call:
        """Check the arguments and build the problem."""
        count = len(self.operator.leading)
        optional = dict(zip(self.names[count:], specs[count:])) if len(specs) > count else {}
        try:
            return self.operator.body(*specs[:count], *self.args, **self.options, **optional)
        except (ValueError, TypeError) as error:
            if not str(error).startswith(self.operator.name):
                error.args = (f"{self.operator.name}: {error}",)
            raise

    def _plan(self, specs: tuple[Spec, ...]) -> Plan:
        """The plan for arrays of these shapes and dtypes, from the cache if it is there."""
        frozen, plans = self._freeze(specs), self.operator.plans
        key = (frozen, *specs, self.names) if self.operator.optional else (frozen, *specs)
        plan = plans.get(key)
        if plan is None:
            plan = self.new_plan(specs, frozen)
            if len(plans) >= PLANS_KEPT:
                with suppress(KeyError, RuntimeError, StopIteration):  # another thread got there first
                    del plans[next(iter(plans))]
            plans[key] = plan
        return plan

    def new_plan(self, specs: tuple[Spec, ...], frozen: bytes | None = None) -> Plan:
        plan = Plan(self, specs, frozen or self._freeze(specs))
        for array in (*specs, *plan._results):
            if nbytes(array) > MAX_BYTES:
                raise MemoryError(
                    f"{self.operator.name}: shape {array.shape} is past the limit of 2**62 bytes"
                )
        return plan

    def _freeze(self, specs: tuple[Spec, ...]) -> bytes:
        try:
            return dumps((self.args, self.options))
        except (PicklingError, TypeError, AttributeError) as error:
            self.call(specs)  # it knows which argument is wrong
            raise TypeError(f"{self.operator.name}: options must be plain values: {error}") from None
