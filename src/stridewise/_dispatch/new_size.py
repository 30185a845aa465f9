"""The short way for the commonest new size: one ndarray in, and one or two dense results out.

A kernel leaves Python's own code and data out of the caches, so here each object and call costs twice what it
does in a loop. This path makes no Request, Job or Program, and replays one tape.
"""

from __future__ import annotations

from typing import Any

from numpy import ndarray

from stridewise._dispatch.call import pack
from stridewise._dispatch.options import blanked, freeze
from stridewise._dispatch.out import may_overlap
from stridewise._dispatch.request import Operator
from stridewise._runtime.from_python import NO_GUARD, launcher
from stridewise._runtime.memory import empty
from stridewise._runtime.program import Program
from stridewise._runtime.threads import limit

_SIZES_NOTED = 512


def recipe_of(
    operator: Operator, shape: Any, dtype: Any, args: tuple[Any, ...], options: dict[str, Any], frozen: Any
) -> tuple[Any, tuple[Any, ...]]:
    """The recipe of a call on one array, if it has one yet, and the call's numbers."""
    numbers = [*shape]
    if operator.varying:
        frozen = freeze(operator.map_varying(blanked, args, options, numbers))
    return operator.recipes.get((frozen, operator.leading, (dtype,), len(shape))), tuple(numbers)


def run_new_size(
    operator: Operator, x: Any, args: tuple[Any, ...], options: dict[str, Any], frozen: Any, out: Any
) -> Any:
    """The result; or None, for a size that has come before and for anything unusual."""
    dtype = x.dtype
    recipe, key = recipe_of(operator, x.shape, dtype, args, options, frozen)
    if recipe is None or key in recipe.noted or key in recipe.jobs:
        return None
    (result, tables), memory, _ = recipe.dense_program(*key, *x.strides)
    if result is None or (result[-1] and out is not None):
        return None
    if len(recipe.noted) >= _SIZES_NOTED:
        recipe.noted.clear()
    recipe.noted.add(key)
    words, (result_dtype, unpack, place, second) = memory[-1], result
    shape = unpack(words, place)
    if out is None:
        out = empty(shape, dtype if result_dtype == dtype else result_dtype)  # with the metadata of its own
    elif (
        type(out) is not ndarray
        or out.shape != shape
        or out.dtype != result_dtype
        or not out.flags.carray
        or may_overlap(out, x)
    ):
        return None
    results = (out, empty(shape, second[0])) if second else (out,)
    if launcher()(words, NO_GUARD, 0, limit.get().count, x, *results):
        Program.packed(words, tables).run(x, *results)  # it starts threads, or raises the error
    return pack(second[1], results) if second else out
