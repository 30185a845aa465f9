"""Turns a function that builds a problem into a public operator."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pickle import PicklingError, dumps
from sys import modules
from typing import Any, ParamSpec

from numpy import ndarray

from stridewise._dispatch.call import Call
from stridewise._dispatch.kinds import SHORTCUTS, is_compiling, kind_of
from stridewise._dispatch.request import Operator

P = ParamSpec("P")


def operator(
    *leading: str, optional: tuple[str, ...] = ()
) -> Callable[[Callable[P, Call]], Callable[P, Any]]:
    """Decorate an operator whose first parameters, and `optional` keywords, are arrays.

    The body runs once for each set of shapes, dtypes and options. It gets a Spec for each array and never
    sees `out`. It checks the arguments and returns a Call, whose problem takes the given arrays in order.
    """

    def decorate(body: Callable[P, Call]) -> Callable[P, Any]:
        definition = Operator(body, leading, optional)
        takes_one_array = len(leading) == 1 and not optional
        find_plan = definition.plans.get

        @functools.wraps(body)
        def public(*args: Any, out: Any = None, **options: Any) -> Any:
            if (
                takes_one_array
                and args
                and not ("torch._dynamo" in modules and is_compiling())
                and type(x := args[0]) in SHORTCUTS
            ):
                try:
                    frozen = dumps((args[1:], options))
                except (PicklingError, TypeError, AttributeError):
                    frozen = None
                if type(x) is ndarray:
                    if (plan := find_plan((frozen, (x.shape, x.dtype, None)))) is not None:
                        return plan(x, out=out)
                elif out is None and (y := SHORTCUTS[type(x)](find_plan, frozen, x)) is not None:
                    return y
            request, arrays = definition.split(args, options)
            return kind_of(arrays).apply(request, arrays, out)

        # torch.compile keeps a few versions of each code object, so operators must not share one.
        public.__code__ = public.__code__.replace(co_name=body.__name__)  # type: ignore[attr-defined]
        public._definition = definition  # type: ignore[attr-defined]
        return public

    return decorate
