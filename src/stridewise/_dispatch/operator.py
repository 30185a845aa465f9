"""Turns a function that builds a problem into a public operator."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from sys import modules
from typing import Any, ParamSpec

from numpy import ndarray

from stridewise._dispatch.call import Call
from stridewise._dispatch.kinds import is_compiling, kind_of
from stridewise._dispatch.new_size import run_new_size
from stridewise._dispatch.options import freeze
from stridewise._dispatch.registry import SHORTCUTS
from stridewise._dispatch.request import Operator

P = ParamSpec("P")


def operator(
    *leading: str,
    optional: tuple[str, ...] = (),
    varying: tuple[str, ...] = (),
    takes_list: bool = False,
    read_picture: Callable[..., Any] | None = None,
    data: Mapping[str, int] = {},
    apply: Callable[..., Any] | None = None,
) -> Callable[[Callable[P, Call]], Callable[P, Any]]:
    """Decorate an operator's body, which checks the arguments and returns a Call.

    The body gets a Spec for each array, and never sees `out`. Its problem takes the given arrays in order.
    Lengths may be Symbols, so that one run of the body serves many sizes.

    Args:
        leading: The names of the first parameters, which are arrays.
        optional: The keywords that are arrays, if they are given.
        varying: The options whose numbers may change on every call, as lengths do.
        takes_list: Whether the first array may be a list of arrays. The body then gets a list of Specs.
        read_picture: From a Pillow image and the options to a `Picture`. Default: its stored numbers.
        data: The options that are arrays, and so part of no key, from this many axes on.
        apply: Runs a call or a plan in place of its arrays' kind, or gives None to leave it to that.
    """

    def decorate(body: Callable[P, Call]) -> Callable[P, Any]:
        definition = Operator(body, leading, optional, varying, takes_list, read_picture, data, apply)
        takes_one_array = len(leading) == 1 and not optional
        takes_several = len(leading) > 1 and not optional and not takes_list
        find = definition.shortcuts.get

        @functools.wraps(body)
        def public(*args: Any, out: Any = None, **options: Any) -> Any:
            frozen = None
            if (
                takes_one_array
                and args
                and not ("torch._dynamo" in modules and is_compiling())
                and type(x := args[0]) in SHORTCUTS
            ):
                frozen = freeze((args[1:], options))
                if type(x) is ndarray:
                    if (runner := find((frozen, x.shape, x.dtype))) is not None:
                        return runner(x, out=out)
                    y = None if apply else run_new_size(definition, x, args[1:], options, frozen, out)
                    if y is not None:
                        return y
                elif (
                    out is None
                    and (y := SHORTCUTS[type(x)](definition, (x,), args[1:], options, frozen)) is not None
                ):
                    return y
            elif takes_several and not ("torch._dynamo" in modules and is_compiling()):
                # The arrays after the first are part of the key, as options are.
                given = args[: len(leading)]
                kinds = [
                    (x.shape, x.dtype.num) for x in given if type(x) is ndarray and x.dtype.isbuiltin == 1
                ]
                if len(kinds) == len(leading):
                    frozen = freeze((args[len(leading) :], options, kinds))
                    if (runner := find((frozen, given[0].shape, given[0].dtype))) is not None:
                        return runner(*given, out=out)
                elif out is None and len(given) == len(leading) and SHORTCUTS.get(type(x := args[0])):
                    y = SHORTCUTS[type(x)](definition, given, args[len(leading) :], options, None)
                    if y is not None:
                        return y
            request, arrays = definition.split(args, options, frozen)
            if apply and (y := apply(request, arrays, out)) is not None:
                return y
            return kind_of(arrays).apply(request, arrays, out)

        # torch.compile keeps a few versions of each code object, so operators must not share one.
        public.__code__ = public.__code__.replace(co_name=body.__name__)  # type: ignore[attr-defined]
        public._definition = definition  # type: ignore[attr-defined]
        return public

    return decorate
